// The provider's cache: how long it should last, and whether it is being read.
import type { RunState } from '../../core/state.ts';

const SHORT_CACHE_MS = 5 * 60_000;
const LONG_CACHE_MS = 60 * 60_000;

/** An hour's cache costs more to write, so it is asked for only once a step of the run has outlasted the short one. */
export function needsLongCache({ stepTimes }: RunState, nowMs: number): boolean {
  return stepTimes.some((at, step) => {
    const gapMs = (stepTimes[step + 1] ?? nowMs) - at;
    return gapMs > SHORT_CACHE_MS && gapMs < LONG_CACHE_MS;
  });
}
