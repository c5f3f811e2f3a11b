import { randomBytes } from 'node:crypto';
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { identifyProcess, isAlive } from '../../system/identity.ts';
import { fingerprint } from '../../util/hash.ts';
import { listNames, readTextOrEmpty, statOf } from './file-state.ts';

const USER_FILE = /^(\d+)\.user$/;

/** The pre-images of one folder. Its modification time says when it was last used. */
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
    return { path, bytes, usedMs: statOf(path)?.mtimeMs ?? 0 };
  });
  return folders.sort((a, b) => a.usedMs - b.usedMs);
}

/** Says that this process uses a cache. Its session may be in a database of which a prune knows nothing. */
export function signCache(folder: string): void {
  writeFileSync(join(folder, `${process.pid}.user`), identifyProcess(process.pid)?.birth ?? '', { mode: 0o600 });
}

function isUsedByAnother(folder: string): boolean {
  return listNames(folder).some((name) => {
    const pid = Number(USER_FILE.exec(name)?.[1] ?? process.pid);
    return pid !== process.pid && isAlive({ pid, birth: readTextOrEmpty(join(folder, name)) });
  });
}

/** Gives the bytes freed. The folder is renamed first, so that no other process finds half of it. */
export function dropCache({ path, bytes }: CacheFolder): number {
  const doomed = `${path}.${randomBytes(4).toString('hex')}`;
  try {
    renameSync(path, doomed);
  } catch {
    return 0;
  }
  rmSync(doomed, { recursive: true, force: true });
  return bytes;
}

/**
 * Frees the cached pre-images of the folders in which no command has run since `unusedSinceMs` (since 1970), but for
 * `keptRoots`, and gives the bytes freed. Once a batch has ended, the images of the files that it changed are blobs.
 */
export function pruneSnapshots(home: string, unusedSinceMs: number, keptRoots: readonly string[]): number {
  const kept = new Set(keptRoots.map((root) => cacheFolderOf(home, root)));
  const unused = cacheFolders(home).filter(
    ({ path, usedMs }) => usedMs < unusedSinceMs && !kept.has(path) && !isUsedByAnother(path),
  );
  return unused.reduce((sum, folder) => sum + dropCache(folder), 0);
}
