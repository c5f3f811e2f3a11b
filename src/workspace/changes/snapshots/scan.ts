// Walks the workspace for a snapshot.

import type { Dirent, Stats } from 'node:fs';
import { sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { hasSettled } from '../../../system/file-times.ts';
import { direntsIn, gapOf, modeOf, statOf, UNREADABLE, unreadFileState } from '../file-state.ts';
import type { CopyBudget } from './cache.ts';
import { CACHE_FOLDERS, coverageOf, type ScanRules } from './ignore-rules.ts';
import {
  type Coverage,
  type FolderNode,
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

export const GENERATED = 'is a dependency or build folder, which Belay does not copy';

interface ScanOptions extends ListingOptions {
  root: string;
  rules: ScanRules;
  previous: FolderNode | undefined;
  copyBudget: CopyBudget;
  signal: AbortSignal;
}

/**
 * Goes breadth first, and through ignored folders last, so that the limits leave out the files that matter least. Reads
 * only files whose stamp has changed.
 */
export async function scanTree(options: ScanOptions): Promise<TreeNode | undefined> {
  return new Scan(options).run();
}

class Scan {
  readonly #options: ScanOptions;
  readonly #queues: Record<Coverage | 'ordinary', FolderVisit[]> = { ordinary: [], ignored: [], generated: [] };
  #sliceEndMs = performance.now() + SLICE_MS;

  constructor(options: ScanOptions) {
    this.#options = options;
  }

  async run(): Promise<TreeNode | undefined> {
    const { root, rules, previous, signal, onGap } = this.#options;
    const stats = statOf(root);
    if (!stats?.isDirectory()) return undefined;
    const listing = new Listing(this.#options);
    this.#enqueue({ path: root, name: '', depth: 0, parent: undefined, rules, coverage: undefined }, stats, previous);
    let steps = 0;
    for (const queue of Object.values(this.#queues)) {
      for (const visit of queue) {
        visit.skipped = listing.list(visit);
        if (visit.skipped) continue;
        for (const [name, prior] of visit.entries) {
          const mayBeSlow = this.#examine(visit, name, prior);
          if ((mayBeSlow || ++steps % 256 === 0) && performance.now() > this.#sliceEndMs) {
            await setImmediate();
            signal.throwIfAborted();
            this.#sliceEndMs = performance.now() + SLICE_MS;
          }
        }
      }
    }
    let entry: TreeNode | undefined;
    for (const visit of Object.values(this.#queues).flat().reverse()) {
      entry = visit.skipped ?? finishVisit(visit);
      if (visit.skipped?.gap && visit.coverage !== 'generated') onGap(visit.path, visit.skipped.gap);
      if (visit.parent && entry !== visit.prior) putEntry(visit.parent, visit.name, entry);
    }
    return entry;
  }

  /** Updates one entry of a folder. Returns whether that took more than a stat. */
  #examine(visit: FolderVisit, name: string, prior: TreeNode | undefined): boolean {
    if (prior?.type === 'skipped' && !prior.gap && !prior.identity) return false;
    const path = visit.prefix + name;
    const stats = statOf(path);
    const isUnchanged = prior?.type === 'leaf' && stats && prior.isSettled && hasStamp(stats, prior.stamp);
    if (isUnchanged && this.#reuse(visit, name, prior)) return false;
    if (stats?.isDirectory()) {
      this.#examineFolder(visit, name, stats, prior);
      return true;
    }
    const entry = stats ? this.#leaf(visit, path, stats, prior) : missing(name, stats);
    const gap = entry?.type === 'leaf' ? gapOf(entry.state) : entry?.gap;
    if (gap && visit.coverage !== 'generated') this.#options.onGap(path, gap);
    putEntry(visit, name, entry);
    return true;
  }

  /** Whether an unchanged file's node will do. */
  #reuse(visit: FolderVisit, name: string, leaf: LeafNode): boolean {
    const { isComparing, copyBudget, onGap } = this.#options;
    if (visit.coverage === 'generated') return true;
    if (!isComparing && !copyBudget.reuse(leaf)) return false;
    if (leaf.state.kind === 'file' && leaf.state.gap) onGap(visit.prefix + name, leaf.state.gap);
    return true;
  }

  #examineFolder(parent: FolderVisit, name: string, stats: Stats, prior: TreeNode | undefined): void {
    const { isComparing, isCapped, onGap } = this.#options;
    const path = parent.prefix + name;
    if (name === '.git') {
      const identity = identityOf(stats);
      const isKnown = prior?.type === 'skipped' && String(prior.identity) === String(identity);
      if (!isKnown) putEntry(parent, name, { type: 'skipped', identity });
    } else if (isComparing && prior?.type === 'skipped') {
      // There is nothing to compare its files with, so only its own stamp is taken.
      if (prior.stamp && !hasStamp(stats, prior.stamp)) {
        putEntry(parent, name, { type: 'skipped', gap: prior.gap, stamp: stampOf(stats) });
      }
      if (prior.gap && prior.gap !== GENERATED) onGap(path, prior.gap);
    } else {
      const old = prior?.type === 'folder' ? prior : undefined;
      const { rules, depth } = parent;
      const isDecided = !isCapped || (old && (isComparing || parent.hasSameRules));
      const coverage = isDecided ? old?.coverage : coverageOf(rules, path, name, parent.coverage);
      // The files of a generated folder weren't read, so their nodes are of no use to any other, and the reverse.
      const isComparable = !old || (old.coverage === 'generated') === (coverage === 'generated');
      this.#enqueue({ path, name, depth: depth + 1, parent, rules, coverage }, stats, isComparable ? prior : undefined);
    }
  }

  #enqueue(place: Place, stats: Stats, prior: TreeNode | undefined): void {
    const { path, name, depth, parent, rules, coverage } = place;
    this.#queues[coverage ?? 'ordinary'].push({
      path,
      name,
      depth,
      parent,
      rules,
      coverage,
      stats,
      prior,
      prefix: path.endsWith(sep) ? path : path + sep,
      isSettled: hasSettled(stats),
      rulesId: '',
      hasSameRules: false,
      entries: prior?.type === 'folder' ? prior.entries : new Map(),
      isCopy: false,
    });
  }

  #leaf(visit: FolderVisit, path: string, stats: Stats, prior: TreeNode | undefined): LeafNode | SkippedNode {
    const wasLeaf = prior?.type === 'leaf';
    if (!stats.isFile() && !stats.isSymbolicLink() && !wasLeaf) return IGNORED_NODE;
    const isSettled = hasSettled(stats);
    const mustRead = wasLeaf && !gapOf(prior.state) && sizeOf(prior) === stats.size;
    const state =
      visit.coverage === 'generated'
        ? unreadFileState(stats, GENERATED)
        : this.#options.copyBudget.copy(path, stats, mustRead);
    return { type: 'leaf', state, stamp: stampOf(stats), isSettled };
  }
}

