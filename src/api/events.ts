// A session's events as any process can read them from the journals: the past ones, then new ones as they are written.

import { BelayError } from '../core/errors.ts';
import { noticesOfKind } from '../core/ports/inbox.ts';
import type { RunEvent } from '../core/run-events.ts';
import { revisionOf, treeStateOf } from '../core/session-tree.ts';
import { pendingPause } from '../policy/pauses.ts';
import { modelOfRun } from '../runtime/capture.ts';
import type { Invocation } from '../runtime/config.ts';
import { toRunResult } from '../runtime/result.ts';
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
  let unsent: JournalEvent[] = [];
  const catchUp = (): Promise<void> =>
    tree.catchUp({ afterEntry: async (state, entry) => void unsent.push(...(await eventsOf(state, entry))) });
  const revision = (): number => revisionOf(sessions);
  const isRunning = async (): Promise<boolean> =>
    (await hasOwner(store, tree)) ||
    (treeStateOf(sessions, root) === 'interrupted' && (await isQueuedOnFleet(store, session)));

  await catchUp();
  checkIsKnownRoot(root);
  unsent = eventsAfter(unsent, after);
  followers++;
  try {
    while (!signal.aborted) {
      const [wasRunning, seen] = [await isRunning(), revision()];
      // Journals are read one by one, so an event is sent only after a further read has found any that came before it.
      const settled = unsent.reduce((last, { seq }) => Math.max(last, seq), 0);
      await catchUp();
      const isOver = !wasRunning && revision() === seen;
      const isDue = ({ seq }: JournalEvent): boolean => sessions.size === 1 || seq <= settled;
      const due = unsent.filter(isDue).sort((a, b) => a.seq - b.seq);
      unsent = unsent.filter((event) => !isDue(event));
      yield* due;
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
 * Subagents on different workers number their entries without waiting for each other, so a later event can have an
 * earlier `seq`, or the same. Where that leaves doubt whether the client has had an event, it gets it again.
 */
function eventsAfter(events: JournalEvent[], after: number): JournalEvent[] {
  const named = events.filter(({ seq }) => seq === after);
  const mayBeLater = (event: JournalEvent): boolean =>
    named.some(({ agent, at }) => event.agent !== agent && (event.at > at || isSameEntry(event.seq, after)));
  return events.filter((event) => event.seq > after || mayBeLater(event));
}
