// Writes a list of changes into a working tree. It can be repeated after a crash, and overwrites only what it expects.

import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { mkdir, rm, rmdir, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { abandonedTempFiles, writeAtomically } from '../../system/atomic-write.ts';
import {
  type FileChange,
  type FileVersion,
  gitMode,
  LINK_MODE,
  presentFiles,
  statOf,
  type TreeStore,
} from './trees.ts';

/** Which side of its change a path is at. `other` means that someone else has changed it. */
function sideOf(top: string, { path, before, after }: FileChange): 'before' | 'after' | 'other' {
  const [present] = presentFiles(top, [path]);
  const file = join(top, path);
  const stats = present === undefined ? undefined : statOf(file);
  const bytes = stats && (stats.isSymbolicLink() ? readlinkSync(file, 'buffer') : readFileSync(file));
  function isAt(version: FileVersion | undefined): boolean {
    if (!version || !stats || !bytes) return !version && !stats;
    const hash = createHash(version.id.length === 40 ? 'sha1' : 'sha256');
    return hash.update(`blob ${bytes.length}\0`).update(bytes).digest('hex') === version.id;
  }
  const [isBefore, isAfter] = [isAt(before), isAt(after)];
  // Modes decide only where the content can't, since some file systems have none.
  if (isBefore && isAfter) return gitMode(stats?.mode ?? 0) === gitMode(after?.mode ?? 0) ? 'after' : 'before';
  if (isAfter) return 'after';
  // A link is replaced in two steps, so a crash can leave nothing at its path.
  return isBefore || (!stats && before && after?.mode === LINK_MODE) ? 'before' : 'other';
}

/**
 * Git knows only whether a file is executable. This gives each version the full permissions of the file in `top`, or of
 * the one in `source` if it is new, so that a private file stays private.
 */
export function withPermissions(changes: readonly FileChange[], top: string, source = top): FileChange[] {
  function refine(version: FileVersion | undefined, path: string): FileVersion | undefined {
    const stats = [top, source].map((folder) => statOf(join(folder, path))).find((each) => each?.isFile());
    if (!version || version.mode === LINK_MODE || !stats) return version;
    if (gitMode(stats.mode) === gitMode(version.mode)) return { ...version, mode: stats.mode };
    return { ...version, mode: version.mode & 0o100 ? stats.mode | ((stats.mode & 0o444) >> 2) : stats.mode & ~0o111 };
  }
  return changes.map(({ path, before, after }) => ({ path, before: refine(before, path), after: refine(after, path) }));
}

/** The paths that can't be written, because they have changed or something that git ignores is in their way. */
export function blockedPaths(top: string, changes: readonly FileChange[]): string[] {
  const removed = new Set(changes.flatMap(({ path, after }) => (after ? [] : path)));
  const holdsMore = (folder: string): boolean =>
    readdirSync(join(top, folder), { withFileTypes: true }).some((entry) =>
      entry.isDirectory() ? holdsMore(`${folder}/${entry.name}`) : !removed.has(`${folder}/${entry.name}`),
    );
  const isBlocked = ({ path }: FileChange): boolean => {
    const inTheWay = fileAbove(top, path);
    return inTheWay ? !removed.has(inTheWay) : !!statOf(join(top, path))?.isDirectory() && holdsMore(path);
  };
  return changes
    .filter((change) => sideOf(top, change) === 'other' || (change.after && isBlocked(change)))
    .map(({ path }) => path);
}

/** The file or link that stands where one of the path's folders should be. */
function fileAbove(top: string, path: string): string | undefined {
  const folder = dirname(path);
  if (folder === '.') return undefined;
  return fileAbove(top, folder) ?? (statOf(join(top, folder))?.isDirectory() === false ? folder : undefined);
}

/** Brings each path that is at its `before` to its `after`. Returns those that it left, as someone else changed them. */
export async function applyChanges(trees: TreeStore, top: string, changes: readonly FileChange[]): Promise<string[]> {
  for (const folder of new Set(changes.flatMap(({ path }) => (fileAbove(top, path) ? [] : dirname(path))))) {
    for (const temp of abandonedTempFiles(join(top, folder))) await rm(temp, { force: true });
  }
  const left: string[] = [];
  // Removals go first, so that a file can take a folder's place, and the other way round.
  for (const change of changes.toSorted((a, b) => Number(!!a.after) - Number(!!b.after))) {
    const { path, after } = change;
    const bytes = after && (await trees.read(after));
    const side = sideOf(top, change);
    if (side === 'other' || (after && side === 'before' && blockedPaths(top, [change]).length > 0)) left.push(path);
    else if (!after || !bytes) await remove(top, path, side === 'before');
    else if (side === 'before') await write(join(top, path), bytes, after.mode);
  }
  return left;
}

async function remove(top: string, path: string, isPresent: boolean): Promise<void> {
  if (isPresent) await rm(join(top, path));
  if (fileAbove(top, path)) return;
  for (let folder = dirname(path); folder !== '.' && join(top, folder) !== process.cwd(); folder = dirname(folder)) {
    await rmdir(join(top, folder)).catch(() => {});
  }
}

async function write(file: string, bytes: Buffer, mode: number): Promise<void> {
  // `blockedPaths` has found no file in it.
  if (statOf(file)?.isDirectory()) await rm(file, { recursive: true });
  if (mode !== LINK_MODE) return writeAtomically(file, bytes, { mode });
  await mkdir(dirname(file), { recursive: true });
  await rm(file, { force: true });
  await symlink(bytes, file);
}
