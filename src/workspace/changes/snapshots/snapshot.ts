// Takes snapshots of the workspace and compares them.

import { realpathSync } from 'node:fs';
import { basename, dirname, extname, join, relative, sep } from 'node:path';
import { messageOf } from '../../../core/errors.ts';
import type { TargetHost } from '../../../core/ports/target.ts';
import { isWithin } from '../../../system/paths.ts';
import { fingerprint } from '../../../util/hash.ts';
import { oneLine } from '../../../util/text.ts';
import { checksUnder, type FileSet } from '../../checks/watched.ts';
import { displayPath, type WorkspaceScope } from '../../scope.ts';
import { gapOf, isOfFolder, isSame, type PathState, statOf, type Transition } from '../file-state.ts';
import type { Protection } from '../protect.ts';
import { CopyBudget, SnapshotCache } from './cache.ts';
import { ignoreRulesFor, type ScanRules, TOOL_FOLDERS } from './ignore-rules.ts';
import { scanTree } from './scan.ts';
import { type FolderNode, inodeOf, type LeafNode, type TreeNode } from './tree.ts';

/** A folder, seen through its ignore files, or else for its protected files, which nothing may hide. With `isOfChecks`, those are its checks. */
type View = { root: string; isOfProtected: boolean; isOfChecks?: boolean };
type Part = View & { cache: SnapshotCache; tree: TreeNode };

/** Finds a snapshot again after a crash. */
export type SnapshotRef = { takenMs: number; trees: (View & { id: string })[] };

const told = new WeakMap<TargetHost, Set<string>>();

/** The workspace as it was before a command. */
export class Snapshot {
  readonly ref: SnapshotRef;
  readonly #scope: WorkspaceScope;
  readonly #protection: Protection;
  readonly #parts: Part[] = [];

  private constructor(scope: WorkspaceScope, protection: Protection, ref: SnapshotRef) {
    this.#scope = scope;
    this.#protection = protection;
    this.ref = ref;
  }

