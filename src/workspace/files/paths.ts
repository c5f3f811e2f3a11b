// Decides which paths the file tools may use. Each check returns the path with links resolved, and only that path is
// then opened.

import {
  closeSync,
  constants,
  lstatSync,
  openSync,
  readlinkSync,
  readSync,
  realpathSync,
  type Stats,
  statSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join, parse, relative, resolve, sep } from 'node:path';
import { codeOf, messageOf, ToolError } from '../../core/errors.ts';
import { isWithin } from '../../system/paths.ts';
import { worktreesFolder } from '../../system/worktrees.ts';
import { oneLine } from '../../util/text.ts';
import type { WorkspaceScope } from '../scope.ts';
import { expandScratch } from '../scratch.ts';
import { lookAlikeName } from './look-alikes.ts';

const MAX_LINKS = 40;
const MAX_PATH_CHARS = 4096;
/** Windows and macOS accept other spellings of `.git`. */
const GIT_FOLDER = /(^|[\\/])(\.git|git~1)[. ]*($|[\\/:])/i;

const WINDOWS_NAME_FAULTS: [RegExp, string][] = [
  [/^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\.|$)/i, 'is the name of a device'],
  [/[<>:"|?*]|[^ -\u{10ffff}]/u, 'holds one of < > : " | ? * or a control character'],
  [/[. ]$/, 'ends in a dot or a space'],
];

const REASONS: Record<string, string> = {
  ENOENT: "it doesn't exist. Find the right path with glob",
  ENOTDIR: 'a part of its path is a file, not a folder',
  EEXIST: 'a part of its path is a file, not a folder',
  EACCES: 'permission is denied',
  EPERM: 'permission is denied',
  EROFS: 'its file system is read-only',
  ENOSPC: 'the disk is full',
  ENAMETOOLONG: 'its name is too long',
  ELOOP: 'its links go round in a circle',
};

/** An error of the file system, as a refusal that a model can act on. */
export function fileError(verb: string, path: string, error: unknown): ToolError {
  if (error instanceof ToolError) return error;
  const reason = REASONS[codeOf(error) ?? ''] ?? messageOf(error);
  const missing = codeOf(error) === 'ENOENT' ? (error as NodeJS.ErrnoException).path : undefined;
  const similar = missing && lookAlikeName(missing);
  const message = similar ? `it doesn't exist. ${similar}` : `${reason}.`;
  return new ToolError(`Can't ${verb} ${oneLine(path, 300)}: ${message}`, { cause: error });
}

/** Where a path leads, even through a link that dangles or a folder that doesn't exist yet. */
export function resolveLinks(absolute: string, budget = { links: MAX_LINKS }): string {
  try {
    // Looking first spares an exception for each part that doesn't exist.
    if (dirname(absolute) === absolute || statSync(absolute, { throwIfNoEntry: false }))
      return realpathSync.native(absolute);
  } catch (error) {
    if (!['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '') || dirname(absolute) === absolute) throw error;
  }
  const folder = resolveLinks(dirname(absolute), budget);
  const path = join(folder, basename(absolute));
  const target = linkTarget(path);
  if (target === undefined) return path;
  if (budget.links-- === 0) throw Object.assign(new Error('Too many links'), { code: 'ELOOP' });
  return resolveLinks(resolve(folder, target), budget);
}

function linkTarget(path: string): string | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? readlinkSync(path) : undefined;
  } catch {
    return undefined;
  }
}

export function absolutePath(base: string, path: string): string {
  return /^~($|[\\/])/.test(path) ? join(homedir(), path.slice(1)) : resolve(base, path);
}

export function realHome({ host }: WorkspaceScope): string {
  return resolveLinks(resolve(host.home));
}

/** Belay's home is closed to tools, apart from the worktree there that is this workspace. */
function isInOwnWorktree(scope: WorkspaceScope, real: string): boolean {
  const worktrees = worktreesFolder(realHome(scope));
  if (scope.root === worktrees || !isWithin(worktrees, scope.root)) return false;
  const [name = ''] = relative(worktrees, scope.root).split(sep);
  return isWithin(join(worktrees, name), real);
}

/**
 * The real path of something in the workspace or an added folder. Throws for anything else, except that `reading` also
 * allows the files that the runtime marks as readable, such as a command's saved output.
 */
export function confinePath(scope: WorkspaceScope, path: string, { reading = false } = {}): string {
  if (path.includes('\0')) throw new ToolError("A path can't hold a NUL character.");
  if (path.length > MAX_PATH_CHARS) throw fileError('use', path, { code: 'ENAMETOOLONG' });
  const named = absolutePath(scope.root, expandScratch(scope.scratch, path));
  let real: string;
  try {
    real = resolveLinks(named);
  } catch (error) {
    throw fileError('use', path, error);
  }

  if (reading && scope.host.isReadable(real)) return real;
  if (isWithin(realHome(scope), real) && !isInOwnWorktree(scope, real)) {
    throw new ToolError(`${path} is in Belay's own folder, which tools can't use.`);
  }
  const roots = [scope.root, ...scope.extraRoots];
  if (roots.some((root) => isWithin(root, real))) return real;
  if (isWithin(scope.scratch, real)) throw new ToolError(`Only commands write in $TMPDIR. Use shell for ${path}.`);
  const how = isWithin(scope.root, named) ? 'leads through a link to a place' : 'is';
  throw new ToolError(
    `${path} ${how} outside the workspace. File tools work in ${roots.join(', ')}; the user can add more with --add-dir.`,
  );
}

/** Node can create these on Windows, but they become hidden streams, or files that few programs can open or delete. */
export function requireUsableName(scope: WorkspaceScope, path: string): void {
  if (process.platform !== 'win32') return;
  const expanded = expandScratch(scope.scratch, path);
  const names = expanded.slice(isAbsolute(expanded) ? parse(expanded).root.length : 0).split(/[\\/]/);
  for (const name of names.filter((each) => each !== '.' && each !== '..')) {
    const [, fault] = WINDOWS_NAME_FAULTS.find(([pattern]) => pattern.test(name)) ?? [];
    if (fault) throw new ToolError(`Windows can't use "${oneLine(name, 100)}", which ${fault}. Choose another name.`);
  }
}

/** For a folder to search or run a command in, which may also be in the scratch folder. */
export function confineFolder(scope: WorkspaceScope, path: string): string {
  const real = confinePath(scope, path, { reading: true });
  return isWithin(scope.scratch, real) ? real : confinePath(scope, path);
}

/** Whether the path is in a `.git` folder. A hook or setting written there would run with the next git command. */
export function isUnderGit(scope: WorkspaceScope, path: string, real: string): boolean {
  const linked = linkTarget(join(scope.root, '.git'));
  if (linked !== undefined && isWithin(resolveLinks(resolve(scope.root, linked)), real)) return true;
  return GIT_FOLDER.test(real) || GIT_FOLDER.test(absolutePath(scope.root, path));
}

/** Refuses what can't be read like a file: a pipe or a device may block for ever. */
export function requireFile(stats: Stats, shown: string): void {
  if (stats.isFile()) return;
  const kind = stats.isDirectory() ? 'a folder' : stats.isFIFO() ? 'a pipe' : 'a device or socket';
  throw new ToolError(`${shown} is ${kind}, not a regular file.`);
}

/** At most `length` bytes from `position` on. Doesn't block even if the file has just been swapped for a pipe. */
export function readBytes(path: string, length: number, position = 0): Buffer {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    const bytes = Buffer.allocUnsafe(length);
    let filled = 0;
    while (filled < length) {
      const got = readSync(fd, bytes, filled, length - filled, position + filled);
      if (got === 0) break;
      filled += got;
    }
    return bytes.subarray(0, filled);
  } finally {
    closeSync(fd);
  }
}
