// Lists the sessions of an agent's store.

import type { Store } from '../core/ports/store.ts';
import { SummaryList } from '../session/summary-list.ts';
import type { ListedSession, SessionFilter } from './options.ts';
import { isQueuedOnFleet } from './steer.ts';

/** Newest first, without subagents. */
export async function findSessions(store: Store, { state }: SessionFilter): Promise<ListedSession[]> {
  const rows: ListedSession[] = [];
  for (const listed of await new SummaryList(store).list()) {
    if ('problem' in listed) {
      const { session, problem: message } = listed;
      rows.push({ session, state: 'unreadable', reason: null, message, title: '', updatedAt: 0 });
      continue;
    }
    const { session, state, reason, message, title, updatedAt } = listed.summary;
    const isRunning = listed.isOwned || (state === 'interrupted' && (await isQueuedOnFleet(store, session)));
    const status = isRunning ? { state: 'running' as const, reason: null, message: null } : { state, reason, message };
    rows.push({ session, ...status, title, updatedAt });
  }
  const wanted = state === undefined ? undefined : [state].flat();
  return rows.filter((row) => wanted?.includes(row.state) ?? true).sort((a, b) => b.updatedAt - a.updatedAt);
}
