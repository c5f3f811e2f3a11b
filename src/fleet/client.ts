// The library's own shape, with the driving done by workers. Starting and resuming are checked and journaled here, by
// the code that does it on one machine; only then is Temporal told, with the session's id.
import { randomUUID } from 'node:crypto';
import { partsOf } from '../api/agent.ts';
import { checkCallOptions } from '../api/check-options.ts';
import { withKeptGuards } from '../api/kept-guards.ts';
import type { ResumeOptions, RunOptions } from '../api/options.ts';
import { startedRun } from '../api/run.ts';
import { newSessionName } from '../api/session-name.ts';
import { readTask } from '../api/task.ts';
import type { Agent, Run } from '../api/types.ts';
import { openSetup, withSetup } from '../api/world.ts';
import { BelayError } from '../core/errors.ts';
import { canonicalJson } from '../core/json.ts';
import { checkOptionsOf } from '../core/options.ts';
import { sanitize } from '../core/redaction.ts';
import type { Inspection, RunResult } from '../core/run-events.ts';
import { emptyState, runOf } from '../core/state.ts';
import { checkIsKnownRoot, checkSessionId } from '../runtime/family.ts';
import { resumeRun, startRun } from '../runtime/lifecycle.ts';
import { inspect } from '../runtime/resume/inspect.ts';
import { watch } from '../runtime/resume/watch.ts';
import type { Setup } from '../runtime/setup.ts';
import type { Tree } from '../runtime/tree.ts';
import { Departures } from './departures.ts';
import { stampFolder } from './folder.ts';
import { follow, pollUntil, summonAll } from './follow.ts';
import { LINK_OPTIONS, openLink, type TemporalOptions } from './link.ts';
import { type Notice, post, topicOf } from './notices.ts';
import { Outlook } from './outlook.ts';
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
  const { blueprint, place } = partsOf(agent);
  checkOptionsOf('connect', LINK_OPTIONS, options);
  const link = await openLink(place, options);
  const { board, taskQueue } = link;
  const departures = new Departures();

  async function open(
    given: ResumeOptions & { session?: string },
    emit: Setup['emit'] = () => {},
  ): ReturnType<typeof openSetup> {
    if (given.context !== undefined)
      throw new BelayError('usage', 'A context stays on its machine. Give startWorker one.');
    const kept = await withKeptGuards(place, blueprint, given.session);
    const setup = await openSetup(place, { blueprint: kept, context: undefined, signal: given.signal, emit });
    return { ...setup, world: { ...setup.world, store: ownedWhileUnderWay(setup.world.store, board) } };
  }

  /** `begin` gives the result itself where there is nothing to hand over, as in a replay. */
  async function handOver(
    given: ResumeOptions & { session?: string },
    emit: Setup['emit'],
    handedOver: () => void,
    begin: (setup: Setup) => Promise<RunResult>,
  ): Promise<RunResult> {
    let handed: Tree | undefined;
    async function handOff(tree: Tree): Promise<void> {
      const { deadline } = tree.settings;
      const deadlineAt = deadline && Date.now() + deadline * 1000;
      const folder = await stampFolder(runOf(tree.root).takeover.target);
      await post(board, tree.root.id, { kind: 'commission', taskQueue, deadlineAt, folder });
      handed = tree;
    }
    // In a setup of its own, so that tool servers are closed here before a worker starts them.
    const result = await withSetup(open(given, emit), (setup) => begin({ ...setup, handOff }));
    handedOver();
    return handed ? accompany(given, emit, handed) : result;
  }

  async function accompany(
    given: ResumeOptions,
    emit: Setup['emit'],
    tree: Pick<Tree, 'root' | 'family'>,
  ): Promise<RunResult> {
    await summonAll(link, tree);
    return withSetup(open(given, emit), (setup) => follow(setup, link, new Outlook(setup.world.store, board, tree)));
  }

  function withOutlook<T>(session: string, work: (outlook: Outlook, setup: Setup) => Promise<T>): Promise<T> {
    return withSetup(open({}), async (setup) => {
      checkSessionId(session);
      const outlook = await Outlook.read(setup.world.store, board, session);
      checkIsKnownRoot(outlook.root);
      return work(outlook, setup);
    });
  }

  const onceHandedOver: typeof withOutlook = (session, work) =>
    departures.settled(session).then(() => withOutlook(session, work));

  async function tell(outlook: Outlook, notice: Notice, isHeard: () => boolean): Promise<void> {
    await post(board, outlook.root.id, notice);
    await summonAll(link, outlook);
    await pollUntil(() => outlook.refresh(), isHeard);
  }

  const resume: Fleet<Output>['resume'] = (session, given = {}) =>
    departures.start(session, async (emit, handedOver) => {
      checkCallOptions('resume', given);
      const hasWord = given.approve || given.deny || given.answer !== undefined;
      const outlook = await withOutlook(session, async (seen) => seen);
      if (hasWord || !outlook.isWithWorkers || outlook.commission?.taskQueue !== taskQueue) {
        return handOver({ ...given, session }, emit, handedOver, (setup) => resumeRun(setup, session, given));
      }
      const stored = runOf(outlook.root).takeover.launch?.settings ?? null;
      if (blueprint.launch && canonicalJson(blueprint.launch.settings ?? null) !== canonicalJson(stored)) {
        const ways = 'Resume without those flags to follow it, stop it with Ctrl-C, and then give them.';
        throw new BelayError('refused', `Session ${session} is under way, so its settings can't change. ${ways}`);
      }
      handedOver();
      return accompany(given, emit, outlook);
    });

  return {
    run(text, given = {}) {
      const session = given?.session ?? newSessionName();
      return departures.start(session, async (emit, handedOver) => {
        checkCallOptions('run', given);
        const task = await readTask(text, given.attachments);
        return handOver(given, emit, handedOver, (setup) => startRun(setup, session, task));
      });
    },
    resume,
    approve: (session, calls) => resume(session, { approve: calls ?? true }),
    events: (session) =>
      startedRun(session, (emit) =>
        withSetup(open({}, emit), (setup) => {
          checkSessionId(session);
          const root = emptyState(session);
          return follow(
            setup,
            link,
            new Outlook(setup.world.store, board, { root, family: new Map([[session, root]]) }),
          );
        }),
      ),
    async inspect(session, given = {}) {
      checkCallOptions('inspect', given);
      return withSetup(open({ ...given, session }), (setup) => inspect(setup, session, given));
    },
    async *watch(session, given = {}) {
      checkCallOptions('watch', given);
      const setup = await open({ ...given, session });
      try {
        yield* watch(setup, session, given);
      } finally {
        await setup.close();
      }
    },
    send: (session, message) =>
      onceHandedOver(session, async (outlook, { world }) => {
        const { text } = await readTask(message);
        const letter = { kind: 'letter', id: randomUUID(), text: sanitize(text, world.redactor) } as const;
        const isDelivered = (): boolean => outlook.root.delivered.has(letter.id);
        if (outlook.isUnderWay) await tell(outlook, letter, () => isDelivered() || !outlook.isUnderWay);
        await board.withdraw(session, topicOf(letter));
        if (isDelivered()) return;
        const ways = 'Start a new run in it, or resume a paused one with an answer.';
        throw new BelayError('refused', `No run of ${session} is under way, so the message was not delivered. ${ways}`);
      }),
    stop: (session) =>
      onceHandedOver(session, async (outlook) => {
        if (outlook.isUnderWay) await tell(outlook, { kind: 'halt' }, () => outlook.isAtRest);
      }),
    close: link.close,
  };
}
