// The undo history: what the last task changed in the target, and which of those changes have been undone.
//
// An undo without conflicts simply drops the changes that it covered. After a conflict, only the target knows what is
// left of them: a file may have been renamed, or only partly reverted. So those changes stay in the history, the undo's
// own changes are added to them, and the target works out the net effect. A redo with conflicts does the same.
import type { EntryOf } from '../core/events.ts';
import type { Change } from '../core/ports/target.ts';
import { runsOfTask, type SessionTree } from '../core/session-tree.ts';
import { runOf, type SessionState } from '../core/state.ts';

type Undo = EntryOf<'changes_undone'>;

interface TimedChange {
  change: Change;
  at: number;
  /**
   * The root's step, counted across all its runs of the task. A subagent's change gets the root's step at that time.
   */
  step: number;
}

/** An undo that is still in effect: it has not been redone, or its redo met conflicts. */
interface ActiveUndo {
  undo: Undo;
  /** The undo itself, followed by each redo of it that met conflicts. */
  entries: Undo[];
}

/** The changes that an undo back to `afterStep` would have to revert, oldest first. */
export function changesToUndo(sessions: SessionTree, root: SessionState, afterStep = 0): Change[] {
  return changesInEffect(sessions, root, root.undos, afterStep);
}

/**
 * The changes that a diff shows. An undo is ignored until the task has done more work after it, so that the user can
 * still see the undone changes and decide whether to redo them.
 */
export function changesToShow(sessions: SessionTree, root: SessionState, afterStep = 0): Change[] {
  const lastWorkTimes = runsOfTask(sessions, runOf(root).task).flatMap(({ startedAt, stepTimes, changes }) => [
    stepTimes.at(-1) ?? startedAt,
    changes.at(-1)?.at ?? 0,
  ]);
  const firstIgnored = root.undos.findIndex(
    ({ at, redo }) => !redo && lastWorkTimes.every((workedAt) => workedAt <= at),
  );
  return changesInEffect(sessions, root, firstIgnored < 0 ? root.undos : root.undos.slice(0, firstIgnored), afterStep);
}

/** The latest undo that is still in effect, and the changes that a redo has to revert. */
export function nextRedo({ undos }: SessionState): { undo: Undo; changes: Change[] } | undefined {
  const latest = matchRedos(undos).active.at(-1);
  return latest && { undo: latest.undo, changes: latest.entries.flatMap(({ report }) => report.changes) };
}

/**
 * Pairs each redo with its undo. `carriedOver` holds the redos that brought an earlier task's work into a later task.
 */
function matchRedos(undos: readonly Undo[]): { active: ActiveUndo[]; carriedOver: Undo[] } {
  const active: ActiveUndo[] = [];
  const carriedOver: Undo[] = [];
  for (const undo of undos) {
    const latest = active.at(-1);
    if (!undo.redo) active.push({ undo, entries: [undo] });
    else if (undo.report.conflicts.length > 0) latest?.entries.push(undo);
    else active.pop();
    if (undo.redo && latest?.undo.task !== undo.task) carriedOver.push(undo);
  }
  return { active, carriedOver };
}

function changesInEffect(
  sessions: SessionTree,
  root: SessionState,
  undos: readonly Undo[],
  afterStep: number,
): Change[] {
  const { active, carriedOver } = matchRedos(undos);
  const isOfTask = ({ task }: Undo): boolean => task === runOf(root).task;
  const changesOf = ({ report, at }: Undo): TimedChange[] =>
    report.changes.map((change) => ({ change, at, step: Number.MAX_SAFE_INTEGER }));
  const inOrder = (timed: TimedChange[]): TimedChange[] => timed.sort((a, b) => a.at - b.at);

  let history = inOrder([...changesOfLastTask(sessions, root), ...carriedOver.filter(isOfTask).flatMap(changesOf)]);
  for (const { undo, entries } of active.filter(({ undo }) => isOfTask(undo))) {
    const { at, afterStep: keptSteps = 0 } = undo;
    const isCovered = (timed: TimedChange): boolean => timed.at <= at && timed.step > keptSteps;
    const hadConflict = entries.some(({ report }) => report.conflicts.length > 0);
    const unsettled = hadConflict ? [...history.filter(isCovered), ...entries.flatMap(changesOf)] : [];
    const rest = history.filter((timed) => !isCovered(timed));
    history = inOrder([...rest, ...unsettled.map((timed) => ({ ...timed, step: keptSteps + 1 }))]);
  }
  return history.filter(({ step }) => step > afterStep).map(({ change }) => change);
}

function changesOfLastTask(sessions: SessionTree, root: SessionState): TimedChange[] {
  const { task } = runOf(root);
  const rootRuns = root.runs.filter((run) => run.task === task);
  const stepTimes = rootRuns.flatMap((run) => run.stepTimes);
  let earlierSteps = 0;
  const own = rootRuns.flatMap((run) => {
    const batches = run.changes.map((batch) => ({ ...batch, step: earlierSteps + batch.step }));
    earlierSteps += run.steps;
    return batches;
  });
  const others = runsOfTask(sessions, task)
    .filter((run) => !rootRuns.includes(run))
    .flatMap((run) => run.changes)
    .map((batch) => ({ ...batch, step: Math.max(1, stepTimes.findLastIndex((time) => time <= batch.at) + 1) }));
  return [...own, ...others].flatMap(({ changes, at, step }) => changes.map((change) => ({ change, at, step })));
}
