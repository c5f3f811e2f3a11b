// The person at the keyboard. They start a task, and whatever becomes of it, look where it stands and go on.
import { BelayError } from '../../src/core/errors.ts';
import type { PendingCall } from '../../src/core/outcome.ts';
import type { Inspection, RunResult } from '../../src/core/run-events.ts';
import type { Invocation } from '../../src/runtime/config.ts';
import { resumeRun, startRun } from '../../src/runtime/lifecycle.ts';
import { inspectSession } from '../../src/runtime/resume/inspect.ts';
import type { ResumeDecisions } from '../../src/runtime/resume/plan.ts';
import { approves, setupOf } from './agent.ts';
import { checkPreview, checkStanding } from './invariants/preview.ts';
import { Process } from './process.ts';
import type { Universe } from './universe.ts';

/** Starts process after process, until one finds the session completed. */
export async function seeThrough(universe: Universe, session: string): Promise<void> {
  const { clock, dice, scenario } = universe;
  // Without faults, a pause is for a call or a limit, and a step has few of those.
  const mostLives = scenario.stormyLives + 6 * scenario.steps + 10;
  let last: RunResult | undefined;
  for (let life = 1; life <= mostLives; life++) {
    const process = new Process(universe);
    const visit = await Promise.race([attend(process, session, last), process.death]);
    await process.end();
    if (visit?.isOver) return;
    last = visit?.result;
    await clock.sleep(dice.pick([0, 50, 2000, 100_000]));
  }
  universe.insist(false, `The faults have stopped, and session ${session} still doesn't end.`);
}

/** What one process does. `last` is how the one before it ended, if it lived to tell. */
async function attend(process: Process, session: string, last: RunResult | undefined) {
  const { universe } = process;
  const { clock, dice } = universe;
  const ctrlC = new AbortController();
  const invocation = setupOf(process, ctrlC.signal);
  const isKnown = (await invocation.services.store.read(session)).entries.length > 0;
  const standing = isKnown ? await inspectSession(invocation, session, {}) : undefined;
  if (last) checkStanding(universe, last, standing);
  if (universe.strikes('stop')) clock.after(dice.pick([0, 10, 200, 1500]), () => ctrlC.abort());

  const hasMoreWork = standing?.state === 'completed' && universe.steps < universe.scenario.steps;
  if (!standing || hasMoreWork || universe.strikes('newRun'))
    return { result: await start(process, invocation, session) };

  const words = wordsFor(universe, standing);
  const preview = Object.keys(words).length > 0 ? await inspectSession(invocation, session, words) : standing;
  universe.insist(process.appends.length === 0, 'inspect wrote to the journal.');
  process.trace(`resume ${session} ${JSON.stringify(words)}: ${preview.state}, so ${preview.next.action}`);
  const result = await Promise.race([unlessDiskIsFull(resumeRun(invocation, session, words)), process.death]);
  checkPreview(process, preview, result, last);
  return { result, isOver: standing.state === 'completed' };
}

function start(process: Process, invocation: Invocation, session: string): Promise<RunResult | undefined> {
  const text = process.universe.name('task');
  process.trace(`run ${session} ${text}`);
  return unlessDiskIsFull(startRun(invocation, session, { text, images: [] }));
}

function wordsFor(universe: Universe, { state, request }: Inspection): ResumeDecisions {
  const { dice } = universe;
  if (state === 'failed') return { retry: true };
  if (state === 'completed' || (universe.isStormy && dice.chance(0.15))) return {};
  if (request?.kind === 'clarification') return dice.pick([{ answer: 'Yes.' }, { deny: idsOf(request.calls) }]);
  if (!request?.calls) return dice.chance(0.1) ? { answer: universe.name('advice') } : {};
  const inDoubt = request.severity === 'critical';
  const answered = request.calls.length > 1 && dice.chance(0.3) ? [dice.pick(request.calls)] : request.calls;
  const approved = answered.filter((call) => approves(universe, { ...call, inDoubt }));
  return { approve: idsOf(approved), deny: idsOf(answered.filter((call) => !approved.includes(call))) };
}

function idsOf(calls: PendingCall[] = []): string[] {
  return calls.map(({ id }) => id);
}

/** A full disk leaves the session as a crash does. Any other error ends the simulation. */
async function unlessDiskIsFull(running: Promise<RunResult>): Promise<RunResult | undefined> {
  try {
    const result = await running;
    return result.reason === 'storage' && result.message?.includes('The disk is full.') ? undefined : result;
  } catch (error) {
    if (error instanceof BelayError && error.message === 'The disk is full.') return undefined;
    throw error;
  }
}
