// The simulated user, who starts a task and, whatever happens to it, inspects the session and resumes it.

import { BelayError } from '../../src/core/errors.ts';
import type { PendingCall } from '../../src/core/outcome.ts';
import type { Inspection, RunResult } from '../../src/core/run-events.ts';
import type { Invocation } from '../../src/runtime/config.ts';
import { resumeRun, startRun } from '../../src/runtime/lifecycle.ts';
import { inspectSession } from '../../src/runtime/resume/inspect.ts';
import type { ResumeDecisions } from '../../src/runtime/resume/plan.ts';
import { approves, invocationOf } from './agent.ts';
import { noteOutcomeSeen } from './invariants/notifications.ts';
import { checkPreview, checkReportedState } from './invariants/preview.ts';
import { Process } from './process.ts';
import type { Universe } from './universe.ts';

/** Starts process after process, until one finds the session completed. `visitor` resolves at the last visit's end. */
export async function runToCompletion(universe: Universe, session: string, visitor: Promise<void>): Promise<void> {
  const { clock, random, scenario } = universe;
  // Once the faults stop, only a call or a limit can pause the run, and a step has few of those.
  const maxProcesses = scenario.faultyProcesses + 6 * scenario.steps + scenario.visits + 10;
  let last: RunResult | undefined;
  for (let count = 1; count <= maxProcesses; count++) {
    const process = new Process(universe);
    const outcome = await Promise.race([runProcess(process, session, last), process.death]);
    await process.end();
    if (outcome?.isOver) return visitor;
    last = outcome?.result;
    await clock.sleep(random.pick([0, 50, 2000, 100_000]));
  }
  universe.check(false, `The faults have stopped, and session ${session} still doesn't end.`);
}

/** What one process does. `last` is the result of the previous one, unless that crashed. */
async function runProcess(process: Process, session: string, last: RunResult | undefined) {
  const { universe } = process;
  const { clock, random } = universe;
  const ctrlC = new AbortController();
  const invocation = invocationOf(process, ctrlC.signal);
  const visitsBefore = universe.visitsEnded;
  const isOvertaken = (): boolean => universe.visitsBegun > visitsBefore;
  const isKnown = (await invocation.services.store.read(session)).entries.length > 0;
  const inspection = isKnown ? await inspectSession(invocation, session, {}) : undefined;
  if (last && inspection?.state !== 'running') checkReportedState(universe, last, inspection);
  if (['paused', 'completed', 'failed'].includes(inspection?.state ?? '')) await noteOutcomeSeen(process, session);
  if (universe.injects('stop')) clock.after(random.pick([0, 10, 200, 1500]), () => ctrlC.abort());

  if (inspection?.state === 'running') return { result: undefined };
  const hasMoreWork = inspection?.state === 'completed' && universe.steps < universe.scenario.steps;
  if (!inspection || hasMoreWork || universe.injects('newRun'))
    return { result: await start(process, invocation, session) };

  const decisions = decisionsFor(universe, inspection);
  const preview = Object.keys(decisions).length > 0 ? await inspectSession(invocation, session, decisions) : inspection;
  universe.check(process.appends.length === 0, 'inspect wrote to the journal.');
  process.trace(`resume ${session} ${JSON.stringify(decisions)}: ${preview.state}, so ${preview.next.action}`);
  const result = await Promise.race([unlessDiskIsFull(resumeRun(invocation, session, decisions)), process.death]);
  // No preview can foresee what a visitor does after it.
  if (!isOvertaken()) checkPreview(process, preview, result, last);
  const mayOweNotification = universe.scenario.notifiers.length > 0 && (process.hasMetFault || ctrlC.signal.aborted);
  return { result, isOver: inspection.state === 'completed' && !mayOweNotification };
}

function start(process: Process, invocation: Invocation, session: string): Promise<RunResult | undefined> {
  const text = process.universe.name('task');
  process.trace(`run ${session} ${text}`);
  return unlessDiskIsFull(startRun(invocation, session, { text, images: [] }));
}

function decisionsFor(universe: Universe, { state, request }: Inspection): ResumeDecisions {
  const { random } = universe;
  if (state === 'failed') return { retry: true };
  if (state === 'completed' || (universe.injectsFaults && random.chance(0.15))) return {};
  if (request?.kind === 'clarification') return random.pick([{ answer: 'Yes.' }, { deny: idsOf(request.calls) }]);
  if (!request?.calls) return random.chance(0.1) ? { answer: universe.name('advice') } : {};
  const inDoubt = request.severity === 'critical';
  const answered = request.calls.length > 1 && random.chance(0.3) ? [random.pick(request.calls)] : request.calls;
  const approved = answered.filter((call) => approves(universe, { ...call, inDoubt }));
  return { approve: idsOf(approved), deny: idsOf(answered.filter((call) => !approved.includes(call))) };
}

function idsOf(calls: PendingCall[] = []): string[] {
  return calls.map(({ id }) => id);
}

/** A full disk leaves the session as a crash does, and a visitor's stop may hold the lease. Any other error ends the simulation. */
async function unlessDiskIsFull(running: Promise<RunResult>): Promise<RunResult | undefined> {
  try {
    const result = await running;
    return result.reason === 'storage' && result.message?.includes('The disk is full.') ? undefined : result;
  } catch (error) {
    if (error instanceof BelayError && /^The disk is full|^Session \S+ is running in/.test(error.message))
      return undefined;
    throw error;
  }
}
