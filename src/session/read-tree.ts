// Reads the journals of a session and of its subagents, and takes no lock.
import { BelayError } from '../core/errors.ts';
import type { Entry } from '../core/events.ts';
import { applyEntry } from '../core/fold.ts';
import { SESSION_ID } from '../core/limits.ts';
import type { Store } from '../core/ports/store.ts';
import { emptyState, type SessionState } from '../core/state.ts';
import { withoutPasswords } from '../core/store-choice.ts';
import { oneLine, pluralize } from '../util/text.ts';
import { readStateCache, writeStateCache } from './state-cache.ts';

export interface StoredSessionTree {
  root: SessionState;
  sessions: Map<string, SessionState>;
  warnings: string[];
}

type Observer = (state: SessionState, entry: Entry) => void;

const PAGE_ENTRIES = 500;

/** `observe` sees each entry before it is applied. An unknown session has no runs. */
export function readSessionTree(store: Store, session: string, observe?: Observer): Promise<StoredSessionTree> {
  return foldFamily(store, session, async () => undefined, observe);
}

/** Quicker for a long session. It says where each agent stands, but lacks what earlier steps said and saw. */
export function readTreeSummary(store: Store, session: string): Promise<StoredSessionTree> {
  return foldFamily(store, session, (id) => readStateCache(store, id));
}

/** From what is stored, not from the owner's state, so that it vouches only for entries that can be read. */
export async function advanceStateCache(store: Store, session: string): Promise<void> {
  const state = (await readStateCache(store, session)) ?? emptyState(session);
  await foldJournal(store, state, undefined);
  await writeStateCache(store, state);
}

async function foldFamily(
  store: Store,
  session: string,
  headStartOf: (session: string) => Promise<SessionState | undefined>,
  observe?: Observer,
): Promise<StoredSessionTree> {
  checkSessionId(session);
  const root = (await headStartOf(session)) ?? emptyState(session);
  const sessions = new Map([[session, root]]);
  const warnings: string[] = [];
  for (const state of sessions.values()) {
    const tornBytes = await foldJournal(store, state, observe);
    if (tornBytes > 0) {
      const torn = `The journal of ${state.id} ends in a torn write (${pluralize(tornBytes, 'byte')}), which nothing acted on.`;
      warnings.push(`${torn} It is repaired when the run goes on.`);
    }
    for (const [id, lineage] of state.children) sessions.set(id, (await headStartOf(id)) ?? emptyState(id, lineage));
  }
  return { root, sessions, warnings };
}

/** A page at a time, so that what compaction drops is never in memory all at once. Gives the bytes of a torn end. */
async function foldJournal(store: Store, state: SessionState, observe: Observer | undefined): Promise<number> {
  for (;;) {
    const { entries, tornBytes } = await store.read(state.id, state.seq, PAGE_ENTRIES);
    for (const entry of entries) {
      observe?.(state, entry);
      applyEntry(state, entry);
    }
    if (entries.length < PAGE_ENTRIES) return tornBytes;
  }
}

export function checkSessionId(session: string): void {
  if (typeof session === 'string' && SESSION_ID.test(session)) return;
  const shown = oneLine(withoutPasswords(String(session)), 40);
  throw new BelayError('usage', `"${shown}" is no session id. Use 1 to 100 letters, digits, "_" or "-".`);
}

export function unknownSession(session: string): BelayError {
  return new BelayError('usage', `There is no session called ${session}. "belay sessions" lists them.`);
}

/** A subagent is run, resumed and undone with its whole tree. */
export function checkIsRoot({ id, lineage }: SessionState): void {
  if (lineage) {
    throw new BelayError('usage', `Session ${id} is a subagent. Use the session of its tree, ${lineage.root}.`);
  }
}

export function checkIsKnownRoot(state: SessionState): void {
  if (state.runs.length === 0) throw unknownSession(state.id);
  checkIsRoot(state);
}
