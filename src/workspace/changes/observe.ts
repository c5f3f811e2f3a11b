// The one way to learn what some work changed in the workspace: a batch of tool calls with its hooks, the verify
// command, or a process left running in the background.
//
// A baseline is taken and journaled before the work, and compared with the workspace after it. Edits name their files,
// so only those are read. A command or a hook can change anything, so it takes a scan of the whole workspace, and a
// look at its repositories, on either side.

import type { Assessment } from '../../core/ports/tool.ts';
import type { WorkspaceScope } from '../scope.ts';
import {
  attributeChanges,
  classifyChange,
  editedPaths,
  type ObservedChange,
  OverlapWatcher,
  tick,
  type Write,
} from './attribution.ts';
import type { BackgroundWatcher, WatchBaseline } from './background.ts';
import { type FileCopies, keepCopiesOf } from './file-copies.ts';
import { changeTimeOf, type FileChange, isSame, type PathState } from './file-state.ts';
import { type GitBaseline, type GitChange, GitObserver } from './git-changes.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';
import { lock, lockPaths, type PathLock, withMissingFolders } from './locks.ts';
import { announceCommand, logChanges, openLog } from './other-sessions.ts';
import type { Protection } from './protect.ts';
import { logPosition } from './shared-log.ts';
import { Snapshot, type SnapshotRef } from './snapshots/snapshot.ts';

export interface ObserveContext {
  readonly scope: WorkspaceScope;
  readonly protection: Protection;
  readonly copies: FileCopies;
  /** Present where changes by background processes matter. */
  readonly background?: BackgroundWatcher;
}

export interface ObservedWork {
  /** The calls that may change something. One without `edits` is a command. */
  readonly calls: readonly Assessment[];
  readonly signal: AbortSignal;
  readonly session: string;
  readonly hasHooks?: boolean;
  /** Whether to look for changed checks even where ignore files or the scan's limits hide them. */
  readonly watchesChecks?: boolean;
  /** What earlier attempts at this work saved with `saveProgress`. */
  readonly progress?: Progress;
  /** The `logPosition` of the first attempt's baseline, if there was an earlier attempt. */
  readonly firstLogPosition?: number;
  /** The baseline of an attempt that was cut off before it could save its progress. */
  readonly interrupted?: { baseline: Baseline; untilMs?: number };
  /** The changes that the task has journaled, oldest first. */
  earlier(): readonly FileChange[];
  /** The writes that the edits have announced so far, by path and in order. */
  writes?(): ReadonlyMap<string, readonly Write[]>;
  /**
   * Journals the baseline, does the work, and returns the calls that ever began. `changesSoFar` gives all of the task's
   * changes up to the baseline, journaled or not. Without `run`, only what has already happened is observed.
   */
  run?(baseline: Baseline, changesSoFar: () => Promise<FileChange[]>): Promise<readonly Assessment[]>;
  /** Journals what an unfinished attempt changed, so that what the user does until the next one isn't counted. */
  saveProgress?(progress: Progress): Promise<void>;
}

export interface Progress {
  files: ObservedChange[];
  git: GitChange[];
}

const NO_PROGRESS: Progress = { files: [], git: [] };

const joined = (a: Progress, b: Progress): Progress => ({ files: a.files.concat(b.files), git: a.git.concat(b.git) });

/** The workspace before the work. It is journaled, so that another process can finish the observation after a crash. */
export type Baseline = {
  /** The files that are read directly. `earlierWrites` counts the writes that earlier attempts announced. */
  files: { path: string; state: PathState; earlierWrites: number }[];
  /** Null where the work has no command. */
  snapshot: SnapshotRef | null;
  git?: GitBaseline;
  /** Where the log of all sessions' changes stood. */
  logPosition?: number;
};

export interface Observed {
  /** The net effect of the work, over all attempts at it. */
  changes: FileChange[];
  gitChanges: GitChange[];
  /** What background processes did outside the work. */
  backgroundChanges: FileChange[];
  ranCommand: boolean;
  /** Ends the watches whose processes are gone. Call it only if `backgroundChanges` will be journaled. */
  endIdleWatches(): Record<string, null>;
}

