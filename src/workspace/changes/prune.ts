// The folders of the snapshot cache on disk: where they are, who uses them, and deleting the unused ones.

import { randomBytes } from 'node:crypto';
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { identifyProcess, isAlive } from '../../system/identity.ts';
import { fingerprint } from '../../util/hash.ts';
import { listNames, readTextOrEmpty, statOf } from './file-state.ts';

const USER_FILE = /^(\d+)\.user$/;

/** The cache of one workspace folder. `usedMs` is when it was last used. */
interface CacheFolder {
  path: string;
  usedMs: number;
  bytes: number;
}

const snapshotsHome = (home: string): string => join(home, 'snapshots');

export const cacheFolderOf = (home: string, root: string): string => join(snapshotsHome(home), fingerprint(root));

/** The least recently used first. */
export function cacheFolders(home: string): CacheFolder[] {
  const folders = listNames(snapshotsHome(home)).map((name) => {
    const path = join(snapshotsHome(home), name);
    const bytes = listNames(path).reduce((sum, file) => sum + (statOf(join(path, file))?.size ?? 0), 0);
    // A name with a dot is what a kill left of a cache that was being deleted.
    return { path, bytes, usedMs: name.includes('.') ? 0 : (statOf(path)?.mtimeMs ?? 0) };
  });
  return folders.sort((a, b) => a.usedMs - b.usedMs);
}

/** Marks a cache as used by this process, whose session may be in a database that `prune` doesn't read. */
export function markCacheInUse(folder: string): void {
  writeFileSync(join(folder, `${process.pid}.user`), identifyProcess(process.pid)?.birth ?? '', { mode: 0o600 });
}

/** The pids of the live processes that have used a cache. */
export function usersOf(folder: string): number[] {
  return listNames(folder).flatMap((name) => {
    const pid = Number(USER_FILE.exec(name)?.[1]);
    return pid && isAlive({ pid, birth: readTextOrEmpty(join(folder, name)) }) ? [pid] : [];
  });
}

/** Returns the bytes freed. The folder is renamed first, so that no other process finds it half deleted. */
export function dropCache({ path, bytes }: CacheFolder): number {
  const renamed = `${path}.${randomBytes(4).toString('hex')}`;
  try {
    renameSync(path, renamed);
  } catch {
    return 0;
  }
  rmSync(renamed, { recursive: true, force: true });
  return bytes;
}

/**
 * Deletes the caches that haven't been used since the time `unusedSinceMs`, except those of `keptRoots`, and returns
 * the bytes freed. Undo doesn't need them: a finished batch has copied the files that it changed to the store's blobs.
 */
export function pruneSnapshots(home: string, unusedSinceMs: number, keptRoots: readonly string[]): number {
  const kept = new Set(keptRoots.map((root) => cacheFolderOf(home, root)));
  const unused = cacheFolders(home).filter(
    ({ path, usedMs }) =>
      usedMs < unusedSinceMs && !kept.has(path) && usersOf(path).every((pid) => pid === process.pid),
  );
  return unused.reduce((sum, folder) => sum + dropCache(folder), 0);
}
