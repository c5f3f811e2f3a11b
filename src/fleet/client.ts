// The library's own shape, with the driving done by workers. Starting and resuming are checked and journaled here, by
// the code that does it on one machine; only then is Temporal told, with the session's id.
import { randomUUID } from 'node:crypto';
import { agentInternals } from '../api/agent.ts';
import { checkCallOptions } from '../api/check-options.ts';
import { withStoredGuards } from '../api/kept-guards.ts';
import type { ResumeOptions, RunOptions } from '../api/options.ts';
import { startedRun } from '../api/run.ts';
import { newSessionName } from '../api/session-name.ts';
import { readTask } from '../api/task.ts';
import type { Agent, Run } from '../api/types.ts';
import { openInvocation, withInvocation } from '../api/world.ts';
import { BelayError } from '../core/errors.ts';
import { canonicalJson } from '../core/json.ts';
import { checkOptionsOf } from '../core/options.ts';
import { sanitize } from '../core/redaction.ts';
import type { Inspection, RunResult } from '../core/run-events.ts';
import { emptyState, runOf } from '../core/state.ts';
import { checkIsKnownRoot, checkSessionId } from '../runtime/family.ts';
import { resumeRun, startRun } from '../runtime/lifecycle.ts';
import { inspectSession } from '../runtime/resume/inspect.ts';
import { watchSession } from '../runtime/resume/watch.ts';
import type { Invocation } from '../runtime/setup.ts';
import type { OpenTree } from '../runtime/tree.ts';
import { PendingStarts } from './departures.ts';
import { stampFolder } from './folder.ts';
import { followFleet, pollUntil, signalAll } from './follow.ts';
import { connectTemporal, TEMPORAL_OPTIONS, type TemporalOptions } from './link.ts';
import { type Notice, postNotice, topicOf } from './notices.ts';
import { FleetView } from './outlook.ts';
import { ownedWhileUnderWay } from './ownership.ts';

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
  const { board, taskQueue } = fleetConnection;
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
      services: { ...invocation.services, store: ownedWhileUnderWay(invocation.services.store, board) },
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
      await postNotice(board, tree.root.id, { kind: 'commission', taskQueue, deadlineAt, folder });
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
      followFleet(invocation, fleetConnection, new FleetView(invocation.services.store, board, tree)),
    );
  }

  function withOutlook<T>(
    session: string,
    work: (fleetView: FleetView, invocation: Invocation) => Promise<T>,
  ): Promise<T> {
    return withInvocation(open({}), async (invocation) => {
      checkSessionId(session);
      const fleetView = await FleetView.read(invocation.services.store, board, session);
      checkIsKnownRoot(fleetView.root);
      return work(fleetView, invocation);
    });
  }

  const onceHandedOver: typeof withOutlook = (session, work) =>
    pendingStarts.settled(session).then(() => withOutlook(session, work));

  async function tell(fleetView: FleetView, notice: Notice, isHeard: () => boolean): Promise<void> {
    await postNotice(board, fleetView.root.id, notice);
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
          const root = emptyState(session);
          return followFleet(
            invocation,
            fleetConnection,
            new FleetView(invocation.services.store, board, { root, sessions: new Map([[session, root]]) }),
          );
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
    send: (session, message) =>
      onceHandedOver(session, async (fleetView, { services }) => {
        const { text } = await readTask(message);
        const queued = { kind: 'letter', id: randomUUID(), text: sanitize(text, services.redactor) } as const;
        const isDelivered = (): boolean => fleetView.root.delivered.has(queued.id);
        if (fleetView.isUnderWay) await tell(fleetView, queued, () => isDelivered() || !fleetView.isUnderWay);
        await board.withdraw(session, topicOf(queued));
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
