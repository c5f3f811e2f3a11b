// A session's tasks, each with what it changed and whether that has been undone.

import type { Change } from '../core/ports/target.ts';
import { byJournalOrder, type SessionTree } from '../core/session-tree.ts';
import type { SessionState } from '../core/state.ts';
import { isWithin, matchRedos, type PlacedChange, recordedWork, type UndoRecord } from './history.ts';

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
  const latest = undos.at(-1);
  return root.runs
    .filter(({ number, task }) => number === task)
    .map(({ task, input }) => {
      const own = work.filter((placed) => placed.task === task).sort(byJournalOrder);
      const replies = root.runs.flatMap((run) => (run.task === task ? run.replies : []));
      const state = stateOf(own, undos);
      const isInLatest = latest !== undefined && own.some((placed) => covers(latest, placed));
      return {
        run: task,
        text: input.text,
        steps: replies.length,
        changes: own.map(({ change }) => change),
        state,
        canRedo: isInLatest && stateOf(own, undos.slice(0, -1)) !== 'undone',
      };
    });
}

function covers({ undo }: UndoRecord, placed: PlacedChange): boolean {
  return byJournalOrder(placed, undo) <= 0 && isWithin({ task: undo.task, afterStep: undo.afterStep ?? 0 }, placed);
}

function stateOf(work: readonly PlacedChange[], undos: readonly UndoRecord[]): Task['state'] {
  if (work.length === 0) return 'none';
  const stayed = new Map(undos.map((record) => [record, pathsLeftBy(record)]));
  const reverted = work.filter((placed) =>
    undos.some((record) => covers(record, placed) && !stayed.get(record)?.has(placed.change.path)),
  );
  if (reverted.length === 0) return 'made';
  return reverted.length === work.length ? 'undone' : 'partly_undone';
}

/** What the undo couldn't revert, and what a redo that met conflicts has brought back. */
function pathsLeftBy({ undo, redos }: UndoRecord): Set<string> {
  const left = [...undo.report.conflicts, ...redos.flatMap(({ report }) => report.changes)];
  return new Set(left.map(({ path }) => path));
}
