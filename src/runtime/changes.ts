// Taking back what the last task changed in the target.
import type { Event } from '../core/events.ts';
import type { Family } from '../core/family.ts';
import { changesToUndo, nextRedo } from '../core/history.ts';
import type { Target, UndoReport } from '../core/ports/target.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import { clip } from '../core/text.ts';
import { abandonBatch } from './batch/abandon.ts';
import { endOrphans } from './lifecycle.ts';
import { shownPath } from './result.ts';
import { Supervisor } from './supervisor.ts';
import type { Tree } from './tree.ts';
import { recordCheck } from './verifier.ts';

export interface UndoOptions {
  /** Only what changed after this step. */
  afterStep?: number;
  /** Takes back the latest undo that is still in force, instead. */
  redo?: boolean;
  confirm: Parameters<Target['undo']>[1];
}

/** The agents that were cut off in a batch or in `verify`, whose changes aren't recorded yet. */
export function inMidStep(family: Family): SessionState[] {
  return [...family.values()].filter((state) => {
    const run = openRunOf(state);
    return run?.batch?.transaction ?? run?.check ?? run?.swap;
  });
}

export async function undo(tree: Tree, target: Target, { afterStep, redo, confirm }: UndoOptions): Promise<UndoReport> {
  const { root, family } = tree;
  for (const state of inMidStep(family)) {
    await endOrphans(tree, state);
    const agent = await new Supervisor(tree).agentFor(state);
    await abandonBatch(agent);
    await recordCheck(agent);
  }
  const chosen = redo ? (nextRedo(root)?.changes ?? []) : changesToUndo(family, root, afterStep);
  const report = await target.undo(chosen, confirm);
  const shown = <Item extends { path: string }>(item: Item): Item => ({
    ...item,
    path: shownPath(target.location, item.path),
  });
  const changes = report.changes.map(shown);
  if (changes.length > 0) {
    const paths = clip([...new Set(changes.map(({ path }) => path))].join(', '), 4000);
    const text = `The user ${redo ? 'brought back' : 'undid'} your changes to: ${paths}. Read them again before you rely on them.`;
    const notice: Event = { type: 'message_received', message: { from: { kind: 'system' }, text } };
    await tree
      .journalOf(root)
      .commit([{ type: 'changes_undone', report, task: runOf(root).task, afterStep, redo: redo || undefined }, notice]);
    for (const state of family.values())
      if (state !== root && openRunOf(state)) await tree.journalOf(state).commit(notice);
  }
  return { changes, conflicts: report.conflicts.map(shown) };
}
