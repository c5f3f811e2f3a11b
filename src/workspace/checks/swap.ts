// Replaces the agent's versions of the checks with the originals, and back. Both versions are stored and journaled
// before the first write, and either direction can be repeated, so a crash at any point loses neither.
//
// This happens in the workspace itself: installed packages, editable installs and build caches don't work in a copy.

import { lutimes } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { UndoReport } from '../../core/ports/target.ts';
import { FileCopies } from '../changes/file-copies.ts';
import { type FileChange, gapOf, isOfFolder, isSame, readPathState } from '../changes/file-state.ts';
import { restoreChanges, saveAside } from '../changes/restore.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';

/** Writes nothing unless there is a stored copy of both versions of every file. */
export async function swapIn(
  scope: WorkspaceScope,
  swap: readonly FileChange[],
  signal: AbortSignal,
): Promise<UndoReport> {
  const conflicts = swap.flatMap(({ path, before, after }) => {
    const gap = gapOf(before) ?? gapOf(after);
    return gap ? { path, reason: `It ${gap}.` } : [];
  });
  return conflicts.length > 0 ? { changes: [], conflicts } : write(swap, new FileCopies(scope.host), signal);
}

/** The originals that didn't stay in place: the agent's version is there again, or the file is being rewritten. */
export function overwritten(swap: readonly FileChange[]): string[] {
  return swap.flatMap((change) => {
    if (change.before === null || isOfFolder(change)) return [];
    const { state, bytes } = readPathState(change.path);
    return !isSame(state, change.before) && (isSame(state, change.after) || bytes?.length === 0) ? change.path : [];
  });
}

/**
 * Puts the agent's versions back. A file may by now hold a third version. Right after the command, that is most likely
 * from a formatter or a snapshot writer, and is replaced. After a crash it is most likely the user's, and stays. Either
 * way the losing version is saved, and a warning says where.
 */
export async function swapBack(
  scope: WorkspaceScope,
  swap: readonly FileChange[],
  hasCrashed: boolean,
  signal: AbortSignal,
): Promise<void> {
  const copies = new FileCopies(scope.host);
  const back: FileChange[] = [];
  for (const change of swap) {
    const { path, before: old, after: own } = change;
    const { state: found, bytes } = readPathState(path);
    if (gapOf(old) ?? gapOf(own)) continue;
    const isThird = found !== null && !isOfFolder(change) && !isSame(found, old) && !isSame(found, own);
    const stays = isThird && hasCrashed;
    if (!stays) back.push({ path, before: own, after: found, by: 'edit' });
    const displaced = stays ? own?.kind === 'file' && (await copies.bytesOf(own)) : bytes;
    if (!isThird || !displaced) continue;
    const copy = await saveAside(scope, path, displaced);
    const outcome = stays ? "It stays, and the agent's version" : "The agent's version is back, and the other";
    scope.host.warn(
      `${displayPath(scope, path)} changed while the old checks were in place. ${outcome} is in ${copy}.`,
    );
  }
  for (const { path, reason } of (await write(back, copies, signal)).conflicts) {
    scope.host.warn(`The agent's version of ${displayPath(scope, path)} is only in the diff. ${reason}`);
  }
}

/**
 * Python reuses bytecode if the source has the same size and the same whole second, and make and cargo reuse output
 * that is newer than its source. So each file is dated to the start of the next second, and this waits until then.
 */
async function write(changes: readonly FileChange[], copies: FileCopies, signal: AbortSignal): Promise<UndoReport> {
  const report = await restoreChanges(changes, copies, false);
  const second = Math.floor(Date.now() / 1000) + 1;
  const files = report.changes.filter(({ after }) => after?.kind === 'file');
  for (const { path } of files) await lutimes(path, second, second).catch(() => {});
  if (files.length > 0) await sleep(Math.max(0, second * 1000 - Date.now()) + 1, null, { signal }).catch(() => {});
  return report;
}
