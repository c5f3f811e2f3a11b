// The snapshot cache, and the budget for copies of files.

import { mkdirSync, rmSync, type Stats, statfsSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MB } from '../../../core/limits.ts';
import { fingerprint } from '../../../util/hash.ts';
import { HOLDS_KEY, holdsKey } from '../file-copies.ts';
import { LARGEST_COPY_BYTES, listNames, readLeaf, readTextOrEmpty, unreadFileState } from '../file-state.ts';
import { cacheFolderOf, cacheFolders, dropCache, markCacheInUse } from '../prune.ts';
import { Packs } from './packs.ts';
import { type FolderNode, type LeafNode, sizeOf, TreeStore } from './tree.ts';

const STORE_BYTES = 2048 * MB;
const FREE_DISK_BYTES = 256 * MB;
/** A cache used more recently may belong to a command that is still running. */
const IDLE_MS = 60 * 60 * 1000;
const PIN = '.pin';
const CACHES_IN_MEMORY = 8;

const openCaches = new Map<string, SnapshotCache>();

/**
 * Copies of one folder's files, and its latest trees, from which the next scan starts. `prune` may delete it at any
 * time.
 */
export class SnapshotCache {
  readonly packs: Packs;
  readonly trees: TreeStore;
  readonly #folder: string;
  readonly #storeBytesAtOpen: number;
  readonly #latest = new Map<string, FolderNode | undefined>();
  readonly #published = new Map<string, string>();

  /** Shared by the agents of a process. */
  static of(home: string, root: string): SnapshotCache {
    const folder = cacheFolderOf(home, root);
    const known = openCaches.get(folder);
    const cache = known?.packs.isIntact() ? known : new SnapshotCache(folder, makeRoom(home));
    openCaches.delete(folder);
    openCaches.set(folder, cache);
    for (const oldest of [...openCaches.keys()].slice(0, -CACHES_IN_MEMORY)) openCaches.delete(oldest);
    return cache;
  }

  private constructor(folder: string, storeBytes: number) {
    this.#folder = folder;
    this.#storeBytesAtOpen = storeBytes;
    this.packs = new Packs(folder);
    this.trees = new TreeStore(this.packs);
  }

  /** How much may be added before the store or the disk is too full. */
  roomBytes(): number {
    try {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      const { bavail, bsize } = statfsSync(this.#folder);
      return Math.min(bavail * bsize - FREE_DISK_BYTES, STORE_BYTES - this.#storeBytesAtOpen - this.packs.addedBytes);
    } catch {
      return 0;
    }
  }

  latest(view: string): FolderNode | undefined {
    if (!this.#latest.has(view)) {
      const id = readTextOrEmpty(this.#pointer(view));
      this.#latest.set(view, id ? this.trees.load(id) : undefined);
    }
    return this.#latest.get(view);
  }

  remember(view: string, tree: FolderNode): void {
    this.#latest.set(view, tree);
  }

  /** Writes a tree and its file copies to disk, and returns the tree's id. */
  publish(view: string, tree: FolderNode): string {
    const id = this.trees.save(tree);
    this.packs.flush();
    if (this.#published.size === 0) markCacheInUse(this.#folder);
    // The write needn't be atomic: with a broken pointer, the next process just scans from scratch.
    if (this.#published.get(view) !== id) writeFileSync(this.#pointer(view), id, { mode: 0o600 });
    this.#published.set(view, id);
    const now = new Date();
    utimesSync(this.#folder, now, now);
    return id;
  }

  /**
   * A pinned cache isn't dropped to make room. The pin is a file, so it also holds for a paused or killed run. `prune`
   * ignores pins and reads the journals instead.
   */
  setPinned(name: string, isPinned: boolean): void {
    const pin = join(this.#folder, name + PIN);
    try {
      if (isPinned) writeFileSync(pin, '', { mode: 0o600 });
      else rmSync(pin, { force: true });
    } catch {
      // If this folder can't be written, `publish` has failed too, and the user has been warned.
    }
  }

  #pointer(view: string): string {
    return join(this.#folder, `${fingerprint(view)}.latest`);
  }
}

/**
 * Drops idle, unpinned caches while all caches together fill over three quarters of their limit. Returns their size.
 */
function makeRoom(home: string): number {
  const folders = cacheFolders(home);
  let total = folders.reduce((sum, { bytes }) => sum + bytes, 0);
  for (const folder of folders) {
    if (total <= STORE_BYTES * 0.75 || folder.usedMs >= Date.now() - IDLE_MS) continue;
    if (!listNames(folder.path).some((name) => name.endsWith(PIN))) total -= dropCache(folder);
  }
  return total;
}

const COPY_BYTES = 256 * MB;
/** Larger files get only half of the budget, so that photos and archives can't crowd out source code. */
const SMALL_FILE_BYTES = 1 * MB;
const READING_MS = 10_000;

const OVER_BYTES = `is beyond the ${COPY_BYTES / MB} MB that Belay copies of a folder`;
const OVER_TIME = `could not be copied within ${READING_MS / 1000} seconds`;
const NO_ROOM = "didn't fit in Belay's store or on its disk";
const TEMPORARY_GAPS = new Set<string | undefined>([OVER_BYTES, OVER_TIME, NO_ROOM]);

/** Copies files into the cache for one scan, within the limits on bytes, time and disk space. */
export class CopyBudget {
  readonly #cache: SnapshotCache;
  readonly #keys: readonly string[];
  readonly #deadlineMs = performance.now() + READING_MS;
  #roomBytes: number;
  #usedBytes = 0;

  constructor(cache: SnapshotCache, keys: readonly string[]) {
    this.#cache = cache;
    this.#keys = keys;
    this.#roomBytes = cache.roomBytes();
  }

  /** Counts an unchanged file against the limits. False if it must be read again: it had no copy, and would fit now. */
  reuse(leaf: LeafNode): boolean {
    const { state } = leaf;
    if (state.kind !== 'file') return true;
    if (state.gap) return !TEMPORARY_GAPS.has(state.gap) || this.#refusal(sizeOf(leaf)) !== undefined;
    this.#usedBytes += sizeOf(leaf);
    return true;
  }

  /** `mustRead` overrides the limits, for a file that had a copy and may be unchanged. */
  copy(path: string, stats: Stats, mustRead: boolean): LeafNode['state'] {
    const refusal = stats.isFile() && stats.size <= LARGEST_COPY_BYTES ? this.#refusal(stats.size) : undefined;
    if (refusal && !mustRead) return unreadFileState(stats, refusal);
    const { state, bytes } = readLeaf(path, stats);
    if (state.kind !== 'file' || !bytes) return state;
    if (holdsKey(bytes, this.#keys)) return { ...state, gap: HOLDS_KEY };
    this.#usedBytes += bytes.length;
    if (this.#cache.packs.has(state.hash)) return state;
    if (bytes.length > this.#roomBytes) return { ...state, gap: NO_ROOM };
    try {
      this.#cache.packs.put(state.hash, bytes);
      this.#roomBytes -= bytes.length;
    } catch {
      this.#roomBytes = -1;
    }
    return state;
  }

  #refusal(size: number): string | undefined {
    if (size > this.#roomBytes) return NO_ROOM;
    if (this.#usedBytes + size > (size > SMALL_FILE_BYTES ? COPY_BYTES / 2 : COPY_BYTES)) return OVER_BYTES;
    return performance.now() > this.#deadlineMs ? OVER_TIME : undefined;
  }
}
