import type { FailureCategory } from '../../../core/failure.ts';
import { formatDuration } from '../../../core/text.ts';
import { LONGEST_WAIT_MS, type Strategy } from '../strategy.ts';

const FIRST_WAIT_MS: Partial<Record<FailureCategory, number>> = {
  rate_limit: 1000,
  overloaded: 1000,
  server_error: 500,
  network: 500,
  stall: 250,
  empty_reply: 100,
  tool_unreachable: 250,
};
const LONGEST_BACKOFF_MS = 60_000;
const LONGEST_STALL_MS = 3_600_000;
const TOOL_RETRIES = 2;

/** The provider's own word on how long to wait beats our guess. A stall may be a slow model, so it gets twice the time. */
export const retryWithBackoff: Strategy = {
  name: 'retry_with_backoff',
  handles: Object.keys(FIRST_WAIT_MS) as FailureCategory[],
  decide({ failure, tried, request, jitter, timeLeftMs = Number.POSITIVE_INFINITY }) {
    const retries = tried.filter(({ action }) => action === 'retry').length;
    if (failure.recoverability !== 'transient' || (failure.source === 'tool' && retries >= TOOL_RETRIES)) {
      return undefined;
    }

    const ceilingMs = Math.min((FIRST_WAIT_MS[failure.category] ?? 0) * 2 ** retries, LONGEST_BACKOFF_MS);
    const backoffMs = Math.min(Math.round(ceilingMs * (0.75 + jitter / 4)), timeLeftMs);
    // A stated delay of nothing must not turn a deadline into a flood of requests.
    const waitMs =
      failure.retryAfterMs === undefined ? backoffMs : Math.max(failure.retryAfterMs, Math.min(retries * 10, 1000));
    if (waitMs > LONGEST_WAIT_MS) return undefined;

    const stalled = failure.category === 'stall' && request;
    const adapt = stalled ? { stallTimeoutMs: Math.min(request.stallTimeoutMs * 2, LONGEST_STALL_MS) } : undefined;
    const asAsked = failure.retryAfterMs === undefined ? '' : ', as the provider asks';
    return { action: 'retry', waitMs, adapt, reason: `trying again in ${formatDuration(waitMs)}${asAsked}` };
  },
};
