// The snapshot cache, and the budget for copies of files.

import { existsSync, mkdirSync, rmSync, type Stats, statfsSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MB } from '../../../core/limits.ts';
import { fingerprint } from '../../../util/hash.ts';
import { HOLDS_KEY, holdsKey } from '../file-copies.ts';
import {
  type FileState,
  LARGEST_COPY_BYTES,
  listNames,
  readLeaf,
  readTextOrEmpty,
  statOf,
  UNREADABLE,
  unreadFileState,
} from '../file-state.ts';
import { cacheFolderOf, cacheFolders, dropCache, markCacheInUse, usersOf } from '../prune.ts';
import { Packs } from './packs.ts';
import { type FolderNode, type LeafNode, sizeOf, TreeStore } from './tree.ts';

const STORE_BYTES = 2048 * MB;
const FREE_DISK_BYTES = 256 * MB;
/** With less room than this, other caches make way. */
const WANTED_ROOM_BYTES = 512 * MB;
/** A cache or a pack that a live process has used more recently may belong to a scan that isn't pinned yet. */
const IDLE_MS = 5 * 60 * 1000;
/** A cache is compacted when it has grown by this much, or has this many packs. */
const COMPACT_AFTER = { bytes: 32 * MB, packs: 32 };
const PIN = '.pin';
const POINTER = '.latest';
const CACHES_IN_MEMORY = 8;

const openCaches = new Map<string, SnapshotCache>();

/**
 * Copies of one folder's files, and its latest trees, from which the next scan starts. `prune` may delete it at any
 * time.
 */
export class SnapshotCache {
  readonly packs: Packs;
  readonly trees: TreeStore;
  readonly #home: string;
  readonly #folder: string;
  readonly #latest = new Map<string, FolderNode | undefined>();
  readonly #published = new Map<string, string>();
  #otherCachesBytes: number | undefined;
  #compacted = { bytes: 0, packs: 0 };

  /** Shared by the agents of a process. */
  static of(home: string, root: string): SnapshotCache {
    const folder = cacheFolderOf(home, root);
    const cache = openCaches.get(folder) ?? new SnapshotCache(home, folder);
    openCaches.delete(folder);
    openCaches.set(folder, cache);
    for (const path of [...openCaches.keys()].slice(0, -CACHES_IN_MEMORY)) openCaches.delete(path);
    if (!existsSync(folder)) cache.#published.clear();
    cache.packs.refresh();
    return cache;
  }

  private constructor(home: string, folder: string) {
    this.#home = home;
    this.#folder = folder;
    this.packs = new Packs(folder);
    this.trees = new TreeStore(this.packs);
  }

