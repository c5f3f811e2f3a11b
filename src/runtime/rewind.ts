// Takes a session tree's target and conversation back to an earlier step, and returns from there.
//
// A rewind touches the target and several journals, so the root's journal notes the plan first. Whoever takes the lease
// after a crash finds that note, and finishes the rewind before doing anything else.

import type { Event, PendingRewind } from '../core/events.ts';
import type { Change, Target, UndoReport } from '../core/ports/target.ts';
import { runOf } from '../core/state.ts';
import { changesSince } from '../session/cut.ts';
import { truncateMiddle } from '../util/text.ts';
import { shownPath } from './result.ts';
import { targetDrift } from './resume/drift.ts';
import type { OpenTree } from './tree.ts';

export type Confirm = Parameters<Target['undo']>[1];

/** Call it with the root's lease, and with no agent in the middle of a step. */
export async function rewindTo(
  tree: OpenTree,
  target: Target | undefined,
  goal: Pick<PendingRewind, 'cut' | 'run' | 'step' | 'redo'>,
  confirm: Confirm,
): Promise<UndoReport> {
  const journal = tree.journalOf(tree.root);
  const from = Object.fromEntries([...tree.sessions.values()].map(({ id, seq }) => [id, seq]));
  const rewind: PendingRewind = { ...goal, from, confirmed: [] };
  const note = (pending?: PendingRewind): Promise<void> => journal.commit({ type: 'rewind_noted', pending });

  await note(rewind);
  try {
    rewind.report = await restoreTarget(tree, target, rewind, async (paths) => {
      // Nothing has been touched yet, so Ctrl-C at the prompt must leave nothing to finish.
      await note();
      rewind.confirmed = [...rewind.confirmed, ...(await confirm(paths))];
      await note(rewind);
      return rewind.confirmed.filter((path) => paths.includes(path));
    });
  } catch (error) {
    await note();
    throw error;
  }
  await rewindJournals(tree, rewind, rewind.report);
  return rewind.report;
}

/** Finishes a rewind that a crash cut off, with the choices that the user had made. */
export async function finishRewind(tree: OpenTree, rewind: PendingRewind): Promise<void> {
  const { root, invocation } = tree;
  const resources = await tree.resourcesOf(root);
  const [drift] = targetDrift(runOf(root), resources);
  const confirm: Confirm = async (paths) => paths.filter((path) => rewind.confirmed.includes(path));
  const report = rewind.report ?? (await restoreTarget(tree, drift ? undefined : resources.target, rewind, confirm));
  await rewindJournals(tree, rewind, report);
  invocation.warnings.add(`A rewind of ${root.id} had been cut off, and has now been finished.`);
  for (const { path, reason } of report.conflicts) invocation.warnings.add(`The rewind left ${path}. ${reason}`);
}

async function restoreTarget(
  { root, sessions }: OpenTree,
  target: Target | undefined,
  { cut, from }: PendingRewind,
  confirm: Confirm,
): Promise<UndoReport> {
  const changes = changesSince(sessions, cut);
  if (target && changes.length > 0) return target.undo(changes, confirm, `${root.nonce}:${from[root.id]}`);
  const paths = [...new Set(changes.map(({ path }) => path))];
  return { changes: [], conflicts: paths.map((path) => ({ path, reason: "The run's target was not open." })) };
}

/** The root goes last, since its entry ends the rewind. Doing a subagent twice does no harm. */
async function rewindJournals(tree: OpenTree, rewind: PendingRewind, report: UndoReport): Promise<void> {
  const { root, sessions } = tree;
  const { cut, from, run, step, redo } = rewind;
  const journal = tree.journalOf(root);
  const moved = [...sessions.values()].filter((state) => state !== root && state.seq > (cut[state.id] ?? 0));
  if (moved.length > 0) await journal.commit({ type: 'rewind_noted', pending: { ...rewind, report } });
  for (const state of moved) await tree.journalOf(state).commit({ type: 'rewound', to: cut[state.id] ?? 0, redo });

  const left = leftInPlace([...changesSince(sessions, cut), ...report.changes], report);
  const rewound: Event = { type: 'rewound', to: cut[root.id] ?? 0, redo, tree: { from, run, step, report, left } };
  await journal.commit([rewound, ...noticeOf(report, runOf(root).ownership.target?.location ?? '')]);
}

/** The history of each path that couldn't be restored, so that a later `diff` or `undo` still knows of it. */
function leftInPlace(changes: readonly Change[], { conflicts }: UndoReport): Change[] {
  const paths = new Set(conflicts.map(({ path }) => path));
  return changes.filter(({ path }) => paths.has(path));
}

/** The model no longer sees the steps that changed these paths, so it has to be told that they differ. */
export function noticeOf({ conflicts }: Pick<UndoReport, 'conflicts'>, location: string): Event[] {
  if (conflicts.length === 0) return [];
  const paths = truncateMiddle(conflicts.map(({ path }) => shownPath(location, path)).join(', '), 4000);
  const text = `These may have changed since you last saw them: ${paths}. Read them again before you rely on them.`;
  return [{ type: 'message_received', message: { from: { kind: 'system' }, text } }];
}
