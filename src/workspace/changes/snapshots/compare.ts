// Compares two scans of a folder, and marks the new files that undo must not delete.

import { basename, dirname, extname, join, relative, sep } from 'node:path';
import { keepsBirthTimes } from '../../../system/file-systems.ts';
import { isWithin } from '../../../system/paths.ts';
import { type FolderState, gapOf, isSame, type PathState, statOf, type Transition } from '../file-state.ts';
import {
  BOOKKEEPING,
  COMPILED,
  generatedIn,
  hasFileSince,
  hasUnlistedLoss,
  isBuildFolder,
  REBUILT,
  replacedIn,
} from './generated.ts';
import { TOOL_FOLDERS } from './ignore-rules.ts';
import { GENERATED } from './scan.ts';
import { type FolderNode, inodeOf, type LeafNode, type SkippedNode, type TreeNode } from './tree.ts';

/** A file system's clock may lag behind the process's by a tick. */
const CLOCK_LAG_MS = 25;

const REPOSITORY = "holds a repository's history, which Belay does not copy";

const NO_ENTRIES: FolderNode['entries'] = new Map();
const entriesOf = (entry: TreeNode | undefined): FolderNode['entries'] =>
  entry?.type === 'folder' ? entry.entries : NO_ENTRIES;

/** What is at `path` in a tree, or undefined where the tree doesn't say. */
export function stateIn(tree: TreeNode | undefined, root: string, path: string): PathState | undefined {
  if (!tree || !isWithin(root, path)) return undefined;
  let entry: TreeNode | undefined = tree;
  for (const name of relative(root, path).split(sep).filter(Boolean)) {
    entry = entriesOf(entry).get(name);
    if (entry && !isCopied(entry)) return undefined;
  }
  return stateOf(entry);
}

const isCopied = (entry: TreeNode): boolean =>
  entry.type === 'leaf' || (entry.type === 'folder' && entry.coverage !== 'generated');

const repositoriesByTree = new WeakMap<TreeNode, string[]>();

/** The folders that hold a `.git`, relative to the tree's root. */
export function repositoriesIn(tree: TreeNode): string[] {
  if (tree.type !== 'folder' || !isCopied(tree)) return [];
  let found = repositoriesByTree.get(tree);
  if (!found) {
    found = tree.entries.has('.git') ? [''] : [];
    for (const [name, entry] of tree.entries) {
      if (entry.type === 'folder') found.push(...repositoriesIn(entry).map((inner) => join(name, inner)));
    }
    repositoriesByTree.set(tree, found);
  }
  return found;
}

/** A change to a folder of which there is no copy. The mode 0 makes it differ from whatever is there now. */
export function uncoveredChange(path: string, gap: string, replaced?: FolderState['replaced']): Transition {
  const before: FolderState = { kind: 'folder', mode: 0, gap, ...(replaced && { replaced }) };
  return { path, before, after: { kind: 'folder', mode: 0o700 } };
}

function generatedChange(path: string, takenMs: number, old: TreeNode, now: TreeNode | undefined): Transition {
  if (!isBuildFolder(path)) return uncoveredChange(path, GENERATED);
  const paths = replacedIn(old, now);
  const replaced = paths.length > 0 ? { paths, sinceMs: takenMs } : undefined;
  return uncoveredChange(path, hasFileSince(path, takenMs) ? REBUILT : GENERATED, replaced);
}

/** The dependency and build folders that have lost something in a part that the tree doesn't list. */
export function unlistedLosses(
  root: string,
  tree: TreeNode,
  takenMs: number,
  except: ReadonlySet<string>,
): Transition[] {
  return generatedIn(tree).flatMap(([inner, node]) => {
    const path = join(root, inner);
    return !except.has(path) && hasUnlistedLoss(path, node, takenMs) ? generatedChange(path, takenMs, node, node) : [];
  });
}

