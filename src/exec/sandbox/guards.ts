// Guard files: those in a writable folder that no command inside may change, such as git's hooks or Belay's settings.
//
// One that exists is made read-only as the sandbox starts. One that doesn't can't be, as a mount needs a placeholder,
// which would show in the workspace. So if a command creates it, it is moved away before the command counts as ended.

import { cpSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { messageOf } from '../../core/errors.ts';
import { isWithin } from '../../system/paths.ts';
import { ancestorsOf, realPathOf, statOf } from './disk.ts';

export interface Guards {
  /**
   * The real paths to make read-only, each with its file's identity. A mount sticks to the file, so it is lost when a
   * program outside saves a new file under that name.
   */
  existing: Map<string, string>;
  missing: string[];
}

export function findGuards(paths: readonly string[], writable: readonly string[]): Guards {
  const isWritable = (path: string): boolean => writable.some((folder) => isWithin(folder, path));
  const guards: Guards = { existing: new Map(), missing: [] };
  for (const path of new Set(paths)) {
    if (!statOf(path)) {
      if (isWritable(path)) guards.missing.push(path);
      continue;
    }
    const real = realPathOf(path);
    const stats = real && isWritable(real) ? statOf(real) : undefined;
    if (real && stats) guards.existing.set(real, `${stats.dev}:${stats.ino}:${stats.birthtimeMs}`);
  }
  for (const path of guards.existing.keys()) {
    if (ancestorsOf(path).some((folder) => guards.existing.has(folder))) guards.existing.delete(path);
  }
  return guards;
}

/** Moves those of `paths` that have appeared into a new folder under `keep`, and returns a sentence on each. */
export function moveAway(paths: readonly string[], writable: readonly string[], keep: string): string[] {
  return paths
    .filter((path) => statOf(path))
    .map((path) => {
      // If a folder on the way has become a link, the link goes. What it leads to may be anyone's.
      const link = ancestorsOf(path).findLast((each) => statOf(each)?.isSymbolicLink());
      const real = join(realPathOf(dirname(path)) ?? dirname(path), basename(path));
      const made = link && !writable.some((folder) => isWithin(folder, real)) ? link : real;
      try {
        mkdirSync(keep, { recursive: true, mode: 0o700 });
        const copy = join(mkdtempSync(join(keep, 'file-')), basename(made));
        // The user may have saved it just then, so it is kept.
        cpSync(made, copy, { recursive: true, verbatimSymlinks: true, filter: isCopyable });
        rmSync(made, { recursive: true, force: true });
        return `${path} can't be created in the sandbox, so it was moved to ${copy}.`;
      } catch (error) {
        return `${path} was created in the sandbox, and couldn't be moved away (${messageOf(error)}). Look at it.`;
      }
    });
}

function isCopyable(path: string): boolean {
  const stats = statOf(path);
  return stats !== undefined && !stats.isFIFO() && !stats.isSocket();
}
