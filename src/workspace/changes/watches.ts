// A command may leave a process running, which can change a protected file while no batch is looking. For as long as
// one may be there, the protected files are held to what they were. With none there, a change is a person's.
// Under `verify`, the checks are watched along with them.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Batch, PauseInterval, TaskRecord } from '../../core/ports/target.ts';
import type { Memos } from '../../core/ports/tool.ts';
import { ownerMark, processTable } from '../../exec/processes.ts';
import type { WorkspaceScope } from '../scope.ts';
import { tick } from './attribution.ts';
import { keepCopies } from './commands.ts';
import { FileCopies } from './file-copies.ts';
import { asFileChanges, changeTimeOf, type FileChange, isOfFolder } from './file-state.ts';
import { byPath, unrecordedChanges } from './history.ts';
import { Protection } from './protect.ts';
import { Snapshot, type SnapshotRef } from './snapshots/snapshot.ts';

const MEMO_PREFIX = 'left running:';
/** The memo of a watch that has ended. It isn't forgotten instead, as another agent's session may hold it too. */
const ENDED = 'ended';
/** The relay of a command's output outlives it by a moment, and is no background process. */
const LINGER = { looks: 4, ms: 50 };

/** The protected files before a command, and how many changes the task had recorded by then. */
export interface WatchBaseline {
  snapshot: Snapshot;
  changesBefore: number;
}

interface Watch extends WatchBaseline {
  /** Of the processes that were left running. */
  marker: string;
  /** The task is known to have no subagents. */
  isAlone: boolean;
  pauseIntervals: readonly PauseInterval[];
  /** The tick at which one of them was last seen. */
  lastSeen: number;
}

/** A batch that is about to report. */
interface Reporter {
  changes: readonly FileChange[];
  beganMs: number;
  copies: FileCopies;
}

type Stored = Pick<Watch, 'marker' | 'changesBefore'> & { snapshot: SnapshotRef };

/** Undefined unless the memo is that of an open watch. */
export function snapshotOfMemo(key: string, value: string): SnapshotRef | undefined {
  return key.startsWith(MEMO_PREFIX) && value !== ENDED ? (JSON.parse(value) as Stored).snapshot : undefined;
}

/** Shared by all agents of one run or resume. Only the stop gate can tell which watches of the journal are this task's. */
export class ProtectedFileWatches {
  readonly #scope: WorkspaceScope;
  readonly #markers: ReadonlySet<string>;
  /** By the key of their memo. */
  readonly #open = new Map<string, Watch>();

  /** `markers` grows to hold the marker of each agent that runs a tool. */
  constructor(scope: WorkspaceScope, markers: ReadonlySet<string>) {
    this.#scope = scope;
    this.#markers = markers;
  }

