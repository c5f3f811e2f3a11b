// Puts files back as they were, for a rollback or an undo.

import { chmod, mkdir, rm, rmdir, symlink, unlink } from 'node:fs/promises';
import { dirname } from 'node:path';
import { codeOf, messageOf } from '../../core/errors.ts';
import type { UndoReport } from '../../core/ports/target.ts';
import { abandonedTempFiles, writeAtomically } from '../../system/atomic-write.ts';
import type { WorkspaceScope } from '../scope.ts';
import { FileCopies } from './file-copies.ts';
import { type FileChange, gapOf, isSame, obstacleTo, type PathState, readPathState } from './file-state.ts';
import { byPath, foldFolders, mergeConsecutiveChanges, unfoldFolders } from './history.ts';

interface Restored {
  changes: FileChange[];
  conflicts: UndoReport['conflicts'];
}

/** What became of one path. A folder that others have put something in is `inUse`, which is no conflict. */
type Outcome = 'restored' | 'inUse' | { conflict: string };

const CHANGED_SINCE = 'It was changed since the agent left it.';

/** Whether a path still holds what the change left, or what a crash in mid-restore would have. */
function isChangeIntact({ before, after }: FileChange, current: PathState): boolean {
  if (after?.kind === 'folder' && before?.kind !== 'folder' && current?.kind === 'folder') return true;
  return isSame(current, after) || (current === null && mustRemove(after, before));
}

/**
 * Takes each path back as far as the changes reach without a break, and reads it back. A path that is there already
 * counts as restored, so a second attempt ends as the first would have. With `redoable`, nothing is overwritten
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
  const interrupted = new Set(histories.flatMap((history) => (hasEarlierWork(history) ? [history[0]?.path] : [])));
  const planned = new Set(plan.map(({ path }) => path));

  await clearDrafts(plan);
  for (const change of plan) {
    const { path, before, after } = change;
    const isNeeded = !isSame(before, after);
    const outcome = isNeeded ? await restoreOne(change, planned, copies, redoable).catch(failure) : 'restored';
    if (typeof outcome === 'object') conflicts.push({ path, reason: outcome.conflict });
    else if (interrupted.has(path)) {
      conflicts.push({
        path,
        reason: 'Someone else changed it between two changes of the agent. The earlier one stays.',
      });
    }
    if (isNeeded && outcome === 'restored') {
      made.push({ path, before: withoutGap(after, redoable), after: before, by: 'edit' });
    }
  }
  // Last, as a folder may have been read-only.
  for (const { path, after } of made.toReversed()) {
    if (after?.kind === 'folder' && readPathState(path).state?.kind === 'folder')
      await chmod(path, after.mode).catch(() => {});
  }
  return { changes: foldFolders(made), conflicts };
}

const failure = (error: unknown): Outcome => ({ conflict: `It could not be restored: ${messageOf(error)}` });

/** A redoable restore has stored what it replaced, even where that was left out at first. */
function withoutGap(state: PathState, isStored: boolean): PathState {
  if (!isStored || state?.kind !== 'file') return state;
  const { gap: _, ...rest } = state;
  return rest;
}

function hasEarlierWork(history: readonly FileChange[]): boolean {
  const left = history.slice(0, -1).filter(({ before, after }) => !isSame(before, after));
  return left.length > 0 && !isSame(left[0]?.before ?? null, history.at(-1)?.before ?? null);
}

/** What has to go goes first, from the inside out. Then the rest comes back, from the outside in. */
function inSafeOrder(plan: FileChange[]): FileChange[] {
  const goes = ({ before, after }: FileChange): boolean =>
    before === null || (after?.kind === 'folder' && before.kind !== 'folder');
  const outsideIn = plan.toSorted((a, b) => a.path.length - b.path.length);
  return [...outsideIn.filter(goes).reverse(), ...outsideIn.filter((change) => !goes(change))];
}

async function clearDrafts(plan: readonly FileChange[]): Promise<void> {
  for (const [folder, path] of new Map(plan.map((change) => [dirname(change.path), change.path]))) {
    if (obstacleTo(path)) continue;
    for (const draft of await abandonedTempFiles(folder)) await rm(draft, { force: true }).catch(() => {});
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
    // Where the obstacle is itself what was there before, the path is as absent as it was.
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
  if (goal?.kind === 'file' && !bytes) return uncovered(goal.gap ?? 'has lost its stored copy');
  if (redoable && current?.kind === 'file') {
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
  else if (bytes) await writeAtomically(path, bytes, { mode: goal.mode });
}

export async function undoFileChanges(
  scope: WorkspaceScope,
  changes: readonly FileChange[],
  confirm: (paths: string[]) => Promise<string[]>,
): Promise<UndoReport> {
  const doubtful = [...byPath(changes).values()]
    .flatMap((history) => mergeConsecutiveChanges(history).slice(-1))
    .filter((change) => change.by === 'command' && wouldRevert(change))
    .map(({ path }) => path);
  const confirmed = new Set(doubtful.length > 0 ? await confirm(doubtful) : []);
  const declined = new Set(doubtful.filter((path) => !confirmed.has(path)));

  const chosen = changes.filter(({ path }) => !declined.has(path));
  const report = await restoreChanges(chosen, new FileCopies(scope.host), true);
  for (const path of declined) {
    report.conflicts.push({ path, reason: 'It changed during a command, and reverting it was not confirmed.' });
  }
  return report;
}

function wouldRevert(change: FileChange): boolean {
  const { state } = readPathState(change.path);
  return !isSame(state, change.before) && !gapOf(change.before) && isChangeIntact(change, state);
}
