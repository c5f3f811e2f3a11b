// Turns anything that was thrown into a `Failure`, from which recovery chooses a strategy.

import { BelayError, codeOf, ToolError } from '../../core/errors.ts';
import type { Failure, ModelCategory } from '../../core/failure.ts';
import { ProviderError, type ProviderFault } from '../../core/ports/model.ts';
import type { Effect } from '../../core/ports/tool.ts';
import { isRecord } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import { type ErrorBody, readErrorBody, resetDelayMs, statedDelayMs, statedTokenLimit } from './provider-error.ts';
import { type FailureRule, RULES } from './rules.ts';

interface Origin {
  source: Failure['source'];
  attempt: number;
  nowMs: number;
  provider?: string;
  model?: string;
  tool?: string;
  effect?: Effect;
  /** Hides keys before the message is cut, which could leave half of one that nothing would recognise. */
  redact?(text: string): string;
}

type Classification = Omit<Failure, 'attempt'>;

const MESSAGE_CHARS = 500;

const DISK = /^(ENOSPC|EDQUOT|EFBIG|EROFS|EIO)$/;
const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;
const CUT_CODE =
  /TIME_?D?_?OUT|ABORT|^(ECONNRESET|ENETRESET|EPIPE|E(HOST|NET)UNREACH|UND_ERR_SOCKET)$|PREMATURE_CLOSE|^ERR_HTTP2_(STREAM|SESSION|GOAWAY)/;
const CUT_NAME = /Timeout|Abort/;
const CUT_WORDS =
  /\btimed out\b|^timeout$|(request|gateway|read|due to) time-?out|deadline.exceeded|^14 UNAVAILABLE|bad gateway|\b(HTTP|status(?: code)?):? 50[24]\b|timeout of \d|socket hang up|ECONNRESET|ETIMEDOUT|other side closed|connection (was )?(reset|closed|lost|terminated)/i;

export function classifyFailure(error: unknown, origin: Origin, userRules: readonly FailureRule[] = []): Failure {
  const { attempt, provider, model, tool } = origin;
  const classification = classify(error, origin, userRules);
  // It is shown on terminals, where a control character could do more than be read.
  const message = oneLine(origin.redact?.(classification.message) ?? classification.message, MESSAGE_CHARS)
    .replace(/\p{Cc}/gu, '')
    .toWellFormed();
  const fields = Object.entries({ ...classification, message, attempt, provider, model, tool });
  return Object.freeze(Object.fromEntries(fields.filter(([, value]) => value !== undefined))) as unknown as Failure;
}

function classify(
  error: unknown,
  { source, nowMs, effect }: Origin,
  userRules: readonly FailureRule[],
): Classification {
  if (source === 'model' && error instanceof ProviderError) {
    return { source, ...classifyProviderError(error, nowMs, userRules) };
  }
  const causes = causesOf(error);
  const message = describe(error, causes);
  const mayHaveActed = source === 'tool' && effect !== 'read';

  const isStore = error instanceof BelayError && error.code === 'store';
  const isDisk = source !== 'model' && causes.some((cause) => DISK.test(codeOf(cause) ?? ''));
  if (isStore || (isDisk && !(error instanceof ToolError))) {
    const sideEffect = mayHaveActed ? 'unknown' : 'none';
    return { source: 'system', category: 'storage', recoverability: 'needs_person', sideEffect, message };
  }
  // A bug of ours is never taken for a provider's fault, whatever it says.
  if (source !== 'tool') {
    return { source: 'system', category: 'internal', recoverability: 'fatal', sideEffect: 'none', message };
  }

  const reaches = error instanceof ToolError ? [] : causes.map(reachOf);
  if (!reaches.some(Boolean)) {
    return { source, category: 'tool_error', recoverability: 'repairable', sideEffect: 'none', message };
  }
  return mayHaveActed && reaches.includes('cut')
    ? { source, category: 'tool_unreachable', recoverability: 'needs_person', sideEffect: 'unknown', message }
    : { source, category: 'tool_unreachable', recoverability: 'transient', sideEffect: 'none', message };
}

/** How far a request got: it `never` reached the other side, or was `cut` off and its effect there is unknown. */
function reachOf(cause: Cause): 'never' | 'cut' | undefined {
  const code = codeOf(cause) ?? '';
  if (NEVER_CONNECTED.test(code) || cause.syscall === 'connect' || cause.syscall === 'getaddrinfo') return 'never';
  // gRPC gives the system's error only in words.
  if (/^14 UNAVAILABLE: (No connection established|Name resolution failed)/.test(cause.message)) return 'never';
  // A gateway passed the request on, and got no answer.
  if (cause.status === 502 || cause.status === 504) return 'cut';
  return CUT_CODE.test(code) || CUT_NAME.test(cause.name) || CUT_WORDS.test(cause.message) ? 'cut' : undefined;
}

/** With the root cause, since "fetch failed" alone tells nobody anything. */
function describe(error: unknown, causes: readonly Cause[]): string {
  const [outer, root] = [causes[0], causes.findLast((cause) => cause.message)?.message];
  if (!outer) return String(error);
  if (!root) return codeOf(outer) ?? (outer.name || 'An error with no message');
  return outer.message.includes(root) ? outer.message : [outer.message, root].filter(Boolean).join(': ');
}

