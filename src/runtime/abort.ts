import { LONGEST_TIMER_MS } from '../core/limits.ts';
import type { Pause } from '../core/outcome.ts';
import { startTimeout } from '../system/suspension.ts';

/** How long work that was told to stop gets to say what it had done. */
export const GRACE_MS = 600;

/** Why an agent's signal aborted. Only a stop by another agent ends its run; the others leave it resumable. */
export class StopSignal extends Error {
  override readonly name = 'AbortError';
  readonly by: 'user' | 'deadline' | 'agent' | 'cascade' | 'handover';

  constructor(by: StopSignal['by'], message: string) {
    super(message);
    this.by = by;
  }
}

/** Thrown from anywhere in a step that can't go on without a person. */
export class Suspension extends Error {
  readonly pause: Pause;

  constructor(pause: Pause) {
    super(pause.request.message);
    this.pause = pause;
  }
}

/** By the wall clock, so a suspension counts. A wait for an answer takes `withTimeout`. */
export function startTimer(ms: number, action: () => void): NodeJS.Timeout {
  return setTimeout(action, Math.min(ms, LONGEST_TIMER_MS));
}

/** Calls `listener` when `signal` aborts, or now if it has. Gives the way to stop listening. */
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

/** Work that ignores its signal mustn't hold up a stop, so `graceMs` after the abort it is left behind. */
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

/** Runs `work` with a signal that aborts with `parent`, or with `late()` after `ms` awake. `extend` starts again. */
export async function withTimeout<T>(
  { parent, ms, late, graceMs }: { parent: AbortSignal; ms: number; late: () => Error; graceMs?: number },
  work: (signal: AbortSignal, extend: () => void) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const timeout = startTimeout(ms, () => controller.abort(late()));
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
