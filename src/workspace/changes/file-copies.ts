// The lasting copies of changed files, from which rollback, diff and undo work. They are kept as the store's blobs.

import { setImmediate } from 'node:timers/promises';
import { MB } from '../../core/limits.ts';
import type { TargetHost } from '../../core/ports/target.ts';
import {
  type FileChange,
  type FileState,
  gapOf,
  type PathState,
  readPathState,
  type Transition,
} from './file-state.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';
import type { Snapshot } from './snapshots/snapshot.ts';

export const HOLDS_KEY = 'holds a provider key';
export const COPY_LOST = 'has lost its stored copy';

/** Serves one batch or undo. A file with a provider key is never stored, so its copy lasts only as long as this does. */
export class FileCopies {
  readonly #host: TargetHost;
  readonly #inMemory = new Map<string, Uint8Array>();
  readonly #stored = new Set<string>();

  constructor(host: TargetHost) {
    this.#host = host;
  }

  /** Reads what is at `path`, and keeps a copy if it is a file. With `canWait`, the next commit makes it durable. */
  async take(path: string, { canWait = false } = {}): Promise<PathState> {
    const { state, bytes } = readPathState(path);
    return state?.kind === 'file' && bytes ? this.keep(state, bytes, canWait) : state;
  }

  /** Stores the bytes, and returns the state to journal. That has a `gap` if they couldn't be stored. */
  async keep(state: FileState, bytes: Uint8Array, canWait = false): Promise<FileState> {
    if (this.#stored.has(state.hash)) return state;
    if (holdsKey(bytes, this.#host.redactor.keys)) {
      this.#inMemory.set(state.hash, bytes);
      return { ...state, gap: HOLDS_KEY };
    }
    const { blobs } = this.#host;
    await (blobs.copies?.put(bytes, canWait) ?? blobs.put(bytes));
    this.#stored.add(state.hash);
    return state;
  }

  async bytesOf(state: FileState): Promise<Uint8Array | undefined> {
    return this.#inMemory.get(state.hash) ?? (state.gap ? undefined : this.#host.blobs.get(state.hash));
  }

  /** Lets the store delete old copies, except those of this work and those that undoing the whole task takes. */
  async makeRoom(session: string, changesOfTask: () => readonly FileChange[]): Promise<void> {
    await this.#host.blobs.copies?.makeRoom(() => {
      const changes = changesOfTask();
      const net = [...byPath(changes).values()].flatMap(mergeConsecutiveChanges);
      return { session, kept: new Set([...hashesOf(net), ...this.#stored]), superseded: new Set(hashesOf(changes)) };
    });
  }
}

function hashesOf(changes: readonly Transition[]): string[] {
  return changes
    .flatMap(({ before, after }) => [before, after])
    .flatMap((state) => (state?.kind === 'file' ? state.hash : []));
}

const spellingsByKeys = new WeakMap<readonly string[], Buffer[]>();

export function holdsKey(bytes: Uint8Array, keys: readonly string[]): boolean {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  let spellings = spellingsByKeys.get(keys);
  // Without its last byte, a key in UTF-16 is found in either byte order.
  spellings ??= keys.flatMap((key) => [Buffer.from(key), Buffer.from(key, 'utf16le').subarray(0, -1)]);
  spellingsByKeys.set(keys, spellings);
  return spellings.some((spelling) => buffer.includes(spelling));
}

/** For the new versions that one command leaves. Undo needs only the old ones, so these may go missing from the diff. */
const NEW_VERSIONS_BUDGET = { ms: 5000, bytes: 128 * MB };
const PARALLEL_PUTS = 16;

/**
 * Copies both versions of each scanned change from the snapshot cache, which may be dropped, to the blobs. A version
 * that can't be kept gets a `gap`, in place.
 */
export async function keepCopiesOf(
  changes: Transition[],
  snapshot: Snapshot,
  copies: FileCopies,
  signal: AbortSignal,
): Promise<void> {
  let keptBytes = 0;
  const keep = async (state: PathState, isAffordable: boolean): Promise<PathState> => {
    if (state?.kind !== 'file' || gapOf(state)) return state;
    if (!isAffordable) return { ...state, gap: 'is part of more output than Belay keeps of one command' };
    const bytes = snapshot.bytesOf(state.hash) ?? (await copies.bytesOf(state));
    keptBytes += bytes?.length ?? 0;
    return bytes ? copies.keep(state, bytes) : { ...state, gap: COPY_LOST };
  };

  await inGroups(changes, async (change) => {
    signal.throwIfAborted();
    change.before = await keep(change.before, true);
  });
  keptBytes = 0;
  const deadlineMs = performance.now() + NEW_VERSIONS_BUDGET.ms;
  const rewrittenFirst = changes.toSorted((a, b) => Number(!a.before) - Number(!b.before));
  await inGroups(rewrittenFirst, async (change) => {
    const isAffordable = !signal.aborted && performance.now() < deadlineMs && keptBytes < NEW_VERSIONS_BUDGET.bytes;
    change.after = await keep(change.after, isAffordable);
  });
}

/** Yields to the event loop between groups: a store may write synchronously, and a stop must still get through. */
async function inGroups<Item>(items: readonly Item[], act: (item: Item) => Promise<void>): Promise<void> {
  for (let at = 0; at < items.length; at += PARALLEL_PUTS) {
    if (at > 0) await setImmediate();
    await Promise.all(items.slice(at, at + PARALLEL_PUTS).map(act));
  }
}
