import type { Stats } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { statOf, UNREADABLE } from '../disk.ts';
import { gapOf } from '../state.ts';
import type { CopyBudget } from './allowance.ts';
import type { ScanRules } from './ignore-rules.ts';
import { Listing, type ListingOptions } from './listing.ts';
import {
  type FolderNode,
  hasSettled,
  hasStamp,
  IGNORED_NODE,
  type LeafNode,
  type SkippedNode,
  sizeOf,
  stampOf,
  type TreeNode,
} from './tree.ts';
import { entryPrefix, type FolderVisit, finishVisit, putEntry, visitOf } from './visit.ts';

/** The scan blocks, as that is the quickest way to stat, and lets others have a turn this often. */
const SLICE_MS = 20;

interface ScanOptions extends ListingOptions {
  root: string;
  rules: ScanRules;
  previous: FolderNode | undefined;
  copyBudget: CopyBudget;
  signal: AbortSignal;
}

/** Goes breadth first, so that what the caps leave out is what lies deepest. Reads only what has a new stamp. */
export async function scanTree(options: ScanOptions): Promise<TreeNode | undefined> {
  return new Scan(options).run();
}

class Scan {
  readonly #options: ScanOptions;
  readonly #queue: FolderVisit[] = [];
  #sliceEndMs = performance.now() + SLICE_MS;

  constructor(options: ScanOptions) {
    this.#options = options;
  }

  async run(): Promise<TreeNode | undefined> {
    const { root, rules, previous, signal } = this.#options;
    const stats = statOf(root);
    if (!stats?.isDirectory()) return undefined;
    const listing = new Listing(this.#options);
    this.#queue.push(visitOf({ path: root, name: '', depth: 0, parent: undefined, rules }, stats, previous));
    let steps = 0;
    for (const visit of this.#queue) {
      visit.skipped = listing.list(visit);
      if (visit.skipped) continue;
      const prefix = entryPrefix(visit);
      for (const [name, prior] of visit.entries) {
        const mayBeSlow = this.#examine(visit, prefix + name, name, prior);
        if ((mayBeSlow || ++steps % 256 === 0) && performance.now() > this.#sliceEndMs) {
          await setImmediate();
          signal.throwIfAborted();
          this.#sliceEndMs = performance.now() + SLICE_MS;
        }
      }
    }
    let entry: TreeNode | undefined;
    for (const visit of this.#queue.reverse()) {
      entry = visit.skipped ?? finishVisit(visit);
      if (visit.skipped?.gap) this.#options.onGap(visit.path, visit.skipped.gap);
      if (visit.parent && entry !== visit.prior) putEntry(visit.parent, visit.name, entry);
    }
    return entry;
  }

  /** Says whether it took more than a stat. */
  #examine(visit: FolderVisit, path: string, name: string, prior: TreeNode | undefined): boolean {
    const { follows, copyBudget, onGap } = this.#options;
    if (prior?.type === 'skipped' && (follows || !prior.gap)) return false;
    const stats = statOf(path);
    if (prior?.type === 'leaf' && stats && prior.isSettled && hasStamp(stats, prior.stamp)) {
      if (follows || copyBudget.carriesOver(prior)) {
        if (prior.state.kind === 'file' && prior.state.gap) onGap(path, prior.state.gap);
        return false;
      }
    }
    if (stats?.isDirectory()) {
      this.#queue.push(
        visitOf({ path, name, depth: visit.depth + 1, parent: visit, rules: visit.rules }, stats, prior),
      );
      return true;
    }
    const entry = stats ? this.#leaf(path, stats, prior) : missing(name, stats);
    const gap = entry?.type === 'leaf' ? gapOf(entry.state) : entry?.gap;
    if (gap) onGap(path, gap);
    putEntry(visit, name, entry);
    return true;
  }

  #leaf(path: string, stats: Stats, prior: TreeNode | undefined): LeafNode | SkippedNode {
    const wasLeaf = prior?.type === 'leaf';
    if (!stats.isFile() && !stats.isSymbolicLink() && !wasLeaf) return IGNORED_NODE;
    const isSettled = hasSettled(stats);
    const isDue = wasLeaf && !gapOf(prior.state) && sizeOf(prior) === stats.size;
    return { type: 'leaf', state: this.#options.copyBudget.copy(path, stats, isDue), stamp: stampOf(stats), isSettled };
  }
}

function missing(name: string, stats: null | undefined): SkippedNode | undefined {
  if (stats === null) return { type: 'skipped', gap: UNREADABLE };
  return name.includes('\uFFFD') ? { type: 'skipped', gap: "has a name that isn't UTF-8" } : undefined;
}
