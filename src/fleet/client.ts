// The fleet's client: the library's agent, with Temporal workers driving the runs. A start or a resume is checked and
// journaled here, by the same code as on one machine. Only then is Temporal told, and only of the session's id.

import { agentInternals } from '../api/agent.ts';
import { checkCallOptions, readTask } from '../api/check-options.ts';
import type { Agent, ResumeOptions, Run, RunOptions } from '../api/options.ts';
import { followedRun, PendingStarts } from '../api/run.ts';
import { openInvocation, withInvocation } from '../api/services.ts';
import { newSessionName } from '../api/session-name.ts';
import { checkMessage, hasOpenRun, postMessage } from '../api/steer.ts';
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

/** A context can't travel to a worker, which makes its own. */
type Remote<Options> = Omit<Options, 'context'>;

export interface Fleet<Output = unknown> extends Pick<Agent<unknown, Output>, 'sessions' | 'events'> {
  run(task: string, options?: Remote<RunOptions>): Run<Output>;
  /** If the run is in progress and no decision is given, this signals the workers again and follows the run. */
  resume(session: string, options?: Remote<ResumeOptions>): Run<Output>;
  /** `resume` with `approve`: these ids, or without them `true`. */
  approve(session: string, calls?: readonly string[]): Run<Output>;
  inspect(session: string, options?: Remote<ResumeOptions>): Promise<Inspection>;
  watch(session: string, options?: Remote<ResumeOptions>): AsyncIterable<Inspection>;
  /** Gives an open run a message. A run under way has it in its journal by then. Rejects if the run has ended. */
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
  const connection = await connectTemporal(place, options);
  const { taskQueue } = connection;
  const { inbox } = connection.store;
  const pendingStarts = new PendingStarts();

  async function open(
    given: ResumeOptions & { session?: string },
    emit: Invocation['emit'] = () => {},
  ): ReturnType<typeof openInvocation> {
    if (given.context !== undefined)
      throw new BelayError('usage', 'A context stays on its machine. Give startWorker one.');
    const guarded = await withStoredGuards(place, config, given.session);
    const invocation = await openInvocation(place, { config: guarded, context: undefined, signal: given.signal, emit });
    return {
      ...invocation,
      services: { ...invocation.services, store: ownedWhileUnderWay(invocation.services.store) },
    };
  }

  /** Starts or resumes with `begin`, then follows the workers. With nothing to hand over, `begin`'s result is final. */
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
    // In an invocation of its own, so that this process closes its tool servers before a worker starts them.
    const result = await withInvocation(open(given, emit), (invocation) => begin({ ...invocation, handOff }));
    handedOver();
    return handed ? follow(given, emit, handed) : result;
  }

  async function follow(
    given: ResumeOptions,
    emit: Invocation['emit'],
    tree: Pick<OpenTree, 'root' | 'sessions'>,
  ): Promise<RunResult> {
    await signalAll(connection, tree);
    return withInvocation(open(given, emit), (invocation) =>
      followFleet(invocation, connection, new FleetView(invocation.services.store, tree)),
    );
  }

  function withView<T>(session: string, work: (view: FleetView, invocation: Invocation) => Promise<T>): Promise<T> {
    return withInvocation(open({}), async (invocation) => {
      checkSessionId(session);
      const view = await FleetView.read(invocation.services.store, session);
      checkIsKnownRoot(view.root);
      return work(view, invocation);
    });
  }

  const withViewOnceStarted: typeof withView = (session, work) =>
    pendingStarts.settled(session).then(() => withView(session, work));

  async function postAndWait(view: FleetView, notice: Notice, isHandled: () => boolean): Promise<void> {
    await inbox.post(view.root.id, notice);
    await signalAll(connection, view);
    await pollUntil(() => view.refresh(), isHandled);
  }

  const resume: Fleet<Output>['resume'] = (session, given = {}) =>
    pendingStarts.start(session, async (emit, handedOver) => {
      checkCallOptions('resume', given);
      const hasDecision = given.approve || given.deny || given.answer !== undefined;
      const view = await withView(session, async (seen) => seen);
      if (hasDecision || !view.isWithWorkers || view.assignment?.taskQueue !== taskQueue) {
        return handOver({ ...given, session }, emit, handedOver, (invocation) => resumeRun(invocation, session, given));
      }
      const stored = runOf(view.root).ownership.launch?.settings ?? null;
      if (config.launch && canonicalJson(config.launch.settings ?? null) !== canonicalJson(stored)) {
        const ways = 'Resume without those flags to follow it, stop it with Ctrl-C, and then give them.';
        throw new BelayError('refused', `Session ${session} is under way, so its settings can't change. ${ways}`);
      }
      handedOver();
      return follow(given, emit, view);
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
    sessions: agent.sessions,
    events: (session, given) =>
      followedRun(session, async function* () {
        await pendingStarts.settled(session);
        yield* agent.events(session, given);
      }),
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
      withViewOnceStarted(session, async (view, { services }) => {
        checkMessage(text);
        const queued = userMessage(text, services.redactor);
        const isDelivered = (): boolean => view.root.delivered.has(queued.id);
        if (view.isUnderWay) await postAndWait(view, queued, () => isDelivered() || !view.isUnderWay);
        // Withdrawn first, so that a message which is refused below isn't left for a later run.
        if (isDelivered() || !hasOpenRun(view)) await inbox.withdraw(session, queued);
        if (isDelivered()) return;
        await postMessage(services, session, queued);
        // Someone may have resumed the run meanwhile, and its workflow may be asleep.
        await view.refresh();
        if (view.isUnderWay) await signalAll(connection, view);
      }),
    stop: (session) =>
      withViewOnceStarted(session, async (view) => {
        if (view.isUnderWay) await postAndWait(view, { kind: 'halt' }, () => view.isIdle);
      }),
    close: connection.close,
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
