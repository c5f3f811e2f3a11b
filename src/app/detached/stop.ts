// Stops a run, and if it is detached, waits for its processes to go.
import { setTimeout as sleep } from 'node:timers/promises';
import type { StoreLocation } from '../../api/services.ts';
import { stopRun } from '../../api/steer.ts';
import type { Inspection } from '../../core/run-events.ts';
import { isAlive } from '../../system/identity.ts';
import { Queue } from './queue.ts';

const POLL_MS = 50;
/** The run has stopped by then, so a process that is slow to close its tools isn't waited for any longer. */
const EXIT_TIMEOUT_MS = 20_000;

export async function stopSession(place: StoreLocation, session: string): Promise<Inspection['state']> {
  const queue = new Queue(place.home);
  const before = queue.find(place, session)?.processes ?? [];
  const state = await stopRun(place, session);
  const giveUpAt = performance.now() + EXIT_TIMEOUT_MS;
  const hasProcesses = (): boolean => queue.find(place, session) !== undefined || before.some(isAlive);
  while (state !== 'running' && hasProcesses() && performance.now() < giveUpAt) await sleep(POLL_MS);
  return state;
}
