import type { Target } from '../../core/ports/target.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { fingerprint } from '../../util/hash.ts';
import type { WorkspaceScope } from '../scope.ts';
import type { Baseline } from './batch.ts';
import { isControlFile } from './control-files.ts';
import { asFileChanges, memoOf, type PathState, readPathState } from './file-state.ts';
import type { ProtectedFileWatches } from './watches.ts';

/** What `write` and `edit` ask before they touch a file. `real` is its path with links resolved. */
export interface WriteGuards {
  isControlFile(named: string, real: string): boolean;
  /** Throws a ToolError for a protected file, unless `bytes` put it back. */
  checkProtection(real: string, bytes: Uint8Array): Promise<void>;
}

export interface Guards
  extends Pick<
    Target,
    | 'transact'
    | 'regressions'
    | 'allowedErrors'
    | 'backgroundChanges'
    | 'endWatches'
    | 'checks'
    | 'fingerprints'
    | 'diff'
    | 'undo'
  > {
  /** The same tool, such that the guards can find the processes that it leaves running. */
  traced(tool: Tool): Tool;
  writes: WriteGuards;
}

/** Each part is loaded when it is first needed, so a run that only reads pays for none. */
export function createGuards(scope: WorkspaceScope): Guards {
  const protects = Boolean(scope.options.protect?.length);
  const markers = new Set<string>();
  /** By path: what the protected files that batches edit are to be. */
  const originals = new Map<string, PathState>();
  let hasCheckedGlobs = !protects;
  let loading: Promise<ProtectedFileWatches> | undefined;
  function watches(): Promise<ProtectedFileWatches> {
    loading ??= import('./watches.ts').then(({ ProtectedFileWatches }) => new ProtectedFileWatches(scope, markers));
    return loading;
  }

  return {
    traced(tool) {
      return {
        ...tool,
        run(input, call) {
          markers.add(call.processes.marker);
          return tool.run(input, call);
        },
      };
    },
    writes: {
      isControlFile: (named, real) => isControlFile(scope, named, real),
      async checkProtection(real, bytes) {
        if (protects) (await import('./protect.ts')).checkProtection(scope, real, bytes, originals.get(real));
      },
    },
    async backgroundChanges(task, signal) {
      return protects || task.watchesChecks ? (await watches()).backgroundChangesOfTask(task, signal) : [];
    },
    async endWatches() {
      (await loading)?.endAll();
    },
    async transact(batch) {
      if (!hasCheckedGlobs) {
        hasCheckedGlobs = true;
        // On a resume, the run itself may be why a file is missing.
        if (batch.earlier.length === 0) (await import('./protect.ts')).warnOfUnmatched(scope);
      }
      const watching = protects || batch.watchesChecks ? await watches() : undefined;
      return (await import('./transaction.ts')).transactOnFiles(scope, batch, watching, originals);
    },
    checks: {
      async changesDuring(earlier, signal, check) {
        return (await import('./since.ts')).changesDuring(scope, asFileChanges(earlier), signal, check);
      },
      async changesSince(baseline, signal, untilMs) {
        return (await import('./since.ts')).changesSince(scope, baseline as Baseline, signal, untilMs);
      },
      async asTheyWere(changes, command) {
        if (changes.length === 0) return undefined;
        return (await import('../checks/originals.ts')).originalChecks(scope, asFileChanges(changes), command);
      },
      async swapIn(swap, signal) {
        return (await import('../checks/swap.ts')).swapIn(scope, asFileChanges(swap), signal);
      },
      async overwritten(swap) {
        // With nothing left running it was the command itself, such as a formatter or a snapshot writer.
        return (await loading)?.isAnyOpen ? (await import('../checks/swap.ts')).overwritten(asFileChanges(swap)) : [];
      },
      async swapBack(swap, hasCrashed, signal) {
        return (await import('../checks/swap.ts')).swapBack(scope, asFileChanges(swap), hasCrashed, signal);
      },
    },
    async regressions(changes) {
      return (await import('./regressions.ts')).regressions(scope, asFileChanges(changes));
    },
    async allowedErrors(changes) {
      return (await import('./regressions.ts')).allowedErrors(scope, asFileChanges(changes));
    },
    async fingerprints(paths) {
      return Object.fromEntries(paths.map((path) => [path, fingerprintAt(path)]));
    },
    async diff(changes) {
      return (await import('./diff.ts')).diffFileChanges(scope, asFileChanges(changes));
    },
    async undo(changes, confirm) {
      return (await import('./restore.ts')).undoFileChanges(scope, asFileChanges(changes), confirm);
    },
  };
}

function fingerprintAt(path: string): string {
  const { state, bytes } = readPathState(path);
  return (bytes && memoOf(state)) ?? fingerprint(JSON.stringify(state));
}
