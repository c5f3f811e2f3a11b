import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';

/** Whether `path` is `folder` or lies under it. Both are absolute, and links aren't followed. */
export function isWithin(folder: string, path: string): boolean {
  // The usual case needs no `relative`, which is slow.
  if (path.startsWith(folder + sep) && !path.includes('..')) return true;
  const route = relative(folder, path);
  return route !== '..' && !route.startsWith(`..${sep}`) && !isAbsolute(route);
}

/** With a leading `~` as the user's home folder. */
export function expandHome(path: string): string {
  return path.replace(/^~(?=$|[\\/])/, homedir);
}

/** Resolves the links in the part of `path` that exists. */
export function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return dirname(path) === path ? path : join(realPathOf(dirname(path)), basename(path));
  }
}

/** Resolves the links in `path` if all of it exists, and otherwise only makes it absolute. */
export function realPathIfExists(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

export function repositoryRootOf(folder: string): string | undefined {
  if (existsSync(join(folder, '.git'))) return folder;
  return dirname(folder) === folder ? undefined : repositoryRootOf(dirname(folder));
}
