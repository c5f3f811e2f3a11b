// What a provider's error means.
import { codeOf } from '../../core/errors.ts';
import type { Failure, ModelCategory } from '../../core/failure.ts';
import type { ProviderError, ProviderFault } from '../../core/ports/model.ts';
import { causesOf } from './causes.ts';
import { type ErrorBody, readErrorBody } from './error-body.ts';
import { type FailureRule, RULES } from './rules.ts';
import { resetDelayMs, statedDelayMs } from './stated-delay.ts';
import { statedTokenLimit } from './token-limit.ts';

type Finding = Omit<Failure, 'source' | 'attempt'>;

/** Where no rule says otherwise. An unknown error inside a stream is the server's: it had accepted the request. */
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

export function classifyProviderError(error: ProviderError, nowMs: number, userRules: readonly FailureRule[]): Finding {
  const { kind, headers = {} } = error.fault;
  if (kind !== 'response') {
    const category = BY_KIND[kind];
    const recoverability = kind === 'network' && isLasting(error) ? 'needs_person' : RECOVERABILITY[category];
    return { category, recoverability, sideEffect: 'none', message: error.message };
  }
  const body = readErrorBody(error.fault.body?.trim() || error.message);
  const status = statusOf(error.fault.status, body.status);
  const category = [...userRules, ...RULES].find((rule) => fits(rule, status, body))?.category ?? BY_KIND[kind];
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

/** A stream's 200 says nothing, and nor does the 500 or 502 in which a gateway wraps whatever its upstream said. */
function statusOf(http: number | undefined, stated: number | undefined): number | undefined {
  if (http === undefined || http < 300) return stated;
  return http === 500 || http === 502 ? (stated ?? http) : http;
}

function fits({ status, code, message }: FailureRule, actualStatus: number | undefined, body: ErrorBody): boolean {
  // `search`, unlike `test`, keeps no state in a user's global pattern.
  const isCode = (actual: string): boolean =>
    typeof code === 'string' ? actual.toLowerCase() === code.toLowerCase() : !code || actual.search(code) >= 0;
  const isSaid = (words: string): boolean =>
    typeof message === 'string'
      ? words.toLowerCase().includes(message.toLowerCase())
      : !message || words.search(message) >= 0;
  return (
    (status === undefined || [status].flat().some((wanted) => wanted === actualStatus)) &&
    (code === undefined || body.codes.some(isCode)) &&
    isSaid(body.words)
  );
}

function thinkingProblem(words: string): Failure['thinking'] {
  if (/\bmissing\b|passed back|must start with|expected .?thinking|reasoning_content.{0,20}required/i.test(words)) {
    return 'missing';
  }
  const isAboutHistory = /signature|messages|assistant|\bblocks?\b|\bitem\b|encrypted|reasoning_(content|details)/i;
  return isAboutHistory.test(words) ? 'rejected' : 'unsupported';
}

/** No wait mends a certificate, a proxy's refusal, or an `https://` address where the server speaks plain HTTP. */
function isLasting(error: ProviderError): boolean {
  return causesOf(error).some(
    (cause) =>
      /CERT|UNABLE_TO_VERIFY|INVALID_CA|WRONG_VERSION_NUMBER/.test(codeOf(cause) ?? '') ||
      /\bcertificate\b|The proxy refused:/i.test(cause.message),
  );
}
