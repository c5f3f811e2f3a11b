// Savepoints: copies of a session's state at the entries that rewinds return to. The fold advances a state in place and
// compaction drops turns, so an earlier state exists only if it was copied as the fold went past it.

import type { EntryOf } from './events.ts';
import { emptyState, openRunOf, type SessionState } from './state.ts';

/** What stays true of the journal and the world, whichever step the conversation stands at. */
const LASTING = [
  'nonce',
  'forkedFrom',
  'doubts',
  'watches',
  'usage',
  'ledger',
  'spawnSeqs',
  'rewinds',
  'lastCapture',
  'savepoints',
] as const;

export function savepointOf(state: SessionState): SessionState {
  return { ...copyFields(state), runs: state.runs.map(copyFields), route: copyFields(state.route) };
}

/** Copies one level deep. What lies deeper, such as a finished step, is never changed again. */
function copyFields<Value extends object>(value: Value): Value {
  const copy = (field: unknown): unknown => {
    if (field instanceof Map) return new Map(field);
    if (field instanceof Set) return new Set(field);
    if (Array.isArray(field)) return [...field];
    return typeof field === 'object' && field !== null ? { ...field } : field;
  };
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, copy(field)])) as Value;
}

/** Puts `state` back as it was after entry `to`, apart from the facts that no rewind can change. */
export function returnToSavepoint(state: SessionState, { to, seq, redo }: EntryOf<'rewound'>): void {
  const savepoint = to === 0 ? emptyState(state.id, state.lineage) : state.savepoints.get(to);
  if (!savepoint) throw new Error(`it returns to entry ${to}, which doesn't come before it`);
  const kept = Object.fromEntries(LASTING.map((field) => [field, state[field]]));
  const spawned = [...state.formerChildren, ...state.children];

  Object.assign(state, { summary: undefined, measured: undefined }, savepointOf(savepoint), kept);
  state.formerChildren = new Map(spawned.filter(([id]) => !state.children.has(id)));
  state.rewinding = undefined;
  if (!redo) stopOpenRun(state, seq);
}

/** Leaves an open run as a stop would: a resume goes on with it, and counts no crash. */
export function stopOpenRun(state: SessionState, seq: number): void {
  const run = openRunOf(state);
  if (!run) return;
  run.suspension = { seq };
  run.processes = [];
}
