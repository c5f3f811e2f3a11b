// Protected paths: finds changes to them, and patterns that match nothing.

import { realpathSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import picomatch from 'picomatch';
import { ToolError } from '../../core/errors.ts';
import { isWithin } from '../../system/paths.ts';
import { sha256 } from '../../util/hash.ts';
import { oneLine } from '../../util/text.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { direntsIn, type FileChange, isOfFolder, isSame, type PathState, statOf } from './file-state.ts';
import { TOOL_FOLDERS } from './snapshots/ignore-rules.ts';

/** One glob: a literal path, and a test of what lies under it. */
interface Pattern {
  base: string;
  matches(parts: string[]): boolean;
  mayLieUnder(parts: string[]): boolean;
}

/** The files under `protect`. */
export class Protection {
  readonly #patterns: Pattern[];
  /** Identifies this set of patterns, so that a cached scan is reused only for the same set. */
  readonly id: string;
  /** The folders to scan for protected files. */
  readonly roots: string[];

  constructor({ root, options }: WorkspaceScope) {
    const globs = (options.protect ?? []).filter((glob) => glob !== '');
    this.#patterns = globs.flatMap((glob) => compile(root, glob));
    this.id = JSON.stringify([globs, this.#patterns.map(({ base }) => base)]);
    this.roots = [
      ...new Set(this.#patterns.map(({ base }) => (isWithin(root, base) ? root : nearestExistingFolder(base)))),
    ];
  }

  covers(path: string): boolean {
    return this.#patterns.some(({ base, matches }) => isWithin(base, path) && matches(partsBelow(base, path)));
  }

  mayLieIn(folder: string): boolean {
    return this.#patterns.some(
      ({ base, mayLieUnder }) =>
        isWithin(folder, base) || (isWithin(base, folder) && mayLieUnder(partsBelow(base, folder))),
    );
  }
}

/** The first change to a protected file that hasn't been reversed since. `history` is that file's, oldest first. */
export function firstTampering(history: readonly FileChange[]): FileChange | undefined {
  let first: FileChange | undefined;
  // A file that the verify command creates and rewrites, such as a report, isn't the model's doing.
  const isOutputOfCheck = history[0]?.duringCheck && history[0].before === null;
  for (const change of history.filter(({ duringCheck }) => !(duringCheck && isOutputOfCheck))) {
    if (!isOfFolder(change)) first ??= change;
    if (first && isSame(change.after, first.before)) first = undefined;
  }
  return first;
}

/**
 * Refuses a write to a protected file, unless it restores the `original`. A rollback would come too late: a command of
 * the same batch, or the user's file watcher, could already have used the new content.
 */
export function checkProtection(
  scope: WorkspaceScope,
  path: string,
  bytes: Uint8Array,
  original: PathState | undefined,
): void {
  if (!new Protection(scope).covers(path) || (original?.kind === 'file' && original.hash === sha256(bytes))) return;
  throw new ToolError(
    `${displayPath(scope, path)} is protected, so it wasn't written. It may only be put back exactly as it was. ` +
      'Do the task without changing it, or say why that is impossible.',
  );
}

const partsBelow = (base: string, path: string): string[] => relative(base, path).split(sep).filter(Boolean);

function compile(root: string, given: string): Pattern[] {
  const text = given
    .split(sep)
    .join('/')
    .replace(/(?<=.)\/+$/, '');
  const { base, glob } = picomatch.scan(text, { unescape: true, nonegate: true });
  const anywhere = glob !== '' && !text.includes('/');
  const rest = anywhere ? `**/${glob}` : text.slice(text.length - glob.length);
  const isMatch = glob === '' ? () => true : picomatch([rest, `${rest}/**/*`], { dot: true, nonegate: true });
  // Running tests or installing packages fills tool folders, so they are protected only if the glob names them.
  const mayLieUnder = (parts: string[]): boolean =>
    parts.every((part) => !TOOL_FOLDERS.has(part) || glob.includes(part));
  const matches = (parts: string[]): boolean => mayLieUnder(parts) && isMatch(parts.join('/'));

  const patterns = withRealPath(resolve(root, base)).map((path) => ({ base: path, matches, mayLieUnder }));
  // A glob such as `pages/[id].js` also matches the file with that literal name.
  const literal = { base: resolve(root, text), matches: () => true, mayLieUnder };
  return glob === '' ? patterns : [...patterns, literal];
}

/** A path as given and with its links resolved: a protected link protects what it leads to. */
function withRealPath(path: string): string[] {
  try {
    return [...new Set([path, realpathSync(path)])];
  } catch {
    return path === dirname(path)
      ? [path]
      : withRealPath(dirname(path)).map((to) => resolve(to, relative(dirname(path), path)));
  }
}

function nearestExistingFolder(path: string): string {
  const folder = dirname(path);
  return folder === path || statOf(folder)?.isDirectory() ? folder : nearestExistingFolder(folder);
}

/** The search for a matching file gives up after this many folders, without a warning. */
const MAX_SEARCHED_FOLDERS = 2000;

/** Warns of each glob that matches no file. A mistyped one would otherwise protect nothing, silently. */
export function warnOfUnmatched(scope: WorkspaceScope): void {
  for (const glob of (scope.options.protect ?? []).filter(Boolean)) {
    if (mayMatch(new Protection({ ...scope, options: { protect: [glob] } }))) continue;
    scope.host.warn(
      `No file matches --protect ${oneLine(glob)}. A glob with a slash or no wildcard starts at ${scope.root}.`,
    );
  }
}

function mayMatch(protection: Protection): boolean {
  const folders = [...protection.roots];
  for (const folder of folders) {
    if (folders.length > MAX_SEARCHED_FOLDERS) return true;
    for (const entry of direntsIn(folder) ?? []) {
      const path = join(folder, entry.name);
      if (protection.covers(path)) return true;
      if (entry.isDirectory() && protection.mayLieIn(path)) folders.push(path);
    }
  }
  return false;
}
