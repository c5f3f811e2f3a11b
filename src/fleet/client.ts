// The fleet's client: starts, resumes and stops runs on Temporal workers.

import { agentInternals } from '../api/agent.ts';
import { checkCallOptions, readTask } from '../api/check-options.ts';
import type { Agent, ResumeOptions, Run, RunOptions } from '../api/options.ts';
import { PendingStarts, startedRun } from '../api/run.ts';
import { openInvocation, withInvocation } from '../api/services.ts';
import { newSessionName } from '../api/session-name.ts';
import { checkMessage } from '../api/steer.ts';
import { withStoredGuards } from '../api/stored-guards.ts';
import { BelayError, checkOptionsOf } from '../core/errors.ts';
import type { Notice } from '../core/ports/inbox.ts';
import type { Owner, Store } from '../core/ports/store.ts';
import type { Inspection, RunResult } from '../core/run-events.ts';
import { runOf } from '../core/state.ts';
import type { Invocation } from '../runtime/config.ts';
import { userMessage } from '../runtime/inbox.ts';
import { resumeRun, startRun } from '../runtime/lifecycle.ts';
import { inspectSession, watchSession } from '../runtime/resume/inspect.ts';
import type { OpenTree } from '../runtime/tree.ts';
import { checkIsKnownRoot, checkSessionId } from '../session/read-tree.ts';
import { canonicalJson } from '../util/json.ts';
import { connectTemporal, TEMPORAL_OPTIONS, type TemporalOptions } from './connection.ts';
import { stampFolder } from './folder.ts';
import { followFleet, pollUntil, signalAll } from './follow.ts';
import { FleetView } from './view.ts';

// The library's own shape, with the driving done by workers. Starting and resuming are checked and journaled here, by
// the code that does it on one machine; only then is Temporal told, with the session's id.

/** A context can't travel to a worker, which makes its own. */
type Remote<Options> = Omit<Options, 'context'>;

export interface Fleet<Output = unknown> {
  run(task: string, options?: Remote<RunOptions>): Run<Output>;
  /** Given no word for a run that is under way, it makes sure that the workers know of it, and follows it. */
  resume(session: string, options?: Remote<ResumeOptions>): Run<Output>;
  /** `resume` with `approve`: these ids, or without them `true`. */
  approve(session: string, calls?: readonly string[]): Run<Output>;
  /** All that the session has done, then what it does, until it comes to rest. Changes nothing. */
  events(session: string): Run<Output>;
  inspect(session: string, options?: Remote<ResumeOptions>): Promise<Inspection>;
  watch(session: string, options?: Remote<ResumeOptions>): AsyncIterable<Inspection>;
  /** Gives a run that is under way a message. Resolves once that is in the journal, and rejects if the run ends first. */
  send(session: string, text: string): Promise<void>;
  /** Stops the run and its subagents, which can be resumed. Resolves once they have stopped. */
  stop(session: string): Promise<void>;
  /** The runs go on. Call it when none is being followed any more. */
  close(): Promise<void>;
}