  static async take(
    scope: WorkspaceScope,
    protection: Protection,
    signal: AbortSignal,
    withChecks = false,
  ): Promise<Snapshot> {
    const snapshot = new Snapshot(scope, protection, { takenMs: Date.now(), trees: [] });
    const roots = [...new Set([scope.root, ...scope.extraRoots])];
    const views: View[] = [
      ...roots.map((root) => ({ root, isOfProtected: false })),
      ...protection.roots.map((root) => ({ root, isOfProtected: true })),
      ...(withChecks ? roots : []).map((root) => ({ root, isOfProtected: true, isOfChecks: true })),
    ];
    for (const view of views) {
      const cache = SnapshotCache.of(scope.host.home, view.root);
      const tree = await snapshot.#scan(view, cache, undefined, signal);
      if (tree?.type !== 'folder') continue;
      snapshot.#parts.push({ ...view, cache, tree });
      try {
        snapshot.ref.trees.push({ ...view, id: cache.publish(snapshot.#nameOf(view), tree) });
      } catch (error) {
        const news = `Belay can't store its copies of files (${messageOf(error)}), so undo may miss what commands change.`;
        if (isNews(scope.host, 'store')) scope.host.warn(news);
      }
    }
    snapshot.ref.takenMs = Date.now();
    return snapshot;
  }

  /** `loss` says what follows where a part of it is gone. */
  static load(scope: WorkspaceScope, protection: Protection, ref: SnapshotRef, loss: string): Snapshot {
    const snapshot = new Snapshot(scope, protection, ref);
    for (const { id, ...view } of ref.trees) {
      const cache = SnapshotCache.of(scope.host.home, view.root);
      const tree = cache.trees.load(id);
      if (tree) snapshot.#parts.push({ ...view, cache, tree });
      else scope.host.warn(`The snapshot of ${view.root} is gone, so ${loss}.`);
    }
    return snapshot;
  }

  /** The part that holds the protected files. */
  ofProtected(): Snapshot {
    const trees = this.ref.trees.filter((view) => view.isOfProtected);
    const snapshot = new Snapshot(this.#scope, this.#protection, { ...this.ref, trees });
    snapshot.#parts.push(...this.#parts.filter((view) => view.isOfProtected));
    return snapshot;
  }

  /** While `holder` has it pinned, the part with the protected files isn't dropped to make room. */
  setPinned(holder: 'command' | 'watch', isPinned: boolean): void {
    for (const { cache, isOfProtected } of this.#parts) {
      if (isOfProtected) cache.setPinned(`${holder}-${this.ref.takenMs}`, isPinned);
    }
  }

  covers(path: string): boolean {
    return this.#parts.some((part) => this.#stateIn(part, part.tree, path) !== undefined);
  }

  image(hash: string): Uint8Array | undefined {
    return this.#parts.find(({ cache }) => cache.packs.has(hash))?.cache.packs.get(hash);
  }

  /** What differs now. The paths of `alsoAt()` are listed even where nothing does, if they are covered. */
  async compare(alsoAt: () => string[], signal: AbortSignal): Promise<Transition[]> {
    const found = new Map<string, Transition>();
    const trees: (TreeNode | undefined)[] = [];
    for (const part of this.#parts) {
      const tree = await this.#scan(part, part.cache, part.tree, signal);
      trees.push(tree);
      const changes = diffTrees(part.root, part.tree, tree, this.ref.takenMs);
      for (const change of part.isOfProtected ? withoutBareFolders(changes) : changes) {
        // The first view to see a change knows best whether a file was merely renamed, unless it had no copy.
        const known = found.get(change.path);
        if (!known || gapOf(known.before ?? known.after)) found.set(change.path, change);
      }
    }
    for (const path of alsoAt()) {
      for (const [at, part] of this.#parts.entries()) {
        const [before, after] = [this.#stateIn(part, part.tree, path), this.#stateIn(part, trees[at], path)];
        if (!found.has(path) && before !== undefined && after !== undefined && !gapOf(after)) {
          found.set(path, { path, before, after });
        }
      }
    }
    return [...found.values()];
  }

  async #scan(
    view: View,
    cache: SnapshotCache,
    followed: TreeNode | undefined,
    signal: AbortSignal,
  ): Promise<TreeNode | undefined> {
    const { host } = this.#scope;
    const gaps = new Map<string, { path: string; count: number }>();
    const tree = await scanTree({
      root: view.root,
      rules: view.isOfProtected ? only(this.#filesOf(view)) : ignoreRulesFor(view.root),
      excluded: new Set([host.home, realOrGiven(host.home)]),
      previous: followed?.type === 'folder' ? followed : cache.latest(this.#nameOf(view)),
      follows: followed !== undefined,
      isCapped: !view.isOfProtected,
      copyBudget: new CopyBudget(cache, host.redactor.keys),
      signal,
      onGap(path, gap) {
        const known = gaps.get(gap);
        if (known) known.count++;
        else gaps.set(gap, { path, count: 1 });
      },
    });
    if (tree?.type === 'folder') cache.remember(this.#nameOf(view), tree);

    const news = [...gaps]
      .filter(([gap]) => isNews(host, gap))
      .map(([gap, { path, count }]) => {
        const others = count > 1 ? ` (and ${count - 1} more like it)` : '';
        return `${oneLine(displayPath(this.#scope, path))} ${gap}${others}`;
      });
    if (news.length > 0) host.warn(`Not covered by undo if a command changes it: ${news.join('; ')}.`);
    return tree;
  }

  #stateIn(view: View, tree: TreeNode | undefined, path: string): PathState | undefined {
    return view.isOfProtected && !this.#filesOf(view).covers(path) ? undefined : stateIn(tree, view.root, path);
  }

  #nameOf(view: View): string {
    return view.isOfProtected ? this.#filesOf(view).id : 'unignored';
  }

  #filesOf(view: View): FileSet {
    return view.isOfChecks ? checksUnder(view.root) : this.#protection;
  }
}

function only(files: FileSet): ScanRules {
  const rules: ScanRules = {
    id: fingerprint(files.id),
    enter: () => rules,
    skips: (path, _name, isFolder) => !(isFolder ? files.mayLieIn(path) : files.covers(path)),
  };
  return rules;
}

/** Folders are searched for protected files even where they are ignored, and count only if they hold one. */
function withoutBareFolders(changes: Transition[]): Transition[] {
  const around = new Set<string>();
  for (const { path } of changes.filter((change) => !isOfFolder(change))) {
    for (let folder = dirname(path); !around.has(folder); folder = dirname(folder)) around.add(folder);
  }
  return changes.filter((change) => !isOfFolder(change) || around.has(change.path));
}

function isNews(host: TargetHost, topic: string): boolean {
  const topics = told.get(host) ?? new Set();
  told.set(host, topics);
  return !topics.has(topic) && Boolean(topics.add(topic));
}

function realOrGiven(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

/** A file system's clock may lag behind the process's by a tick. */
const CLOCK_LAG_MS = 25;

const MOVED_ALONG: PathState = { kind: 'folder', mode: 0, gap: 'is ignored, and was moved here by a command' };

const NO_ENTRIES: FolderNode['entries'] = new Map();
const entriesOf = (entry: TreeNode | undefined): FolderNode['entries'] =>
  entry?.type === 'folder' ? entry.entries : NO_ENTRIES;

/** What is at `path` in a tree, or undefined where the tree doesn't say. */
function stateIn(tree: TreeNode | undefined, root: string, path: string): PathState | undefined {
  if (!tree || !isWithin(root, path)) return undefined;
  let entry: TreeNode | undefined = tree;
  for (const name of relative(root, path).split(sep).filter(Boolean)) {
    if (entry?.type !== 'skipped') entry = entriesOf(entry).get(name);
  }
  return entry?.type === 'skipped' ? undefined : (entry?.state ?? null);
}

/** What differs between a tree taken at `takenMs` and one that followed it. */
function diffTrees(root: string, before: TreeNode, after: TreeNode | undefined, takenMs: number): Transition[] {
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

// A command may move or pack something of which Belay has no copy. Undo must not delete what that has become, and
// nothing but names can tell what it is.

const ARCHIVE = /\.(?:tar|t?gz|t?bz2|t?xz|zst|zip|7z)$/i;
const COMPILED = /\.(?:o|obj|d|pyc|class|map)$/i;

/** Knows the names of what vanished during a command and isn't covered. */
class VanishedFiles {
  readonly #names = new Set<string>();
  /** Whole paths, without their last extension. */
  readonly #stems = new Set<string>();

  add(path: string): void {
    const name = basename(path);
    if (TOOL_FOLDERS.has(name) || COMPILED.test(name)) return;
    this.#names.add(name);
    // A name with no dot is most likely a folder, such as `build`, and no `build.sh` comes of that.
    if (name.includes('.')) this.#stems.add(join(dirname(path), basename(path, extname(path))));
  }

  hasNamesakeOf(path: string): boolean {
    return this.#names.has(basename(path));
  }

  /** As `app.log.enc`, `app.txt` or `backup.zip` may, once `app.log` is gone. */
  mayLieIn(path: string): boolean {
    if (this.#names.size === 0) return false;
    const parts = basename(path).split('.');
    const stems = parts.map((_, at) => join(dirname(path), parts.slice(0, at + 1).join('.')));
    return ARCHIVE.test(path) || stems.some((stem) => this.#stems.has(stem));
  }
}
