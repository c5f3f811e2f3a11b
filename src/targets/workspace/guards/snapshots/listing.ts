import type { Dirent } from 'node:fs';
import { direntsIn, UNREADABLE } from '../disk.ts';
import { hasStamp, IGNORED_NODE, type SkippedNode, stampOf, type TreeNode } from './tree.ts';
import { entryPrefix, type FolderVisit } from './visit.ts';

const ENTRIES = 50_000;
const LISTING_MS = 12_000;
const DEPTH = 200;

const OVER_ENTRIES = `is beyond the ${ENTRIES / 1000},000 files that Belay follows`;
const OVER_TIME = `could not be listed within ${LISTING_MS / 1000} seconds`;
const DRAFT = /^\.belay-.*\.tmp$/;

export interface ListingOptions {
  /** Folders that are never entered. */
  excluded: ReadonlySet<string>;
  /** Covers just what the previous tree did and what is new, whatever the rules and caps say by now, so the two compare. */
  follows: boolean;
  /** Without it, nothing limits the number of files, and those that the rules pass over aren't even named. */
  isCapped: boolean;
  onGap(path: string, gap: string): void;
}

/** Decides for one scan which names it covers, by the ignore rules and the caps on entries, depth and time. */
export class Listing {
  readonly #options: ListingOptions;
  readonly #deadlineMs = performance.now() + LISTING_MS;
  #room = ENTRIES;

  constructor(options: ListingOptions) {
    this.#options = options;
  }

  /** Fills in the folder's names, each with what it was before, or says why it is left out. */
  list(visit: FolderVisit): SkippedNode | undefined {
    const { follows, isCapped } = this.#options;
    const { prior, stats } = visit;
    const old = prior?.type === 'folder' ? prior : undefined;
    const isDue = !isCapped || (follows && old !== undefined);
    if (visit.depth > DEPTH) return { type: 'skipped', gap: `lies more than ${DEPTH} folders deep` };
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
      this.#sift(visit, found);
    }
    if (isDue) return undefined;
    let entries = 0;
    for (const entry of visit.entries.values()) if (entry?.type !== 'skipped' || entry.gap) entries++;
    if (entries > this.#room) return { type: 'skipped', gap: OVER_ENTRIES, crowd: { stamp: stampOf(stats), entries } };
    this.#room -= entries;
    return undefined;
  }

  #sift(visit: FolderVisit, found: Dirent[]): void {
    const { follows, isCapped, excluded, onGap } = this.#options;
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
        DRAFT.test(name) ||
        excluded.has(path) ||
        visit.rules.skips(path, name, dirent.isDirectory());
      if (follows && prior) {
        entries.set(name, prior);
        if (wasSkipped !== isSkipped) visit.rulesId = '';
      } else if (isSkipped) {
        if (isCapped) entries.set(name, IGNORED_NODE);
      } else if (follows && isCapped && visit.prior && --this.#room < 0) {
        entries.set(name, IGNORED_NODE);
        visit.rulesId = '';
        onGap(path, OVER_ENTRIES);
      } else entries.set(name, wasSkipped ? undefined : prior);
    }
    visit.entries = entries;
    visit.isCopy = true;
  }
}
