// Decides what an undo may revert, reverts that, and names everything else.

import { basename } from 'node:path';
import type { Change, UndoReport } from '../../core/ports/target.ts';
import { isWithin } from '../../system/paths.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { unrecordedBackgroundChanges } from './background.ts';
import { FileCopies } from './file-copies.ts';
import { type FileChange, gapOf, isSame, readPathState } from './file-state.ts';
import { applyGitPlan, type GitPlan, planGitUndo } from './git-changes.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';
import { logChanges, logPosition, sharedPaths } from './other-sessions.ts';
import { isChangeIntact, restoreChanges } from './restore.ts';
import { readChanges, readGitChanges, readWatchChanges } from './stored.ts';

const SHARED = 'Another session changed it at the same time.';
const UNCONFIRMED = 'It changed during a command, a check or a crash, so the change may be yours. --yes reverts it.';

/** A change during a command may be the user's own, so it is reverted only if `confirm` returns its path. */
export async function undoChanges(
  scope: WorkspaceScope,
  all: readonly Change[],
  confirm: (paths: string[]) => Promise<string[]>,
): Promise<UndoReport> {
  const { home } = scope.host;
  const [files, git] = [readChanges(all), readGitChanges(all)];
  const copies = new FileCopies(scope.host);
  const inBackground = await unrecordedBackgroundChanges(scope, readWatchChanges(all), files);

  const pending = [...byPath(files).values()]
    .flatMap((history) => mergeConsecutiveChanges(history).slice(-1))
    .filter(({ path, before, after }) => !isSame(before, after) && !isSame(readPathState(path).state, before));
  const revertible = pending.filter(
    (change) => !gapOf(change.before) && isChangeIntact(change, readPathState(change.path).state),
  );
  const plans: GitPlan[] = [];
  for (const path of new Set(git.map((change) => change.path))) {
    const ofRepository = git.filter((change) => change.path === path);
    plans.push(await planGitUndo(scope, path, ofRepository));
  }
  const moving = plans.filter(({ moves }) => moves.length > 0);

  /** The paths that could be reverted and won't be, with the reason. */
  const held = new Map<string, string>();
  const shared = await sharedPaths(home, [...files, ...git]);
  for (const { path } of [...revertible, ...moving]) if (shared.has(path)) held.set(path, SHARED);

  const doubtful = [
    ...revertible.filter(({ by }) => by === 'command'),
    ...moving.filter((each) => each.needsConfirmation),
  ]
    .map(({ path }) => path)
    .filter((path) => !held.has(path));
  const confirmed = new Set(doubtful.length > 0 ? await confirm(doubtful) : []);
  for (const path of doubtful) if (!confirmed.has(path)) held.set(path, UNCONFIRMED);

  const since = logPosition(home);
  const stuck: FileChange[] = [];
  for (const change of pending) {
    const { before } = change;
    const hasCopy = before?.kind !== 'file' || (await copies.bytesOf(before)) !== undefined;
    if (before && (gapOf(before) || !hasCopy)) stuck.push(change);
  }
  for (const change of revertible.filter(({ path }) => !held.has(path))) {
    const lost = stuck.find((each) => each !== change && mayHold(change, each));
    if (lost)
      held.set(change.path, `It may be the only copy of ${displayPath(scope, lost.path)}, which can't be restored.`);
  }

  const restored = await restoreChanges(
    files.filter(({ path }) => !held.has(path)),
    copies,
    true,
  );
  const reports: UndoReport[] = [restored];
  for (const plan of plans) {
    const reason = held.get(plan.path);
    held.delete(plan.path);
    reports.push(
      await applyGitPlan(scope, reason ? { ...plan, moves: [], problems: [reason, ...plan.problems] } : plan),
    );
  }
  const changes = reports.flatMap((report) => report.changes);
  logChanges(
    home,
    '',
    since,
    changes.map(({ path }) => path),
  );
  const left = [...held].map(([path, reason]) => ({ path, reason }));
  return { changes, conflicts: [...reports.flatMap((report) => report.conflicts), ...left, ...inBackground] };
}

/** Folders that their tools fill again by themselves. Nobody copies work out of them. */
const CACHE_FOLDER = /^(?:__pycache__|\.\w+_cache)$/;

/**
 * Whether reverting `change` might destroy what is left of something that can't be restored. Where Belay never read
 * what was lost, any file that a command wrote may be a copy of it, packed or under another name.
 */
function mayHold(change: FileChange, lost: FileChange): boolean {
  if (change.after?.kind !== 'file') return false;
  if (lost.before?.kind === 'file' && lost.before.hash === change.after.hash) return true;
  if (change.by !== 'command' || CACHE_FOLDER.test(basename(lost.path))) return false;
  return (
    change.before === null &&
    !isWithin(lost.path, change.path) &&
    (lost.after === null || lost.before?.kind === 'folder')
  );
}
