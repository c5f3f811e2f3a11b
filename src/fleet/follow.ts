// Follows a fleet run through the database, and reports its events until the workers have nothing left to do for it.

import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../core/errors.ts';
import type { RunResult } from '../core/run-events.ts';
import { isBusy } from '../core/session-tree.ts';
import { pendingPause } from '../policy/pauses.ts';
import { modelOfRun } from '../runtime/capture.ts';
import type { Invocation } from '../runtime/config.ts';
import { toRunResult } from '../runtime/result.ts';
import { EventQueue } from '../session/event-queue.ts';
import { eventReplayer } from '../session/projection.ts';
import { checkIsKnownRoot } from '../session/read-tree.ts';
import type { TemporalConnection } from './connection.ts';
import type { FleetView } from './view.ts';

const FASTEST_POLL_MS = 100;
/** However many runs a process follows, it asks the database no more often than this. */
const POLL_SHARE_MS = 10;

const UNSERVED_WARNING_MS = 10_000;

let followers = 0;

export async function pollUntil(refresh: () => Promise<void>, isDone: () => boolean | Promise<boolean>): Promise<void> {
  followers++;
  try {
    for (await refresh(); !(await isDone()); await refresh())
      await sleep(Math.max(FASTEST_POLL_MS, followers * POLL_SHARE_MS));
  } finally {
    followers--;
  }
}

/** Has a worker look at every agent of the tree that has an open run or a queued message. */
export async function signalAll(
  { signalWorkflow }: TemporalConnection,
  { root, sessions }: Pick<FleetView, 'root' | 'sessions'>,
): Promise<void> {
  const busy = [...sessions.values()].filter((state) => isBusy(sessions, state));
  await Promise.all(busy.map(({ id }) => signalWorkflow({ root: root.id, session: id })));
}

/** Emits the events of every entry that `view` hasn't read yet. The invocation's signal stops the tree. */
export async function followFleet(
  invocation: Invocation,
  connection: TemporalConnection,
  view: FleetView,
): Promise<RunResult> {
  const { root, sessions } = view;
  let isHalted = false;
  const warnIfUnserved = unservedWarner(invocation, view);
  const eventsOf = eventReplayer(sessions, (state) => modelOfRun(invocation.services, state));

  const queue = new EventQueue(sessions);

  await pollUntil(
    () => view.refresh(async (state, entry) => queue.add(await eventsOf(state, entry))),
    async () => {
      checkIsKnownRoot(root);
      const { isIdle } = view;
      for (const event of queue.take(isIdle)) invocation.emit(event);
      if (invocation.signal?.aborted && !isHalted) {
        isHalted = true;
        await connection.store.inbox.post(root.id, { kind: 'halt' });
        await signalAll(connection, view);
      }
      warnIfUnserved();
      return isIdle;
    },
  );
  const [refusal] = view.notices('refusal');
  if (refusal && !pendingPause(sessions)) throw new BelayError('refused', refusal.message);
  return toRunResult({ root, sessions, invocation });
}

/** Warns once if no worker takes the run, since a mistyped task queue has no other symptom. */
function unservedWarner({ emit }: Invocation, view: FleetView): () => void {
  const warnAt = Date.now() + UNSERVED_WARNING_MS;
  let isSettled = false;
  return () => {
    isSettled ||= view.unattended.length === 0;
    if (isSettled || Date.now() < warnAt) return;
    isSettled = true;
    const advice = `Check that one with this database serves the task queue ${view.assignment?.taskQueue}.`;
    emit({ type: 'warning', message: `No worker has taken the run yet. ${advice}` });
  };
}
