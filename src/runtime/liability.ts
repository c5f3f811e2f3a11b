// The changes that an agent answers for at the stop gate.
import { changesOf, hasBusyDescendant, runsOfTask } from '../core/family.ts';
import type { Change, Rest, TaskRecord } from '../core/ports/target.ts';
import type { Agent } from './agent.ts';

/** Once its subagents are idle, the root answers for what they did too. */
const answersForAll = ({ state, tree }: Agent): boolean => !state.lineage && !hasBusyDescendant(tree.family, state);

export const watchesChecks = ({ tree: { settings } }: Agent): boolean =>
  settings.verify !== undefined && !settings.allowCheckChanges;

export function changesAnsweredFor(agent: Agent): Change[] {
  const runs = answersForAll(agent) ? runsOfTask(agent.tree.family, agent.run.task) : [agent.run];
  return changesOf(runs.flatMap((run) => run.changes));
}

/** Journals what background processes have changed since the last batch looked, and says whether there was any. */
export async function recordStrays(agent: Agent): Promise<boolean> {
  const { kit, journal, signal } = agent;
  if (!kit.target?.strays || !answersForAll(agent)) return false;
  const changes = await kit.target.strays(recordOfTask(agent), signal);
  if (changes.length > 0) await journal.commit({ type: 'strays_found', changes });
  return changes.length > 0;
}

function recordOfTask(agent: Agent): TaskRecord {
  const { run, state, tree } = agent;
  const isAlone = runsOfTask(tree.family, run.task).length === 1;
  return {
    isAlone,
    watchesChecks: watchesChecks(agent),
    startedAt: (state.runs.find(({ task }) => task === run.task) ?? run).startedAt,
    changes: changesAnsweredFor(agent),
    memos: [...tree.family.values()].map(({ memos }) => memos),
    // With subagents, the root's journal doesn't say whose processes were ended.
    rests: async () => (isAlone ? restsOf(agent) : []),
  };
}

/** A stop ends a run's processes, and a pause doesn't. */
async function restsOf({ world, state }: Agent): Promise<Rest[]> {
  const rests: Rest[] = [];
  let rest: Omit<Rest, 'toMs'> | undefined;
  let marker = '';
  let ended: string[] = [];
  for (const entry of (await world.store.read(state.id, 0)).entries) {
    if (entry.type === 'run_suspended') {
      if (!entry.pause) ended = [...ended, marker];
      rest = { fromMs: entry.at, ended };
    } else if (entry.type === 'run_started' || entry.type === 'run_resumed') {
      if (rest) rests.push({ ...rest, toMs: entry.at });
      rest = undefined;
      marker = entry.marker;
    }
  }
  return rests;
}
