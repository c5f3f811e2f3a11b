import { join, relative, sep } from 'node:path';
import { isWithin } from '../../../../system/paths.ts';
import { statOf } from '../disk.ts';
import { gapOf, isSame, type PathState, type Transition } from '../state.ts';
import { VanishedFiles } from './losses.ts';
import { type FolderNode, inodeOf, type LeafNode, type TreeNode } from './tree.ts';

/** A file system's clock may lag behind the process's by a tick. */
const CLOCK_LAG_MS = 25;

const MOVED_ALONG: PathState = { kind: 'folder', mode: 0, gap: 'is ignored, and was moved here by a command' };

const NO_ENTRIES: FolderNode['entries'] = new Map();
const entriesOf = (entry: TreeNode | undefined): FolderNode['entries'] =>
  entry?.type === 'folder' ? entry.entries : NO_ENTRIES;

/** What is at `path` in a tree, or undefined where the tree doesn't say. */
export function stateIn(tree: TreeNode | undefined, root: string, path: string): PathState | undefined {
  if (!tree || !isWithin(root, path)) return undefined;
  let entry: TreeNode | undefined = tree;
  for (const name of relative(root, path).split(sep).filter(Boolean)) {
    if (entry?.type !== 'skipped') entry = entriesOf(entry).get(name);
  }
  return entry?.type === 'skipped' ? undefined : (entry?.state ?? null);
}

/** What differs between a tree taken at `takenMs` and one that followed it. */
export function diffTrees(root: string, before: TreeNode, after: TreeNode | undefined, takenMs: number): Transition[] {
  const found: Transition[] = [];
  const departed = new Set<number>();
  const arrivals: { change: Transition; inode: number }[] = [];
  const losses = new VanishedFiles();
  const newlyIgnored: string[] = [];

  function walk(path: string, old: TreeNode | undefined, now: TreeNode | undefined, isInNewFolder = false): void {
    if (old === now || (old && now && (old.type === 'skipped' || now.type === 'skipped'))) return;
    if (old?.type === 'leaf' && now?.type === 'leaf' && isUntouched(old, now)) return;
    const change = { path, before: stateOf(old), after: stateOf(now) };
    if (!now && (old?.type === 'skipped' || gapOf(change.before))) losses.add(path);
    if (now?.type === 'skipped' && !now.gap && isInNewFolder) newlyIgnored.push(path);
    if (!isSame(change.before, change.after)) {
      found.push(change);
      if (old?.type === 'leaf') departed.add(inodeOf(old));
      if (now?.type === 'leaf' && (old?.type !== 'leaf' || inodeOf(old) !== inodeOf(now))) {
        arrivals.push({ change, inode: inodeOf(now) });
      }
    }
    const [oldEntries, entries] = [entriesOf(old), entriesOf(now)];
    for (const [name, entry] of oldEntries) {
      if (entries.get(name) !== entry) walk(join(path, name), entry, entries.get(name));
    }
    for (const [name, entry] of entries) if (!oldEntries.has(name)) walk(join(path, name), undefined, entry, !old);
  }

  walk(root, before, after);
  for (const { change, inode } of arrivals) {
    if (change.after?.kind !== 'file' || change.after.linked || departed.has(inode)) continue;
    const bornMs = statOf(change.path)?.birthtimeMs;
    const isOlder = bornMs && bornMs < takenMs - CLOCK_LAG_MS;
    if (isOlder || (!change.before && losses.mayLieIn(change.path))) change.after = { ...change.after, movedIn: true };
  }
  // Undo can't take these back, and must say so rather than split a folder in silence.
  for (const path of newlyIgnored)
    if (losses.hasNamesakeOf(path)) found.push({ path, before: null, after: MOVED_ALONG });
  return found;
}

/** Where one side wasn't read, only the stamps can be compared. */
function isUntouched(old: LeafNode, now: LeafNode): boolean {
  return Boolean(gapOf(old.state) ?? gapOf(now.state)) && old.stamp.every((value, at) => value === now.stamp[at]);
}

function stateOf(entry: TreeNode | undefined): PathState {
  if (entry?.type !== 'skipped') return entry?.state ?? null;
  return entry.gap ? { kind: 'folder', mode: 0, gap: entry.gap } : null;
}
