// The folders that skills and commands come from.
import { existsSync, realpathSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { BelayError } from '../core/errors.ts';
import type { Knowledge } from '../core/ports/knowledge.ts';
import { isWithin, repositoryRootOf } from '../system/paths.ts';
import { shippedFolder } from '../system/shipped.ts';

export interface SourceRoots {
  home: string;
  /** The workspace. A location that is no folder, such as an address, has no files. */
  dir?: string | undefined;
  /** The target's. */
  knowledge?: Knowledge | undefined;
  /** Is told of each file that is skipped. */
  warn(message: string): void;
}

export interface SourceDirectory {
  folder: string;
  /** It is the workspace's, and may have come from anyone. */
  isForeign: boolean;
  /** Resolves the links in a path of this folder. Throws if it leads somewhere that isn't allowed. */
  resolve(path: string): string;
}

const WORKSPACE_FOLDERS = ['.claude', '.agents', '.belay'];

/** The source folders that exist, by rising priority: of two entries with one name, the later one wins. */
export function sourceDirectories(
  kind: 'skills' | 'commands',
  { home, dir, knowledge }: SourceRoots,
): SourceDirectory[] {
  const own = [shippedFolder('knowledge/general'), knowledge?.folder, home].flatMap((base) =>
    base ? join(base, kind) : [],
  );
  const directories: SourceDirectory[] = own.map((folder) => ({ folder, isForeign: false, resolve: realOf }));
  for (const root of dir && isAbsolute(dir) ? [repositoryRootOf(dir) ?? dir, dir] : []) {
    for (const name of WORKSPACE_FOLDERS) {
      directories.push({
        folder: join(root, name, kind),
        isForeign: true,
        resolve: (path) => resolveInWorkspace(path, root, home),
      });
    }
  }
  const found = directories.filter(({ folder }) => existsSync(folder));
  // In the home folder, .belay is the user's own.
  const places = found.map(({ folder }) => realOf(folder));
  return found.filter(({ folder }, at) => places.indexOf(realOf(folder)) === at);
}

const realOf = (path: string): string => (existsSync(path) ? realpathSync.native(path) : path);

/** Resolves a path, and refuses a link out of the workspace, which could show the model any file on the machine. */
function resolveInWorkspace(path: string, dir: string, home: string): string {
  const real = realOf(path);
  if (!existsSync(real) || (isWithin(realOf(dir), real) && !isWithin(realOf(home), real))) return real;
  throw new BelayError('usage', `${path} is a link out of the workspace. Copy it here, or link it from ${home}.`);
}
