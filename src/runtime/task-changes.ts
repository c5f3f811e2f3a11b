// Which changes the stop gate holds an agent responsible for, including those made by background processes.

import type { Change, PauseInterval, TaskRecord } from '../core/ports/target.ts';
import { hasBusyDescendant, runsOfTask, treeChanges } from '../core/session-tree.ts';
import type { AgentContext } from './context.ts';

/** The agent's own changes, oldest first. Once its subagents are idle, the root is responsible for theirs too. */
export function attributedChanges(ctx: AgentContext): Change[] {
  const runs = ownsWholeTask(ctx) ? runsOfTask(ctx.sessions, ctx.run.task) : [ctx.run];
  return treeChanges(runs.flatMap((run) => run.changes));
}

/** A tree lists its root first. */
export const rootSessionOf = ({ sessions, state }: AgentContext): string => sessions.keys().next().value ?? state.id;

/** Whether the task must pass its checks as they originally were, so that no change to one may go unseen. */
export const watchesChecks = ({ settings }: AgentContext): boolean =>
  settings.verify !== undefined && !settings.allowCheckChanges;

/** Journals what background processes have changed since the last batch, and says whether there was anything. */
export async function recordBackgroundChanges(ctx: AgentContext): Promise<boolean> {
  const { resources, journal, signal } = ctx;
  if (!resources.target?.observe || !ownsWholeTask(ctx)) return false;
  const changes = await resources.target.observe({
    kind: 'background',
    task: taskRecordOf(ctx),
    session: rootSessionOf(ctx),
    signal,
  });
  if (changes.length > 0) await journal.commit({ type: 'strays_found', changes });
  return changes.some(({ internal }) => !internal);
}

const ownsWholeTask = ({ state, sessions }: AgentContext): boolean =>
  !state.lineage && !hasBusyDescendant(sessions, state);

function taskRecordOf(ctx: AgentContext): TaskRecord {
  const { run, state, sessions } = ctx;
  const isAlone = runsOfTask(sessions, run.task).length === 1;
  return {
    isAlone,
    watchesChecks: watchesChecks(ctx),
    startedAt: (state.runs.find(({ task }) => task === run.task) ?? run).startedAt,
    changes: attributedChanges(ctx),
    sessions: [...sessions.values()],
    // With subagents, the root's journal doesn't say whose processes were ended.
    pauseIntervals: async () => (isAlone ? readPauseIntervals(ctx) : []),
  };
}

async function readPauseIntervals({ services, state }: AgentContext): Promise<PauseInterval[]> {
  const intervals: PauseInterval[] = [];
  let open: Omit<PauseInterval, 'toMs'> | undefined;
  let marker = '';
  let ended: string[] = [];
  for (const entry of (await services.store.read(state.id, 0)).entries) {
    if (entry.type === 'run_suspended') {
      // A stop ends the run's processes, and a pause doesn't.
      if (!entry.pause) ended = [...ended, marker];
      open = { fromMs: entry.at, ended };
    } else if (entry.type === 'run_started' || entry.type === 'run_resumed') {
      if (open) intervals.push({ ...open, toMs: entry.at });
      open = undefined;
      marker = entry.marker;
    }
  }
  return intervals;
}
