// The workspace's side of the target port for changes: transactions, observation, checks, diff and undo.
// Each part is loaded when it is first needed, so a run that only reads pays for none of them.

import { isAbsolute } from 'node:path';
import type { Batch, Change, Target } from '../../core/ports/target.ts';
import type { Assessment, Tool } from '../../core/ports/tool.ts';
import { fingerprint } from '../../util/hash.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import type { BackgroundWatcher } from './background.ts';
import { isControlFile } from './control-files.ts';
import { type FileChange, memoOf, type PathState, readPathState } from './file-state.ts';

export interface Guards
  extends Pick<
    Target,
    | 'transact'
    | 'observe'
    | 'endWatches'
    | 'regressions'
    | 'allowedErrors'
    | 'checks'
    | 'fingerprints'
    | 'diff'
    | 'undo'
  > {
  /** Wraps a tool, so that the guards can find the processes that it leaves running. */
  traced(tool: Tool): Tool;
  /** The same for an outside agent, by the marker that its processes carry. */
  trace(marker: string): void;
  writes: WriteGuards;
}

/** What `write` and `edit` ask before they touch a file. `real` is its path with links resolved. */
export interface WriteGuards {
  isControlFile(named: string, real: string): boolean;
  /** Throws a ToolError for a protected file, unless `bytes` restore its original content. */
  checkProtection(real: string, bytes: Uint8Array): Promise<void>;
}

/** The guards of one opened workspace, shared by all agents of a session. */
export function createGuards(scope: WorkspaceScope): Guards {
  const protects = Boolean(scope.options.protect?.length);
  /** The process markers of the agents that have run a tool. */
  const markers = new Set<string>();
  /** The state that each protected file must be restored to. A transaction fills it in for the files that it edits. */
  const originals = new Map<string, PathState>();
  let hasCheckedGlobs = !protects;
  let watcher: Promise<BackgroundWatcher> | undefined;

  function loadWatcher(): Promise<BackgroundWatcher> {
    watcher ??= import('./background.ts').then(({ BackgroundWatcher }) => new BackgroundWatcher(scope, markers));
    return watcher;
  }

  /**
   * Whether the batch only reads. While a background process is watched, even such a batch is scanned, so that the
   * watch ends as soon as the process has: until then, what the user saves counts as that process's work.
   */
  async function needsNoScan({ calls, hasHooks, notes, watches }: Batch): Promise<boolean> {
    if (hasHooks || notes.length > 0 || watches.size > 0 || (await watcher)?.isWatching) return false;
    return calls.every(({ changesNothing }) => changesNothing);
  }

  return {
    traced: (tool) => ({
      ...tool,
      run(input, call) {
        markers.add(call.processes.marker);
        return tool.run(input, call);
      },
    }),
    trace: (marker) => void markers.add(marker),
    writes: {
      isControlFile: (named, real) => isControlFile(scope, named, real),
      async checkProtection(real, bytes) {
        if (protects) (await import('./protect.ts')).checkProtection(scope, real, bytes, originals.get(real));
      },
    },
    async transact(batch) {
      if (await needsNoScan(batch)) {
        await batch.run();
        return { changes: [], damage: [] };
      }
      if (!hasCheckedGlobs) {
        hasCheckedGlobs = true;
        // Once the task has changed something, it may itself be why no file matches.
        if (batch.earlier.length === 0) (await import('./protect.ts')).warnOfUnmatched(scope);
      }
      // A checker that can't start says so when it is asked.
      await warmUpCheckers(scope, batch.calls).catch(() => {});
      return (await import('./transaction.ts')).transactOnFiles(scope, batch, await loadWatcher(), originals);
    },
    async observe(work) {
      if (work.kind !== 'background') {
        // An open watch already covers whatever the check leaves running.
        const unwatched = (await watcher)?.isWatching ? undefined : markers;
        return (await import('./outside-batch.ts')).observeCheck(scope, work, unwatched);
      }
      const mayHaveWatches =
        protects || work.task.watchesChecks || work.task.sessions.some(({ watches }) => watches.size > 0);
      if (!mayHaveWatches) return [];
      return (await import('./outside-batch.ts')).observeBackground(scope, work, await loadWatcher());
    },
    async endWatches() {
      (await watcher)?.endAll();
    },
    checks: {
      async findOriginals(changes, command) {
        // An earlier task of the session may have worked on another kind of target.
        const ofFiles = changes.filter(({ path, internal }) => isAbsolute(path) && !internal);
        if (ofFiles.length === 0) return undefined;
        return (await import('../checks/originals.ts')).originalChecks(scope, await read(ofFiles), command);
      },
      async swapIn(swap, signal) {
        return (await import('../checks/swap.ts')).swapIn(scope, await read(swap), signal);
      },
      async overwritten(swap) {
        // With no background process, the command itself did it, as a formatter or a snapshot writer may.
        return (await watcher)?.isWatching ? (await import('../checks/swap.ts')).overwritten(await read(swap)) : [];
      },
      async swapBack(swap, hasCrashed, signal) {
        return (await import('../checks/swap.ts')).swapBack(scope, await read(swap), hasCrashed, signal);
      },
    },
    async regressions(changes) {
      return (await import('./regressions.ts')).regressions(scope, await read(changes));
    },
    async allowedErrors(changes) {
      return (await import('./regressions.ts')).allowedErrors(scope, await read(changes));
    },
    async fingerprints(paths) {
      return Object.fromEntries(paths.map((path) => [path, fingerprintAt(path)]));
    },
    async diff(changes) {
      return (await import('./diff.ts')).diffFileChanges(scope, await read(changes));
    },
    async undo(changes, confirm) {
      return (await import('./undo.ts')).undoChanges(scope, changes, confirm);
    },
  };
}

async function warmUpCheckers(scope: WorkspaceScope, calls: readonly Assessment[]): Promise<void> {
  const paths = calls.flatMap(({ edits }) => edits?.paths.slice(0, 1) ?? []);
  if (paths.length === 0) return;
  const { warmUpChecker } = await import('../checkers/check.ts');
  const options = { commands: scope.options.checkers, env: scope.env };
  for (const path of paths) await warmUpChecker(displayPath(scope, path), options);
}

async function read(changes: readonly Change[]): Promise<FileChange[]> {
  return (await import('./stored.ts')).readChanges(changes);
}

function fingerprintAt(path: string): string {
  const { state, bytes } = readPathState(path);
  return (bytes && memoOf(state)) ?? fingerprint(JSON.stringify(state));
}
