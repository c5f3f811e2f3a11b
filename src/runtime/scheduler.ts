// The local scheduler, which runs a whole tree of agents in this process. The fleet has its own, in fleet/scheduler.ts.
import { type Notice, noticesOfKind } from '../core/ports/inbox.ts';
import { parentOf } from '../core/session-tree.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { hasWork } from '../policy/decide.ts';
import { activeModel } from '../policy/recovery/strategy.ts';
import { SerialQueue } from '../util/queue.ts';
import { onAbort, type StopSignal, startTimer } from './abort.ts';
import { type AgentContext, RunContext, type Scheduler } from './context.ts';
import { drive } from './driver.ts';
import { suspendRun } from './end-run.ts';
import {
  deliverMessages,
  runsToStop,
  type StopConditions,
  stopFor,
  stopIfStranded,
  undeliveredMessages,
  wakesForUser,
  warnOfWaitingMessages,
} from './inbox.ts';
import { applyDecision } from './resume/while-running.ts';
import { wakeAgent, wakeForUser } from './start-run.ts';
import type { OpenTree } from './tree.ts';

/** One agent's driver, for as long as it runs. */
interface Driver {
  controller: AbortController;
  /** Settles once the agent has an open run. */
  opened: Promise<unknown>;
  done: Promise<void>;
}

/** Gives each agent that has something to do a driver, never two at once, until none has. */
export class Supervisor implements Scheduler {
  deadlineAt: number | undefined;
  readonly #tree: OpenTree;
  readonly #drivers = new Map<SessionState, Driver>();
  /** The stops so far. Those that arise in this process never go through the store. */
  readonly #stops: StopConditions & { notices: Notice[] };
  readonly #announcedRuns = new WeakSet<object>();
  readonly #prompts = new SerialQueue();
  readonly #listeners: (() => void)[] = [];
  #failure: { error: unknown } | undefined;
  #isDeciding = false;
  #promptsWaiting = 0;

  constructor(tree: OpenTree) {
    this.#tree = tree;
    this.#stops = { sessions: tree.sessions, notices: [], isPastDeadline: false };
  }