/** Runs the work and passes what changed to `conclude`. The edited files stay locked meanwhile, so it may revert them. */
export async function observe<Result>(
  context: ObserveContext,
  work: ObservedWork,
  conclude: (observed: Observed) => Result | Promise<Result>,
): Promise<Result> {
  const { background, copies } = context;
  const { signal } = work;
  const beganMs = Date.now();
  const { home } = context.scope.host;
  const since = work.firstLogPosition ?? logPosition(home);
  const seen = joined(work.progress ?? NO_PROGRESS, await observeInterrupted(context, work));

  const findBackgroundChanges = async (own: FileChange[], unjournaled = own): Promise<FileChange[]> =>
    background?.isWatching
      ? background.findChanges([...work.earlier(), ...unjournaled], { own, beganMs, copies, signal })
      : [];

  async function changesSoFar(): Promise<FileChange[]> {
    const unjournaled = attributeChanges(seen.files, work.calls, work.hasHooks);
    return [...work.earlier(), ...unjournaled, ...(await findBackgroundChanges([], unjournaled))];
  }

  const attempt = new Attempt(context, work);
  async function saveProgress(): Promise<void> {
    if (!work.saveProgress) return;
    await background?.checkProcesses(attempt.watchBaseline);
    await work.saveProgress(await attempt.changes(true));
  }

  try {
    const begun = work.run
      ? await work.run(await attempt.begin(), changesSoFar).catch(async (stop: unknown) => {
          // If this fails too, the next attempt carries on as it would after a crash.
          await saveProgress().catch(() => {});
          throw stop;
        })
      : work.calls;
    const ranCommand = begun.some((call) => !call.edits);
    const mayHaveWritten = ranCommand || Boolean(work.hasHooks);
    // Processes are listed before files are scanned, or one could change a file and exit between the two.
    const checkedAt = await background?.checkProcesses(mayHaveWritten ? attempt.watchBaseline : undefined);
    const all = work.run ? joined(seen, await attempt.changes(mayHaveWritten, begun)) : seen;
    const changes = [...byPath(attributeChanges(all.files, begun, work.hasHooks)).values()]
      .flatMap(mergeConsecutiveChanges)
      .filter(({ before, after }) => !isSame(before, after));
    const gitChanges = mayHaveWritten ? all.git : [];
    // Read first, since another agent may end the watches during the search.
    const watchedSince = background?.logPosition ?? since;
    const backgroundChanges = await findBackgroundChanges(changes);

    // After a crash the scan covers all that happened since, which is no reason for other sessions to hold back.
    const own = [...changes, ...gitChanges].filter(({ by }) => by === 'edit' || !work.interrupted);
    const span = logChanges(home, work.session, since, own.map(pathOf));
    for (const change of [...changes, ...gitChanges]) if (change.by === 'command') change.span = span;
    for (const change of backgroundChanges) change.span = { ...span, since: watchedSince };
    // An interrupted check doesn't know the task's changes, so it can't tell which copies are needed.
    if (work.run) await copies.makeRoom(work.session, () => [...work.earlier(), ...changes, ...backgroundChanges]);
    return await conclude({
      changes,
      gitChanges,
      backgroundChanges,
      ranCommand,
      endIdleWatches: () => background?.endIdle(checkedAt ?? 0) ?? {},
    });
  } finally {
    attempt.end();
  }
}

/** What has changed since the baseline of an attempt that was cut off, perhaps in a process that has died. */
async function observeInterrupted(context: ObserveContext, work: ObservedWork): Promise<Progress> {
  if (!work.interrupted) return NO_PROGRESS;
  const { baseline, untilMs } = work.interrupted;
  const attempt = new Attempt(context, work);
  let changes: Progress;
  try {
    await attempt.recover(baseline);
    changes = await attempt.changes(true);
  } finally {
    attempt.end();
  }
  if (untilMs !== undefined)
    changes = { files: changes.files.filter(({ path }) => changeTimeOf(path) <= untilMs), git: [] };
  await work.saveProgress?.(changes);
  return changes;
}