function missing(name: string, stats: null | undefined): SkippedNode | undefined {
  if (stats === null) return { type: 'skipped', gap: UNREADABLE };
  return name.includes('\uFFFD') ? { type: 'skipped', gap: "has a name that isn't UTF-8" } : undefined;
}

/** Where a file system keeps no time of birth, Node gives 0 or the time of the last change. */
const identityOf = ({ ino, birthtimeMs, ctimeMs }: Stats): [number, number] => [
  ino,
  birthtimeMs === ctimeMs ? 0 : birthtimeMs,
];

const MAX_ENTRIES = 300_000;
/** Of all dependency and build folders together. They are listed only to notice a loss. */
const MAX_GENERATED_ENTRIES = 10_000;
const LISTING_MS = 90_000;
const MAX_DEPTH = 200;

const OVER_ENTRIES = `is beyond the ${MAX_ENTRIES / 1000},000 files that Belay follows`;
const OVER_TIME = `could not be listed within ${LISTING_MS / 1000} seconds`;
const OVER_DEPTH = `lies more than ${MAX_DEPTH} folders deep`;
const TEMP_FILE = /^\.belay-.*\.tmp$/;

/** The gaps of folders in which a command may change anything unseen. */
export const PAST_A_CAP: ReadonlySet<string> = new Set([OVER_ENTRIES, OVER_TIME, OVER_DEPTH]);

interface ListingOptions {
  /** Folders that are never entered. */
  excluded: ReadonlySet<string>;
  /**
   * The result will be compared with the previous tree. So it covers what that did, plus what is new, even if the
   * ignore rules or the limits would now choose other files.
   */
  isComparing: boolean;
  /** Whether the scan is of all files, up to a cap. If not, it has no cap, and leaves out what the rules skip. */
  isCapped: boolean;
  onGap(path: string, gap: string): void;
}

