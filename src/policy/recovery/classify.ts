// The one place where something thrown becomes a Failure.
import { BelayError, codeOf, ToolError } from '../../core/errors.ts';
import type { Failure } from '../../core/failure.ts';
import { ProviderError } from '../../core/ports/model.ts';
import type { Effect } from '../../core/ports/tool.ts';
import { oneLine } from '../../core/text.ts';
import { type Cause, causesOf } from './causes.ts';
import { classifyProviderError } from './provider-failure.ts';
import type { FailureRule } from './rules.ts';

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

type Finding = Omit<Failure, 'attempt'>;

const MESSAGE_CHARS = 500;

const DISK = /^(ENOSPC|EDQUOT|EFBIG|EROFS|EIO)$/;
const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;
const CUT_CODE = /TIME_?D?_?OUT|ABORT|^(ECONNRESET|ENETRESET|EPIPE|E(HOST|NET)UNREACH|UND_ERR_SOCKET)$|PREMATURE_CLOSE/;
const CUT_NAME = /Timeout|Abort/;
const CUT_WORDS =
  /\btimed out\b|^timeout$|(request|gateway|read) time-?out|timeout of \d|socket hang up|ECONNRESET|ETIMEDOUT|other side closed|connection (was )?(reset|closed|lost|terminated)/i;

export function classifyFailure(error: unknown, origin: Origin, userRules: readonly FailureRule[] = []): Failure {
  const { attempt, provider, model, tool } = origin;
  const finding = judge(error, origin, userRules);
  // It is shown on terminals, where a control character could do more than be read.
  const message = oneLine(origin.redact?.(finding.message) ?? finding.message, MESSAGE_CHARS)
    .replace(/\p{Cc}/gu, '')
    .toWellFormed();
  const fields = Object.entries({ ...finding, message, attempt, provider, model, tool });
  return Object.freeze(Object.fromEntries(fields.filter(([, value]) => value !== undefined))) as unknown as Failure;
}

function judge(error: unknown, { source, nowMs, effect }: Origin, userRules: readonly FailureRule[]): Finding {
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

/** How far a request got: `never` to the other side, or `cut` off with no word of what it did there. */
function reachOf(cause: Cause): 'never' | 'cut' | undefined {
  const code = codeOf(cause) ?? '';
  if (NEVER_CONNECTED.test(code) || cause.syscall === 'connect' || cause.syscall === 'getaddrinfo') return 'never';
  return CUT_CODE.test(code) || CUT_NAME.test(cause.name) || CUT_WORDS.test(cause.message) ? 'cut' : undefined;
}

/** With the root cause, since "fetch failed" alone tells nobody anything. */
function describe(error: unknown, causes: readonly Cause[]): string {
  const [outer, root] = [causes[0], causes.findLast((cause) => cause.message)?.message];
  if (!outer) return String(error);
  if (!root) return codeOf(outer) ?? (outer.name || 'An error with no message');
  return outer.message.includes(root) ? outer.message : [outer.message, root].filter(Boolean).join(': ');
}