interface Cause {
  name: string;
  message: string;
  code: unknown;
  syscall: unknown;
  status: unknown;
}

const MAX_CAUSES = 32;

/** An error and those behind it, outermost first. `fetch` hides what happened two or three deep, and Stripe's client in `detail`. */
function causesOf(error: unknown): Cause[] {
  const seen = new Set([error]);
  const causes: Cause[] = [];
  for (const item of seen) {
    if (!isRecord(item) || causes.length === MAX_CAUSES) continue;
    const { name, message, code, syscall, cause, detail, errors } = item;
    causes.push({
      name: textOf(name),
      message: textOf(message),
      code,
      syscall,
      status: item.status ?? item.statusCode,
    });
    for (const inner of [cause, detail, ...(Array.isArray(errors) ? errors.slice(0, MAX_CAUSES) : [])]) seen.add(inner);
  }
  return causes;
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value.slice(0, 2_000) : '';
}

// What a provider's error means.

type ProviderClassification = Omit<Failure, 'source' | 'attempt'>;

/**
 * The category where no rule matches. An unknown error inside a stream counts as a server error, since the server had
 * accepted the request.
 */
const BY_KIND: Record<ProviderFault['kind'], ModelCategory> = {
  response: 'server_error',
  network: 'network',
  stall: 'stall',
  garbled: 'server_error',
  empty: 'empty_reply',
  too_large: 'reply_too_large',
  repetition: 'repetition',
};

const RECOVERABILITY: Record<ModelCategory, Failure['recoverability']> = {
  rate_limit: 'transient',
  overloaded: 'transient',
  server_error: 'transient',
  network: 'transient',
  stall: 'transient',
  empty_reply: 'transient',
  repetition: 'transient',
  context_overflow: 'repairable',
  payload_too_large: 'repairable',
  image_rejected: 'repairable',
  thinking_format: 'repairable',
  tools_unsupported: 'repairable',
  message_order: 'repairable',
  auth: 'needs_person',
  billing: 'needs_person',
  model_not_found: 'needs_person',
  content_filter: 'fatal',
  bad_request: 'fatal',
  reply_too_large: 'fatal',
};

function classifyProviderError(
  error: ProviderError,
  nowMs: number,
  userRules: readonly FailureRule[],
): ProviderClassification {
  const { kind, headers = {} } = error.fault;
  if (kind !== 'response') {
    const category = BY_KIND[kind];
    const recoverability = kind === 'network' && isPermanent(error) ? 'needs_person' : RECOVERABILITY[category];
    return { category, recoverability, sideEffect: 'none', message: error.message };
  }
  const body = readErrorBody(error.fault.body?.trim() || error.message);
  const status = statusOf(error.fault.status, body.status);
  const category = [...userRules, ...RULES].find((rule) => matchesRule(rule, status, body))?.category ?? BY_KIND[kind];
  return {
    category,
    recoverability: RECOVERABILITY[category],
    sideEffect: 'none',
    message: body.message || body.codes.findLast((code) => code !== 'error') || error.message,
    status,
    retryAfterMs:
      statedDelayMs(headers, body, nowMs) ?? (category === 'rate_limit' ? resetDelayMs(headers, nowMs) : undefined),
    tokenLimit: category === 'context_overflow' ? statedTokenLimit(body) : undefined,
    thinking: category === 'thinking_format' ? thinkingProblem(body.words) : undefined,
  };
}

/** Prefers the status in the body to a stream's 200, and to a 500 or 502 that wraps a gateway's upstream error. */
function statusOf(http: number | undefined, stated: number | undefined): number | undefined {
  if (http === undefined || http < 300) return stated;
  return http === 500 || http === 502 ? (stated ?? http) : http;
}

function matchesRule(
  { status, code, message }: FailureRule,
  actualStatus: number | undefined,
  body: ErrorBody,
): boolean {
  // `search`, unlike `test`, keeps no state in a user's global pattern.
  const matchesCode = (actual: string): boolean =>
    typeof code === 'string' ? actual.toLowerCase() === code.toLowerCase() : !code || actual.search(code) >= 0;
  const matchesMessage = (words: string): boolean =>
    typeof message === 'string'
      ? words.toLowerCase().includes(message.toLowerCase())
      : !message || words.search(message) >= 0;
  return (
    (status === undefined || [status].flat().some((wanted) => wanted === actualStatus)) &&
    (code === undefined || body.codes.some(matchesCode)) &&
    matchesMessage(body.words)
  );
}

function thinkingProblem(words: string): Failure['thinking'] {
  if (/\bmissing\b|passed back|must start with|expected .?thinking|reasoning_content.{0,20}required/i.test(words)) {
    return 'missing';
  }
  const isAboutHistory = /signature|messages|assistant|\bblocks?\b|\bitem\b|encrypted|reasoning_(content|details)/i;
  return isAboutHistory.test(words) ? 'rejected' : 'unsupported';
}

/**
 * Network errors that retrying can't fix: a bad certificate, a proxy's refusal, or `https://` to a plain HTTP server.
 */
function isPermanent(error: ProviderError): boolean {
  return causesOf(error).some(
    (cause) =>
      /CERT|UNABLE_TO_VERIFY|INVALID_CA|WRONG_VERSION_NUMBER/.test(codeOf(cause) ?? '') ||
      /\bcertificate\b|The proxy refused:/i.test(cause.message),
  );
}
