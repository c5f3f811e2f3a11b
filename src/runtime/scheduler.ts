import { childrenOf, parentOf } from '../core/session-tree.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { hasWork } from '../policy/decide.ts';
import { activeModel } from '../policy/recovery/strategy.ts';
import { SerialQueue } from '../util/queue.ts';
import { onAbort, StopSignal, startTimer } from './abort.ts';
import { RunContext, type Scheduler } from './context.ts';
import { drive } from './driver.ts';
import { suspendRun } from './end-run.ts';
import { wakeAgent } from './start-run.ts';
import type { OpenTree } from './tree.ts';

interface Shift {
  controller: AbortController;
  opened: Promise<unknown>;
  done: Promise<void>;
}

/** Drives every agent of a tree that has something to do, each at most once at a time, until none has. */
export class Supervisor implements Scheduler {
  readonly deadlineAt: number | undefined;
  readonly #tree: OpenTree;
  readonly #shifts = new Map<SessionState, Shift>();
  readonly #announced = new WeakSet<object>();
  readonly #questions = new SerialQueue();
  #listeners: (() => void)[] = [];
  #stop: StopSignal | undefined;
  #failure: { error: unknown } | undefined;

  constructor(tree: OpenTree) {
    const { deadline } = tree.settings;
    this.#tree = tree;
    this.deadlineAt = deadline && tree.invocation.services.now() + deadline * 1000;
  }

  /** Throws where an agent couldn't record how it ended. */
  async run(): Promise<void> {
    const { sessions, root, settings, invocation } = this.#tree;
    for (const state of sessions.values()) void this.schedule(state);
    const unlisten = onAbort(invocation.signal, () => this.#stopAll(new StopSignal('user', 'The run was stopped.')));
    const timer =
      settings.deadline &&
      startTimer(settings.deadline * 1000, () => this.#stopAll(new StopSignal('deadline', 'The deadline has passed.')));
    while (this.#shifts.size > 0) await this.nextUpdate();
    unlisten();
    clearTimeout(timer);
    if (this.#failure) throw this.#failure.error;
    // A root that still waits for a paused subagent wasn't cut off by a crash, and its journal should say so.
    if (openRunOf(root)) await suspendRun(await this.agentFor(root), undefined);
  }

  async agentFor(state: SessionState, signal = new AbortController().signal): Promise<RunContext> {
    return new RunContext(this.#tree, this, state, await this.#tree.resourcesOf(state), signal);
  }

  async schedule(state: SessionState): Promise<void> {
    if (!this.#shifts.has(state) && !this.#failure && hasWork(this.#tree.sessions, state))
      this.#begin(state, this.#stop);
    this.#tell();
    await Promise.allSettled([this.#shifts.get(state)?.opened]);
  }

  async stop(state: SessionState, stop: StopSignal): Promise<void> {
    await Promise.allSettled([this.#shifts.get(state)?.opened]);
    const run = openRunOf(state);
    if (!run) {
      const cascade = new StopSignal('cascade', stop.message);
      await Promise.all(childrenOf(this.#tree.sessions, state).map((child) => this.stop(child, cascade)));
    }
    // A driver that was already pausing leaves the run open, and another then has to close it.
    while (run && !run.end && !this.#failure) {
      const shift = this.#shifts.get(state) ?? this.#begin(state, stop);
      shift.controller.abort(stop);
      await shift.done;
    }
  }

  nextUpdate(): Promise<void> {
    return new Promise((resolve) => this.#listeners.push(resolve));
  }

  promptSerially<T>(ask: () => Promise<T>, signal: AbortSignal): Promise<T> {
    return this.#questions.run(() => {
      signal.throwIfAborted();
      return ask();
    });
  }

  #begin(state: SessionState, stop: StopSignal | undefined): Shift {
    const controller = new AbortController();
    if (stop) controller.abort(stop);
    const opened = openRunOf(state) ? Promise.resolve() : wakeAgent(this.#tree, state);
    const done = opened
      .then(() => this.#work(state, controller.signal))
      .catch((error: unknown) => {
        this.#failure ??= { error };
        this.#stopAll(new StopSignal('user', 'The run was stopped.'));
      })
      .then(() => this.#rest(state));
    const shift = { controller, opened, done };
    this.#shifts.set(state, shift);
    return shift;
  }

  async #work(state: SessionState, signal: AbortSignal): Promise<void> {
    const ctx = await this.agentFor(state, signal);
    const { run } = ctx;
    if (!signal.aborted && !this.#announced.has(run)) {
      this.#announced.add(run);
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

  /** Its report may wake its parent, mail may have come as it ended, and the root may have been waiting for it. */
  #rest(state: SessionState): void {
    const { sessions, root } = this.#tree;
    this.#shifts.delete(state);
    for (const other of new Set([state, parentOf(sessions, state) ?? root, root])) void this.schedule(other);
  }

  #stopAll(stop: StopSignal): void {
    this.#stop ??= stop;
    for (const { controller } of this.#shifts.values()) controller.abort(stop);
  }

  #tell(): void {
    const listeners = this.#listeners;
    this.#listeners = [];
    for (const listener of listeners) listener();
  }
}
