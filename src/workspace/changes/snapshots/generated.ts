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

/** Letters mixed with digits, or eight characters of base 64 with a capital, as bundlers and compilers put in paths. */
const HASH = /(?=[a-z\d]{6})[a-z\d]*(?:\d[a-z]|[a-z]\d+[a-z]|\b[a-f]+\d)|[-.](?=[\w-]{0,7}[A-Z])[\w-]{8}\./;
const BUILT_FROM_SOURCE = /\.(?:[cm]?js|d\.[cm]?ts|css|html)$/;
/** Settings, data and documents. At the top of a build folder, people keep these more often than builds write them. */
const KEPT_BY_PEOPLE =
  /^(?!robots|readme|licen[cs]e|changelog|cmake)[^\\/]*\.(?:conf|cfg|ini|env|pem|key|[ct]sv|db|sqlite3?|ckpt|pt|parquet|md|txt|docx|xlsx)$/i;

/** The files of a build that a later listing lacks, or that were overwritten and don't look built. The paths are relative. */
export function replacedIn(old: TreeNode, now: TreeNode | undefined, path = ''): string[] {
  if (old === now || old.type === 'skipped' || COMPILED.test(path)) return [];
  if (old.type === 'leaf') {
    const isRewritten = now?.type !== 'leaf' || String(old.stamp) !== String(now.stamp);
    return !now || (isRewritten && KEPT_BY_PEOPLE.test(path)) ? [path] : [];
  }
  return [...old.entries].flatMap(([name, entry]) =>
    BOOKKEEPING.has(name)
      ? []
      : replacedIn(entry, now?.type === 'folder' ? now.entries.get(name) : undefined, join(path, name)),
  );
}

/**
 * The replaced files of a build that no build seems to make, so that a person may have put them there. One with a hash
 * in its path is built again under another, and the output of one of the `removedSources` is rightly gone.
 */
export function lostInRebuild({ path, before }: Transition, removedSources: readonly string[] = []): string[] {
  if (before?.kind !== 'folder' || !before.replaced) return [];
  const nameOf = (file: string): string => stemOf(file) + extname(file);
  const built = new Set([...filesSince(path, before.replaced.sinceMs)].map(nameOf));
  const removed = new Set(removedSources.map(stemOf).filter(Boolean));
  const isOutput = (file: string): boolean =>
    (statOf(join(path, file)) && !KEPT_BY_PEOPLE.test(file)) ||
    (HASH.test(file) && built.has(nameOf(file))) ||
    (BUILT_FROM_SOURCE.test(file) && removed.has(stemOf(file)));
  return before.replaced.paths.filter((file) => !isOutput(file)).map((file) => join(path, file));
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
