// Decides what an undo may revert, reverts that, and names everything else.

import { basename, dirname, parse, resolve } from 'node:path';
import type { Change, UndoReport } from '../../core/ports/target.ts';
import { isWithin } from '../../system/paths.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { unrecordedBackgroundChanges } from './background.ts';
import { COPY_LOST, FileCopies } from './file-copies.ts';
import { type FileChange, gapOf, isOfFolder, isSame, readPathState, statOf } from './file-state.ts';
import { applyGitPlan, type GitPlan, planGitUndo } from './git-changes.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';
import { logChanges, sharedPaths } from './other-sessions.ts';
import { isChangeIntact, restoreChanges } from './restore.ts';
import { logPosition } from './shared-log.ts';
import { ARCHIVE, uncoveredChange } from './snapshots/compare.ts';
import { hasFileSince, isBuildFolder, lostInRebuild, REBUILT } from './snapshots/generated.ts';
import { GENERATED } from './snapshots/scan.ts';
import { readChanges, readGitChanges, readWatchChanges } from './stored.ts';

const NOT_REBUILT = 'lies in a build folder, which Belay does not copy, and no build seems to make it';
const REPOSITORY_LOST = "Git's folder for it was deleted, with what only that held, and Belay has no copy.";
const IN_OPERATION = "Git's rebase or the like is past it, and would commit it if it were reverted.";
const UNCONFIRMED = 'It changed during a command, a check or a crash, so the change may be yours. --yes reverts it.';

/** A change during a command may be the user's own, so it is reverted only if `confirm` returns its path. */
export async function undoChanges(
  scope: WorkspaceScope,
  all: readonly Change[],
  confirm: (paths: string[]) => Promise<string[]>,
): Promise<UndoReport> {
  const { home } = scope.host;
  const [recorded, git] = [readChanges(all), readGitChanges(all)];
  const rebuilds = new Set(recorded.filter(isRebuild));
  const removed = recorded.filter((change) => !change.after && !isOfFolder(change)).map(({ path }) => path);
  const files = recorded.flatMap((change) =>
    rebuilds.has(change)
      ? lostInRebuild(change, removed).map((path) => ({ ...change, ...uncoveredChange(path, NOT_REBUILT) }))
      : change,
  );
  const copies = new FileCopies(scope.host);
  const inBackground = await unrecordedBackgroundChanges(scope, readWatchChanges(all), recorded);

  const histories = byPath(files);
  const pending = [...histories.values()]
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
  for (const { path } of [...revertible, ...moving]) {
    const reason = shared.get(path);
    if (reason) held.set(path, reason);
  }

  for (const { path } of revertible) {
    if (plans.some((plan) => plan.keepsFiles && isWithin(dirname(plan.path), path))) held.set(path, IN_OPERATION);
  }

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
  // What a command wrote and a later step replaced may since have been moved to any other file.
  const replacedWrite = firstWriteIn([...histories.values()].flatMap((history) => history.slice(0, -1)));
  const comingBack = new Set(
    revertible.flatMap((change) =>
      change.before?.kind === 'file' && !stuck.includes(change) && !held.has(change.path) ? change.before.hash : [],
    ),
  );
  for (const change of revertible.filter(({ path }) => !held.has(path))) {
    if (await pointsAtLostRepository(change, copies)) held.set(change.path, REPOSITORY_LOST);
    // It was only moved or copied from a file that is restored.
    if (change.after?.kind === 'file' && comingBack.has(change.after.hash)) continue;
    const writtenAt = Math.min(firstWriteIn(histories.get(change.path) ?? []), replacedWrite);
    const lost =
      stuck.find((each) => mayHold(change, writtenAt, each)) ??
      [...rebuilds].find((build) => isNamedAfter(scope, change, build) && mayHold(change, writtenAt, build));
    if (!lost) continue;
    const original = `${displayPath(scope, lost.path)}, which ${gapOf(lost.before) ?? COPY_LOST}`;
    held.set(change.path, `It may be the only copy of something from ${original}.`);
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
  const changedPaths = changes.map(({ path }) => path);
  logChanges(home, '', since, changedPaths);
  const builds = [...new Set([...rebuilds].map(({ path }) => displayPath(scope, path)))];
  if (builds.length > 0)
    scope.host.warn(`The run rebuilt ${builds.join(', ')}. A build isn't reverted, so build again.`);
  const left = [...held].map(([path, reason]) => ({ path, reason }));
  return { changes, conflicts: [...reports.flatMap((report) => report.conflicts), ...left, ...inBackground] };
}

/** Whether a build folder was written anew, by the command that emptied it or by a later one. */
function isRebuild({ path, before, after }: FileChange): boolean {
  if (before?.kind !== 'folder' || !before.gap) return false;
  return (
    before.gap === REBUILT ||
    (before.gap === GENERATED && after === null && isBuildFolder(path) && hasFileSince(path, 0))
  );
}

/** A submodule's or a worktree's `.git` is a file. Restored without the folder that it names, it would break git. */
async function pointsAtLostRepository({ path, before }: FileChange, copies: FileCopies): Promise<boolean> {
  const bytes = basename(path) === '.git' && before?.kind === 'file' && (await copies.bytesOf(before));
  const folder = bytes && /^gitdir: (.+)/.exec(Buffer.from(bytes).toString())?.[1];
  return typeof folder === 'string' && !statOf(resolve(dirname(path), folder));
}

/** Whether it is named like a backup, such as `dist.bak/app.js` or `old-dist.zip`. */
function isNamedAfter(scope: WorkspaceScope, change: FileChange, build: FileChange): boolean {
  return displayPath(scope, change.path)
    .split(/[^\p{L}\p{N}]+/u)
    .includes(basename(build.path).replace(/^[._]/, ''));
}

/** When the first of these changes that a command made was recorded, as a position in the log of all sessions. */
function firstWriteIn(changes: readonly FileChange[]): number {
  return changes.reduce(
    (first, { by, after, span }) =>
      by === 'command' && after?.kind === 'file' ? Math.min(first, span?.until ?? 0) : first,
    Number.POSITIVE_INFINITY,
  );
}

/**
 * Whether reverting a file might destroy what is left of something that can't be restored. Where Belay never read what
 * was lost, whatever a command had written by then may be a copy, packed or renamed.
 */
function mayHold(change: FileChange, writtenAt: number, lost: FileChange): boolean {
  if (change.after?.kind !== 'file' || isWithin(lost.path, change.path)) return false;
  if (lost.before?.kind === 'file' && lost.before.hash === change.after.hash) return true;
  const isNew = change.before === null;
  if (isNew && lost.before?.kind === 'file') {
    // As after a log is rotated or a file is split, in whatever order, or a move whose stored copy is lost.
    const isNamedLike = ARCHIVE.test(change.path) || basename(change.path).startsWith(parse(lost.path).name);
    if (isNamedLike || (!gapOf(lost.before) && lost.after === null)) return true;
  }
  if (change.by !== 'command' || writtenAt > (lost.span?.until ?? Number.POSITIVE_INFINITY)) return false;
  // A rebuild or an install replaces a folder's files every day. That is no reason to keep a file that was only edited.
  const isFolder = lost.before?.kind === 'folder';
  const isGone = lost.after === null && !(isFolder && statOf(lost.path));
  return isGone || (isNew && isFolder);
}
