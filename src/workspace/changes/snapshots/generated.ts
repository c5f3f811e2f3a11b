// Tells what a command did to a folder of dependencies or to a build. Belay has no copy of these, so it has to know an
// install or a rebuild, which lose nothing, from a loss.

import { basename, extname, join } from 'node:path';
import { direntsIn, statOf, type Transition } from '../file-state.ts';
import { BUILD_FOLDERS, CACHE_FOLDERS } from './ignore-rules.ts';
import { GENERATED } from './scan.ts';
import type { SkippedNode, TreeNode } from './tree.ts';

export const REBUILT = 'is a build folder that a command wrote anew';

/** What package managers and build tools keep for themselves among the dependencies, and rewrite on every use. */
export const BOOKKEEPING: ReadonlySet<string> = new Set([
  ...CACHE_FOLDERS,
  ...`.package-lock.json .modules.yaml lock.yaml .pnpm-workspace-state.json .pnpm-workspace-state-v1.json .yarn-integrity
      .yarn-state.yml .cache .tmp .vitest`.split(/\s+/),
]);

export const isBuildFolder = (path: string): boolean => BUILD_FOLDERS.has(basename(path));

export const COMPILED = /\.(?:o|obj|d|pyc|class|map)$/i;

/** The files anywhere in the folder that have been written since then. */
function* filesSince(folder: string, sinceMs: number): Generator<string> {
  for (const entry of direntsIn(folder) ?? []) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* filesSince(path, sinceMs);
    else if ((statOf(path)?.ctimeMs ?? 0) >= sinceMs) yield path;
  }
}

export const hasFileSince = (folder: string, sinceMs: number): boolean => !filesSince(folder, sinceMs).next().done;

/** A file's name up to its first version or hash: `index` for `index-BqT7tAzc.js`, and nothing for `3f9a1c.js`. */
const stemOf = (path: string): string => /^\.?\p{L}+(?![\p{L}\d])/u.exec(basename(path))?.[0] ?? '';

/** The files that one listing of a build has and a later one lacks, relative to the build. */
export function deletedFrom(old: TreeNode, now: TreeNode | undefined, path = ''): string[] {
  if (old === now || old.type === 'skipped') return [];
  if (old.type === 'leaf') return now || COMPILED.test(path) ? [] : [path];
  return [...old.entries].flatMap(([name, entry]) =>
    BOOKKEEPING.has(name)
      ? []
      : deletedFrom(entry, now?.type === 'folder' ? now.entries.get(name) : undefined, join(path, name)),
  );
}

/**
 * The files that were deleted from a build and not built again, so that a person may have put them there. Bundlers put
 * a hash in each name, so a new file with the same stem and extension counts as the same. The output of one of the
 * `removedSources` is rightly gone.
 */
export function lostInRebuild({ path, before }: Transition, removedSources: readonly string[] = []): string[] {
  if (before?.kind !== 'folder' || !before.deleted) return [];
  const nameOf = (file: string): string => stemOf(file) + extname(file);
  const built = new Set([...filesSince(path, before.deleted.sinceMs)].map(nameOf));
  const removed = new Set(removedSources.map(stemOf).filter(Boolean));
  return before.deleted.paths
    .map((inner) => join(path, inner))
    .filter((file) => !statOf(file) && !built.has(nameOf(file)) && !removed.has(stemOf(file)));
}

const foldersByTree = new WeakMap<TreeNode, [string, TreeNode][]>();

/** The outermost dependency and build folders of a tree, relative to its root. */
export function generatedIn(tree: TreeNode): [path: string, node: TreeNode][] {
  if (tree.type === 'skipped' ? tree.gap === GENERATED : tree.type === 'folder' && tree.coverage === 'generated')
    return [['', tree]];
  if (tree.type !== 'folder') return [];
  let found = foldersByTree.get(tree);
  if (!found) {
    found = [];
    for (const [name, entry] of tree.entries) {
      if (entry.type !== 'leaf') for (const [inner, node] of generatedIn(entry)) found.push([join(name, inner), node]);
    }
    foldersByTree.set(tree, found);
  }
  return found;
}

/** Whether something was deleted or rewritten in the parts that a scan had no room to list. Their times show it. */
export function hasUnlistedLoss(path: string, node: TreeNode, sinceMs: number): boolean {
  if (node.type === 'skipped') return node.gap === GENERATED && hasLossSince(path, sinceMs, node);
  if (node.type === 'leaf') return false;
  return [...node.entries].some(
    ([name, entry]) =>
      entry.type !== 'leaf' && !BOOKKEEPING.has(name) && hasUnlistedLoss(join(path, name), entry, sinceMs),
  );
}

function hasLossSince(folder: string, sinceMs: number, known?: SkippedNode): boolean {
  // A new hard link moves only the change time, and an archive may date its files ahead, so both times have to be new.
  const isWritten = (path: string): boolean => {
    const stats = statOf(path);
    return !stats || Math.min(stats.mtimeMs, stats.ctimeMs) >= sinceMs;
  };
  const entries = direntsIn(folder) ?? [];
  let old = entries;
  if (isWritten(folder)) {
    const isNew = (name: string): boolean => (statOf(join(folder, name))?.birthtimeMs ?? 0) >= sinceMs;
    old = entries.filter(({ name }) => !isNew(name));
    const hasNewCache = entries.some(({ name }) => BOOKKEEPING.has(name) && isNew(name));
    // Without the folder's old size, only a new cache explains why its list of names has changed.
    if (!hasNewCache && old.length !== known?.size) return true;
  }
  return old.some((entry) => {
    const path = join(folder, entry.name);
    return !BOOKKEEPING.has(entry.name) && (entry.isDirectory() ? hasLossSince(path, sinceMs) : isWritten(path));
  });
}
