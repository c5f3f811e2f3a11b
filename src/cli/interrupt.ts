// Stops a run on Ctrl-C or a termination signal.

import { constants } from 'node:os';
import { note } from './terminal/streams.ts';

/** Under `npm start` one Ctrl-C comes twice: from the terminal, and passed on by npm. */
const DUPLICATE_SIGNAL_MS = 100;
/** The journal is safe whenever the process ends, so a run that won't stop isn't waited for. */
const STOP_TIMEOUT_MS = 3000;

/** The user cancelled a prompt. */
export class Interrupted extends Error {}

export interface Interruption {
  readonly signal: AbortSignal;
  /** The exit code for what stopped the run. */
  readonly exitCode: number;
  /** Does what Ctrl-C does. */
  stop(): void;
}

/** Turns the first signal into an abort. A second one ends the process at once. */
export function catchSignals(adviceOnForcedExit = 'It can be resumed.'): Interruption {
  const controller = new AbortController();
  let exitCode = 130;
  let stoppedAt = 0;

  function forceExit(): never {
    note('', `Left without waiting for the run to stop. ${adviceOnForcedExit}`);
    process.exit(exitCode);
  }

  function stop(name: 'SIGINT' | 'SIGTERM' | 'SIGHUP'): void {
    if (controller.signal.aborted) {
      if (performance.now() - stoppedAt > DUPLICATE_SIGNAL_MS) forceExit();
      return;
    }
    exitCode = 128 + constants.signals[name];
    controller.abort();
    stoppedAt = performance.now();
    setTimeout(forceExit, STOP_TIMEOUT_MS).unref();
  }

  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(name, () => stop(name));
  return {
    signal: controller.signal,
    get exitCode() {
      return exitCode;
    },
    stop: () => stop('SIGINT'),
  };
}
