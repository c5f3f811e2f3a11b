import type { Stats } from 'node:fs';
import { MB } from '../../../../core/limits.ts';
import { LARGEST_COPY_BYTES, readLeaf, unreadFileState } from '../disk.ts';
import { HOLDS_KEY, holdsKey } from '../images.ts';
import type { SnapshotCache } from './cache.ts';
import { type LeafNode, sizeOf } from './tree.ts';

const IMAGE_BYTES = 256 * MB;
/** Larger files share half of that, so that photos and archives can't crowd out source code. */
const SMALL_FILE_BYTES = 1 * MB;
const READING_MS = 10_000;

const OVER_BYTES = `is beyond the ${IMAGE_BYTES / MB} MB that Belay copies of a folder`;
const OVER_TIME = `could not be copied within ${READING_MS / 1000} seconds`;
const NO_ROOM = "didn't fit in Belay's store or on its disk";
const PASSING_GAPS = new Set<string | undefined>([OVER_BYTES, OVER_TIME, NO_ROOM]);

/** Copies files into the cache for one scan, as far as its caps allow. */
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

  /** Counts an unchanged file against the caps. False where it was left out before, and would fit now. */
  carriesOver(leaf: LeafNode): boolean {
    const { state } = leaf;
    if (state.kind !== 'file') return true;
    if (state.gap) return !PASSING_GAPS.has(state.gap) || this.#refusal(sizeOf(leaf)) !== undefined;
    this.#usedBytes += sizeOf(leaf);
    return true;
  }

  /** `isDue`: the file had a copy and may be unchanged, so it is read whatever the caps say. */
  copy(path: string, stats: Stats, isDue: boolean): LeafNode['state'] {
    const refusal = stats.isFile() && stats.size <= LARGEST_COPY_BYTES ? this.#refusal(stats.size) : undefined;
    if (refusal && !isDue) return unreadFileState(stats, refusal);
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
    if (this.#usedBytes + size > (size > SMALL_FILE_BYTES ? IMAGE_BYTES / 2 : IMAGE_BYTES)) return OVER_BYTES;
    return performance.now() > this.#deadlineMs ? OVER_TIME : undefined;
  }
}
