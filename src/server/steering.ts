// Stops or resumes a run, or answers one of its agents, whether this server runs it or another process does.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ResumeOptions } from '../api/options.ts';
import { answerWhileRunning } from '../app/answer.ts';
import { resumeDetached } from '../app/detached/start.ts';
import { stopSession } from '../app/detached/stop.ts';
import { buildAgent, type Launch } from '../app/launch.ts';
import type { StoredSession } from '../app/session-reader.ts';
import type { Decisions } from '../core/outcome.ts';
import type { StartedRun } from './protocol.ts';
import type { ActiveRuns } from './runs.ts';

const POLL_MS = 50;

export async function stopAnywhere({ place, session }: StoredSession, runs: ActiveRuns): Promise<void> {
  if (runs.has(session)) await runs.stop(session);
  else await stopSession(place, session);
}

/** A run that was handed off goes on in processes of its own again, so that it outlives this server. */
export async function resumeRun(
  { place, session }: StoredSession,
  runs: ActiveRuns,
  launch: Launch,
  decisions: Pick<ResumeOptions, 'approve' | 'deny' | 'answer' | 'retry'>,
): Promise<StartedRun> {
  if (launch.wasDetached) {
    const { result } = await resumeDetached({ place, session, launch }, decisions);
    return { session, request: result?.request };
  }
  const agent = buildAgent(place, launch);
  return runs.start(session, (signal) => agent.resume(session, { ...decisions, signal }));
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
