// Taking back what the last task changed in the target.
import type { Family } from '../core/family.ts';
import { changesToUndo } from '../core/history.ts';
import type { Target, UndoReport } from '../core/ports/target.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import { clip } from '../core/text.ts';
import { abandonBatch } from './batch/abandon.ts';
import { endOrphans } from './lifecycle.ts';
import { shownPath } from './result.ts';
import { Supervisor } from './supervisor.ts';
import type { Tree } from './tree.ts';

export interface UndoOptions {
  /** Only what changed after this step. */
  afterStep?: number;
  /** Takes back the last undo instead. */
  redo?: boolean;
  confirm: Parameters<Target['undo']>[1];
}

/** The agents that were cut off in a batch, whose changes aren't recorded yet. */
export function inMidBatch(family: Family): SessionState[] {
  return [...family.values()].filter((state) => openRunOf(state)?.batch?.transaction);
}

export async function undo(tree: Tree, target: Target, { afterStep, redo, confirm }: UndoOptions): Promise<UndoReport> {
  const { root, family } = tree;
  for (const state of inMidBatch(family)) {
    await endOrphans(tree, state);
    await abandonBatch(await new Supervisor(tree).agentFor(state));
  }
  const last = root.undos.at(-1);
  const lastUndone = last && !last.redo ? last.report.changes : [];
  const report = await target.undo(redo ? lastUndone : changesToUndo(family, root, afterStep), confirm);
  const changes = report.changes.map((change) => ({ ...change, path: shownPath(target.location, change.path) }));
  if (changes.length > 0) {
    const paths = clip([...new Set(changes.map(({ path }) => path))].join(', '), 4000);
    const text = `The user ${redo ? 'brought back' : 'undid'} your changes to: ${paths}. Read them again before you rely on them.`;
    await tree.journalOf(root).commit([
      { type: 'changes_undone', report, task: runOf(root).task, afterStep, redo: redo || undefined },
      { type: 'message_received', message: { from: { kind: 'system' }, text } },
    ]);
  }
  return { changes, conflicts: report.conflicts };
}
