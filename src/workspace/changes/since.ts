// What a check of the user's changes. It is seen as the command of a batch would be, but is judged by the stop gate.
import type { Assessment } from '../../core/ports/tool.ts';
import type { WorkspaceScope } from '../scope.ts';
import { type Baseline, BatchAttempt, observeLater, type TransactionContext } from './batch.ts';
import { attributeChanges, type ObservedChange } from './edits.ts';
import { FileCopies } from './file-copies.ts';
import { changeTimeOf, type FileChange } from './file-state.ts';
import { foldFolders } from './history.ts';
import { Protection } from './protect.ts';

const ONE_COMMAND: readonly Assessment[] = [{ effect: 'once', summary: 'verify' }];

function transactionOf(scope: WorkspaceScope, earlier: readonly FileChange[], signal: AbortSignal): TransactionContext {
  const batch = { calls: ONE_COMMAND, earlier, signal, callNotes: () => [] };
  // No search for protected files where ignore files hide them: a check may build `dist/a.test.js` from its source.
  const protection = new Protection({ ...scope, options: {} });
  return { scope, batch, protection, copies: new FileCopies(scope.host) };
}

const changesOf = (sightings: readonly ObservedChange[]): FileChange[] =>
  foldFolders(attributeChanges(sightings, ONE_COMMAND)).map((change) => ({ ...change, duringCheck: true }));

export async function changesDuring(
  scope: WorkspaceScope,
  earlier: readonly FileChange[],
  signal: AbortSignal,
  check: (baseline: Baseline) => Promise<void>,
): Promise<FileChange[]> {
  const attempt = new BatchAttempt(transactionOf(scope, earlier, signal));
  try {
    await check(await attempt.begin());
    return changesOf(await attempt.observe(true));
  } finally {
    attempt.end();
  }
}

export async function changesSince(
  scope: WorkspaceScope,
  baseline: Baseline,
  signal: AbortSignal,
  untilMs = Number.POSITIVE_INFINITY,
): Promise<FileChange[]> {
  const sightings = await observeLater(transactionOf(scope, [], signal), baseline);
  return changesOf(sightings.filter(({ path }) => changeTimeOf(path) <= untilMs));
}
