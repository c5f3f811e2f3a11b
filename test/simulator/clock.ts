// Virtual time. It stands still while anything can run, then jumps to the next timer, so an hour's back-off is free.
import { setImmediate } from 'node:timers/promises';

/** After this many turns of the event loop in which nobody read the clock, everything is taken to be waiting. */
const QUIET_TURNS = 2;
const MAX_TURNS = 200_000;

interface Timer {
  dueAt: number;
  fire(): void;
  refresh(): Timer;
  unref(): Timer;
}

export class Clock {
  readonly #timers = new Set<Timer>();
  #nowMs = Date.UTC(2027, 0, 1);
  readonly #held = new Set<Promise<unknown>>();
  #quietTurns = 0;

  now(): number {
    this.#quietTurns = 0;
    return this.#nowMs;
  }

  after(ms: number, fire: () => void): Timer {
    const timer: Timer = {
      dueAt: 0,
      fire,
      refresh: () => Object.assign(timer, { dueAt: this.now() + ms }),
      unref: () => timer,
    };
    this.#timers.add(timer.refresh());
    return timer;
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = (): void => {
        this.#timers.delete(timer);
        reject(signal?.reason);
      };
      const timer = this.after(ms, () => {
        signal?.removeEventListener('abort', abort);
        resolve();
      });
      signal?.addEventListener('abort', abort, { once: true });
    });
  }

  /** Stands still until `work`, which takes real time, has settled. */
  hold<T>(work: Promise<T>): Promise<T> {
    const held: Promise<unknown> = Promise.allSettled([work]).then(() => this.#held.delete(held) && this.now());
    this.#held.add(held);
    return work;
  }

  /**
   * Advances time until `work` ends. Stall timers, deadlines and grace periods use `setTimeout`, so that is replaced.
   */
  async run(work: () => Promise<unknown>): Promise<void> {
    const real = { setTimeout, clearTimeout, performance };
    Object.assign(globalThis, {
      setTimeout: (fire: () => void, ms: number) => this.after(ms, fire),
      clearTimeout: (timer: Timer) => this.#timers.delete(timer),
      // Time-outs read this to leave out time in which the process was suspended.
      performance: { now: () => this.now() },
    });
    try {
      let isOver = false;
      const working = work();
      void Promise.allSettled([working]).then(() => {
        isOver = true;
      });
      for (let turn = 0; !isOver; turn++) {
        if (turn === MAX_TURNS) throw new Error('The run spins without end.');
        while (this.#held.size > 0) await Promise.all(this.#held);
        if (++this.#quietTurns > QUIET_TURNS) this.#fireNext();
        await setImmediate();
      }
      await working;
    } finally {
      Object.assign(globalThis, real);
    }
  }

  #fireNext(): void {
    const [next] = [...this.#timers].sort((a, b) => a.dueAt - b.dueAt);
    if (!next) throw new Error('The run hangs: everyone waits, and no timer is set.');
    this.#timers.delete(next);
    this.#nowMs = Math.max(this.now(), next.dueAt);
    next.fire();
  }
}