  /** How much may be added before the store or the disk is too full. */
  roomBytes(): number {
    try {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      const { bavail, bsize } = statfsSync(this.#folder);
      this.#otherCachesBytes ??= this.#otherCaches().reduce((sum, { bytes }) => sum + bytes, 0);
      return Math.min(bavail * bsize - FREE_DISK_BYTES, STORE_BYTES - this.#otherCachesBytes - this.packs.bytes);
    } catch {
      return 0;
    }
  }

  /** Deletes the copies that no snapshot needs any more and, if room is still short, the caches of other folders. */
  makeRoom(): void {
    const { packs } = this;
    const isShort = (): boolean => this.roomBytes() < WANTED_ROOM_BYTES;
    const grownBytes = packs.bytes - this.#compacted.bytes;
    const wasShort = isShort();
    try {
      const isDue = grownBytes > COMPACT_AFTER.bytes || packs.count - this.#compacted.packs > COMPACT_AFTER.packs;
      if (isDue || (wasShort && grownBytes > MB)) this.#compact(wasShort);
      if (!wasShort) return;
      const others = this.#otherCaches();
      this.#otherCachesBytes = others.reduce((sum, { bytes }) => sum + bytes, 0);
      for (const other of others) {
        if (!isShort()) break;
        const isIdle = other.usedMs < Date.now() - IDLE_MS || usersOf(other.path).length === 0;
        const isPinned = listNames(other.path).some((name) => name.endsWith(PIN));
        if (isIdle && !isPinned) this.#otherCachesBytes -= dropCache(other);
      }
    } catch {
      // The disk is full or can't be written. The scan names the files that it then can't copy.
    }
  }

  #compact(isShort: boolean): void {
    const [needed, visited] = [new Set<string>(), new Set<string>()];
    for (const name of listNames(this.#folder).filter((each) => each.endsWith(PIN) || each.endsWith(POINTER))) {
      const ids = readTextOrEmpty(join(this.#folder, name)).split('\n');
      for (const id of ids.filter(Boolean)) this.trees.collect(id, needed, visited);
    }
    const isShared = usersOf(this.#folder).some((pid) => pid !== process.pid);
    this.packs.compact(needed, (path, isFormat1) => {
      // Format 1 didn't record which trees a killed run needs.
      if (isFormat1 && !isShort) return false;
      return !isShared || (statOf(path)?.mtimeMs ?? 0) < Date.now() - IDLE_MS;
    });
    this.#compacted = { bytes: this.packs.bytes, packs: this.packs.count };
  }

  #otherCaches(): ReturnType<typeof cacheFolders> {
    return cacheFolders(this.#home).filter(({ path }) => path !== this.#folder);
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
    // Ids are of one length, so it is overwritten in place. Truncating would make ext4 write it to the disk at once.
    const flag = this.#published.has(view) && existsSync(this.#pointer(view)) ? 'r+' : 'w';
    if (this.#published.get(view) !== id) writeFileSync(this.#pointer(view), id, { mode: 0o600, flag });
    this.#published.set(view, id);
    const now = new Date();
    utimesSync(this.#folder, now, now);
    return id;
  }

  /**
   * A pinned tree isn't deleted to make room. The pin is a file, so it also holds for a paused or killed run. `prune`
   * ignores pins and reads the journals instead. With no `treeIds`, the pin is removed.
   */
  pin(name: string, treeIds: readonly string[]): void {
    const pin = join(this.#folder, name + PIN);
    try {
      if (treeIds.length > 0) writeFileSync(pin, treeIds.join('\n'), { mode: 0o600 });
      else rmSync(pin, { force: true });
    } catch {
      // If this folder can't be written, `publish` has failed too, and the user has been warned.
    }
  }

  #pointer(view: string): string {
    return join(this.#folder, fingerprint(view) + POINTER);
  }
}

/** Large files have a budget of their own, so that photos and archives can't crowd out source code. */
const SMALL_FILE_BYTES = 1 * MB;
const COPY_BYTES = { small: 1024 * MB, large: 256 * MB };
const READING_MS = 60_000;

const OVER_BYTES = {
  small: `is beyond the ${COPY_BYTES.small / MB} MB of small files that Belay copies of a folder`,
  large: `is beyond the ${COPY_BYTES.large / MB} MB of large files that Belay copies of a folder`,
};
const OVER_TIME = `could not be copied within ${READING_MS / 1000} seconds`;
const NO_ROOM = "didn't fit in Belay's store or on its disk";

const classOf = (size: number): 'small' | 'large' => (size > SMALL_FILE_BYTES ? 'large' : 'small');

/** Copies files into the cache for one scan, within the limits on bytes, time and disk space. */
export class CopyBudget {
  readonly #cache: SnapshotCache;
  readonly #keys: readonly string[];
  readonly #deadlineMs = performance.now() + READING_MS;
  #knownRoomBytes: number | undefined;
  readonly #usedBytes = { small: 0, large: 0 };

  constructor(cache: SnapshotCache, keys: readonly string[]) {
    this.#cache = cache;
    this.#keys = keys;
  }

  /** Most scans copy nothing, and so never ask the disk. */
  get #roomBytes(): number {
    this.#knownRoomBytes ??= this.#cache.roomBytes();
    return this.#knownRoomBytes;
  }

  /**
   * Counts an unchanged file against the limits. False if it must be read again: its copy is lost, or it had none and
   * would fit now.
   */
  reuse(leaf: LeafNode): boolean {
    const { state } = leaf;
    const size = sizeOf(leaf);
    if (state.kind !== 'file') return true;
    if (state.gap === HOLDS_KEY || state.gap === UNREADABLE || size > LARGEST_COPY_BYTES) return true;
    if (state.gap) return this.#refusal(size) !== undefined;
    if (!this.#cache.packs.has(state.hash)) return false;
    this.#usedBytes[classOf(size)] += size;
    return true;
  }

  /** `mustRead` overrides the limits, for a file that had a copy and may be unchanged. */
  copy(path: string, stats: Stats, mustRead: boolean): LeafNode['state'] {
    const refusal = stats.isFile() && stats.size <= LARGEST_COPY_BYTES ? this.#refusal(stats.size) : undefined;
    if (refusal && !mustRead) return unreadFileState(stats, refusal);
    const { state, bytes } = readLeaf(path, stats);
    return state.kind === 'file' && bytes ? this.#store(state, bytes) : state;
  }

  #store(state: FileState, bytes: Buffer): FileState {
    if (holdsKey(bytes, this.#keys)) return { ...state, gap: HOLDS_KEY };
    this.#usedBytes[classOf(bytes.length)] += bytes.length;
    if (this.#cache.packs.has(state.hash)) return state;
    if (bytes.length > this.#roomBytes) return { ...state, gap: NO_ROOM };
    try {
      this.#cache.packs.put(state.hash, bytes);
      this.#knownRoomBytes = this.#roomBytes - bytes.length;
    } catch {
      this.#knownRoomBytes = -1;
    }
    return state;
  }

  #refusal(size: number): string | undefined {
    if (size > this.#roomBytes) return NO_ROOM;
    const kind = classOf(size);
    if (this.#usedBytes[kind] + size > COPY_BYTES[kind]) return OVER_BYTES[kind];
    return performance.now() > this.#deadlineMs ? OVER_TIME : undefined;
  }
}
