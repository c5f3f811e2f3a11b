// A session's events as any process can read them from the journals: the past ones, then new ones as they are written.

import { BelayError } from '../core/errors.ts';
import { noticesOfKind } from '../core/ports/inbox.ts';
import type { RunEvent } from '../core/run-events.ts';
import { revisionOf, treeStateOf } from '../core/session-tree.ts';
import { pendingPause } from '../policy/pauses.ts';
import { modelOfRun } from '../runtime/capture.ts';
import type { Invocation } from '../runtime/config.ts';
import { toRunResult } from '../runtime/result.ts';
import { EventQueue } from '../session/event-queue.ts';
import { eventReplayer, isSameEntry, type JournalEvent } from '../session/projection.ts';
import { checkIsKnownRoot, checkSessionId, TreeReader } from '../session/read-tree.ts';
import { hasOwner, isQueuedOnFleet } from './steer.ts';

const FASTEST_POLL_MS = 100;
/** However many sessions a process follows, it polls the store no more often than this. */
const POLL_SHARE_MS = 2;

let followers = 0;

/** Ends with the result once no process has the run, or without one when the invocation's signal aborts. */
export async function* readEvents(invocation: Invocation, session: string, after = 0): AsyncGenerator<RunEvent> {
  const { services, signal = new AbortController().signal } = invocation;
  const { store } = services;
  checkSessionId(session);
  const tree = new TreeReader(store, session);
  const { root, sessions } = tree;
  const eventsOf = eventReplayer(sessions, (state) => modelOfRun(services, state));
  const queue = new EventQueue(sessions);
  const revision = (): number => revisionOf(sessions);
  const isRunning = async (): Promise<boolean> =>
    (await hasOwner(store, tree)) ||
    (treeStateOf(sessions, root) === 'interrupted' && (await isQueuedOnFleet(store, session)));

  const past: JournalEvent[] = [];
  let isOrdered = true;
  await tree.catchUp({
    async afterEntry(state, entry) {
      if (state.lineage && entry.order === undefined) isOrdered = false;
      past.push(...(await eventsOf(state, entry)));
    },
  });
  checkIsKnownRoot(root);
  queue.add(isOrdered ? past.filter(({ seq }) => seq > after) : unorderedEventsAfter(past, after));
  past.length = 0;
  yield* queue.take();
  followers++;
  try {
    while (!signal.aborted) {
      const [wasRunning, seen] = [await isRunning(), revision()];
      await tree.catchUp({ afterEntry: async (state, entry) => queue.add(await eventsOf(state, entry)) });
      const isOver = !wasRunning && revision() === seen;
      yield* queue.take(isOver);
      if (isOver) {
        const [refusal] = noticesOfKind(await store.inbox.read(session), 'refusal');
        if (refusal && !pendingPause(sessions)) throw new BelayError('refused', refusal.message);
        yield await toRunResult({ root, sessions, invocation });
        return;
      }
      const intervalMs = Math.max(FASTEST_POLL_MS, followers * POLL_SHARE_MS);
      if (wasRunning) await Promise.allSettled([services.sleep(intervalMs, signal)]);
    }
  } finally {
    followers--;
  }
}

/**
 * In format 1, each subagent numbered its entries by itself, so a later event can have an earlier `seq`, or the same.
 * Where that leaves doubt whether the client has had an event, it gets it again.
 */
function unorderedEventsAfter(events: JournalEvent[], after: number): JournalEvent[] {
  const named = events.filter(({ seq }) => seq === after);
  const mayBeLater = (event: JournalEvent): boolean =>
    named.some(({ agent, at }) => event.agent !== agent && (event.at > at || isSameEntry(event.seq, after)));
  return events.filter((event) => event.seq > after || mayBeLater(event));
}
