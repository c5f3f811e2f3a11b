import type { Batch } from '../../core/ports/target.ts';
import type { WorkspaceScope } from '../scope.ts';
import { tick } from './attribution.ts';
import { CommandWatch } from './commands.ts';
import {
  editedPaths,
  lockEditedPaths,
  type ObservedChange,
  observedChangeOf,
  type PathLock,
  withMissingFolders,
  writesTo,
} from './edits.ts';
import type { FileCopies } from './file-copies.ts';
import { asFileChanges, type FileChange, isSame, type PathState } from './file-state.ts';
import type { Protection } from './protect.ts';
import type { SnapshotRef } from './snapshots/snapshot.ts';
import type { WatchBaseline } from './watches.ts';

/** Time for the edits that open a batch. After it, a command of the same batch must not keep other agents waiting. */
const MIXED_LOCK_MS = 300;

export type Baseline = {
  files: { path: string; state: PathState; earlierWrites: number }[];
  snapshot: SnapshotRef | null;
};

export interface TransactionContext {
  readonly scope: WorkspaceScope;
  readonly batch: Pick<Batch, 'calls' | 'earlier' | 'signal' | 'callNotes' | 'watchesChecks'>;
  readonly protection: Protection;
  readonly copies: FileCopies;
}

/** One try at a batch: from a baseline to what has changed since. A pause or a crash ends it, and the next begins anew. */
export class BatchAttempt {
  /** Set once it has begun, where it may run a command. */
  baseline: WatchBaseline | undefined;
  readonly #of: TransactionContext;
  #baseline: Baseline = { files: [], snapshot: null };
  #commands: CommandWatch | undefined;
  #hold: PathLock | undefined;
  #unlockTimer: NodeJS.Timeout | undefined;
  #since = 0;
  #hasCrashed = false;

  constructor(transaction: TransactionContext) {
    this.#of = transaction;
  }

  async begin(): Promise<Baseline> {
    const { batch, copies } = this.#of;
    const paths = editedPaths(batch.calls);
    let snapshot: SnapshotRef | null = null;
    if (batch.calls.some((call) => !call.edits)) {
      const commands = new CommandWatch(this.#of);
      this.#commands = commands;
      const taken = await commands.begin();
      const earlier = asFileChanges(batch.earlier);
      snapshot = taken.ref;
      this.baseline = { snapshot: taken, changesBefore: earlier.length };
      const followed = earlier.filter(staysCovered).map(({ path }) => path);
      paths.push(...followed.filter((path) => !commands.covers(path)));
    }
    this.#hold = await lockEditedPaths(batch, () => withMissingFolders(paths), batch.signal);
    this.#since = tick();
    const files = await Promise.all(
      this.#hold.paths.map(async (path) => ({
        path,
        state: await copies.take(path),
        earlierWrites: writesTo(path, batch).length,
      })),
    );
    if (this.#commands) this.#unlockTimer = setTimeout(this.#hold.unlock, MIXED_LOCK_MS);
    this.#baseline = { files, snapshot };
    return this.#baseline;
  }

  recover(baseline: Baseline): void {
    this.#baseline = baseline;
    this.#hasCrashed = true;
    if (!baseline.snapshot) return;
    this.#commands = new CommandWatch(this.#of);
    this.#commands.recover(baseline.snapshot);
  }

  /** What has changed since the baseline. The edited files stay locked until `end`. */
  async observe(mayHaveRunCommands: boolean): Promise<ObservedChange[]> {
    const { batch, copies } = this.#of;
    const { files } = this.#baseline;
    const paths = files.map(({ path }) => path);
    const scanned = mayHaveRunCommands ? await this.#commands?.changes(new Set(paths), batch.signal) : [];
    if (this.#commands || !this.#hold) {
      const loose = this.#hold;
      loose?.unlock();
      this.#hold = await lockEditedPaths(batch, () => paths, batch.signal).finally(() => loose?.end('withdrawn'));
    }
    // A command that was cut off may be what wrote last, so only without one is that known to be a person.
    const isOrphaned = this.#hasCrashed && !this.#commands;
    const edited = await Promise.all(
      files.map(async ({ path, state, earlierWrites }) => {
        const seen = { path, before: state, after: await copies.take(path) };
        const parts = this.#commands?.watcher.claimEdited(seen, { since: this.#since, until: tick() }) ?? [seen];
        const writes = writesTo(path, batch).slice(earlierWrites);
        return parts
          .filter((part) => !isSame(part.before, part.after))
          .map((part) => observedChangeOf(part, writes, isOrphaned));
      }),
    );
    return [...edited.flat(), ...(scanned ?? [])];
  }

  end(): void {
    clearTimeout(this.#unlockTimer);
    this.#commands?.end();
    this.#hold?.end();
  }
}

/** What has changed since a baseline that was stored, perhaps by a process that has died. */
export async function observeLater(transaction: TransactionContext, baseline: Baseline): Promise<ObservedChange[]> {
  const attempt = new BatchAttempt(transaction);
  try {
    attempt.recover(baseline);
    return await attempt.observe(true);
  } finally {
    attempt.end();
  }
}

/** Even where scans pass it over: what the agent edited or a command rewrote. What commands made may be a whole build. */
function staysCovered({ by, before, after }: FileChange): boolean {
  return after?.kind === 'file' && (by === 'edit' || (before?.kind === 'file' && !before.gap));
}
