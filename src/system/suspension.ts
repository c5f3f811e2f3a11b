// Time-outs and locks that cope with Belay being suspended, by Ctrl-Z, SIGSTOP or a sleeping laptop. Time spent
// suspended mustn't count against a child process or a server, and a suspended Belay mustn't hold a database lock.

import { setTimeout as sleep } from 'node:timers/promises';

/** A time-out is counted down in ticks of this length. One that takes twice as long was probably suspended. */
const TICK_MS = 250;

export interface Timeout {
  /** Starts the countdown again from the full time. */
  restart(): void;
  cancel(): void;
}

/**
 * Calls `expire` once this process has been awake for `ms`. Use it for every wait for an answer: a plain timer fires
 * on waking, before the answer that came in time has been read.
 */
export function startTimeout(ms: number, expire: () => void, { keepsAlive = true } = {}): Timeout {
  let leftMs = ms;
  let since = performance.now();
  let cpu = process.cpuUsage();
  let timer: NodeJS.Timeout;
  let finalTurn: NodeJS.Immediate | undefined;

  function schedule(): void {
    timer = setTimeout(tick, Math.min(leftMs, TICK_MS));
    if (!keepsAlive) timer.unref();
  }

  function tick(): void {
    const elapsedMs = performance.now() - since;
    const { user, system } = process.cpuUsage(cpu);
    // A busy event loop delays a tick too, so of a late tick the CPU time still counts.
    leftMs -= elapsedMs < 2 * TICK_MS ? elapsedMs : Math.min(elapsedMs, (user + system) / 1000);
    [since, cpu] = [performance.now(), process.cpuUsage()];
    if (leftMs > 0) schedule();
    // Wait one more turn of the event loop, so that an answer which has already arrived is read first.
    else finalTurn = setImmediate(() => (leftMs > 0 ? schedule() : expire()));
  }

  schedule();
  return {
    restart() {
      [leftMs, since] = [ms, performance.now()];
    },
    cancel() {
      clearTimeout(timer);
      clearImmediate(finalTurn);
    },
  };
}

/** As `AbortSignal.timeout`, but time spent suspended doesn't count. */
export function timeoutSignal(ms: number): AbortSignal {
  const controller = new AbortController();
  startTimeout(ms, () => controller.abort(new DOMException('It timed out.', 'TimeoutError')), { keepsAlive: false });
  return controller.signal;
}

const CLOCK_CHECK_MS = 30_000;

/** A wait in which a laptop's sleep counts, as it does for a quota's reset. A plain timer stands still meanwhile. */
export async function sleepByClock(ms: number, signal: AbortSignal): Promise<void> {
  const end = Date.now() + ms;
  let leftMs = ms;
  do {
    await sleep(Math.min(leftMs, CLOCK_CHECK_MS), undefined, { signal });
    leftMs = Math.min(leftMs - CLOCK_CHECK_MS, end - Date.now());
  } while (leftMs > 0);
}

let deferrals = 0;

/**
 * Makes Ctrl-Z take effect between two turns of the event loop, and so never while synchronous code holds a lock.
 * Returns a function that ends the deferral.
 */
export function deferCtrlZ(): () => void {
  if (deferrals++ === 0) process.on('SIGTSTP', onCtrlZ);
  return () => {
    if (--deferrals === 0) process.off('SIGTSTP', onCtrlZ);
  };
}

function onCtrlZ(): void {
  // A program that listens for the signal itself decides what it does.
  if (process.listenerCount('SIGTSTP') === 1) suspendProcess(process.pid);
}

/** Does what Ctrl-Z does, to one process or, with 0, to the whole job. Returns once this process is continued. */
export function suspendProcess(pid: number): void {
  process.off('SIGTSTP', onCtrlZ);
  process.kill(pid, 'SIGTSTP');
  if (deferrals > 0) process.on('SIGTSTP', onCtrlZ);
}
