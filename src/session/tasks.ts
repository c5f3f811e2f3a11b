// A session's tasks, each with what it changed and whether that has been undone.

import type { Change } from '../core/ports/target.ts';
import { byJournalOrder, type SessionTree } from '../core/session-tree.ts';
import type { SessionState } from '../core/state.ts';
import { covers, matchRedos, type PlacedChange, placeOfLeftovers, recordedWork, type UndoRecord } from './history.ts';

export interface Task {
  /** The number of the run that the user started. */
  run: number;
  text: string;
  /** The root's steps, in all its runs of the task. */
  steps: number;
  /** Its own and its subagents', oldest first, whether or not they have been undone. */
  changes: Change[];
  state: 'none' | 'made' | 'partly_undone' | 'undone';
  /** The next redo brings back changes of this task. */
  canRedo: boolean;
}

/** Oldest first. Tasks that a rewind has left behind are not among them. */
export function tasksOf(sessions: SessionTree, root: SessionState): Task[] {
  // Starting a background process changes nothing by itself.
  const work = recordedWork(sessions, root).filter(({ change }) => change.internal !== 'watch');
  const undos = matchRedos(root.undos).filter(({ isRedone }) => !isRedone);
  const latest = undos.pop();
  const beforeLatest = undos.reduce(leftBy, work.sort(byJournalOrder));
  const left = new Set((latest ? leftBy(beforeLatest, latest) : beforeLatest).map(({ change }) => change));
  const redoable = new Set(
    beforeLatest.flatMap((placed) => (latest && covers(latest.undo, placed) ? placed.change : [])),
  );
  return root.runs
    .filter(({ number, task }) => number === task)
    .map(({ task, input }) => {
      const changes = work.flatMap((placed) => (placed.task === task ? placed.change : []));
      const replies = root.runs.flatMap((run) => (run.task === task ? run.replies : []));
      return {
        run: task,
        text: input.text,
        steps: replies.length,
        changes,
        state: stateOf(changes, left),
        canRedo: changes.some((change) => redoable.has(change)),
      };
    });
}

/** The work that still stands after an undo, placed where the next undo finds it. */
function leftBy(work: PlacedChange[], record: UndoRecord): PlacedChange[] {
  const paths = pathsLeftBy(record);
  const covered = work.filter((placed) => covers(record.undo, placed));
  const place = placeOfLeftovers(record.undo, covered);
  return work.flatMap((placed) => {
    if (!covers(record.undo, placed)) return placed;
    return paths.has(placed.change.path) ? { ...placed, ...place } : [];
  });
}

function stateOf(changes: readonly Change[], left: ReadonlySet<Change>): Task['state'] {
  if (changes.length === 0) return 'none';
  if (changes.every((change) => left.has(change))) return 'made';
  return changes.some((change) => left.has(change)) ? 'partly_undone' : 'undone';
}

/** What the undo couldn't revert, and what a redo that met conflicts has brought back. */
function pathsLeftBy({ undo, redos }: UndoRecord): Set<string> {
  const left = [...undo.report.conflicts, ...redos.flatMap(({ report }) => report.changes)];
  return new Set(left.map(({ path }) => path));
}
