// The one command that a session calls for next, for the list of sessions and for notifications.

import type { Inspection } from '../core/run-events.ts';
import { isPostgres, nameOfStore, type StoreChoice } from '../core/store-choice.ts';
import type { WorktreeSummary } from './worktree-record.ts';

export interface SessionFacts {
  session: string;
  state: Inspection['state'];
  asks: boolean;
  hasChanges: boolean;
  worktree?: WorktreeSummary;
}

/** From a clone there is no `belay` on the path, so BELAY_COMMAND names it. */
const PROGRAM = process.env.BELAY_COMMAND ?? 'belay';

/** What to ask of the agent after a merge was refused. */
export const SYNC_TASKS = {
  conflict: 'Settle the conflicts',
  check_failed: 'Make the check pass with the latest changes',
};

export function nextCommand(store: StoreChoice, facts: SessionFacts): string {
  const { session } = facts;
  const where = isPostgres(store) ? ` --store '${nameOfStore(store).replaceAll("'", '%27')}'` : '';
  const command = commandFor(facts);
  if (command === 'run') {
    const task = SYNC_TASKS[facts.worktree?.refused ?? 'conflict'];
    return `${PROGRAM} run '${task}' --session${session.startsWith('-') ? '=' : ' '}${session} --sync${where}`;
  }
  const flags = command === 'resume' && facts.state === 'failed' ? ` --retry${where}` : where;
  return `${PROGRAM} ${command}${session.startsWith('-') ? `${flags} -- ${session}` : ` ${session}${flags}`}`;
}

/** `attach` also prints the answer of a run that has completed. */
function commandFor({ state, asks, hasChanges, worktree }: SessionFacts): string {
  if (state === 'running') return 'attach';
  if (worktree?.state === 'discarded') return 'log';
  if (worktree?.state === 'merged') return 'diff';
  if (worktree?.isCutOff) return 'merge';
  if (state !== 'completed') return asks ? 'attach' : 'resume';
  if (worktree?.refused) return 'run';
  if (!hasChanges) return 'attach';
  return worktree ? 'merge' : 'diff';
}
