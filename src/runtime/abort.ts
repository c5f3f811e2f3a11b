// Stopping work: the reasons to stop, time limits, and the grace period in which stopped work can report back.
import { LONGEST_TIMER_MS } from '../core/limits.ts';
import type { Pause } from '../core/outcome.ts';
import { startTimeout } from '../system/suspension.ts';

/** How long aborted work is given to report what it had done. */
export const GRACE_MS = 600;

/**
 * Why an agent's signal aborted. `agent` (another agent stopped it) and `cascade` (an ancestor's run ended) end its run.
 * `user`, `deadline` and `handover` (a fleet worker is shutting down) leave the run resumable.
 */
export class StopSignal extends Error {
  override readonly name = 'AbortError';
  readonly by: 'user' | 'deadline' | 'agent' | 'cascade' | 'handover';

  constructor(by: StopSignal['by'], message: string) {
    super(message);
    this.by = by;
  }
}

/** Thrown by a step that can't continue without the user. The driver catches it and pauses the run. */
export class Suspension extends Error {
  readonly pause: Pause;

  constructor(pause: Pause) {
    super(pause.request.message);
    this.pause = pause;
  }
}

/** A `setTimeout` whose delay can't overflow. To leave out time in which the process was suspended, use `withTimeout`. */
export function startTimer(ms: number, action: () => void): NodeJS.Timeout {
  return setTimeout(action, Math.min(ms, LONGEST_TIMER_MS));
}

/** Calls `listener` when `signal` aborts, or now if it has. Returns a function that removes the listener. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  else signal?.addEventListener('abort', listener, { once: true });
  return () => signal?.removeEventListener('abort', listener);
}

/** Runs `work` with a signal that aborts a moment after `parent`, so that it can record what was done before a stop. */
export async function withGrace<T>(
  parent: AbortSignal | undefined,
  work: (late: AbortSignal) => Promise<T>,
): Promise<T> {
  const late = new AbortController();
  const unlisten = onAbort(parent, () => startTimer(GRACE_MS, () => late.abort(parent?.reason)).unref());
  try {
    return await work(late.signal);
  } finally {
    unlisten();
  }
}

/** Settles with `work`, or rejects `graceMs` after the abort: work that ignores its signal mustn't hold up a stop. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal, graceMs = 0): Promise<T> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const unlisten = onAbort(signal, () => {
      timer = startTimer(graceMs, () => reject(signal.reason));
    });
    work.then(resolve, reject).finally(() => {
      unlisten();
      clearTimeout(timer);
    });
  });
}

/**
 * Runs `work` with a signal that aborts with `parent`, or with the error `late()` after `ms`. Time in which the process
 * was suspended doesn't count, and `extend` restarts the timer.
 */
export async function withTimeout<T>(
  { parent, ms, late, graceMs }: { parent: AbortSignal; ms: number; late: () => Error; graceMs?: number },
  work: (signal: AbortSignal, extend: () => void) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const timeout = startTimeout(ms, () => controller.abort(late()));
  // Not `AbortSignal.any`: Node 20 keeps such a signal alive for as long as it has a listener, and this one goes to
  // models and hooks, which may never remove theirs. Each request would then stay in memory.
  const unlisten = onAbort(parent, () => controller.abort(parent.reason));
  try {
    controller.signal.throwIfAborted();
    return await untilAborted(work(controller.signal, timeout.restart), controller.signal, graceMs);
  } catch (error) {
    throw controller.signal.aborted ? controller.signal.reason : error;
  } finally {
    unlisten();
    timeout.cancel();
  }
}
