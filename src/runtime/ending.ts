// The ways in which a run comes to rest.
import type { EntryOf, Event } from '../core/events.ts';
import { changesOf, childrenOf, hasBusyDescendant, nameOf, runsOfTask } from '../core/family.ts';
import type { Pause } from '../core/outcome.ts';
import { oneLine } from '../core/text.ts';
import { Stop } from './abort.ts';
import type { Agent } from './agent.ts';
import { abandonBatch } from './batch/abandon.ts';
import { recordCheck } from './verifier.ts';

export type Ending = Pick<EntryOf<'run_ended'>, 'outcome' | 'reason' | 'message'>;

/** Pauses the run, or without a `pause` stops it. Either can be resumed. */
export async function suspend(agent: Agent, pause: Pause | undefined): Promise<void> {
  await agent.journal.commit(() => (agent.run.end || agent.run.suspension ? [] : [{ type: 'run_suspended', pause }]));
  if (pause && agent.path) agent.warn(`Paused: ${pause.request.message}`);
}

/** Ends the run that is open now, and no later one. A run that doesn't complete takes its subagents with it. */
export async function endRun(agent: Agent, ending: Ending, alongWith: readonly Event[] = []): Promise<void> {
  const { run, state, crew, tree } = agent;
  if (ending.outcome === 'failed' || ending.outcome === 'stopped') {
    const stop = new Stop('cascade', `It was stopped because the run of ${nameOf(state)} ended as ${ending.outcome}.`);
    await Promise.all(childrenOf(tree.family, state).map((child) => crew.stop(child, stop)));
  }
  await abandonBatch(agent);
  await recordCheck(agent);
  const event: Event = { type: 'run_ended', run: run.number, ...ending };
  await agent.journal.commit(() => (run.end ? [] : [...alongWith, event]));
  if (agent.path) agent.announce(event);
}

export async function endProcesses({ run, world }: Agent): Promise<void> {
  const own = run.processes.filter(({ shared }) => !shared);
  if (own.length > 0) await world.endOrphans(run.takeover.marker, own);
}

/** Once a task is over, names what it leaves behind: processes that still run, and files that it chose to break. */
export async function warnOfLeftovers(agent: Agent): Promise<void> {
  const { state, run, tree, world, kit } = agent;
  if (state.lineage || !run.end || hasBusyDescendant(tree.family, state)) return;
  const runs = runsOfTask(tree.family, run.task);
  const pids = await world.findProcesses(runs.flatMap(({ markers }) => [...markers]));
  if (pids.length > 0) agent.warn(`A command left processes running. Their ids: ${oneLine(pids.join(' '), 200)}`);

  const changes = changesOf(runs.flatMap((each) => each.changes));
  const errors = changes.some(({ allowErrors }) => allowErrors) ? await kit.target?.allowedErrors?.(changes) : [];
  for (const { path, line, message } of errors ?? []) {
    agent.warn(`${path}${line ? `:${line}` : ''} was changed with allow_errors, and doesn't parse: ${message}`);
  }
  // Waits for the warnings to be written, as the result is read from the journal next.
  await agent.journal.record([]);
}
