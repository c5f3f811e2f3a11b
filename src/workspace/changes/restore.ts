// Puts files back as they were, for a rollback or an undo.

import { chmod, mkdir, rm, rmdir, symlink, unlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { codeOf, messageOf } from '../../core/errors.ts';
import type { UndoReport } from '../../core/ports/target.ts';
import { mayBeWatched } from '../../exec/background.ts';
import { abandonedTempFiles, unfinishedOverwrite, writeAtomically } from '../../system/atomic-write.ts';
import { sha256 } from '../../util/hash.ts';
import type { WorkspaceScope } from '../scope.ts';
import { COPY_LOST, type FileCopies } from './file-copies.ts';
import { type FileChange, gapOf, isSame, obstacleTo, type PathState, readPathState, UNREADABLE } from './file-state.ts';
import { byPath, foldFolders, mergeConsecutiveChanges, unfoldFolders } from './history.ts';
import { cacheFolderOf } from './prune.ts';

interface Restored {
  changes: FileChange[];
  conflicts: UndoReport['conflicts'];
}

/** The result for one path. `inUse`: a folder stays because others have put something in it, which is no conflict. */
type Outcome = 'restored' | 'inUse' | { conflict: string };

const CHANGED_SINCE = 'It was changed since the agent left it.';

/** Whether a path is still as the change left it, or as a crash halfway through restoring it would have. */
export function isChangeIntact({ before, after }: FileChange, current: PathState): boolean {
  if (after?.kind === 'folder' && before?.kind !== 'folder' && current?.kind === 'folder') return true;
  return isSame(current, after) || (current === null && mustRemove(after, before));
}

/**
 * Restores each path, back to the last time that someone else changed it, and reads it again to confirm. A path that is
 * already restored counts as a success, so this can be repeated after a crash. With `redoable`, nothing is overwritten
 * without a stored copy.
 */
export async function restoreChanges(
  changes: readonly FileChange[],
  copies: FileCopies,
  redoable: boolean,
): Promise<Restored> {
  const histories = [...byPath(unfoldFolders(changes)).values()].map(mergeConsecutiveChanges);
  const made: FileChange[] = [];
  const conflicts: Restored['conflicts'] = [];
  const plan = inSafeOrder(histories.flatMap((history) => history.slice(-1)));
  const partlyRestored = new Set(
    histories.flatMap((history) => (leavesEarlierChanges(history) ? [history[0]?.path] : [])),
  );
  const planned = new Set(plan.map(({ path }) => path));

  await clearKilledWrites(plan);
  for (const change of plan) {
    const { path, before, after } = change;
    const isNeeded = !isSame(before, after);
    const outcome = isNeeded ? await restoreOne(change, planned, copies, redoable).catch(failure) : 'restored';
    if (typeof outcome === 'object') conflicts.push({ path, reason: outcome.conflict });
    else if (partlyRestored.has(path)) {
      conflicts.push({
        path,
        reason: 'Someone else changed it between two changes of the agent. The earlier one stays.',
      });
    }
    if (isNeeded && outcome === 'restored') {
      made.push({ path, before: withoutGap(after, redoable), after: before, by: 'edit' });
    }
  }
  // Folder modes are restored last, as a read-only folder would block the writes above.
  for (const { path, after } of made.toReversed()) {
    if (after?.kind === 'folder' && readPathState(path).state?.kind === 'folder')
      await chmod(path, after.mode).catch(() => {});
  }
  return { changes: foldFolders(made), conflicts };
}

const failure = (error: unknown): Outcome => ({ conflict: `It could not be restored: ${messageOf(error)}` });

/** A redoable restore has just stored the file that it replaced, so an earlier `gap` no longer applies. */
function withoutGap(state: PathState, isStored: boolean): PathState {
  if (!isStored || state?.kind !== 'file') return state;
  const { gap: _, ...rest } = state;
  return rest;
}

/** Whether some of the agent's changes will remain, because someone else changed the path after them. */
function leavesEarlierChanges(history: readonly FileChange[]): boolean {
  const left = history.slice(0, -1).filter(({ before, after }) => !isSame(before, after));
  return left.length > 0 && !isSame(left[0]?.before ?? null, history.at(-1)?.before ?? null);
}

/** Removals come first, deepest path first. Then the rest is restored, parents before their contents. */
function inSafeOrder(plan: FileChange[]): FileChange[] {
  const isRemoval = ({ before, after }: FileChange): boolean =>
    before === null || (after?.kind === 'folder' && before.kind !== 'folder');
  const outsideIn = plan.toSorted((a, b) => a.path.length - b.path.length);
  return [...outsideIn.filter(isRemoval).reverse(), ...outsideIn.filter((change) => !isRemoval(change))];
}

/** Removes the temp files of a killed restore, after finishing any file that it left half overwritten. */
async function clearKilledWrites(plan: readonly FileChange[]): Promise<void> {
  for (const [folder, inside] of new Map(plan.map((change) => [dirname(change.path), change.path]))) {
    if (obstacleTo(inside)) continue;
    for (const tempFile of abandonedTempFiles(folder)) {
      for (const { path, before: goal } of plan) {
        if (goal?.kind !== 'file' || dirname(path) !== folder) continue;
        const bytes = await unfinishedOverwrite(path, tempFile);
        if (bytes && sha256(bytes) === goal.hash) await writeAtomically(path, bytes, { mode: goal.mode });
      }
      await rm(tempFile, { force: true }).catch(() => {});
    }
  }
}

async function restoreOne(
  change: FileChange,
  planned: ReadonlySet<string>,
  copies: FileCopies,
  redoable: boolean,
): Promise<Outcome> {
  const { path, before: goal, after } = change;
  const obstacle = obstacleTo(path);
  if (obstacle) {
    // The file in the way is itself one that is restored, and the path didn't exist before either.
    if (goal === null && planned.has(obstacle)) return 'restored';
    return { conflict: 'A file or link has taken the place of a folder on its path.' };
  }
  const { state: current, bytes: currentBytes } = readPathState(path);
  if (goal?.kind === 'folder' && goal.gap) return uncovered(goal.gap);
  // A name that isn't UTF-8 can't be looked up, which doesn't show that it is gone.
  if (after?.kind === 'folder' && after.gap && (current || path.includes('\uFFFD'))) return uncovered(after.gap);
  if (isSame(current, goal)) return 'restored';
  if (goal?.kind === 'folder' && after === null && current?.kind === 'folder') return 'inUse';
  if (!isChangeIntact(change, current)) return { conflict: CHANGED_SINCE };
  if (after?.kind === 'file' && after.movedIn) {
    return { conflict: "It seems to come from a file that isn't covered, and may be the only copy." };
  }

  const bytes = goal?.kind === 'file' ? await copies.bytesOf(goal) : undefined;
  if (goal?.kind === 'file' && !bytes) return uncovered(goal.gap ?? COPY_LOST);
  if (redoable && current?.kind === 'file') {
    if (current.gap === UNREADABLE && (await restoreModeAlone(path, current.mode, goal))) return 'restored';
    const gap = gapOf(currentBytes ? await copies.keep(current, currentBytes) : current);
    if (gap) return uncovered(gap);
  }
  if (!isSame(readPathState(path).state, current)) return { conflict: CHANGED_SINCE };

  try {
    const act = (): Promise<void> => put(path, current, goal, bytes);
    await (planned.has(dirname(path)) ? whileWritable(dirname(path), act) : act());
  } catch (error) {
    if (goal === null && ['ENOTEMPTY', 'EEXIST'].includes(codeOf(error) ?? '')) return 'inUse';
    throw error;
  }
  const { state: readBack } = readPathState(path);
  const isBack = goal?.kind === 'folder' ? readBack?.kind === 'folder' : isSame(readBack, goal);
  return isBack ? 'restored' : { conflict: 'It was restored, but reads back differently.' };
}

const uncovered = (gap: string): Outcome => ({ conflict: `It isn't covered, as it ${gap}.` });

/** After `chmod 0`, only the old mode shows whether the content changed too. If it did, the file is left as it was. */
async function restoreModeAlone(path: string, mode: number, goal: PathState): Promise<boolean> {
  if (goal?.kind !== 'file' || goal.mode === mode) return false;
  try {
    await chmod(path, goal.mode);
  } catch {
    return false;
  }
  const isBack = isSame(readPathState(path).state, goal);
  if (!isBack) await chmod(path, mode);
  return isBack;
}

/** A command may leave a folder read-only, as Go does with its modules. */
async function whileWritable(folder: string, act: () => Promise<void>): Promise<void> {
  const { state } = readPathState(folder);
  if (state?.kind !== 'folder' || state.mode & 0o200) return act();
  await chmod(folder, state.mode | 0o200);
  return act().finally(() => chmod(folder, state.mode));
}

function mustRemove(current: PathState, goal: PathState): boolean {
  if (current === null) return false;
  // Writing to a hard link that wasn't one before would change another file too.
  if (goal?.kind === 'file')
    return current.kind === 'folder' || (current.kind === 'file' && !!current.linked && !goal.linked);
  return !(goal?.kind === 'folder' && current.kind === 'folder');
}

async function put(path: string, current: PathState, goal: PathState, bytes: Uint8Array | undefined): Promise<void> {
  if (mustRemove(current, goal)) await (current?.kind === 'folder' ? rmdir(path) : unlink(path));
  if (goal === null) return;
  await mkdir(dirname(path), { recursive: true });
  if (goal.kind === 'link') await symlink(goal.target, path);
  else if (goal.kind === 'folder') await mkdir(path, { recursive: true, mode: goal.mode | 0o700 });
  else if (bytes) await writeAtomically(path, bytes, { mode: goal.mode, inPlace: mayBeWatched(path) });
}

/** Saves a version that is about to be replaced where a person can open it. `prune` deletes it eventually. */
export async function saveAside({ host }: WorkspaceScope, path: string, bytes: Uint8Array): Promise<string> {
  const folder = cacheFolderOf(host.home, `${path} ${Date.now()}`);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeFile(join(folder, basename(path)), bytes, { mode: 0o600 });
  return join(folder, basename(path));
}
