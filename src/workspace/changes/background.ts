// Catches what background processes do to the workspace.
//
// A command may leave a process running, which can change a file while no batch is being observed. So a *watch* is
// opened: it keeps the snapshot from before that command until the process is gone, and any difference from it that the
// task's recorded changes don't explain is put down to the process. With no watch open, such a change is the user's.

import { setTimeout as sleep } from 'node:timers/promises';
import type { PauseInterval, TaskRecord, UndoReport } from '../../core/ports/target.ts';
import { onBackgroundEnd } from '../../exec/background.ts';
import { hasMarkedProcess, ownerMark } from '../../exec/processes.ts';
import type { WorkspaceScope } from '../scope.ts';
import { tick } from './attribution.ts';
import { type FileCopies, keepCopiesOf } from './file-copies.ts';
import { changeTimeOf, type FileChange, gapOf, isOfFolder } from './file-state.ts';
import { byPath, unfoldFolders, unrecordedChanges } from './history.ts';
import { logProcessesEnd, processesEndOf } from './other-sessions.ts';
import { Protection } from './protect.ts';
import { lostInRebuild, REBUILT } from './snapshots/generated.ts';
import { Snapshot } from './snapshots/snapshot.ts';
import { readOpenWatches, type StoredWatch } from './stored.ts';

/** The process that relays a command's output outlives it by a moment, and must not count as left running. */
const RELAY_GRACE_MS = [1, 2, 4, 8, 15, 30, 45, 45];

const LOSS = "what a background process did can't be told";

/**
 * A watch's start, or with a null `after` its end, among the task's changes. An undo that covers the start and finds
 * no end knows that the process may have written on after the run.
 */
export type WatchChange = {
  path: string;
  internal: 'watch';
  by: 'command';
  id: string;
  before: null;
  after: StoredWatch | null;
};

/** The workspace before a command, and how many changes the task had recorded by then. */
export interface WatchBaseline {
  snapshot: Snapshot;
  changesBefore: number;
  /** Where the log of all sessions' changes stood. */
  logPosition?: number;
}

interface OpenWatch extends WatchBaseline {
  /** The marker that the watched processes carry. */
  marker: string;
  /** The task is known to have no subagents. */
  isAlone: boolean;
  pauseIntervals: readonly PauseInterval[];
  /** The tick at which one of the processes was last seen alive. */
  lastSeen: number;
}

/** The observation that asks for background changes. */
interface CurrentObservation {
  /** Its own changes, which aren't journaled yet. */
  own: readonly FileChange[];
  beganMs: number;
  copies: FileCopies;
  signal: AbortSignal;
}

/** Holds the open watches of all agents in one run or resume. */
export class BackgroundWatcher {
  readonly #scope: WorkspaceScope;
  readonly #markers: ReadonlySet<string>;
  /** The markers whose processes have been logged as ended. */
  readonly #ended = new Set<string>();
  readonly #open = new Map<string, OpenWatch>();

  /** The caller adds to `markers` the process marker of each agent that runs a tool. */
  constructor(scope: WorkspaceScope, markers: ReadonlySet<string>) {
    this.#scope = scope;
    this.#markers = markers;
  }

  get isWatching(): boolean {
    return this.#open.size > 0;
  }

