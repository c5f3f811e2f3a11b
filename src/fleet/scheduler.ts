// The fleet's scheduler, which drives one agent on a worker. The other agents of its tree may be on any machine, so it
// learns about them from the store, and reaches them through the inbox and their workflows.
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../core/errors.ts';
import type { Inbox, StopRun } from '../core/ports/inbox.ts';
import { isDueToWake } from '../core/session-tree.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { onAbort, StopSignal } from '../runtime/abort.ts';
import { type AgentContext, RunContext, type Scheduler } from '../runtime/context.ts';
import { drive } from '../runtime/driver.ts';
import { deliverMessages, runsToStop } from '../runtime/inbox.ts';
import type { OpenTree } from '../runtime/tree.ts';
import type { FleetView } from './view.ts';

/** How soon a stop or a message is noticed in the middle of a step. */
const POLL_MS = 750;
/** How often a waiting tool looks at what the poll has found. It costs no query. */
const UPDATE_MS = 100;
const STOP_POLL_MS = 250;

/** What the scheduler needs from the worker that it runs on. */
export interface WorkerContext {
  /** Whether the worker is shutting down, and starts no further step. */
  isDraining(): boolean;
  /** Aborts when the drain has taken too long, so that the step under way must be given up too. */
  drainTimeout: AbortSignal;
  /** Has Temporal find the agent a worker. */
  signalWorkflow(session: string): Promise<void>;
  /** Opens the run of an agent that is due to wake. Does nothing if another process holds the agent's lease. */
  openRun(session: string): Promise<unknown>;
  /** Drives another agent on this worker. Does nothing if another process holds the agent's lease. */
  serve(session: string): Promise<unknown>;
}

export class FleetScheduler implements Scheduler {
  readonly #worker: WorkerContext;
  readonly #tree: OpenTree;
  readonly #view: FleetView;
  readonly #state: SessionState;
  readonly #inbox: Inbox;
  readonly #controller = new AbortController();
  readonly #pendingStops = new Set<Promise<void>>();
  #isDone = false;

  constructor(worker: WorkerContext, tree: OpenTree, view: FleetView, state: SessionState) {
    this.#worker = worker;
    this.#tree = tree;
    this.#view = view;
    this.#state = state;
    this.#inbox = tree.invocation.services.store.inbox;
  }

  get deadlineAt(): number | undefined {
    return this.#view.assignment?.deadlineAt;
  }

  /** Drives the agent until it is idle, or has to be handed to another worker. */
  async run(): Promise<void> {
    const [tree, state] = [this.#tree, this.#state];
    const ctx = new RunContext(tree, this, state, await tree.resourcesOf(state), this.#controller.signal);
    for (const toolset of ctx.resources.toolsets) await toolset.recordProcesses?.(ctx.processes);
    const handOver = (): void => this.#controller.abort(new StopSignal('handover', 'Another worker takes over.'));
    const unlisten = onAbort(this.#worker.drainTimeout, handOver);
    const polling = new AbortController();
    const polled = this.#poll(polling.signal);
    try {
      await drive(ctx);
    } finally {
      this.#isDone = true;
      unlisten();
      polling.abort();
      await Promise.allSettled([polled, ...this.#pendingStops]);
    }
  }

  async mayProceed({ signal }: AgentContext): Promise<boolean> {
    if (!openRunOf(this.#state)) return false;
    await this.#readInbox({ midStep: false });
    // The driver must go on in order to record a stop.
    return signal.aborted || (!this.#worker.isDraining() && this.#view.dueInMs(this.#state) === 0);
  }

  /** Failures are ignored, because the activity ends by signalling every agent that still lacks a worker. */
  async schedule(state: SessionState): Promise<void> {
    if (isDueToWake(this.#tree.sessions, state)) await Promise.allSettled([this.#worker.openRun(state.id)]);
    await Promise.allSettled([this.#worker.signalWorkflow(state.id), this.#view.refresh()]);
  }

  stop(target: SessionState, stop: StopSignal): Promise<void> {
    return this.#track(async () => {
      await this.#view.refresh();
      const runs = runsToStop(this.#view.sessions, target, stop);
      await Promise.all(runs.map(({ state, request }) => this.#track(() => this.#stopRun(state, request))));
    });
  }

  nextUpdate(): Promise<void> {
    return sleep(UPDATE_MS);
  }

  /** Agents on a worker share no terminal, so there is nothing to queue for. */
  promptSerially<T>(ask: () => Promise<T>): Promise<T> {
    return ask();
  }

  /** A caller may give up waiting for a stop, but `run` mustn't return while one still uses the store. */
  #track(work: () => Promise<void>): Promise<void> {
    const pending = work().finally(() => this.#pendingStops.delete(pending));
    this.#pendingStops.add(pending);
    return pending;
  }

  /** An agent that has no worker is stopped on this one: waiting for a free worker while holding one could deadlock. */
  async #stopRun(state: SessionState, request: StopRun): Promise<void> {
    await this.#inbox.post(this.#view.root.id, request);
    while (!this.#isDone) {
      await this.#worker.serve(state.id);
      await this.#view.refresh();
      if (state.runs[request.run - 1]?.end || this.#view.isRefused(state)) return;
      if (this.#worker.drainTimeout.aborted) {
        throw new BelayError('store', `The worker left before ${state.id} had stopped.`);
      }
      await sleep(STOP_POLL_MS);
    }
  }

  async #readInbox(when: { midStep: boolean }): Promise<void> {
    await this.#view.refresh();
    const stop = this.#view.stopFor(this.#state);
    if (stop) this.#controller.abort(stop);
    if (this.#controller.signal.aborted) return;
    await deliverMessages(this.#inbox, this.#tree.journalOf(this.#state), this.#view.notices('letter'), when);
  }

  /** A poll that fails needs no report: the read before the next step fails too, and says why. */
  async #poll(signal: AbortSignal): Promise<void> {
    while (await sleep(POLL_MS, true, { signal })) await Promise.allSettled([this.#readInbox({ midStep: true })]);
  }
}
