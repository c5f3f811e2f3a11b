// The audit: every recovery decision in a session tree, and whether the attempt that followed it succeeded.

import type { Entry, EntryOf } from '../core/events.ts';
import type { Failure, FailureCategory, RecoveryBudget, RecoveryDecision } from '../core/failure.ts';
import type { Store } from '../core/ports/store.ts';
import { isBookkeeping } from '../core/run-events.ts';
import { runOf, type SessionState } from '../core/state.ts';
import { readSessionTree, unknownSession } from './read-tree.ts';

export interface AuditRow {
  at: number;
  session: string;
  run: number;
  step: number;
  category: FailureCategory;
  strategy: string;
  action: RecoveryDecision['action'];
  reason: string;
  message: string;
  waitMs: number;
  /** Null where no attempt has followed. */
  succeeded: boolean | null;
  budget: { before: RecoveryBudget; after: RecoveryBudget };
  failure: Failure;
}

export async function auditOf(store: Store, session: string): Promise<AuditRow[]> {
  const rows: AuditRow[] = [];
  // For each session, the decisions whose next attempt hasn't ended yet.
  const open = new Map<SessionState, AuditRow[]>();
  const { root } = await readSessionTree(store, session, (state, entry) => {
    const waiting = entry.type === 'run_started' ? [] : (open.get(state) ?? []);
    for (const row of waiting) row.succeeded = outcomeOf(row, state, entry);
    const stillWaiting = waiting.filter((row) => row.succeeded === null);
    open.set(state, stillWaiting);
    if (entry.type !== 'recovery_decided') return;

    const row = rowOf(state, entry);
    rows.push(row);
    // When recovery halts on a tool's failure, the model just gets the error: there is no next attempt to wait for.
    if (row.failure.source !== 'tool' || row.action !== 'halt') stillWaiting.push(row);
  });
  if (root.runs.length === 0) throw unknownSession(session);
  return rows.sort((a, b) => a.at - b.at);
}

function rowOf(
  state: SessionState,
  { at, failure, strategy, decision, budget }: EntryOf<'recovery_decided'>,
): AuditRow {
  const { number: run, steps } = runOf(state);
  return {
    at,
    session: state.id,
    run,
    step: failure.source === 'tool' ? steps : steps + 1,
    category: failure.category,
    strategy,
    action: decision.action,
    reason: decision.reason,
    message: failure.message,
    waitMs: decision.action === 'retry' ? decision.waitMs : 0,
    succeeded: null,
    budget,
    failure,
  };
}

/** Whether `entry` shows that the attempt after this decision worked. Null where it is about something else. */
function outcomeOf({ failure: { tool } }: AuditRow, state: SessionState, entry: Entry): boolean | null {
  if (isBookkeeping(entry)) return null;
  switch (entry.type) {
    case 'recovery_decided':
      return entry.failure.tool === tool ? false : null;
    case 'model_replied':
      return tool === undefined ? true : null;
    case 'call_finished': {
      const call = runOf(state).batch?.calls.find(({ id }) => id === entry.call);
      return call && call.tool === tool ? entry.result.status === 'ok' : null;
    }
    case 'run_started':
    case 'run_resumed':
    case 'run_suspended':
    case 'run_ended':
    case 'message_received':
    case 'context_compacted':
    case 'call_reported':
    case 'call_started':
    case 'hook_answered':
    case 'batch_started':
    case 'batch_checked':
    case 'strays_found':
    case 'check_started':
    case 'check_ended':
    case 'checks_reverted':
    case 'answer_checked':
    case 'warned':
    case 'changes_undone':
    case 'rewound':
    case 'forked':
      return null;
  }
}
