// Lists and reads stored sessions for the front ends.

import { type StoreLocation, withServices } from '../api/services.ts';
import { BelayError } from '../core/errors.ts';
import type { Entry, RunOwnership } from '../core/events.ts';
import { type Decisions, decisionsOn, type PauseRequest } from '../core/outcome.ts';
import type { Store } from '../core/ports/store.ts';
import { runOf } from '../core/state.ts';
import { NO_USAGE } from '../core/usage.ts';
import { pendingRequests } from '../policy/pauses.ts';
import { type AuditRow, auditOf } from '../session/audit.ts';
import { checkIsKnownRoot, checkSessionId, readTreeSummary, unknownSession } from '../session/read-tree.ts';
import { type SessionSummary, summarize } from '../session/summary.ts';

export type { StoreLocation };

/** What the journals say of a session, or why they can't be read. */
export interface StoredRow extends Pick<SessionSummary, 'session' | 'runs' | 'steps' | 'usage' | 'task' | 'updatedAt'> {
  state: SessionSummary['state'] | 'unreadable';
  problem?: string;
}

export async function hasSession(place: StoreLocation, session: string): Promise<boolean> {
  checkSessionId(session);
  return withServices(place, async ({ store }) => (await store.sessions()).includes(session));
}

/** What the session's last run was started or resumed with. */
export function readRunOwnership(place: StoreLocation, session: string): Promise<RunOwnership> {
  return withServices(place, async ({ store }) => {
    const { root } = await readTreeSummary(store, session);
    checkIsKnownRoot(root);
    return runOf(root).ownership;
  });
}

/** The folder that a fork works in. Undefined for any other session. */
export function readForkFolder(place: StoreLocation, session: string): Promise<string | undefined> {
  return withServices(place, async ({ store }) => {
    const { root } = await readTreeSummary(store, session);
    return root.forkedFrom && runOf(root).ownership.target?.location;
  });
}

/** Turns `approve: true` or `deny: true` into the ids of the calls that are waiting now. */
export async function resolveDecisions(place: StoreLocation, session: string, given: Decisions): Promise<Decisions> {
  if (!given.approve && !given.deny) return given;
  return decisionsOn(await readPendingRequest(place, session), given);
}

export async function readPendingRequest(place: StoreLocation, session: string): Promise<PauseRequest | undefined> {
  return (await readPendingRequests(place, session))[0];
}

export async function readPendingRequests(place: StoreLocation, session: string): Promise<PauseRequest[]> {
  const { sessions } = await withServices(place, ({ store }) => readTreeSummary(store, session));
  return pendingRequests(sessions);
}

export function readLog(place: StoreLocation, session: string): Promise<Entry[]> {
  return withServices(place, async ({ store }) => {
    const { entries } = await store.read(session);
    if (entries.length === 0) throw unknownSession(session);
    return entries;
  });
}

export function readAudit(place: StoreLocation, session: string): Promise<AuditRow[]> {
  return withServices(place, ({ store }) => auditOf(store, session));
}

/** Undefined for a subagent, and for a session that has no run. */
export function readSession(place: StoreLocation, session: string): Promise<StoredRow | undefined> {
  return withServices(place, async ({ store }) => (await readStoredTree(store, session))?.row);
}

/** Newest first. Unlike `listSessions` it reads every journal, and so finds any damage. */
export async function listTrees(store: Store): Promise<ListedTree[]> {
  const trees: ListedTree[] = [];
  for (const session of await store.sessions()) {
    const tree = await readStoredTree(store, session);
    if (tree) trees.push(tree);
  }
  return trees.sort((a, b) => b.row.updatedAt - a.row.updatedAt);
}

export interface ListedTree {
  row: StoredRow;
  /** The last sequence number of each journal in the tree, starting with the root's. */
  members: Map<string, number>;
}

/** Undefined for a subagent. */
async function readStoredTree(store: Store, session: string): Promise<ListedTree | undefined> {
  try {
    const tree = await readTreeSummary(store, session);
    const summary = summarize(tree);
    if (!summary) return undefined;
    const row = { ...summary, state: (await store.owner(session)) ? 'running' : summary.state };
    return { row, members: new Map([...tree.sessions.values()].map(({ id, seq }) => [id, seq])) };
  } catch (error) {
    if (!(error instanceof BelayError)) throw error;
    const unknown = { runs: 0, steps: 0, usage: NO_USAGE, task: '', updatedAt: 0 };
    return { row: { session, state: 'unreadable', ...unknown, problem: error.message }, members: new Map() };
  }
}
