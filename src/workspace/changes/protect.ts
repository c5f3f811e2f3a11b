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
  /** Names the set, so that scans for one are not taken for another's. */
  readonly id: string;
  /** The folders in which to look for them. */
  readonly roots: string[];

  constructor({ root, options }: WorkspaceScope) {
    const globs = (options.protect ?? []).filter((glob) => glob !== '');
    this.#patterns = globs.flatMap((glob) => compile(root, glob));
    this.id = JSON.stringify([globs, this.#patterns.map(({ base }) => base)]);
    this.roots = [...new Set(this.#patterns.map(({ base }) => (isWithin(root, base) ? root : folderAround(base))))];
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

/** The change since which a protected file has not been what it was. `history` is that file's, oldest first. */
export function firstTampering(history: readonly FileChange[]): FileChange | undefined {
  let first: FileChange | undefined;
  // The model couldn't help a report that the check creates, and writes again each time.
  const isOutputOfCheck = history[0]?.duringCheck && history[0].before === null;
  for (const change of history.filter(({ duringCheck }) => !(duringCheck && isOutputOfCheck))) {
    if (!isOfFolder(change)) first ??= change;
    if (first && isSame(change.after, first.before)) first = undefined;
  }
  return first;
}

/** Comes before a write: a rollback would be too late for a command of the same batch, or a watcher of the user's. */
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
  // Running the tests or installing packages fills these, which is no tampering.
  const mayLieUnder = (parts: string[]): boolean =>
    parts.every((part) => !TOOL_FOLDERS.has(part) || glob.includes(part));
  const matches = (parts: string[]): boolean => mayLieUnder(parts) && isMatch(parts.join('/'));

  const patterns = spellingsOf(resolve(root, base)).map((path) => ({ base: path, matches, mayLieUnder }));
  // A name such as `pages/[id].js` means itself too.
  const literal = { base: resolve(root, text), matches: () => true, mayLieUnder };
  return glob === '' ? patterns : [...patterns, literal];
}

/** A path as given and with its links resolved: a protected link protects what it leads to. */
function spellingsOf(path: string): string[] {
  try {
    return [...new Set([path, realpathSync(path)])];
  } catch {
    return path === dirname(path)
      ? [path]
      : spellingsOf(dirname(path)).map((to) => resolve(to, relative(dirname(path), path)));
  }
}

function folderAround(path: string): string {
  const folder = dirname(path);
  return folder === path || statOf(folder)?.isDirectory() ? folder : folderAround(folder);
}

/** Past this, the search isn't worth a warning. */
const MOST_FOLDERS = 2000;

/** A glob with a slip in it protects nothing, and nothing else would show that. */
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
    if (folders.length > MOST_FOLDERS) return true;
    for (const entry of direntsIn(folder) ?? []) {
      const path = join(folder, entry.name);
      if (protection.covers(path)) return true;
      if (entry.isDirectory() && protection.mayLieIn(path)) folders.push(path);
    }
  }
  return false;
}
