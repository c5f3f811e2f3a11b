// Observes the work that happens outside any batch. Nothing is checked or reverted here: the stop gate judges it.

import type { Change, Work } from '../../core/ports/target.ts';
import type { Assessment } from '../../core/ports/tool.ts';
import type { WorkspaceScope } from '../scope.ts';
import { asChanges, BackgroundWatcher } from './background.ts';
import { FileCopies } from './file-copies.ts';
import { foldFolders } from './history.ts';
import { type ObservedWork, observe } from './observe.ts';
import { Protection } from './protect.ts';
import { readBaseline, readChanges } from './stored.ts';

const VERIFY: readonly Assessment[] = [{ effect: 'once', summary: 'verify' }];

/**
 * What the verify command changes. It is observed like a batch with one command. If it leaves a process with one of
 * the `markers`, the changes include a watch, by which an undo names what that process wrote.
 */
export function observeCheck(
  scope: WorkspaceScope,
  work: Exclude<Work, { kind: 'background' }>,
  markers: ReadonlySet<string> = new Set(),
): Promise<Change[]> {
  const background = new BackgroundWatcher(scope, markers);
  // Protected files aren't searched for where ignore files hide them: a check may build `dist/a.test.js` from its source.
  const protection = new Protection({ ...scope, options: {} });
  const steps: Pick<ObservedWork, 'earlier' | 'run' | 'interrupted'> =
    work.kind === 'check'
      ? { earlier: () => readChanges(work.earlier), run: (baseline) => work.run(baseline).then(() => VERIFY) }
      : { earlier: () => [], interrupted: { baseline: readBaseline(work.baseline), untilMs: work.untilMs } };
  return observe(
    { scope, protection, copies: new FileCopies(scope.host), background },
    {
      calls: VERIFY,
      signal: work.signal,
      session: work.session,
      firstLogPosition: steps.interrupted?.baseline.logPosition,
      ...steps,
    },
    ({ changes, gitChanges }) =>
      [...foldFolders(changes), ...gitChanges, ...asChanges(scope, background.newTo(new Map()))].map((change) => ({
        ...change,
        duringCheck: true as const,
      })),
  ).finally(() => background.endAll());
}

/** What background processes have changed since the last batch, including those from before a pause or a crash. */
export async function observeBackground(
  scope: WorkspaceScope,
  { task, signal, session }: Extract<Work, { kind: 'background' }>,
  background: BackgroundWatcher,
): Promise<Change[]> {
  await background.resume(task);
  return observe(
    { scope, protection: new Protection(scope), copies: new FileCopies(scope.host), background },
    { calls: [], signal, session, earlier: () => readChanges(task.changes) },
    ({ backgroundChanges, endIdleWatches }) => [
      ...foldFolders(backgroundChanges),
      ...asChanges(scope, endIdleWatches()),
    ],
  );
}