/** Decides for one scan which names it covers, by the rules and the caps on entries, depth and time. */
class Listing {
  readonly #options: ListingOptions;
  readonly #deadlineMs = performance.now() + LISTING_MS;
  readonly #room = { copied: MAX_ENTRIES, generated: MAX_GENERATED_ENTRIES };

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
    const kind = visit.coverage === 'generated' ? 'generated' : 'copied';
    const skip = (reason: string, size?: number): SkippedNode => {
      const gap = kind === 'generated' ? GENERATED : reason;
      const isKnown = prior?.type === 'skipped' && prior.gap === gap && prior.stamp && hasStamp(stats, prior.stamp);
      return isKnown && prior.size === size ? prior : { type: 'skipped', gap, stamp: stampOf(stats), size };
    };
    const isExempt = !isCapped || (isComparing && old !== undefined);
    if (visit.depth > MAX_DEPTH) return skip(OVER_DEPTH);
    if (isCapped && !old && performance.now() > this.#deadlineMs) return skip(OVER_TIME);
    if (prior?.type === 'skipped' && prior.stamp && hasStamp(stats, prior.stamp)) {
      if ((prior.size ?? 0) > this.#room[kind]) return skip(OVER_ENTRIES, prior.size);
    }

    const outer = visit.rules;
    const enter = (holds: (name: string) => boolean): void => {
      if (kind === 'copied') visit.rules = outer.enter(visit.path, holds);
      visit.rulesId = `${visit.rules.id}:${visit.coverage ?? ''}`;
      visit.hasSameRules = visit.rulesId === old?.rules;
    };
    const isUnchanged = old?.isSettled && hasStamp(stats, old.stamp);
    if (isUnchanged) enter((name) => old.entries.has(name));
    if (!visit.hasSameRules) {
      const found = direntsIn(visit.path);
      if (!found) return skip(UNREADABLE);
      enter((name) => found.some((dirent) => dirent.name === name));
      this.#selectEntries(visit, found);
    }
    if (isExempt) return undefined;
    const { size } = visit.entries;
    if (size > this.#room[kind]) return skip(OVER_ENTRIES, size);
    this.#room[kind] -= size;
    return undefined;
  }

  #selectEntries(visit: FolderVisit, found: Dirent[]): void {
    const { isComparing, isCapped, excluded, onGap } = this.#options;
    const entries = new Map<string, TreeNode | undefined>();
    if (isComparing && visit.prior && !visit.hasSameRules) visit.rulesId = '';
    for (const dirent of found) {
      const { name } = dirent;
      const path = visit.prefix + name;
      const prior = visit.entries.get(name);
      const isSkipped =
        TEMP_FILE.test(name) ||
        excluded.has(path) ||
        (isCapped
          ? CACHE_FOLDERS.has(name) && dirent.isDirectory()
          : name === '.git' || visit.rules.skips(path, name, dirent.isDirectory()));
      const wasSkipped = prior?.type === 'skipped' && !prior.gap && !prior.identity;
      if (isComparing && prior) {
        entries.set(name, prior);
        if (wasSkipped !== isSkipped) visit.rulesId = '';
      } else if (isSkipped) {
        if (isCapped) entries.set(name, IGNORED_NODE);
      } else if (isComparing && visit.coverage === 'generated') {
        // Nothing is lost by what is added here.
        visit.rulesId = '';
      } else if (isComparing && isCapped && visit.prior && --this.#room.copied < 0) {
        entries.set(name, IGNORED_NODE);
        visit.rulesId = '';
        onGap(visit.path, OVER_ENTRIES);
      } else entries.set(name, wasSkipped ? undefined : prior);
    }
    visit.entries = entries;
    visit.isCopy = true;
  }
}

interface Place {
  path: string;
  name: string;
  depth: number;
  parent: FolderVisit | undefined;
  rules: ScanRules;
  coverage: Coverage | undefined;
}

/** A folder that is being scanned. `entries` is the old folder's map until something differs. */
interface FolderVisit extends Place {
  /** What the path of each of its entries starts with. */
  prefix: string;
  stats: Stats;
  isSettled: boolean;
  prior: TreeNode | undefined;
  rulesId: string;
  /** Whether the same rules chose the previous entries. */
  hasSameRules: boolean;
  entries: ReadonlyMap<string, TreeNode | undefined>;
  isCopy: boolean;
  skipped?: SkippedNode;
}

function putEntry(visit: FolderVisit, name: string, entry: TreeNode | undefined): void {
  const entries = visit.isCopy ? (visit.entries as Map<string, TreeNode | undefined>) : new Map(visit.entries);
  if (entry) entries.set(name, entry);
  else entries.delete(name);
  visit.entries = entries;
  visit.isCopy = true;
}

function finishVisit({ prior, isCopy, stats, isSettled, rulesId, coverage, entries }: FolderVisit): TreeNode {
  if (prior && !isCopy) return prior;
  return {
    type: 'folder',
    state: { kind: 'folder', mode: modeOf(stats) },
    stamp: stampOf(stats),
    isSettled,
    rules: rulesId,
    coverage,
    entries: entries as FolderNode['entries'],
  };
}
