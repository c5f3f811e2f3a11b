// Follows a run that another process drives, through its journal.
import { setTimeout as sleep } from 'node:timers/promises';
import { openWithoutModel, type StoreLocation, withInvocation } from '../../api/services.ts';
import { BelayError } from '../../core/errors.ts';
import type { Pause, PendingCall } from '../../core/outcome.ts';
import { noticesOfKind } from '../../core/ports/inbox.ts';
import type { AgentEvent, RunResult } from '../../core/run-events.ts';
import { treeStateOf } from '../../core/session-tree.ts';
import { runOf } from '../../core/state.ts';
import { hasExpired, pendingPause, pendingRequests } from '../../policy/pauses.ts';
import { modelOfRun } from '../../runtime/capture.ts';
import { toRunResult } from '../../runtime/result.ts';
import { eventReplayer } from '../../session/projection.ts';
import { checkIsKnownRoot, readTreeSummary, TreeReader } from '../../session/read-tree.ts';
import { Queue } from './queue.ts';

const POLL_MS = 100;

interface Watcher {
  signal: AbortSignal;
  emit(event: AgentEvent): void;
  /** The run waits for its turn. Called once each time that it is queued. */
  onQueued(): void;
  /** Told again and again how many calls and questions wait for the user, of all agents. */
  onCount(waiting: number): void;
  /**
   * Called as soon as an agent waits for a decision on `calls`, even while others work. `overtaken` aborts if they
   * expire, or someone else answers. Resolving to false leaves them waiting.
   */
  onWaiting(pause: Pause, calls: PendingCall[], overtaken: AbortSignal): Promise<boolean>;
}

/** Emits the events of the latest task from its start, and resolves with its result. Undefined if `signal` aborted. */
export function followSession(place: StoreLocation, session: string, watcher: Watcher): Promise<RunResult | undefined> {
  return withInvocation(openWithoutModel(place, {}, undefined), async (invocation) => {
    const { services } = invocation;
    const { store } = services;
    const summary = await readTreeSummary(store, session);
    checkIsKnownRoot(summary.root);
    const { task } = runOf(summary.root);
    const queue = new Queue(place.home);
    const reader = new TreeReader(store, session);
    const { root, sessions } = reader;
    const eventsOf = eventReplayer(sessions, (state) => modelOfRun(services, state));
    const unanswered = new Set<string>();
    let wasQueued = false;

    async function isDriven(): Promise<boolean> {
      if (queue.find(place, session)) return true;
      for (const id of sessions.keys()) if (await store.owner(id)) return true;
      return false;
    }

    /** Returns whether a process has the run. It looks before and after the read, so that no start or end is missed. */
    async function catchUp(): Promise<boolean> {
      const wasDriven = await isDriven();
      await reader.catchUp({
        async afterEntry(state, entry) {
          if ((state.runs.at(-1)?.task ?? 0) < task) return;
          for (const event of await eventsOf(state, entry)) watcher.emit(event);
        },
      });
      watcher.onCount(pendingRequests(sessions).flatMap(({ calls }) => calls ?? []).length);
      return wasDriven || (await isDriven());
    }

    /** The calls that wait for the user, and can still be answered. */
    function waitingCalls(): PendingCall[] {
      const request = pendingPause(sessions)?.pause.request;
      return request?.calls && !hasExpired(request, services.now()) ? request.calls : [];
    }

    /** Asks about one agent's calls, and goes on following the others meanwhile. */
    async function offerWaiting(): Promise<void> {
      const pause = pendingPause(sessions)?.pause;
      const open = waitingCalls().filter(({ id }) => !unanswered.has(id));
      const calls = open.filter(({ agent }) => agent === open[0]?.agent);
      if (!pause || calls.length === 0) return;
      const overtaken = new AbortController();
      let isAsking = true;
      const watching = (async () => {
        while (isAsking) {
          await sleep(POLL_MS);
          await catchUp();
          const waiting = waitingCalls();
          if (!calls.every((call) => waiting.some(({ id }) => id === call.id))) return;
        }
      })().finally(() => overtaken.abort());
      const asking = watcher.onWaiting(pause, calls, overtaken.signal).finally(() => {
        isAsking = false;
      });
      const isLeft = asking.then((isAnswered) => !isAnswered && !overtaken.signal.aborted);
      if ((await Promise.all([isLeft, watching]))[0]) for (const { id } of calls) unanswered.add(id);
    }

    /** Notifications are sent after the journal is closed, so a detached run has nowhere to report that one failed. */
    async function warnOfUnsent(): Promise<void> {
      const outgoing = noticesOfKind(await store.inbox.read(session), 'outgoing');
      if (!outgoing.some(({ notification, sentTo }) => notification && sentTo)) return;
      const message = "A notification didn't arrive. A resume of the session sends it again, and says why if it fails.";
      watcher.emit({ type: 'warning', message });
    }

    while (!watcher.signal.aborted) {
      const isRunning = await catchUp();
      if (waitingCalls().some(({ id }) => !unanswered.has(id))) await offerWaiting();
      else if (isRunning) {
        const isQueued = queue.find(place, session)?.isQueued === true;
        if (isQueued && !wasQueued) watcher.onQueued();
        wasQueued = isQueued;
      } else if (treeStateOf(sessions, root) !== 'interrupted') {
        const result = await toRunResult({ root, sessions, invocation });
        await warnOfUnsent();
        return watcher.signal.aborted ? undefined : result;
      } else if (!(await store.inbox.read(session)).some(({ kind }) => kind === 'commission')) {
        // A run that is queued for a fleet's worker has no owner either, but has a `commission` notice in its inbox.
        const advice = `To go on: belay resume ${session} --detach`;
        throw new BelayError('refused', `The run of ${session} was interrupted, and no process has it. ${advice}`);
      }
      await sleep(POLL_MS);
    }
    return undefined;
  });
}
