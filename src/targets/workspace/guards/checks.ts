// What a check of the user's changes. It is seen as the command of a batch would be, but is judged by the stop gate.
import type { Assessment } from '../../../core/ports/tool.ts';
import type { Scope } from '../scope.ts';
import { Attempt, type Baseline, observeLater, type Transaction } from './attempt.ts';
import { attribute } from './edits.ts';
import { foldFolders } from './history.ts';
import { Images } from './images.ts';
import { Protection } from './protect.ts';
import type { FileChange } from './state.ts';

const ONE_COMMAND: readonly Assessment[] = [{ effect: 'once', summary: 'verify' }];

function transactionOf(scope: Scope, earlier: readonly FileChange[], signal: AbortSignal): Transaction {
  const batch = { calls: ONE_COMMAND, earlier, signal, callNotes: () => [] };
  return { scope, batch, protection: new Protection(scope), images: new Images(scope.host) };
}

export function baselineOf(scope: Scope, earlier: readonly FileChange[], signal: AbortSignal): Promise<Baseline> {
  const attempt = new Attempt(transactionOf(scope, earlier, signal));
  return attempt.begin().finally(() => attempt.end());
}

export async function changesSince(scope: Scope, baseline: Baseline, signal: AbortSignal): Promise<FileChange[]> {
  const sightings = await observeLater(transactionOf(scope, [], signal), baseline);
  return foldFolders(attribute(sightings, ONE_COMMAND)).map((change) => ({ ...change, duringCheck: true }));
}
