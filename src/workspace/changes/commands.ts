import { setImmediate } from 'node:timers/promises';
import { MB } from '../../core/limits.ts';
import { lock, OverlapWatcher, tick } from './attribution.ts';
import type { TransactionContext } from './batch.ts';
import type { ObservedChange } from './edits.ts';
import type { FileCopies } from './file-copies.ts';
import { gapOf, type PathState, type Transition } from './file-state.ts';
import { Snapshot, type SnapshotRef } from './snapshots/snapshot.ts';

/** Scans take turns, so that each sees all that the one before has claimed. No path has this name. */
const SCANNER = '\0scanner';
const PARALLEL_PUTS = 16;
/** For what a command left behind. Undo does without such a copy; only the diff needs it. */
const POST_IMAGE_BUDGET = { ms: 5000, bytes: 128 * MB };

/** Finds what changed while a batch's commands ran, and that no other agent accounts for. */
export class CommandWatch {
  readonly watcher: OverlapWatcher;
  readonly #of: TransactionContext;
  #snapshot: Snapshot | undefined;
  #since = 0;

  constructor(transaction: TransactionContext) {
    this.#of = transaction;
    this.watcher = new OverlapWatcher(transaction.batch);
  }

  async begin(): Promise<Snapshot> {
    const { scope, protection, batch } = this.#of;
    const unlock = await lock([SCANNER], batch.signal);
    try {
      this.#snapshot = await Snapshot.take(scope, protection, batch.signal, batch.watchesChecks);
      this.#snapshot.setPinned('command', true);
      this.#since = tick();
      return this.#snapshot;
    } finally {
      unlock();
    }
  }

  recover(ref: SnapshotRef): void {
    this.#snapshot = Snapshot.load(
      this.#of.scope,
      this.#of.protection,
      ref,
      "undo won't cover the interrupted command",
    );
    this.#since = tick();
  }

  end(): void {
    this.watcher.stop();
    this.#snapshot?.setPinned('command', false);
  }

  covers(path: string): boolean {
    return this.#snapshot?.covers(path) ?? false;
  }

  async changes(except: ReadonlySet<string>, signal: AbortSignal): Promise<ObservedChange[]> {
    const snapshot = this.#snapshot;
    if (!snapshot) return [];
    const unlock = await lock([SCANNER], signal);
    let sightings: ObservedChange[];
    try {
      const span = { since: this.#since, until: tick() };
      sightings = (await snapshot.compare(() => this.watcher.paths(), signal))
        .filter(({ path }) => !except.has(path))
        .flatMap((seen) => this.watcher.claimScanned(seen, span))
        .map((seen) => ({ ...seen, source: 'others' }));
    } finally {
      unlock();
    }
    await keepCopies(this.#of.copies, snapshot, sightings, signal);
    return sightings;
  }
}

/** Moves the images of what changed from the cache, which may be dropped, to the blobs, which last. */
export async function keepCopies(
  copies: FileCopies,
  snapshot: Snapshot,
  sightings: Transition[],
  signal: AbortSignal,
): Promise<void> {
  let keptBytes = 0;
  const keep = async (state: PathState, isAffordable: boolean): Promise<PathState> => {
    if (state?.kind !== 'file' || gapOf(state)) return state;
    if (!isAffordable) return { ...state, gap: 'is part of more output than Belay keeps of one command' };
    const bytes = snapshot.image(state.hash) ?? (await copies.bytesOf(state));
    keptBytes += bytes?.length ?? 0;
    return bytes ? copies.keep(state, bytes) : { ...state, gap: 'has lost its stored copy' };
  };

  await inGroups(sightings, async (seen) => {
    signal.throwIfAborted();
    seen.before = await keep(seen.before, true);
  });
  keptBytes = 0;
  const deadlineMs = performance.now() + POST_IMAGE_BUDGET.ms;
  const rewrittenFirst = sightings.toSorted((a, b) => Number(!a.before) - Number(!b.before));
  await inGroups(rewrittenFirst, async (seen) => {
    const isAffordable = !signal.aborted && performance.now() < deadlineMs && keptBytes < POST_IMAGE_BUDGET.bytes;
    seen.after = await keep(seen.after, isAffordable);
  });
}

/** Gives the event loop a turn between groups: a store may sync without one, and a stop must still be heard. */
async function inGroups<Item>(items: readonly Item[], act: (item: Item) => Promise<void>): Promise<void> {
  for (let at = 0; at < items.length; at += PARALLEL_PUTS) {
    if (at > 0) await setImmediate();
    await Promise.all(items.slice(at, at + PARALLEL_PUTS).map(act));
  }
}
