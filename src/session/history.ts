// What the last task changed in the target, and which of that has been taken back.
//
// An undo with no conflict takes the changes that it reached out of the history. After a conflict only the target
// knows what is left of them, as a thing may have several names or be partly reverted. So they stay, and the undo's
// own changes join them in one lump, which the target nets as it does any row of changes. The same goes for a redo.
import type { EntryOf } from '../core/events.ts';
import type { Change } from '../core/ports/target.ts';
import { runsOfTask, type SessionTree } from '../core/session-tree.ts';
import { runOf, type SessionState } from '../core/state.ts';

type Undo = EntryOf<'changes_undone'>;

interface Made {
  change: Change;
  at: number;
  /** The root's, counted through all its runs of the task. A subagent's changes go by their time. */
  step: number;
}

/** An undo that no redo has wholly taken back. */
interface Stage {
  undo: Undo;
  /** What the undo changed, and after it each redo that met a conflict. */
  since: Undo[];
}

/** What an undo to `afterStep` has left to revert, oldest first. */
export function changesToUndo(sessions: SessionTree, root: SessionState, afterStep = 0): Change[] {
  return standing(sessions, root, root.undos, afterStep);
}

/** The same, but an undo counts only once the task has gone on from it: until then, one may look before a redo. */
export function changesToShow(sessions: SessionTree, root: SessionState, afterStep = 0): Change[] {
  const lastActs = runsOfTask(sessions, runOf(root).task).flatMap(({ startedAt, stepTimes, changes }) => [
    stepTimes.at(-1) ?? startedAt,
    changes.at(-1)?.at ?? 0,
  ]);
  const firstSince = root.undos.findIndex(({ at, redo }) => !redo && lastActs.every((actedAt) => actedAt <= at));
  return standing(sessions, root, firstSince < 0 ? root.undos : root.undos.slice(0, firstSince), afterStep);
}

/** The latest undo that is still in force, and the changes that a redo reverts. */
export function nextRedo({ undos }: SessionState): { undo: Undo; changes: Change[] } | undefined {
  const stage = stagesOf(undos).stages.at(-1);
  return stage && { undo: stage.undo, changes: stage.since.flatMap(({ report }) => report.changes) };
}

/** `revivals` are the redos that brought an earlier task's work into a later task. */
function stagesOf(undos: readonly Undo[]): { stages: Stage[]; revivals: Undo[] } {
  const stages: Stage[] = [];
  const revivals: Undo[] = [];
  for (const undo of undos) {
    const latest = stages.at(-1);
    if (!undo.redo) stages.push({ undo, since: [undo] });
    else if (undo.report.conflicts.length > 0) latest?.since.push(undo);
    else stages.pop();
    if (undo.redo && latest?.undo.task !== undo.task) revivals.push(undo);
  }
  return { stages, revivals };
}

function standing(sessions: SessionTree, root: SessionState, undos: readonly Undo[], afterStep: number): Change[] {
  const { stages, revivals } = stagesOf(undos);
  const isOfTask = ({ task }: Undo): boolean => task === runOf(root).task;
  const madeBy = ({ report, at }: Undo): Made[] =>
    report.changes.map((change) => ({ change, at, step: Number.MAX_SAFE_INTEGER }));
  const inOrder = (made: Made[]): Made[] => made.sort((a, b) => a.at - b.at);

  let history = inOrder([...madeInLastTask(sessions, root), ...revivals.filter(isOfTask).flatMap(madeBy)]);
  for (const { undo, since } of stages.filter((stage) => isOfTask(stage.undo))) {
    const { at, afterStep: keptSteps = 0 } = undo;
    const isReached = (made: Made): boolean => made.at <= at && made.step > keptSteps;
    const hadConflict = since.some(({ report }) => report.conflicts.length > 0);
    const lump = hadConflict ? [...history.filter(isReached), ...since.flatMap(madeBy)] : [];
    const rest = history.filter((made) => !isReached(made));
    history = inOrder([...rest, ...lump.map((made) => ({ ...made, step: keptSteps + 1 }))]);
  }
  return history.filter(({ step }) => step > afterStep).map(({ change }) => change);
}

function madeInLastTask(sessions: SessionTree, root: SessionState): Made[] {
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
