// Stops a run, or answers one of its agents, whether this server runs it or another process does.
import { setTimeout as sleep } from 'node:timers/promises';
import { stopRun } from '../api/steer.ts';
import { answerWhileRunning } from '../app/answer.ts';
import type { StoredSession } from '../app/session-reader.ts';
import type { Decisions } from '../core/outcome.ts';
import type { ActiveRuns } from './runs.ts';

const POLL_MS = 50;

export async function stopAnywhere({ place, session }: StoredSession, runs: ActiveRuns): Promise<void> {
  if (runs.has(session)) await runs.stop(session);
  else await stopRun(place, session);
}

/** Whether a running process took the decisions. If not, they are for a resume. Only calls named by id can be taken. */
export async function answerIfRunning(
  { place, session }: StoredSession,
  runs: ActiveRuns,
  options: Decisions & { answer?: string },
): Promise<boolean> {
  const [approve = [], deny = []] = [options.approve, options.deny].map((ids) => (Array.isArray(ids) ? ids : []));
  if (approve.length + deny.length === 0) return false;
  while (!(await answerWhileRunning(place, session, { approve, deny, answer: options.answer }))) {
    if (!runs.has(session)) return false;
    // Our own run is about to take the session's lease, or has just released it.
    await sleep(POLL_MS);
  }
  return true;
}