  /** Where the log of all sessions' changes stood when the oldest watch began. Undefined if none is open. */
  get logPosition(): number | undefined {
    if (!this.isWatching) return undefined;
    return Math.min(...[...this.#open.values()].map(({ logPosition = 0 }) => logPosition));
  }

  /**
   * Sees which watched processes are still alive. Given the `baseline` of a command that has just run, it also opens a
   * watch on any that the command left. Returns the tick to pass to `endIdle`.
   */
  async checkProcesses(baseline: WatchBaseline | undefined): Promise<number> {
    const now = tick();
    const watched = [...this.#open.values()].map(({ marker }) => marker);
    for (const marker of new Set([...watched, ...(baseline ? this.#markers : [])])) {
      const isRunning = await isLeftRunning(marker, watched.includes(marker) ? [] : RELAY_GRACE_MS);
      if (isRunning === false) continue;
      this.#logEndOf(marker);
      const watch = [...this.#open.values()].find((each) => each.marker === marker);
      if (watch) watch.lastSeen = tick();
      else if (baseline) this.#start(marker, baseline, isRunning);
    }
    return now;
  }

  /** Reopens the watches that the task had open before a pause or a crash. */
  async resume(task: TaskRecord): Promise<void> {
    for (const [id, stored] of readOpenWatches(task.sessions)) {
      if (this.#open.has(id) || stored.snapshot.takenMs < task.startedAt) continue;
      const snapshot = Snapshot.load(this.#scope, new Protection(this.#scope), stored.snapshot, LOSS);
      const pauseIntervals = await task.pauseIntervals();
      this.#open.set(id, { ...stored, snapshot, isAlone: task.isAlone, pauseIntervals, lastSeen: 0 });
    }
  }

  /** The changes to watched files that `recorded`, all of the task's, doesn't explain. Keeps copies for diff and undo. */
  async findChanges(
    recorded: readonly FileChange[],
    { own, beganMs, copies, signal }: CurrentObservation,
  ): Promise<FileChange[]> {
    const found: FileChange[] = [];
    for (const watch of [...this.#open.values()]) {
      const histories = byPath([...unfoldFolders(recorded.slice(watch.changesBefore)), ...found]);
      const afterSnapshot = new Set(beganMs >= watch.snapshot.ref.takenMs ? own : []);
      const mayPredate = (change: FileChange): boolean => !watch.isAlone && !afterSnapshot.has(change);
      const changes = (await watch.snapshot.compare(() => [...histories.keys()], signal))
        .flatMap((seen) => unrecordedChanges(seen, histories.get(seen.path) ?? [], mayPredate))
        .filter((change) => !wasChangedWhileStopped(change.path, watch));
      await keepCopiesOf(changes, watch.snapshot, copies, signal);
      found.push(...changes.map((change): FileChange => ({ ...change, stray: true })));
    }
    return found;
  }

  /** The open watches that a session has yet to journal. */
  newTo(journaled: ReadonlyMap<string, unknown>): Record<string, StoredWatch> {
    return Object.fromEntries(
      [...this.#open]
        .filter(([id]) => !journaled.has(id))
        .map(([id, { marker, changesBefore, snapshot, logPosition }]) => [
          id,
          { marker, changesBefore, snapshot: snapshot.ref, logPosition },
        ]),
    );
  }

  /** Ends the watches whose processes were gone when `checkProcesses` returned this tick. */
  endIdle(checkedAt: number): Record<string, null> {
    const idle = [...this.#open].flatMap(([id, { lastSeen }]) => (lastSeen < checkedAt ? id : []));
    for (const id of idle) this.#end(id);
    return Object.fromEntries(idle.map((id) => [id, null]));
  }

  endAll(): void {
    for (const id of this.#open.keys()) this.#end(id);
  }

  /** A dev server ends with Belay, after the run. Knowing when lets an undo tell the user's later saves from its work. */
  #logEndOf(marker: string): void {
    const { home } = this.#scope.host;
    if (this.#ended.delete(marker)) logProcessesEnd(home, marker, null);
    onBackgroundEnd(marker, async () => {
      if ((await isLeftRunning(marker, RELAY_GRACE_MS)) !== false) return;
      this.#ended.add(marker);
      logProcessesEnd(home, marker, Date.now());
    });
  }

  #start(marker: string, baseline: WatchBaseline, isCertain: boolean | undefined): void {
    // Where there may be no process at all, a change to an ordinary file is far more likely the user's.
    const snapshot = isCertain ? baseline.snapshot : baseline.snapshot.ofProtected();
    if (snapshot.ref.trees.length === 0) return;
    snapshot.setPinned('watch', true);
    const watch = { ...baseline, snapshot, marker, isAlone: false, pauseIntervals: [], lastSeen: tick() };
    this.#open.set(`${marker}:${snapshot.ref.takenMs}`, watch);
  }

  #end(id: string): void {
    this.#open.get(id)?.snapshot.setPinned('watch', false);
    this.#open.delete(id);
  }
}

/** Undefined where processes can't be listed. While there are some, it looks again after each wait. */
async function isLeftRunning(marker: string, [waitMs, ...later]: readonly number[]): Promise<boolean | undefined> {
  const isRunning = await hasMarkedProcess(ownerMark(marker));
  return isRunning && waitMs ? sleep(waitMs).then(() => isLeftRunning(marker, later)) : isRunning;
}

export function asChanges(scope: WorkspaceScope, watches: Record<string, StoredWatch | null>): WatchChange[] {
  const common = { path: scope.root, internal: 'watch', by: 'command', before: null } as const;
  return Object.entries(watches).map(([id, after]) => ({ ...common, id, after }));
}

/**
 * The files that have changed, unrecorded, since a command left a process that outlived the run's last look. Days of
 * the user's own work may be among them, so an undo names them and never reverts them.
 */
export async function unrecordedBackgroundChanges(
  scope: WorkspaceScope,
  watches: readonly WatchChange[],
  recorded: readonly FileChange[],
): Promise<UndoReport['conflicts']> {
  const ended = new Set(watches.flatMap(({ id, after }) => (after ? [] : id)));
  const open = new Map(watches.flatMap(({ id, after }) => (after && !ended.has(id) ? [[id, after]] : [])));
  const known = new Set(recorded.map(({ path }) => path));
  const reasons = new Map<string, string>();
  for (const { marker, snapshot: ref, logPosition = 0 } of open.values()) {
    const endedMs = (await processesEndOf(scope.host.home, marker, logPosition)) ?? Number.POSITIVE_INFINITY;
    if (await isLeftRunning(marker, []))
      scope.host.warn('A process that the run left in the background is still running, and may change files again.');
    const snapshot = Snapshot.load(scope, new Protection(scope), ref, LOSS);
    if (ref.trees.some(({ root, isOfProtected }) => !isOfProtected && !snapshot.covers(root)))
      reasons.set(scope.root, 'The run left a process in the background, and what that changed is no longer known.');
    for (const change of await snapshot.compare(() => [], new AbortController().signal)) {
      const isNoLoss =
        isOfFolder(change) && (gapOf(change.before) ?? REBUILT) === REBUILT && lostInRebuild(change).length === 0;
      // Nothing shows when a file was deleted.
      const isLater = change.after !== null && changeTimeOf(change.path) > endedMs + 1;
      if (!known.has(change.path) && !isNoLoss && !isLater)
        reasons.set(change.path, 'It was changed by you, or by a process that the run left in the background.');
    }
  }
  return [...reasons].map(([path, reason]) => ({ path, reason }));
}

/** A stop ends the run's processes, so a change between it and the resume is the user's. */
function wasChangedWhileStopped(path: string, { marker, pauseIntervals }: OpenWatch): boolean {
  const changedMs = changeTimeOf(path);
  return pauseIntervals.some(
    ({ fromMs, toMs, ended }) => ended.includes(marker) && fromMs < changedMs && changedMs < toMs,
  );
}