/** How long work with a command keeps its files locked: enough for leading edits, without making others wait for the command. */
const MIXED_LOCK_MS = 300;

/** One attempt at the work, from its baseline to its changes. A pause or a crash ends it; the next takes a new baseline. */
class Attempt {
  /** Where a watch on background processes would start. Set by `begin`, if the work has a command. */
  watchBaseline: WatchBaseline | undefined;
  readonly #context: ObserveContext;
  readonly #work: ObservedWork;
  #files: Baseline['files'] = [];
  #filesReadAt = 0;
  #scan: CommandScan | undefined;
  #git: GitObserver | undefined;
  #lock: PathLock | undefined;
  #unlockTimer: NodeJS.Timeout | undefined;
  #withdraw: (() => void) | undefined;
  #hasCrashed = false;

  constructor(context: ObserveContext, work: ObservedWork) {
    this.#context = context;
    this.#work = work;
  }

  async begin(): Promise<Baseline> {
    const work = this.#work;
    const paths = editedPaths(work.calls);
    const { scope } = this.#context;
    const hasCommand = work.calls.some((call) => !call.edits);
    const position = logPosition(scope.host.home);
    if (hasCommand || work.hasHooks) {
      openLog(scope.host.home);
      this.#withdraw = announceCommand(scope.host.home, { session: work.session, since: position, root: scope.root });
      GitObserver.readAhead(scope);
      this.#scan = new CommandScan(this.#context, work);
      const snapshot = await this.#scan.begin();
      this.#git = await GitObserver.begin(scope, snapshot.repositories());
      const earlier = work.earlier();
      this.watchBaseline = { snapshot, changesBefore: earlier.length, logPosition: position };
      paths.push(...earlier.filter((change) => staysCovered(change) && !snapshot.covers(change.path)).map(pathOf));
    }
    this.#lock = await lockPaths(work, () => withMissingFolders(paths), work.signal);
    this.#filesReadAt = tick();
    const announced = work.writes?.();
    this.#files = await Promise.all(
      this.#lock.paths.map(async (path) => ({
        path,
        state: await this.#context.copies.take(path, { canWait: true }),
        earlierWrites: announced?.get(path)?.length ?? 0,
      })),
    );
    if (hasCommand) this.#unlockTimer = setTimeout(this.#lock.unlock, MIXED_LOCK_MS);
    return {
      files: this.#files,
      snapshot: this.watchBaseline?.snapshot.ref ?? null,
      ...(this.#git && { git: this.#git.baseline }),
      logPosition: position,
    };
  }

  /** Continues from a journaled baseline, instead of `begin`. */
  async recover({ files, snapshot, git }: Baseline): Promise<void> {
    this.#files = files;
    this.#hasCrashed = true;
    if (!snapshot) return;
    this.#scan = new CommandScan(this.#context, this.#work);
    this.#scan.recover(snapshot);
    this.#git = git && (await GitObserver.recover(this.#context.scope, git));
  }

  /** What has changed since the baseline. The files that were read directly stay locked until `end`. */
  async changes(mayHaveRunCommands: boolean, begun = this.#work.calls): Promise<Progress> {
    const work = this.#work;
    const paths = this.#files.map(pathOf);
    const scanned = mayHaveRunCommands ? await this.#scan?.changes(new Set(paths)) : [];
    // With a command the lock may have lapsed, and after a crash there is none.
    if (this.#unlockTimer || !this.#lock) {
      const lapsed = this.#lock;
      lapsed?.unlock();
      this.#lock = await lockPaths(work, () => paths, work.signal).finally(() => lapsed?.end('withdrawn'));
    }
    // After a crash, a later write is known to be the user's only if there was no command that could have made it.
    const laterWritesAreUsers = this.#hasCrashed && work.calls.every((call) => call.edits);
    const hasOnlyHooks = work.hasHooks && begun.every((call) => call.edits);
    const withHooks = (change: ObservedChange): ObservedChange[] => {
      if (!hasOnlyHooks || change.source === 'edits') return [change];
      return this.#hasCrashed ? [] : [{ ...change, source: 'edits' }];
    };
    const announced = work.writes?.();
    const edited = await Promise.all(
      this.#files.map(async ({ path, state, earlierWrites }) => {
        const whole = { path, before: state, after: await this.#context.copies.take(path, { canWait: true }) };
        const parts = this.#scan?.overlap.claimEdited(whole, { since: this.#filesReadAt, until: tick() }) ?? [whole];
        const writes = announced?.get(path)?.slice(earlierWrites) ?? [];
        return parts
          .filter((part) => !isSame(part.before, part.after))
          .map((part) => classifyChange(part, writes, laterWritesAreUsers))
          .flatMap(withHooks);
      }),
    );
    const files = [...edited.flat(), ...(scanned ?? [])];
    const newFolders = files.filter(({ before, after }) => !before && after?.kind === 'folder').map(pathOf);
    const git = mayHaveRunCommands ? await this.#git?.changes(begun, newFolders) : [];
    return { files, git: git ?? [] };
  }

  end(): void {
    clearTimeout(this.#unlockTimer);
    this.#withdraw?.();
    this.#scan?.end();
    this.#lock?.end();
  }
}

