// Taking back what the last task changed in the target.
import type { Event } from '../core/events.ts';
import type { Target, UndoReport } from '../core/ports/target.ts';
import type { SessionTree } from '../core/session-tree.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import { changesToUndo, nextRedo } from '../session/history.ts';
import { truncateMiddle } from '../util/text.ts';
import { abandonBatch } from './calls/transaction.ts';
import { endOrphans } from './lifecycle.ts';
import { shownPath } from './result.ts';
import { Supervisor } from './scheduler.ts';
import type { OpenTree } from './tree.ts';
import { recordCheck } from './verify.ts';

export interface UndoOptions {
  /** Only what changed after this step. */
  afterStep?: number;
  /** Takes back the latest undo that is still in force, instead. */
  redo?: boolean;
  confirm: Parameters<Target['undo']>[1];
}

/** The agents that were cut off in a batch or in `verify`, whose changes aren't recorded yet. */
export function inMidStep(sessions: SessionTree): SessionState[] {
  return [...sessions.values()].filter((state) => {
    const run = openRunOf(state);
    return run?.batch?.transaction ?? run?.check ?? run?.swap;
  });
}

export async function undoChanges(
  tree: OpenTree,
  target: Target,
  { afterStep, redo, confirm }: UndoOptions,
): Promise<UndoReport> {
  const { root, sessions } = tree;
  for (const state of inMidStep(sessions)) {
    await endOrphans(tree, state);
    const ctx = await new Supervisor(tree).agentFor(state);
    await abandonBatch(ctx);
    await recordCheck(ctx);
  }
  const chosen = redo ? (nextRedo(root)?.changes ?? []) : changesToUndo(sessions, root, afterStep);
  const report = await target.undo(chosen, confirm);
  const shown = <Item extends { path: string }>(item: Item): Item => ({
    ...item,
    path: shownPath(target.location, item.path),
  });
  const changes = report.changes.map(shown);
  if (changes.length > 0) {
    const paths = truncateMiddle([...new Set(changes.map(({ path }) => path))].join(', '), 4000);
    const text = `The user ${redo ? 'brought back' : 'undid'} your changes to: ${paths}. Read them again before you rely on them.`;
    const notice: Event = { type: 'message_received', message: { from: { kind: 'system' }, text } };
    await tree
      .journalOf(root)
      .commit([{ type: 'changes_undone', report, task: runOf(root).task, afterStep, redo: redo || undefined }, notice]);
    for (const state of sessions.values())
      if (state !== root && openRunOf(state)) await tree.journalOf(state).commit(notice);
  }
  return { changes, conflicts: report.conflicts.map(shown) };
}