  /** Throws if an agent couldn't record how it ended. */
  async run(): Promise<void> {
    const { sessions, root, settings, invocation } = this.#tree;
    await this.#waitForTurn();
    this.deadlineAt = settings.deadline && invocation.services.now() + settings.deadline * 1000;
    for (const state of sessions.values()) void this.schedule(state);
    const unlisten = onAbort(invocation.signal, () => this.#halt());
    const timer = settings.deadline && startTimer(settings.deadline * 1000, () => this.#passDeadline());
    const watching = new AbortController();
    invocation.services.store.inbox.watch(root.id, (notices) => this.#onNotices(notices), watching.signal);
    while (this.#drivers.size > 0 || this.#isDeciding) await this.nextUpdate();
    watching.abort();
    unlisten();
    clearTimeout(timer);
    if (this.#failure) throw this.#failure.error;
    if (stopIfStranded(root, this.#stops)) await suspendRun(await this.agentFor(root), undefined);
    await warnOfWaitingMessages(invocation, root);
  }

  async agentFor(state: SessionState, signal = new AbortController().signal): Promise<RunContext> {
    return new RunContext(this.#tree, this, state, await this.#tree.resourcesOf(state), signal);
  }

  /** The root reads the inbox before each step, so that no message or stop has to wait for the next poll. */
  async mayProceed({ state, journal, signal, services }: AgentContext): Promise<boolean> {
    const { inbox } = services.store;
    const notices = state === this.#tree.root ? await inbox.read(state.id) : [];
    if (notices.some(({ kind }) => kind === 'halt')) this.#halt();
    this.#applyStop(state);
    if (!signal.aborted) await deliverMessages(inbox, journal, notices);
    return true;
  }

  async schedule(state: SessionState): Promise<void> {
    if (!this.#drivers.has(state) && !this.#failure && hasWork(this.#tree.sessions, state)) this.#startDriver(state);
    this.#notifyListeners();
    await Promise.allSettled([this.#drivers.get(state)?.opened]);
  }

  async stop(target: SessionState, stop: StopSignal): Promise<void> {
    await Promise.allSettled([this.#drivers.get(target)?.opened]);
    const stopping = runsToStop(this.#tree.sessions, target, stop).map(async ({ state, request }) => {
      this.#stops.notices.push(request);
      // A driver that was already pausing leaves the run open, and another then has to end it.
      while (!state.runs[request.run - 1]?.end && !this.#failure) {
        const driver = this.#drivers.get(state) ?? this.#startDriver(state);
        this.#applyStop(state);
        await driver.done;
      }
    });
    await Promise.all(stopping);
  }

  nextUpdate(): Promise<void> {
    return new Promise((resolve) => this.#listeners.push(resolve));
  }

  promptSerially<T>(ask: () => Promise<T>, signal: AbortSignal, following = 0): Promise<T> {
    const count = (change: number): void => {
      this.#promptsWaiting += change;
      this.#tree.invocation.config.onPromptsWaiting?.(this.#promptsWaiting);
    };
    count(1 + following);
    const answer = this.#prompts.run(() => {
      signal.throwIfAborted();
      return ask();
    });
    return answer.finally(() => count(-1 - following));
  }

  /** A detached run may have to queue. Messages wait in the inbox meanwhile, and a stop ends the wait. */
  async #waitForTurn(): Promise<void> {
    const { root, invocation } = this.#tree;
    if (!invocation.config.detached) return;
    const { inbox } = invocation.services.store;
    const waiting = new AbortController();
    const stopOnHalt = (notices: readonly Notice[]): void => {
      if (!notices.some(({ kind }) => kind === 'halt')) return;
      this.#halt();
      waiting.abort();
    };
    stopOnHalt(await inbox.read(root.id));
    inbox.watch(root.id, stopOnHalt, waiting.signal);
    await invocation.config.detached.waitForTurn(AbortSignal.any([waiting.signal, invocation.signal ?? []].flat()));
    waiting.abort();
    if (invocation.signal?.aborted) this.#halt();
  }

  #startDriver(state: SessionState, wake = () => wakeAgent(this.#tree, state)): Driver {
    const controller = new AbortController();
    const opened = openRunOf(state) ? Promise.resolve() : wake();
    const done = opened
      .then(() => this.#drive(state, controller.signal))
      .catch((error: unknown) => this.#fail(error))
      .then(() => this.#onDriverDone(state));
    const driver = { controller, opened, done };
    this.#drivers.set(state, driver);
    return driver;
  }

  async #drive(state: SessionState, signal: AbortSignal): Promise<void> {
    this.#applyStop(state);
    const ctx = await this.agentFor(state, signal);
    const { run } = ctx;
    if (!signal.aborted && !this.#announcedRuns.has(run)) {
      this.#announcedRuns.add(run);
      // A saved answer is checked without a model, so there may be none to name.
      const model = await ctx.resources.models().then(
        (models) => activeModel(state, models, ctx.services.now()).name,
        () => '',
      );
      ctx.emit({ type: 'run_start', session: state.id, run: run.number, model, resumed: run.resumed });
    }
    for (const toolset of ctx.resources.toolsets) await toolset.recordProcesses?.(ctx.processes);
    await drive(ctx);
  }

  /** A message may have come as the agent ended, its report may wake its parent, and the root may be waiting for it. */
  #onDriverDone(state: SessionState): void {
    const { sessions, root } = this.#tree;
    this.#drivers.delete(state);
    for (const other of new Set([state, parentOf(sessions, state) ?? root, root])) void this.schedule(other);
  }

  /** For notices that arrive in the middle of a step, or while the root has no driver as it waits for subagents. */
  #onNotices(notices: readonly Notice[]): void {
    const { root, invocation } = this.#tree;
    const stops = { ...this.#stops, notices: [...this.#stops.notices, ...notices] };
    void this.#takeDecision(notices);
    if (notices.some(({ kind }) => kind === 'halt')) this.#halt();
    else if (!this.#drivers.has(root) && wakesForUser(root, stops))
      this.#startDriver(root, () => wakeForUser(this.#tree));
    else if (this.#failure || undeliveredMessages(root, notices).length === 0) return;
    else if (!this.#drivers.has(root)) this.#startDriver(root);
    else {
      deliverMessages(invocation.services.store.inbox, this.#tree.journalOf(root), notices, { midStep: true }).then(
        () => this.#notifyListeners(),
        (error: unknown) => this.#fail(error),
      );
    }
  }

  /** Lets a paused agent go on as soon as the user answers, however long the others still work. */
  async #takeDecision(notices: readonly Notice[]): Promise<void> {
    const decision = noticesOfKind(notices, 'decision').find(({ problem }) => !problem);
    const isHalted = [...notices, ...this.#stops.notices].some(({ kind }) => kind === 'halt');
    if (!decision || isHalted || this.#isDeciding) return;
    this.#isDeciding = true;
    await applyDecision(this.#tree, decision).catch((error: unknown) => this.#fail(error));
    this.#isDeciding = false;
    for (const state of this.#tree.sessions.values()) void this.schedule(state);
  }

  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.#halt();
  }

  #halt(): void {
    this.#stops.notices.push({ kind: 'halt' });
    for (const state of this.#drivers.keys()) this.#applyStop(state);
  }

  #passDeadline(): void {
    this.#stops.isPastDeadline = true;
    for (const state of this.#drivers.keys()) this.#applyStop(state);
  }

  #applyStop(state: SessionState): void {
    const stop = stopFor(state, this.#stops);
    if (stop) this.#drivers.get(state)?.controller.abort(stop);
  }

  #notifyListeners(): void {
    for (const listener of this.#listeners.splice(0)) listener();
  }
}
