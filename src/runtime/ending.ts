// The ways in which a run comes to rest.
import type { EntryOf, Event } from '../core/events.ts';
import { childrenOf, nameOf } from '../core/family.ts';
import type { Pause } from '../core/outcome.ts';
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
