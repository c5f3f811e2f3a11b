// Looks at files that may well not exist, or not be readable. Either way, the sandbox does without them.

import { type Dirent, lstatSync, readdirSync, readFileSync, realpathSync, type Stats, statSync } from 'node:fs';
import { dirname, join } from 'node:path';

function attempt<Result>(look: () => Result): Result | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

export const tryRealPath = (path: string): string | undefined => attempt(() => realpathSync.native(path));

/** Of a link itself, not of what it leads to. */
export const statOf = (path: string): Stats | undefined => attempt(() => lstatSync(path, { throwIfNoEntry: false }));

/** Empty for anything but a regular file: reading a pipe that a command has put there would never end. */
export const textOf = (path: string): string =>
  attempt(() => (statSync(path, { throwIfNoEntry: false })?.isFile() ? readFileSync(path, 'utf8') : '')) ?? '';

export const pathsIn = (folder: string): string[] =>
  attempt(() => readdirSync(folder).map((name) => join(folder, name))) ?? [];

const entriesIn = (folder: string, isWanted: (entry: Dirent) => boolean): string[] =>
  (attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [])
    .filter(isWanted)
    .map(({ name }) => join(folder, name));

export const linksIn = (folder: string): string[] => entriesIn(folder, (entry) => entry.isSymbolicLink());

export const foldersIn = (folder: string): string[] => entriesIn(folder, (entry) => entry.isDirectory());

/** The folders above `path`, nearest first. */
export function ancestorsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestorsOf(parent)];
}
