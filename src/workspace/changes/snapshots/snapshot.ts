// Takes snapshots of the workspace and compares them.

import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../../../core/errors.ts';
import type { TargetHost } from '../../../core/ports/target.ts';
import { fingerprint } from '../../../util/hash.ts';
import { oneLine } from '../../../util/text.ts';
import { checksUnder, type FileSet } from '../../checks/watched.ts';
import { displayPath, type WorkspaceScope } from '../../scope.ts';
import { gapOf, isOfFolder, type PathState, type Transition } from '../file-state.ts';
import type { Protection } from '../protect.ts';
import { CopyBudget, SnapshotCache } from './cache.ts';
import { diffTrees, repositoriesIn, stateIn, uncoveredChange, unlistedLosses } from './compare.ts';
import { IGNORE_FILE_TOO_LARGE, ignoreRulesFor, type ScanRules } from './ignore-rules.ts';
import { PAST_A_CAP, scanTree } from './scan.ts';
import type { TreeNode } from './tree.ts';

/**
 * One way to scan a folder. By default it covers all files, up to the caps. With `isOfProtected` it covers the
 * protected files, wherever they lie, and with `isOfChecks` too it covers the checks instead.
 */
type View = { root: string; isOfProtected: boolean; isOfChecks?: boolean };
type Part = View & { cache: SnapshotCache; tree: TreeNode };

/** What is journaled of a snapshot, to load it again after a pause or a crash. */
export type SnapshotRef = { takenMs: number; trees: (View & { id: string })[] };

const warnedTopics = new WeakMap<TargetHost, Set<string>>();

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
      cache.makeRoom();
      const { tree } = await snapshot.#scan(view, cache, undefined, signal);
      if (tree?.type !== 'folder') continue;
      snapshot.#parts.push({ ...view, cache, tree });
      try {
        snapshot.ref.trees.push({ ...view, id: cache.publish(snapshot.#nameOf(view), tree) });
      } catch (error) {
        const warning = `Belay can't store its copies of files (${messageOf(error)}), so undo may miss what commands change.`;
        if (isFirstWarning(scope.host, 'store')) scope.host.warn(warning);
      }
    }
    snapshot.ref.takenMs = Date.now();
    return snapshot;
  }

  /** If a part of it is gone, the user is warned, and `loss` tells them the consequence. */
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

  /** While `holder` has it pinned, it isn't deleted to make room. */
  setPinned(holder: 'command' | 'watch', isPinned: boolean): void {
    for (const [root, cache] of new Map(this.#parts.map((part) => [part.root, part.cache]))) {
      const ids = this.ref.trees.filter((tree) => tree.root === root).map(({ id }) => id);
      cache.pin(`${holder}-${this.ref.takenMs}`, isPinned ? ids : []);
    }
  }

  /** The folders that held a `.git`. */
  repositories(): string[] {
    const whole = this.#parts.filter((part) => !part.isOfProtected);
    return [...new Set(whole.flatMap(({ root, tree }) => repositoriesIn(tree).map((inner) => join(root, inner))))];
  }

  covers(path: string): boolean {
    return this.#parts.some((part) => this.#stateIn(part, part.tree, path) !== undefined);
  }

  bytesOf(hash: string): Uint8Array | undefined {
    for (const { cache } of this.#parts) {
      const bytes = cache.packs.get(hash);
      if (bytes) return bytes;
    }
    return undefined;
  }

  /** What has changed since the snapshot. Covered paths in `alsoAt()` are listed even if they haven't. */
  async compare(alsoAt: () => string[], signal: AbortSignal): Promise<Transition[]> {
    const found = new Map<string, Transition>();
    const trees: (TreeNode | undefined)[] = [];
    for (const part of this.#parts) {
      const { tree, unseen } = await this.#scan(part, part.cache, part.tree, signal);
      trees.push(tree);
      const changes = diffTrees(part.root, part.tree, tree, this.ref.takenMs);
      const seen = new Set(changes.map(({ path }) => path));
      changes.push(...unlistedLosses(part.root, part.tree, this.ref.takenMs, seen));
      for (const change of unseen) if (!seen.has(change.path)) changes.push(change);
      for (const change of part.isOfProtected ? withoutBareFolders(changes) : changes) {
        // The first view that sees a change can best tell whether it was a rename, unless it had no copy of the file.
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

  /** `unseen` are the folders past a cap, which have to count as changed. */
  async #scan(
    view: View,
    cache: SnapshotCache,
    baseline: TreeNode | undefined,
    signal: AbortSignal,
  ): Promise<{ tree: TreeNode | undefined; unseen: Transition[] }> {
    const { host } = this.#scope;
    const unseen: Transition[] = [];
    const refuse = (path: string): void => {
      const name = oneLine(displayPath(this.#scope, path));
      if (isFirstWarning(host, path)) host.warn(`${name} ${IGNORE_FILE_TOO_LARGE}, so its rules are refused.`);
    };
    const gaps = new Map<string, { path: string; count: number }>();
    const tree = await scanTree({
      root: view.root,
      rules: view.isOfProtected ? rulesForOnly(this.#filesOf(view)) : ignoreRulesFor(view.root, refuse),
      excluded: new Set([host.home, realOrGiven(host.home)]),
      previous: baseline?.type === 'folder' ? baseline : cache.latest(this.#nameOf(view)),
      isComparing: baseline !== undefined,
      isCapped: !view.isOfProtected,
      copyBudget: new CopyBudget(cache, host.redactor.keys),
      signal,
      onGap(path, gap) {
        if (PAST_A_CAP.has(gap)) unseen.push(uncoveredChange(path, `${gap}, so a command may have changed it unseen`));
        const known = gaps.get(gap);
        if (known) known.count++;
        else gaps.set(gap, { path, count: 1 });
      },
    });
    if (tree?.type === 'folder') cache.remember(this.#nameOf(view), tree);

    const newGaps = [...gaps]
      .filter(([gap]) => isFirstWarning(host, gap))
      .map(([gap, { path, count }]) => {
        const others = count > 1 ? ` (and ${count - 1} more like it)` : '';
        return `${oneLine(displayPath(this.#scope, path))} ${gap}${others}`;
      });
    if (newGaps.length > 0) host.warn(`Not covered by undo if a command changes it: ${newGaps.join('; ')}.`);
    return { tree, unseen };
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

function rulesForOnly(files: FileSet): ScanRules {
  const rules: ScanRules = {
    id: fingerprint(files.id),
    enter: () => rules,
    skips: (path, _name, isFolder) => !(isFolder ? files.mayLieIn(path) : files.covers(path)),
  };
  return rules;
}

/** Drops changes to folders that hold no changed file. They were scanned only in search of protected files. */
function withoutBareFolders(changes: Transition[]): Transition[] {
  const around = new Set<string>();
  for (const { path } of changes.filter((change) => !isOfFolder(change))) {
    for (let folder = dirname(path); !around.has(folder); folder = dirname(folder)) around.add(folder);
  }
  return changes.filter((change) => !isOfFolder(change) || around.has(change.path));
}

function isFirstWarning(host: TargetHost, topic: string): boolean {
  const topics = warnedTopics.get(host) ?? new Set();
  warnedTopics.set(host, topics);
  return !topics.has(topic) && Boolean(topics.add(topic));
}

function realOrGiven(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}
