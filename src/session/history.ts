// The undo history: what a session's tasks changed in the target, and which of those changes have been undone.
//
// An undo without conflicts simply drops the changes that it covered. After a conflict, only the target knows what is
// left of them: a file may have been renamed, or only partly reverted. So those changes stay in the history, the undo's
// own changes are added to them, and the target works out the net effect. A redo with conflicts does the same.
import { isDeepStrictEqual } from 'node:util';
import { BelayError } from '../core/errors.ts';
import type { EntryOf } from '../core/events.ts';
import type { Change } from '../core/ports/target.ts';
import { byJournalOrder, type SessionTree } from '../core/session-tree.ts';
import { type Moment, type RunState, runOf, type SessionState } from '../core/state.ts';
import { pluralize } from '../util/text.ts';

type Undo = EntryOf<'changes_undone'> & Moment;

/** Which changes to take, as the user names them. */
export interface Range {
  /** This run and all later ones. Default: the latest run that changed anything. */
  run?: number;
  /** Only what changed after this step of that run. */
  afterStep?: number;
}

/** Everything after a step of a task. Steps are the root's, counted across all its runs of the task. */
export interface Start {
  task: number;
  afterStep: number;
}

/** A subagent's change gets the step that the root had reached. */
export interface PlacedChange extends Moment {
  change: Change;
  task: number;
  step: number;
}

/** An undo, followed by each of its redos. Only a redo without conflicts ends it. */
export interface UndoRecord {
  undo: Undo;
  redos: Undo[];
  isRedone: boolean;
}

/** Throws a usage error for a run that the session doesn't have. */
export function startOf(sessions: SessionTree, root: SessionState, { run, afterStep = 0 }: Range): Start {
  if (run === undefined) return { task: lastChangedTask(sessions, root), afterStep };
  const { task, number } = runNumbered(root, run);
  const earlier = root.runs.filter((each) => each.task === task && each.number < number);
  return { task, afterStep: earlier.reduce((sum, { steps }) => sum + steps, afterStep) };
}

export function runNumbered({ id, runs }: SessionState, number: number): RunState {
  const run = runs[number - 1];
  if (run) return run;
  throw new BelayError('usage', `Session ${id} has no run ${number}. It has ${pluralize(runs.length, 'run')}.`);
}

/** The changes that an undo has to revert, oldest first. */
export function changesToUndo(sessions: SessionTree, root: SessionState, start: Start): Change[] {
  return changesFrom(start, changesInEffect(sessions, root, root.undos));
}

/**
 * The changes that a diff shows. An undo is ignored until the session has done more work after it, so that the user
 * can still see the undone changes and decide whether to redo them.
 */
export function changesToShow(sessions: SessionTree, root: SessionState, range: Range = {}): Change[] {
  const lastWork = [...sessions.values()].flatMap(({ runs }) => {
    const run = runs.at(-1);
    return run ? [run.replies.at(-1) ?? run.start, ...run.changes.slice(-1)] : [];
  });
  const firstIgnored = root.undos.findIndex((undo) => !undo.redo && lastWork.every((work) => !isAfter(work, undo)));
  const undos = firstIgnored < 0 ? root.undos : root.undos.slice(0, firstIgnored);
  return changesFrom(startOf(sessions, root, range), changesInEffect(sessions, root, undos));
}

/** The paths that the user would see in a diff of `changes`. One that was changed and then put back is left out. */
export function changedPaths(changes: readonly Change[]): string[] {
  const byPath = new Map<string, Change[]>();
  for (const change of changes) {
    if (!change.internal) byPath.set(change.path, [...(byPath.get(change.path) ?? []), change]);
  }
  // Each change starts where the one before it ended, and the first where the last ended.
  const isRoundTrip = (steps: Change[]): boolean =>
    steps.length > 1 && steps.every(({ before }, at) => isDeepStrictEqual(before, steps.at(at - 1)?.after));
  return [...byPath].flatMap(([path, steps]) => (isRoundTrip(steps) ? [] : path));
}

/** The latest undo that is still in effect, and the changes that a redo has to revert. */
export function nextRedo({ undos }: SessionState): { undo: Undo; changes: Change[] } | undefined {
  const latest = matchRedos(undos).findLast(({ isRedone }) => !isRedone);
  return (
    latest && { undo: latest.undo, changes: [latest.undo, ...latest.redos].flatMap(({ report }) => report.changes) }
  );
}

/** Whether the session has changed anything, and whether an undo came after the latest change. */
export function changeStatus(sessions: SessionTree, root: SessionState): 'none' | 'made' | 'undone' {
  const latest = [...sessions.values()].flatMap(({ runs }) => runs.flatMap(({ changes }) => changes.slice(-1)));
  if (latest.length === 0) return 'none';
  const undo = nextRedo(root)?.undo;
  return undo && !latest.some((batch) => isAfter(batch, undo)) ? 'undone' : 'made';
}

/** Whether the last run's check passed, and no undo or redo has left the target other than the check saw it. */
export function isStillVerified(root: SessionState): boolean {
  const { verified, replies, start } = runOf(root);
  const later = root.undos.filter(({ seq }) => seq > (replies.at(-1) ?? start).seq);
  return verified && later.length === 2 * matchRedos(later).filter(({ isRedone }) => isRedone).length;
}

