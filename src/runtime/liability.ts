// The changes that an agent answers for at the stop gate.
import { hasBusyDescendant, runsOfTask, treeChanges } from '../core/family.ts';
import type { Change, PauseInterval, TaskRecord } from '../core/ports/target.ts';
import type { RunContext } from './agent.ts';

/** Once its subagents are idle, the root answers for what they did too. */
const answersForAll = ({ state, tree }: RunContext): boolean =>
  !state.lineage && !hasBusyDescendant(tree.sessions, state);

export const watchesChecks = ({ tree: { settings } }: RunContext): boolean =>
  settings.verify !== undefined && !settings.allowCheckChanges;

export function attributedChanges(ctx: RunContext): Change[] {
  const runs = answersForAll(ctx) ? runsOfTask(ctx.tree.sessions, ctx.run.task) : [ctx.run];
  return treeChanges(runs.flatMap((run) => run.changes));
}

/** Journals what background processes have changed since the last batch looked, and says whether there was any. */
export async function recordBackgroundChanges(ctx: RunContext): Promise<boolean> {
  const { resources, journal, signal } = ctx;
  if (!resources.target?.backgroundChanges || !answersForAll(ctx)) return false;
  const changes = await resources.target.backgroundChanges(recordOfTask(ctx), signal);
  if (changes.length > 0) await journal.commit({ type: 'strays_found', changes });
  return changes.length > 0;
}

function recordOfTask(ctx: RunContext): TaskRecord {
  const { run, state, tree } = ctx;
  const isAlone = runsOfTask(tree.sessions, run.task).length === 1;
  return {
    isAlone,
    watchesChecks: watchesChecks(ctx),
    startedAt: (state.runs.find(({ task }) => task === run.task) ?? run).startedAt,
    changes: attributedChanges(ctx),
    memos: [...tree.sessions.values()].map(({ memos }) => memos),
    // With subagents, the root's journal doesn't say whose processes were ended.
    pauseIntervals: async () => (isAlone ? restsOf(ctx) : []),
  };
}

/** A stop ends a run's processes, and a pause doesn't. */
async function restsOf({ services, state }: RunContext): Promise<PauseInterval[]> {
  const pauseIntervals: PauseInterval[] = [];
  let rest: Omit<PauseInterval, 'toMs'> | undefined;
  let marker = '';
  let ended: string[] = [];
  for (const entry of (await services.store.read(state.id, 0)).entries) {
    if (entry.type === 'run_suspended') {
      if (!entry.pause) ended = [...ended, marker];
      rest = { fromMs: entry.at, ended };
    } else if (entry.type === 'run_started' || entry.type === 'run_resumed') {
      if (rest) pauseIntervals.push({ ...rest, toMs: entry.at });
      rest = undefined;
      marker = entry.marker;
    }
  }
  return pauseIntervals;
}