/** What differs between a tree taken at `takenMs` and a later one. */
export function diffTrees(root: string, before: TreeNode, after: TreeNode | undefined, takenMs: number): Transition[] {
  const found: Transition[] = [];
  const removedInodes = new Set<number>();
  const arrivals: { change: Transition; inode: number }[] = [];
  const vanished = new VanishedFiles();

  function walk(path: string, old: TreeNode | undefined, now: TreeNode | undefined): void {
    if (old === now) return;
    if (old && !isCopied(old)) {
      const gap = gapOf(stateOf(old));
      if (!now) vanished.add(path);
      if (!gap || !hasLost(path, old, now)) return;
      const change = gap === GENERATED ? generatedChange(path, takenMs, old, now) : uncoveredChange(path, gap);
      if (gapOf(change.before) !== REBUILT) vanished.add(path);
      found.push(now && now.type !== 'leaf' ? change : { ...change, after: stateOf(now) });
      return;
    }
    // A new repository, dependency folder or build is no change to take back.
    const isOmitted = now?.type === 'skipped' ? !now.gap || now.gap === GENERATED : now && !isCopied(now);
    if (isOmitted && !old) return;
    if (old?.type === 'leaf' && now?.type === 'leaf' && isUntouched(old, now)) return;
    const change = { path, before: stateOf(old), after: stateOf(now) };
    if (!now && gapOf(change.before)) vanished.add(path);
    if (!isSame(change.before, change.after)) {
      found.push(change);
      if (old?.type === 'leaf') removedInodes.add(inodeOf(old));
      if (now?.type === 'leaf' && (old?.type !== 'leaf' || inodeOf(old) !== inodeOf(now))) {
        arrivals.push({ change, inode: inodeOf(now) });
      }
    }
    if (now && !isCopied(now)) return;
    const [oldEntries, entries] = [entriesOf(old), entriesOf(now)];
    for (const [name, entry] of oldEntries) {
      if (entries.get(name) !== entry) walk(join(path, name), entry, entries.get(name));
    }
    for (const [name, entry] of entries) if (!oldEntries.has(name)) walk(join(path, name), undefined, entry);
  }

  walk(root, before, after);
  for (const { change, inode } of arrivals) {
    if (change.after?.kind !== 'file' || change.after.linked || removedInodes.has(inode)) continue;
    const bornMs = statOf(change.path)?.birthtimeMs;
    const isOlder = bornMs && bornMs < takenMs - CLOCK_LAG_MS;
    if (isOlder || (!change.before && vanished.mayBeHeldBy(change.path)))
      change.after = { ...change.after, movedIn: true };
  }
  return found;
}

/** Whether a folder of which there is no copy has lost anything, or had a file rewritten, as far as it was listed. */
function hasLost(path: string, old: TreeNode, now: TreeNode | undefined): boolean {
  if (old === now) return false;
  if (old.type === 'leaf') return now?.type !== 'leaf' || !isUntouched(old, now);
  if (old.type === 'folder') {
    if (now?.type !== 'folder') return true;
    return [...old.entries].some(
      ([name, entry]) => !BOOKKEEPING.has(name) && hasLost(path, entry, now.entries.get(name)),
    );
  }
  // Its stamp also changes when something is added. `unlistedLosses` looks inside.
  if (old.gap === GENERATED) return now?.type !== 'skipped';
  if (!old.gap && !old.identity) return false;
  return now?.type !== 'skipped' || isReplaced(path, old, now) || String(old.stamp) !== String(now.stamp);
}

function isReplaced(path: string, { identity: old }: SkippedNode, { identity: now }: SkippedNode): boolean {
  if (!old || !now) return false;
  return old[0] !== now[0] || (old[1] !== 0 && now[1] !== 0 && old[1] !== now[1] && keepsBirthTimes(path));
}

/** If either version wasn't read, only the stamps can be compared. */
function isUntouched(old: LeafNode, now: LeafNode): boolean {
  return Boolean(gapOf(old.state) ?? gapOf(now.state)) && old.stamp.every((value, at) => value === now.stamp[at]);
}

function stateOf(entry: TreeNode | undefined): PathState {
  if (entry?.type === 'folder' && !isCopied(entry)) return { kind: 'folder', mode: 0, gap: GENERATED };
  if (entry?.type !== 'skipped') return entry?.state ?? null;
  const gap = entry.identity ? REPOSITORY : entry.gap;
  return gap ? { kind: 'folder', mode: 0, gap } : null;
}

// A command may move or archive a file of which Belay has no copy. Undo must not delete the result, which may be the
// only copy left. Only the names can show which new file that is.

export const ARCHIVE = /\.(?:tar|t?gz|t?bz2|t?xz|zst|zip|7z)$/i;

/** The names of the files that vanished during a command, and of which there is no copy. */
class VanishedFiles {
  readonly #names = new Set<string>();
  /** Whole paths, without their last extension. */
  readonly #stems = new Set<string>();

  add(path: string): void {
    const name = basename(path);
    if (TOOL_FOLDERS.has(name) || COMPILED.test(name)) return;
    this.#names.add(name);
    // A name with no dot is most likely a folder, such as `build`, and a new `build.sh` has nothing to do with it.
    if (name.includes('.')) this.#stems.add(join(dirname(path), basename(path, extname(path))));
  }

  hasSameName(path: string): boolean {
    return this.#names.has(basename(path));
  }

  /** Whether this new file may hold a vanished one, as `app.log.enc`, `app.txt` or `backup.zip` may hold `app.log`. */
  mayBeHeldBy(path: string): boolean {
    if (this.#names.size === 0) return false;
    const parts = basename(path).split('.');
    const stems = parts.map((_, at) => join(dirname(path), parts.slice(0, at + 1).join('.')));
    return ARCHIVE.test(path) || stems.some((stem) => this.#stems.has(stem));
  }
}
