// Belay may be suspended at any moment: by Ctrl-Z, by SIGSTOP, or with the laptop. Its child processes and servers may
// have answered in time meanwhile, and other runs go on.

/** A time-out is counted down in ticks of this length. A tick that takes twice as long has met a suspension. */
const TICK_MS = 250;

export interface Timeout {
  /** Gives the whole time again. */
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
  let lastLook: NodeJS.Immediate | undefined;

  function schedule(): void {
    timer = setTimeout(tick, Math.min(leftMs, TICK_MS));
    if (!keepsAlive) timer.unref();
  }

  function tick(): void {
    const elapsedMs = performance.now() - since;
    const { user, system } = process.cpuUsage(cpu);
    // Work makes a tick late too, and that time counts.
    leftMs -= elapsedMs < 2 * TICK_MS ? elapsedMs : Math.min(elapsedMs, (user + system) / 1000);
    [since, cpu] = [performance.now(), process.cpuUsage()];
    if (leftMs > 0) schedule();
    // One more turn of the event loop reads what has arrived.
    else lastLook = setImmediate(() => (leftMs > 0 ? schedule() : expire()));
  }

  schedule();
  return {
    restart() {
      [leftMs, since] = [ms, performance.now()];
    },
    cancel() {
      clearTimeout(timer);
      clearImmediate(lastLook);
    },
  };
}

/** As `AbortSignal.timeout`, but for the time awake. */
export function timeoutSignal(ms: number): AbortSignal {
  const controller = new AbortController();
  startTimeout(ms, () => controller.abort(new DOMException('It timed out.', 'TimeoutError')), { keepsAlive: false });
  return controller.signal;
}

let deferrals = 0;

/**
 * Makes Ctrl-Z take effect between two turns of the event loop, and so never while synchronous code holds a lock.
 * Gives the way to stop doing so.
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
