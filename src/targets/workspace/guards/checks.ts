// What a check of the user's changes. It is seen as the command of a batch would be, but is judged by the stop gate.
import type { Assessment } from '../../../core/ports/tool.ts';
import type { Scope } from '../scope.ts';
import { Attempt, type Baseline, observeLater, type Transaction } from './attempt.ts';
import { changeTimeOf } from './disk.ts';
import { attribute, type Sighting } from './edits.ts';
import { foldFolders } from './history.ts';
import { Images } from './images.ts';
import { Protection } from './protect.ts';
import type { FileChange } from './state.ts';

const ONE_COMMAND: readonly Assessment[] = [{ effect: 'once', summary: 'verify' }];

function transactionOf(scope: Scope, earlier: readonly FileChange[], signal: AbortSignal): Transaction {
  const batch = { calls: ONE_COMMAND, earlier, signal, callNotes: () => [] };
  // No search for protected files where ignore files hide them: a check may build `dist/a.test.js` from its source.
  const protection = new Protection({ ...scope, options: {} });
  return { scope, batch, protection, images: new Images(scope.host) };
}

const changesOf = (sightings: readonly Sighting[]): FileChange[] =>
  foldFolders(attribute(sightings, ONE_COMMAND)).map((change) => ({ ...change, duringCheck: true }));

export async function changesDuring(
  scope: Scope,
  earlier: readonly FileChange[],
  signal: AbortSignal,
  check: (baseline: Baseline) => Promise<void>,
): Promise<FileChange[]> {
  const attempt = new Attempt(transactionOf(scope, earlier, signal));
  try {
    await check(await attempt.begin());
    return changesOf(await attempt.observe(true));
  } finally {
    attempt.end();
  }
}

export async function changesSince(
  scope: Scope,
  baseline: Baseline,
  signal: AbortSignal,
  untilMs = Number.POSITIVE_INFINITY,
): Promise<FileChange[]> {
  const sightings = await observeLater(transactionOf(scope, [], signal), baseline);
  return changesOf(sightings.filter(({ path }) => changeTimeOf(path) <= untilMs));
}