  /**
   * Looks for what commands have left running, and watches it from `outset` on. It must come before the batch's own
   * scan, or a process could change a file and end in between. Gives the tick to pass to `endIdle`.
   */
  async review(baseline: WatchBaseline | undefined): Promise<number> {
    const now = tick();
    const watched = [...this.#open.values()].map(({ marker }) => marker);
    for (const marker of new Set([...watched, ...(baseline ? this.#markers : [])])) {
      if (!(await isLeftRunning(marker, watched.includes(marker) ? 1 : LINGER.looks))) continue;
      const watch = [...this.#open.values()].find((each) => each.marker === marker);
      if (watch) watch.lastSeen = tick();
      else if (baseline) {
        const opened = {
          ...baseline,
          snapshot: baseline.snapshot.ofProtected(),
          marker,
          isAlone: false,
          pauseIntervals: [],
          lastSeen: tick(),
        };
        opened.snapshot.setPinned('watch', true);
        this.#open.set(`${MEMO_PREFIX}${marker}:${opened.snapshot.ref.takenMs}`, opened);
      }
    }
    return now;
  }

  /** Ends the watches whose processes were gone by that review. What they found must be in the same report. */
  endIdle(reviewed: number): Memos {
    const idle = [...this.#open].filter(([, { lastSeen }]) => lastSeen < reviewed);
    for (const [key] of idle) this.#end(key);
    return idle.map(([key]) => [key, ENDED]);
  }

  get isAnyOpen(): boolean {
    return this.#open.size > 0;
  }

  endAll(): void {
    for (const key of this.#open.keys()) this.#end(key);
  }

  #end(key: string): void {
    this.#open.get(key)?.snapshot.setPinned('watch', false);
    this.#open.delete(key);
  }

  /** The open watches that this batch's session hasn't stored yet. */
  unstored(batch: Batch): Memos {
    return [...this.#open]
      .filter(([key]) => batch.memo(key) === undefined)
      .map(([key, { marker, changesBefore, snapshot }]) => {
        const stored: Stored = { marker, changesBefore, snapshot: snapshot.ref };
        return [key, JSON.stringify(stored)];
      });
  }

  /** For the stop gate, which is no batch and has no changes of its own. */
  async backgroundChangesOfTask(task: TaskRecord, signal: AbortSignal): Promise<FileChange[]> {
    await this.#takeUp(task);
    const gate = { changes: [], beganMs: Date.now(), copies: new FileCopies(this.#scope.host) };
    return this.backgroundChanges(asFileChanges(task.changes), signal, gate);
  }

  /** Takes up the watches that the task left open before a pause or a crash. */
  async #takeUp(task: TaskRecord): Promise<void> {
    const memos = task.memos.flatMap((each) => [...each].filter(([key]) => key.startsWith(MEMO_PREFIX)));
    const ended = new Set(memos.filter(([, value]) => value === ENDED).map(([key]) => key));
    for (const [key, value] of memos) {
      if (ended.has(key) || this.#open.has(key)) continue;
      const stored: Stored = JSON.parse(value);
      if (stored.snapshot.takenMs < task.startedAt) continue;
      const loss = "what a background process did to protected files or checks can't be told";
      const snapshot = Snapshot.load(this.#scope, new Protection(this.#scope), stored.snapshot, loss);
      this.#open.set(key, {
        ...stored,
        snapshot,
        isAlone: task.isAlone,
        pauseIntervals: await task.pauseIntervals(),
        lastSeen: 0,
      });
    }
  }

  /**
   * What has happened to protected files under watch that `changes`, all of the task's, don't account for. Copies
   * are kept for diff and undo.
   */
  async backgroundChanges(
    changes: readonly FileChange[],
    signal: AbortSignal,
    reporter: Reporter,
  ): Promise<FileChange[]> {
    const found: FileChange[] = [];
    for (const watch of [...this.#open.values()]) {
      const histories = byPath([...changes.slice(watch.changesBefore), ...found]);
      const later = new Set(reporter.beganMs >= watch.snapshot.ref.takenMs ? reporter.changes : []);
      const mayPredate = (change: FileChange): boolean => !watch.isAlone && !later.has(change);
      const backgroundChanges = (await watch.snapshot.compare(() => [...histories.keys()], signal))
        .flatMap((seen) => unrecordedChanges(seen, histories.get(seen.path) ?? [], mayPredate))
        .filter((stray) => !isOfFolder(stray) && !wasChangedAtRest(stray.path, watch));
      await keepCopies(reporter.copies, watch.snapshot, backgroundChanges, signal);
      found.push(...backgroundChanges.map((change): FileChange => ({ ...change, stray: true })));
    }
    return found;
  }
}

/** Where processes can't be listed, as on Windows, any command may have left one. */
async function isLeftRunning(marker: string, looks: number): Promise<boolean> {
  const table = process.platform === 'win32' ? undefined : await processTable(ownerMark(marker)).catch(() => undefined);
  if (!table) return true;
  if (!table.some(({ marked }) => marked)) return false;
  return looks === 1 || sleep(LINGER.ms).then(() => isLeftRunning(marker, looks - 1));
}

function wasChangedAtRest(path: string, { marker, pauseIntervals }: Watch): boolean {
  const changedMs = changeTimeOf(path);
  return pauseIntervals.some(
    ({ fromMs, toMs, ended }) => ended.includes(marker) && fromMs < changedMs && changedMs < toMs,
  );
}
