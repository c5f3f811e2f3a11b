// The other agents of a tree, to one that a worker drives. They may be on any machine, so it learns of them from the
// store, and reaches them through their workflows.
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../core/errors.ts';
import type { Event } from '../core/events.ts';
import { childrenOf, isDueToWake } from '../core/family.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { onAbort, StopSignal } from '../runtime/abort.ts';
import { RunContext, type Scheduler } from '../runtime/agent.ts';
import { drive } from '../runtime/driver.ts';
import type { OpenTree } from '../runtime/tree.ts';
import { type NoticeBoard, postNotice } from './notices.ts';
import type { FleetView } from './outlook.ts';

/** How soon a stop or a message is noticed in the middle of a move. */
const POLL_MS = 1000;
const STOP_POLL_MS = 250;

/** The worker, as the agents that it drives see it. */
export interface WorkerContext {
  board: NoticeBoard;
  /** The worker takes no new move. */
  isDraining(): boolean;
  /** Aborts when the move under way has to be given up too. */
  dismissal: AbortSignal;
  /** Has Temporal find the agent a worker. */
  signalWorkflow(session: string): Promise<void>;
  /** Both do it here and now, unless the agent has an owner, who will. */
  openRun(session: string): Promise<unknown>;
  serve(session: string): Promise<unknown>;
}

export class FleetScheduler implements Scheduler {
  readonly #workerContext: WorkerContext;
  readonly #tree: OpenTree;
  readonly #fleetView: FleetView;
  readonly #state: SessionState;
  readonly #controller = new AbortController();
  readonly #stopping = new Set<Promise<void>>();
  #isOver = false;

  constructor(workerContext: WorkerContext, tree: OpenTree, fleetView: FleetView, state: SessionState) {
    this.#workerContext = workerContext;
    this.#tree = tree;
    this.#fleetView = fleetView;
    this.#state = state;
  }

  get deadlineAt(): number | undefined {
    return this.#fleetView.assignment?.deadlineAt;
  }

  /** Drives the agent until it comes to rest, or has to be handed on. */
  async work(): Promise<void> {
    const [tree, state] = [this.#tree, this.#state];
    const ctx = new RunContext(tree, this, state, await tree.resourcesOf(state), this.#controller.signal);
    for (const toolset of ctx.resources.toolsets) await toolset.recordProcesses?.(ctx.processes);
    const handOver = (): void => this.#controller.abort(new StopSignal('handover', 'Another worker takes over.'));
    const unlisten = onAbort(this.#workerContext.dismissal, handOver);
    const watching = new AbortController();
    const watched = this.#watch(watching.signal);
    try {
      await drive(ctx);
    } finally {
      this.#isOver = true;
      unlisten();
      watching.abort();
      await Promise.allSettled([watched, ...this.#stopping]);
    }
  }

  async mayProceed({ journal, signal }: RunContext): Promise<boolean> {
    if (!openRunOf(this.#state)) return false;
    await this.#look();
    if (signal.aborted) return true;
    await journal.commit(
      this.#fleetView.queuedMessagesFor(this.#state).map(
        ({ id, text }): Event => ({
          type: 'message_received',
          message: { from: { kind: 'user' }, text, delivers: id },
        }),
      ),
    );
    return !this.#workerContext.isDraining() && this.#fleetView.dueInMs(this.#state) === 0;
  }

  /** What fails here is made up for at the end of the shift, which summons a worker for all who lack one. */
  async schedule(state: SessionState): Promise<void> {
    if (isDueToWake(this.#tree.sessions, state)) await Promise.allSettled([this.#workerContext.openRun(state.id)]);
    await Promise.allSettled([this.#workerContext.signalWorkflow(state.id), this.#fleetView.refresh()]);
  }

  stop(state: SessionState, stop: StopSignal): Promise<void> {
    const stopping = this.#stop(state, stop).finally(() => this.#stopping.delete(stopping));
    this.#stopping.add(stopping);
    return stopping;
  }

  nextUpdate(): Promise<void> {
    return sleep(POLL_MS);
  }

  /** No terminal is shared here, so the agent's own callback is simply asked. */
  promptSerially<T>(ask: () => Promise<T>): Promise<T> {
    return ask();
  }

  /** An agent without an owner is stopped here: waiting for a free worker while holding one could deadlock. */
  async #stop(state: SessionState, { by, message }: StopSignal): Promise<void> {
    const [workerContext, fleetView] = [this.#workerContext, this.#fleetView];
    await fleetView.refresh();
    const run =
      openRunOf(state)?.number ?? (isDueToWake(fleetView.sessions, state) ? state.runs.length + 1 : undefined);
    if (run === undefined) {
      await Promise.all(
        childrenOf(fleetView.sessions, state).map((child) => this.stop(child, new StopSignal('cascade', message))),
      );
      return;
    }
    const order = { session: state.id, run, by: by === 'agent' ? by : 'cascade', message } as const;
    await postNotice(workerContext.board, fleetView.root.id, { kind: 'stop', ...order });
    while (!this.#isOver) {
      await workerContext.serve(state.id);
      await fleetView.refresh();
      if (state.runs[run - 1]?.end || fleetView.isRefused(state)) return;
      if (workerContext.dismissal.aborted)
        throw new BelayError('store', `The worker left before ${state.id} had stopped.`);
      await sleep(STOP_POLL_MS);
    }
  }

  async #look(): Promise<void> {
    await this.#fleetView.refresh();
    const stop = this.#fleetView.stopFor(this.#state);
    if (stop) this.#controller.abort(stop);
  }

  /** A look that fails needs no report: the one before the next move fails too, and says why. */
  async #watch(signal: AbortSignal): Promise<void> {
    while (await sleep(POLL_MS, true, { signal })) await Promise.allSettled([this.#look()]);
  }
}
