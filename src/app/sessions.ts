// Lists and reads stored sessions for the front ends.

import { type StoreLocation, withServices } from '../api/services.ts';
import { BelayError } from '../core/errors.ts';
import type { Entry, RunOwnership } from '../core/events.ts';
import { type Decisions, decisionsOn, type PauseRequest } from '../core/outcome.ts';
import type { Store } from '../core/ports/store.ts';
import type { Inspection } from '../core/run-events.ts';
import { totalsOfTree, treeStateOf } from '../core/session-tree.ts';
import { runOf } from '../core/state.ts';
import { NO_USAGE, type Usage } from '../core/usage.ts';
import { pendingPause } from '../policy/pauses.ts';
import { type AuditRow, auditOf } from '../session/audit.ts';
import { checkIsKnownRoot, checkSessionId, readTreeSummary, unknownSession } from '../session/read-tree.ts';
import { oneLine } from '../util/text.ts';

export type { StoreLocation };

export interface SessionRow {
  session: string;
  state: Inspection['state'] | 'unreadable';
  runs: number;
  /** Steps and usage cover every run, and the subagents. */
  steps: number;
  usage: Usage;
  task: string;
  updatedAt: number;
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
  const { sessions } = await withServices(place, ({ store }) => readTreeSummary(store, session));
  return pendingPause(sessions)?.pause.request;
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

/** Newest first, without subagents. */
export function listSessions(place: StoreLocation): Promise<SessionRow[]> {
  return withServices(place, async ({ store }) => (await listTrees(store)).map(({ row }) => row));
}

/** Undefined for a subagent, and for a session that has no run. */
export function readSession(place: StoreLocation, session: string): Promise<SessionRow | undefined> {
  return withServices(place, async ({ store }) => (await readStoredTree(store, session))?.row);
}

/** Newest first. */
export async function listTrees(store: Store): Promise<ListedTree[]> {
  const trees: ListedTree[] = [];
  for (const session of await store.sessions()) {
    const tree = await readStoredTree(store, session);
    if (tree) trees.push(tree);
  }
  return trees.sort((a, b) => b.row.updatedAt - a.row.updatedAt);
}

export interface ListedTree {
  row: SessionRow;
  /** The last sequence number of each journal in the tree, starting with the root's. */
  members: Map<string, number>;
}

/** Undefined for a subagent. */
export async function readStoredTree(store: Store, session: string): Promise<ListedTree | undefined> {
  try {
    const { root, sessions } = await readTreeSummary(store, session);
    if (root.lineage || root.runs.length === 0) return undefined;
    const states = [...sessions.values()];
    const { task } = runOf(root);
    const row: SessionRow = {
      session,
      state: (await store.owner(session)) ? 'running' : treeStateOf(sessions, root),
      runs: root.runs.length,
      ...totalsOfTree(states),
      task: oneLine(root.runs[task - 1]?.input.text ?? '', 200),
      updatedAt: states.reduce((latest, state) => Math.max(latest, state.updatedAt), 0),
    };
    return { row, members: new Map(states.map(({ id, seq }) => [id, seq])) };
  } catch (error) {
    if (!(error instanceof BelayError)) throw error;
    const unknown = { runs: 0, steps: 0, usage: NO_USAGE, task: '', updatedAt: 0 };
    return { row: { session, state: 'unreadable', ...unknown, problem: error.message }, members: new Map() };
  }
}