const isAfter = (one: Moment, other: Moment): boolean => byJournalOrder(one, other) > 0;

const isWithin = (start: Start, { task, step }: PlacedChange): boolean =>
  task > start.task || (task === start.task && step > start.afterStep);

const startOfUndo = ({ task, afterStep = 0 }: Undo): Start => ({ task, afterStep });

/** Whether the undo was meant to revert this change. */
export function covers(undo: Undo, placed: PlacedChange): boolean {
  return !isAfter(placed, undo) && isWithin(startOfUndo(undo), placed);
}

function changesFrom(start: Start, history: readonly PlacedChange[]): Change[] {
  return history.filter((placed) => isWithin(start, placed)).map(({ change }) => change);
}

function lastChangedTask(sessions: SessionTree, root: SessionState): number {
  const work = recordedWork(sessions, root);
  const redone = matchRedos(root.undos).flatMap((record) => carriedRedos(record, work));
  // Starting a background process changes nothing by itself.
  const all = work.filter(({ change }) => change.internal !== 'watch');
  // The report that a check wrote after a "thanks" mustn't put the work before it out of reach.
  const own = all.filter(({ change }) => !change.duringCheck);
  const changed = own.length > 0 ? own : all;
  return [...changed, ...redone].reduce((last, { task }) => Math.max(last, task), 0) || runOf(root).task;
}

export function matchRedos(undos: readonly Undo[]): UndoRecord[] {
  const records: UndoRecord[] = [];
  for (const undo of undos) {
    const latest = records.findLast(({ isRedone }) => !isRedone);
    if (!undo.redo) records.push({ undo, redos: [], isRedone: false });
    else if (latest) {
      latest.redos.push(undo);
      latest.isRedone = undo.report.conflicts.length === 0;
    }
  }
  return records;
}

/** The redos that came after a later task had changed something. They count as work of that task. */
function carriedRedos({ undo, redos }: UndoRecord, work: readonly PlacedChange[]): Undo[] {
  const isLaterWork = (placed: PlacedChange): boolean => placed.task > undo.task && isAfter(placed, undo);
  return redos.filter((redo) => work.some((placed) => isLaterWork(placed) && isAfter(redo, placed)));
}

function changesInEffect(sessions: SessionTree, root: SessionState, undos: readonly Undo[]): PlacedChange[] {
  const changesOf = ({ report, at, order, task }: Undo): PlacedChange[] =>
    report.changes.map((change) => ({ change, at, order, task, step: Number.MAX_SAFE_INTEGER }));
  const work = recordedWork(sessions, root);
  const records = matchRedos(undos).map((record) => ({ ...record, carried: carriedRedos(record, work) }));

  let history = [...work, ...records.flatMap(({ carried }) => carried.flatMap(changesOf))].sort(byJournalOrder);
  for (const { undo, redos, isRedone, carried } of records) {
    if (isRedone && carried.length === 0) continue;
    const entries = [undo, ...redos.filter((redo) => !carried.includes(redo))];
    const hadConflict = entries.some(({ report }) => report.conflicts.length > 0);
    const covered = hadConflict ? history.filter((placed) => covers(undo, placed)) : [];
    const { task, step } = placeOfLeftovers(undo, covered);
    const unsettled = hadConflict ? [...covered, ...entries.flatMap(changesOf)] : [];
    const rest = history.filter((placed) => !covers(undo, placed));
    history = [...rest, ...unsettled.map((placed) => ({ ...placed, task, step }))].sort(byJournalOrder);
  }
  return history;
}

/** What an undo leaves goes to the last of the tasks it covered, so that a further undo reaches it without naming a run. */
export function placeOfLeftovers(undo: Undo, covered: readonly PlacedChange[]): Pick<PlacedChange, 'task' | 'step'> {
  const start = startOfUndo(undo);
  const task = covered.at(-1)?.task ?? start.task;
  return { task, step: task === start.task ? start.afterStep + 1 : 1 };
}

/** Leaves out the runs that worked on another kind of target, whose changes this one can't read. */
export function recordedWork(sessions: SessionTree, root: SessionState): PlacedChange[] {
  const repliesByTask = new Map<number, Moment[]>();
  const earlierSteps = new Map<RunState, number>();
  for (const run of root.runs) {
    const replies = repliesByTask.get(run.task) ?? [];
    earlierSteps.set(run, replies.length);
    for (const reply of run.replies) replies.push(reply);
    repliesByTask.set(run.task, replies);
  }
  const stepOf = (run: RunState, batch: RunState['changes'][number]): number => {
    const earlier = earlierSteps.get(run);
    if (earlier !== undefined) return earlier + batch.step;
    return (repliesByTask.get(run.task) ?? []).findLastIndex((reply) => !isAfter(reply, batch)) + 1;
  };
  const kind = runOf(root).ownership.target?.name;
  const runs = [...sessions.values()].flatMap((state) => state.runs);
  return runs
    .filter(({ ownership }) => ownership.target?.name === kind)
    .flatMap((run) =>
      run.changes.flatMap((batch) => {
        const place = { at: batch.at, order: batch.order, task: run.task, step: Math.max(1, stepOf(run, batch)) };
        return batch.changes.map((change) => ({ change, ...place }));
      }),
    );
}
