// Guard files: those in a writable folder that no command inside may change, such as git's hooks or Belay's settings.
//
// One that exists is made read-only as the sandbox starts. One that doesn't can't be, as a mount needs a placeholder,
// which would show in the workspace. So if a command creates it, it is moved away: see sweep.ts.

import { chmodSync, cpSync, mkdirSync, mkdtempSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { messageOf } from '../../core/errors.ts';
import { isWithin } from '../../system/paths.ts';
import { ancestorsOf, statOf, tryRealPath } from './disk.ts';

export interface GuardedPaths {
  /** Settings and scripts, which decide what runs outside. They need not exist. */
  control: readonly string[];
  /** The user's protected files. A change that gets round their mounts is still found by the scan after a command. */
  protected: readonly string[];
}

export interface Guards {
  /**
   * The real paths to make read-only, each with its file's identity. A mount sticks to the file, so it is lost when a
   * program outside saves a new file under that name.
   */
  existing: Map<string, string>;
  /** Those of `existing` that are control files. */
  control: string[];
  /** The folders above control files. If one could be renamed, a changed copy could take its place. */
  pinned: string[];
  missing: string[];
  /** The symbolic links on the way to control files, with their targets. No mount can hold a link in place. */
  links: Map<string, string>;
}

/** Each mount slows down the next, so changes to further files are left for the scan after a command to find. */
const MAX_GUARDS = 400;

export function findGuards(paths: GuardedPaths, writable: readonly string[]): Guards {
  const isWritable = (path: string): boolean => writable.some((folder) => isWithin(folder, path));
  const existing = new Map<string, string>();
  const isCovered = (path: string): boolean => ancestorsOf(path).some((folder) => existing.has(folder));
  function guard(path: string): void {
    const real = tryRealPath(path);
    const identity = real && isWritable(real) && identityOf(real);
    if (identity && !isCovered(real)) existing.set(real, identity);
  }

  const control = [...new Set(paths.control)];
  const present = control.filter(statOf);
  present.forEach(guard);
  const mountedControl = [...existing.keys()];
  const above = [...new Set(mountedControl.flatMap(ancestorsOf))].filter(isWritable);
  paths.protected.slice(0, MAX_GUARDS).forEach(guard);
  const links = [...new Set(present.flatMap((path) => [path, ...ancestorsOf(path)]))].filter(
    (path) => statOf(path)?.isSymbolicLink() && isWritable(path),
  );
  return {
    existing,
    control: mountedControl,
    pinned: above.filter((folder) => !existing.has(folder) && !isCovered(folder)),
    missing: control.filter((path) => !present.includes(path) && isWritable(path)),
    links: new Map(links.map((path) => [path, readlinkSync(path)])),
  };
}

export function identityOf(path: string): string | undefined {
  const stats = statOf(path);
  return stats && `${stats.dev}:${stats.ino}:${stats.birthtimeMs}`;
}

/** Puts back the links that were replaced or removed, and returns a warning for each. */
export function restoreLinks(links: Guards['links'], writable: readonly string[], quarantine: string): string[] {
  return [...links].flatMap(([path, target]) => {
    try {
      if (statOf(path)?.isSymbolicLink() && readlinkSync(path) === target) return [];
      const moved = moveAway([path], writable, quarantine);
      if (tryRealPath(dirname(path)) !== dirname(path)) return moved;
      symlinkSync(target, path);
      return [...moved, `The link ${path} can't be changed in the sandbox, so it was put back.`];
    } catch (error) {
      return `The link ${path} was changed in the sandbox, and couldn't be put back (${messageOf(error)}). Look at it.`;
    }
  });
}

/** Moves those of `paths` that have appeared into a new folder under `quarantine`, and returns a warning for each. */
export function moveAway(paths: readonly string[], writable: readonly string[], quarantine: string): string[] {
  return paths
    .filter((path) => statOf(path))
    .map((path) => {
      // If a folder on the way has become a link to somewhere outside, move the link: the file behind it isn't ours.
      const link = ancestorsOf(path).findLast((each) => statOf(each)?.isSymbolicLink());
      const real = join(tryRealPath(dirname(path)) ?? dirname(path), basename(path));
      const made = link && !writable.some((folder) => isWithin(folder, real)) ? link : real;
      try {
        // The command may have taken away the permissions that it takes to move the file.
        [dirname(made), made].forEach(giveOwnerAccess);
        mkdirSync(quarantine, { recursive: true, mode: 0o700 });
        const copy = join(mkdtempSync(join(quarantine, 'file-')), basename(made));
        // The user may have saved it just then, so it is kept.
        cpSync(made, copy, { recursive: true, verbatimSymlinks: true, filter: isCopyable });
        rmSync(made, { recursive: true, force: true });
        return `${path} can't be created in the sandbox, so it was moved to ${copy}.`;
      } catch (error) {
        return `${path} was created in the sandbox, and couldn't be moved away (${messageOf(error)}). Look at it.`;
      }
    });
}

function giveOwnerAccess(path: string): void {
  const stats = statOf(path);
  const access = stats?.isDirectory() ? 0o700 : 0o600;
  if (stats && !stats.isSymbolicLink() && (stats.mode & access) !== access) chmodSync(path, stats.mode | access);
}

function isCopyable(path: string): boolean {
  const stats = statOf(path);
  return stats !== undefined && !stats.isFIFO() && !stats.isSocket();
}