export async function connect<Context, Output>(
  agent: Agent<Context, Output>,
  options: TemporalOptions,
): Promise<Fleet<Output>> {
  const { config, place } = agentInternals(agent);
  checkOptionsOf('connect', TEMPORAL_OPTIONS, options);
  const fleetConnection = await connectTemporal(place, options);
  const { taskQueue } = fleetConnection;
  const { inbox } = fleetConnection.store;
  const pendingStarts = new PendingStarts();

  async function open(
    given: ResumeOptions & { session?: string },
    emit: Invocation['emit'] = () => {},
  ): ReturnType<typeof openInvocation> {
    if (given.context !== undefined)
      throw new BelayError('usage', 'A context stays on its machine. Give startWorker one.');
    const kept = await withStoredGuards(place, config, given.session);
    const invocation = await openInvocation(place, { config: kept, context: undefined, signal: given.signal, emit });
    return {
      ...invocation,
      services: { ...invocation.services, store: ownedWhileUnderWay(invocation.services.store) },
    };
  }

  /** `begin` gives the result itself where there is nothing to hand over, as in a replay. */
  async function handOver(
    given: ResumeOptions & { session?: string },
    emit: Invocation['emit'],
    handedOver: () => void,
    begin: (invocation: Invocation) => Promise<RunResult>,
  ): Promise<RunResult> {
    let handed: OpenTree | undefined;
    async function handOff(tree: OpenTree): Promise<void> {
      const { deadline } = tree.settings;
      const deadlineAt = deadline && Date.now() + deadline * 1000;
      const folder = await stampFolder(runOf(tree.root).ownership.target);
      await inbox.post(tree.root.id, { kind: 'commission', taskQueue, deadlineAt, folder });
      handed = tree;
    }
    // In a setup of its own, so that tool servers are closed here before a worker starts them.
    const result = await withInvocation(open(given, emit), (invocation) => begin({ ...invocation, handOff }));
    handedOver();
    return handed ? accompany(given, emit, handed) : result;
  }

  async function accompany(
    given: ResumeOptions,
    emit: Invocation['emit'],
    tree: Pick<OpenTree, 'root' | 'sessions'>,
  ): Promise<RunResult> {
    await signalAll(fleetConnection, tree);
    return withInvocation(open(given, emit), (invocation) =>
      followFleet(invocation, fleetConnection, new FleetView(invocation.services.store, tree)),
    );
  }

  function withOutlook<T>(
    session: string,
    work: (fleetView: FleetView, invocation: Invocation) => Promise<T>,
  ): Promise<T> {
    return withInvocation(open({}), async (invocation) => {
      checkSessionId(session);
      const fleetView = await FleetView.read(invocation.services.store, session);
      checkIsKnownRoot(fleetView.root);
      return work(fleetView, invocation);
    });
  }

  const onceHandedOver: typeof withOutlook = (session, work) =>
    pendingStarts.settled(session).then(() => withOutlook(session, work));

  async function tell(fleetView: FleetView, notice: Notice, isHeard: () => boolean): Promise<void> {
    await inbox.post(fleetView.root.id, notice);
    await signalAll(fleetConnection, fleetView);
    await pollUntil(() => fleetView.refresh(), isHeard);
  }

  const resume: Fleet<Output>['resume'] = (session, given = {}) =>
    pendingStarts.start(session, async (emit, handedOver) => {
      checkCallOptions('resume', given);
      const hasWord = given.approve || given.deny || given.answer !== undefined;
      const fleetView = await withOutlook(session, async (seen) => seen);
      if (hasWord || !fleetView.isWithWorkers || fleetView.assignment?.taskQueue !== taskQueue) {
        return handOver({ ...given, session }, emit, handedOver, (invocation) => resumeRun(invocation, session, given));
      }
      const stored = runOf(fleetView.root).ownership.launch?.settings ?? null;
      if (config.launch && canonicalJson(config.launch.settings ?? null) !== canonicalJson(stored)) {
        const ways = 'Resume without those flags to follow it, stop it with Ctrl-C, and then give them.';
        throw new BelayError('refused', `Session ${session} is under way, so its settings can't change. ${ways}`);
      }
      handedOver();
      return accompany(given, emit, fleetView);
    });

  return {
    run(text, given = {}) {
      const session = given?.session ?? newSessionName();
      return pendingStarts.start(session, async (emit, handedOver) => {
        checkCallOptions('run', given);
        const task = await readTask(text, given.attachments);
        return handOver(given, emit, handedOver, (invocation) => startRun(invocation, session, task));
      });
    },
    resume,
    approve: (session, calls) => resume(session, { approve: calls ?? true }),
    events: (session) =>
      startedRun(session, (emit) =>
        withInvocation(open({}, emit), (invocation) => {
          checkSessionId(session);
          return followFleet(invocation, fleetConnection, new FleetView(invocation.services.store, session));
        }),
      ),
    async inspect(session, given = {}) {
      checkCallOptions('inspect', given);
      return withInvocation(open({ ...given, session }), (invocation) => inspectSession(invocation, session, given));
    },
    async *watch(session, given = {}) {
      checkCallOptions('watch', given);
      const invocation = await open({ ...given, session });
      try {
        yield* watchSession(invocation, session, given);
      } finally {
        await invocation.close();
      }
    },
    send: (session, text) =>
      onceHandedOver(session, async (fleetView, { services }) => {
        checkMessage(text);
        const queued = userMessage(text, services.redactor);
        const isDelivered = (): boolean => fleetView.root.delivered.has(queued.id);
        if (fleetView.isUnderWay) await tell(fleetView, queued, () => isDelivered() || !fleetView.isUnderWay);
        await inbox.withdraw(session, queued);
        if (isDelivered()) return;
        const ways = 'Start a new run in it, or resume a paused one with an answer.';
        throw new BelayError('refused', `No run of ${session} is under way, so the message was not delivered. ${ways}`);
      }),
    stop: (session) =>
      onceHandedOver(session, async (fleetView) => {
        if (fleetView.isUnderWay) await tell(fleetView, { kind: 'halt' }, () => fleetView.isIdle);
      }),
    close: fleetConnection.close,
  };
}

/**
 * A tree that waits in the queue, or sleeps out a back-off, has no lease. To a client of the fleet it is running all
 * the same: it isn't taken for a crashed one, and no new run can close it.
 */
function ownedWhileUnderWay(store: Store): Store {
  async function fleetOf(session: string): Promise<Owner | undefined> {
    if ((await store.inbox.read(session)).length === 0) return undefined;
    const { isWithWorkers, assignment } = await FleetView.read(store, session);
    return isWithWorkers ? { pid: 0, birth: '', host: `the task queue ${assignment?.taskQueue}` } : undefined;
  }

  return {
    ...store,
    owner: async (session) => (await store.owner(session)) ?? fleetOf(session),
    async acquire(session) {
      const lease = await store.acquire(session);
      if (!lease || !(await fleetOf(session))) return lease;
      await lease.release();
      return undefined;
    },
  };
}
