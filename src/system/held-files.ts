// Retries a change to a file that another program holds open. On Windows, virus scanners and indexers open each new
// file for a moment, and meanwhile it can't be renamed, replaced or deleted.

import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../core/errors.ts';

/** About five seconds in all. */
const WAITS_MS = [10, 20, 40, 80, 150, 300, 400, 1000, 1000, 1000, 1000];
const HELD = new Set<string | undefined>(['EPERM', 'EACCES', 'EBUSY']);

const mayBeHeld = (error: unknown): boolean => process.platform === 'win32' && HELD.has(codeOf(error));

export async function retryWhileHeld<Result>(change: () => Promise<Result>): Promise<Result> {
  for (const waitMs of WAITS_MS) {
    try {
      return await change();
    } catch (error) {
      if (!mayBeHeld(error)) throw error;
      await sleep(waitMs);
    }
  }
  return change();
}

export function retryWhileHeldSync<Result>(change: () => Result): Result {
  for (const waitMs of WAITS_MS) {
    try {
      return change();
    } catch (error) {
      if (!mayBeHeld(error)) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, waitMs);
    }
  }
  return change();
}
