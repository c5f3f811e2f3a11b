// Walks the workspace for a snapshot.

import type { Dirent, Stats } from 'node:fs';
import { sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { direntsIn, gapOf, modeOf, statOf, UNREADABLE } from '../file-state.ts';
import type { CopyBudget } from './cache.ts';
import type { ScanRules } from './ignore-rules.ts';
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

/** The scan is synchronous, as that is the quickest way to stat. It yields to the event loop this often. */
const SLICE_MS = 20;

interface ScanOptions extends ListingOptions {
  root: string;
  rules: ScanRules;
  previous: FolderNode | undefined;
  copyBudget: CopyBudget;
  signal: AbortSignal;
}

/** Goes breadth first, so that the limits leave out the deepest files. Reads only files whose stamp has changed. */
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

  /** Updates one entry of a folder. Returns whether that took more than a stat. */
  #examine(visit: FolderVisit, path: string, name: string, prior: TreeNode | undefined): boolean {
    const { isComparing, copyBudget, onGap } = this.#options;
    if (prior?.type === 'skipped' && (isComparing || !prior.gap)) return false;
    const stats = statOf(path);
    if (prior?.type === 'leaf' && stats && prior.isSettled && hasStamp(stats, prior.stamp)) {
      if (isComparing || copyBudget.reuse(prior)) {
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
    const mustRead = wasLeaf && !gapOf(prior.state) && sizeOf(prior) === stats.size;
    return {
      type: 'leaf',
      state: this.#options.copyBudget.copy(path, stats, mustRead),
      stamp: stampOf(stats),
      isSettled,
    };
  }
}

function missing(name: string, stats: null | undefined): SkippedNode | undefined {
  if (stats === null) return { type: 'skipped', gap: UNREADABLE };
  return name.includes('\uFFFD') ? { type: 'skipped', gap: "has a name that isn't UTF-8" } : undefined;
}

const MAX_ENTRIES = 50_000;
const LISTING_MS = 12_000;
const MAX_DEPTH = 200;

const OVER_ENTRIES = `is beyond the ${MAX_ENTRIES / 1000},000 files that Belay follows`;
const OVER_TIME = `could not be listed within ${LISTING_MS / 1000} seconds`;
const TEMP_FILE = /^\.belay-.*\.tmp$/;

interface ListingOptions {
  /** Folders that are never entered. */
  excluded: ReadonlySet<string>;
  /**
   * The result will be compared with the previous tree. So it covers what that did, plus what is new, even if the
   * ignore rules or the limits would now choose other files.
   */
  isComparing: boolean;
  /** Whether the number of files is limited. If not, ignored names are also left out of the tree altogether. */
  isCapped: boolean;
  onGap(path: string, gap: string): void;
}

/** Decides for one scan which names it covers, by the ignore rules and the caps on entries, depth and time. */
class Listing {
  readonly #options: ListingOptions;
  readonly #deadlineMs = performance.now() + LISTING_MS;
  #room = MAX_ENTRIES;

  constructor(options: ListingOptions) {
    this.#options = options;
  }

  /**
   * Fills `visit.entries` with the folder's names and their previous nodes. Returns a node if the folder is skipped.
   */
  list(visit: FolderVisit): SkippedNode | undefined {
    const { isComparing, isCapped } = this.#options;
    const { prior, stats } = visit;
    const old = prior?.type === 'folder' ? prior : undefined;
    const isExempt = !isCapped || (isComparing && old !== undefined);
    if (visit.depth > MAX_DEPTH) return { type: 'skipped', gap: `lies more than ${MAX_DEPTH} folders deep` };
    if (isCapped && !old && performance.now() > this.#deadlineMs) return { type: 'skipped', gap: OVER_TIME };
    if (prior?.type === 'skipped' && prior.crowd && prior.crowd.entries > this.#room) {
      if (hasStamp(stats, prior.crowd.stamp)) return prior;
    }

    const outer = visit.rules;
    const isUnchanged = old?.isSettled && hasStamp(stats, old.stamp);
    if (isUnchanged) visit.rules = outer.enter(visit.path, (name) => old.entries.has(name));
    visit.rulesId = visit.rules.id;
    if (!isUnchanged || old.rules !== visit.rules.id) {
      const found = direntsIn(visit.path);
      if (!found) return { type: 'skipped', gap: UNREADABLE };
      visit.rules = outer.enter(visit.path, (name) => found.some((dirent) => dirent.name === name));
      this.#selectEntries(visit, found);
    }
    if (isExempt) return undefined;
    let entries = 0;
    for (const entry of visit.entries.values()) if (entry?.type !== 'skipped' || entry.gap) entries++;
    if (entries > this.#room) return { type: 'skipped', gap: OVER_ENTRIES, crowd: { stamp: stampOf(stats), entries } };
    this.#room -= entries;
    return undefined;
  }

  #selectEntries(visit: FolderVisit, found: Dirent[]): void {
    const { isComparing, isCapped, excluded, onGap } = this.#options;
    const prefix = entryPrefix(visit);
    const entries = new Map<string, TreeNode | undefined>();
    visit.rulesId = visit.rules.id;
    for (const dirent of found) {
      const { name } = dirent;
      const path = prefix + name;
      const prior = visit.entries.get(name);
      const wasSkipped = prior?.type === 'skipped' && !prior.gap;
      const isSkipped =
        name === '.git' ||
        TEMP_FILE.test(name) ||
        excluded.has(path) ||
        visit.rules.skips(path, name, dirent.isDirectory());
      if (isComparing && prior) {
        entries.set(name, prior);
        if (wasSkipped !== isSkipped) visit.rulesId = '';
      } else if (isSkipped) {
        if (isCapped) entries.set(name, IGNORED_NODE);
      } else if (isComparing && isCapped && visit.prior && --this.#room < 0) {
        entries.set(name, IGNORED_NODE);
        visit.rulesId = '';
        onGap(path, OVER_ENTRIES);
      } else entries.set(name, wasSkipped ? undefined : prior);
    }
    visit.entries = entries;
    visit.isCopy = true;
  }
}

/** A folder that is being scanned. `entries` is the old folder's map until something differs. */
interface FolderVisit {
  path: string;
  name: string;
  depth: number;
  parent: FolderVisit | undefined;
  stats: Stats;
  isSettled: boolean;
  prior: TreeNode | undefined;
  rules: ScanRules;
  rulesId: string;
  entries: ReadonlyMap<string, TreeNode | undefined>;
  isCopy: boolean;
  skipped?: SkippedNode;
}

type Place = Pick<FolderVisit, 'path' | 'name' | 'depth' | 'parent' | 'rules'>;

function visitOf({ path, name, depth, parent, rules }: Place, stats: Stats, prior: TreeNode | undefined): FolderVisit {
  const entries = prior?.type === 'folder' ? prior.entries : new Map();
  const isSettled = hasSettled(stats);
  return { path, name, depth, parent, rules, stats, isSettled, prior, rulesId: '', entries, isCopy: false };
}

/** What the path of each of its entries starts with. */
const entryPrefix = ({ path }: FolderVisit): string => (path.endsWith(sep) ? path : path + sep);

function putEntry(visit: FolderVisit, name: string, entry: TreeNode | undefined): void {
  const entries = visit.isCopy ? (visit.entries as Map<string, TreeNode | undefined>) : new Map(visit.entries);
  if (entry) entries.set(name, entry);
  else entries.delete(name);
  visit.entries = entries;
  visit.isCopy = true;
}

function finishVisit({ prior, isCopy, stats, isSettled, rulesId, entries }: FolderVisit): TreeNode {
  if (prior && !isCopy) return prior;
  const state = { kind: 'folder', mode: modeOf(stats) } as const;
  return {
    type: 'folder',
    state,
    stamp: stampOf(stats),
    isSettled,
    rules: rulesId,
    entries: entries as FolderNode['entries'],
  };
}
