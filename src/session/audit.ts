// The audit is a view of the journal: each recovery decision, with how the next attempt went.
import type { Entry, EntryOf } from '../core/events.ts';
import type { Failure, FailureCategory, RecoveryBudget, RecoveryDecision } from '../core/failure.ts';
import type { Store } from '../core/ports/store.ts';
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
  const open = new Map<SessionState, AuditRow[]>();
  const { root } = await readSessionTree(store, session, (state, entry) => {
    const waiting = entry.type === 'run_started' ? [] : (open.get(state) ?? []);
    for (const row of waiting) row.succeeded = outcomeOf(row, state, entry);
    const stillWaiting = waiting.filter((row) => row.succeeded === null);
    open.set(state, stillWaiting);
    if (entry.type !== 'recovery_decided') return;

    const row = rowOf(state, entry);
    rows.push(row);
    // The model is told of a tool's failure, and no attempt follows.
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
  if (entry.type === 'recovery_decided') return entry.failure.tool === tool ? false : null;
  if (tool === undefined) return entry.type === 'model_replied' ? true : null;
  if (entry.type !== 'call_finished') return null;
  const call = runOf(state).batch?.calls.find(({ id }) => id === entry.call);
  return call?.tool === tool ? entry.result.status === 'ok' : null;
}
