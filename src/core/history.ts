// What the last task changed in the target, and which of that has been taken back.
import type { EntryOf } from './events.ts';
import { type Family, runsOfTask } from './family.ts';
import type { Change, UndoReport } from './ports/target.ts';
import { runOf, type SessionState } from './state.ts';

type Undo = EntryOf<'changes_undone'>;

interface Made {
  change: Change;
  at: number;
  /** The root's, counted through all its runs of the task. A subagent's changes go by their time. */
  step: number;
}

/** What an undo to `afterStep` has left to revert, oldest first. */
export function changesToUndo(family: Family, root: SessionState, afterStep = 0): Change[] {
  return standing(madeInLastTask(family, root), root.undos, afterStep);
}

/** The same, but an undo counts only once the task has gone on from it: until then, one may look before a redo. */
export function changesToShow(family: Family, root: SessionState, afterStep = 0): Change[] {
  const made = madeInLastTask(family, root);
  const firstSince = root.undos.findIndex(({ at, redo }) => !redo && at >= (made.at(-1)?.at ?? 0));
  return standing(made, firstSince < 0 ? root.undos : root.undos.slice(0, firstSince), afterStep);
}

function madeInLastTask(family: Family, root: SessionState): Made[] {
  const { task } = runOf(root);
  const rootRuns = root.runs.filter((run) => run.task === task);
  const stepTimes = rootRuns.flatMap((run) => run.stepTimes);
  let earlierSteps = 0;
  const own = rootRuns.flatMap((run) => {
    const batches = run.changes.map((batch) => ({ ...batch, step: earlierSteps + batch.step }));
    earlierSteps += run.steps;
    return batches;
  });
  const others = runsOfTask(family, task)
    .filter((run) => !rootRuns.includes(run))
    .flatMap((run) => run.changes)
    .map((batch) => ({ ...batch, step: Math.max(1, stepTimes.findLastIndex((time) => time <= batch.at) + 1) }));
  return [...own, ...others]
    .sort((a, b) => a.at - b.at)
    .flatMap(({ changes, at, step }) => changes.map((change) => ({ change, at, step })));
}

function standing(made: readonly Made[], undos: readonly Undo[], afterStep: number): Change[] {
  const reverted = new Set<Made>();
  let latest: Made[] = [];
  for (const undo of undos) {
    const isSettled = settledBy(undo.report);
    if (undo.redo) {
      for (const each of latest.filter(isSettled)) reverted.delete(each);
      continue;
    }
    const reached = made.filter((each) => each.at <= undo.at && each.step > (undo.afterStep ?? 0));
    latest = reached.filter((each) => !reverted.has(each) && isSettled(each));
    for (const each of latest) reverted.add(each);
  }
  return made.filter((each) => each.step > afterStep && !reverted.has(each)).map(({ change }) => change);
}

/** A report may name a thing by a later name, or by what is in it, so only one with conflicts is read path by path. */
function settledBy({ changes, conflicts }: UndoReport): (made: Made) => boolean {
  if (conflicts.length === 0) return () => true;
  const paths = new Set(changes.map(({ path }) => path));
  for (const { path } of conflicts) paths.delete(path);
  return ({ change }) => paths.has(change.path);
}