const pathOf = ({ path }: { path: string }): string => path;

/**
 * Whether a file is still followed once scans skip it: one that the agent edited or a command rewrote. Files that a
 * command created aren't, as they may be a whole build.
 */
function staysCovered({ by, before, after }: FileChange): boolean {
  return after?.kind === 'file' && (by === 'edit' || (before?.kind === 'file' && !before.gap));
}

/** Scans run one at a time, so that each knows what the one before it claimed. No path can have this name. */
const SCAN_LOCK = '\0scanner';

/** The scans before and after commands. They find the changes that no other agent of this process accounts for. */
class CommandScan {
  readonly overlap: OverlapWatcher;
  readonly #context: ObserveContext;
  readonly #work: ObservedWork;
  #snapshot: Snapshot | undefined;
  #takenAt = 0;

  constructor(context: ObserveContext, work: ObservedWork) {
    this.#context = context;
    this.#work = work;
    this.overlap = new OverlapWatcher(work);
  }

  async begin(): Promise<Snapshot> {
    const { scope, protection } = this.#context;
    const { signal, watchesChecks } = this.#work;
    const unlock = await lock([SCAN_LOCK], signal);
    try {
      this.#snapshot = await Snapshot.take(scope, protection, signal, watchesChecks);
      this.#snapshot.setPinned('command', true);
      this.#takenAt = tick();
      return this.#snapshot;
    } finally {
      unlock();
    }
  }

  recover(ref: SnapshotRef): void {
    const { scope, protection } = this.#context;
    this.#snapshot = Snapshot.load(scope, protection, ref, "undo won't cover the interrupted command");
    this.#takenAt = tick();
  }

  async changes(except: ReadonlySet<string>): Promise<ObservedChange[]> {
    const snapshot = this.#snapshot;
    if (!snapshot) return [];
    const { signal } = this.#work;
    const unlock = await lock([SCAN_LOCK], signal);
    let changes: ObservedChange[];
    try {
      const span = { since: this.#takenAt, until: tick() };
      changes = (await snapshot.compare(() => this.overlap.paths(), signal))
        .filter(({ path }) => !except.has(path))
        .flatMap((change) => this.overlap.claimScanned(change, span))
        .map((change) => ({ ...change, source: 'others' }));
    } finally {
      unlock();
    }
    await keepCopiesOf(changes, snapshot, this.#context.copies, signal);
    return changes;
  }

  end(): void {
    this.overlap.stop();
    this.#snapshot?.setPinned('command', false);
  }
}
