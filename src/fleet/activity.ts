// The Temporal activity, which drives one session on a worker.

import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError, messageOf } from '../core/errors.ts';
import type { Event } from '../core/events.ts';
import { sanitize } from '../core/redaction.ts';
import { childrenOf, isDueToWake } from '../core/session-tree.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import { driftPause } from '../policy/pauses.ts';
import { onAbort, StopSignal } from '../runtime/abort.ts';
import type { Invocation } from '../runtime/config.ts';
import { RunContext, type Scheduler } from '../runtime/context.ts';
import { drive } from '../runtime/driver.ts';
import { endOrphans } from '../runtime/lifecycle.ts';
import { planAgent } from '../runtime/resume/plan.ts';
import { wakeAgent } from '../runtime/start-run.ts';
import { OpenTree } from '../runtime/tree.ts';
import { checkFolder } from './folder.ts';
import { type NoticeBoard, postNotice } from './notices.ts';
import { FleetView } from './view.ts';
import type { SessionJob } from './workflow.ts';

// What the activity does: takes one agent's lease, drives it from its journal, and says when it next needs a worker.

const LEASE_POLL_MS = 200;

/** `problem` says why the worker can't serve the tree. */
type Desk = Omit<WorkerContext, 'openRun' | 'serve'> & { problem?: string };

/** Gives the time until the agent is next due, or undefined where it is at rest. `isRetry` follows a failed attempt. */
export async function runActivityAttempt(
  invocation: Invocation,
  controller: Desk,
  job: SessionJob,
  isRetry: boolean,
): Promise<number | undefined> {
  const fleetView = await FleetView.read(invocation.services.store, controller.board, job.root);
  const state = fleetView.sessions.get(job.session);
  if (!state) return undefined;
  const isDue = fleetView.dueInMs(state) === 0;
  if (isDue) {
    const shift = new ActivityAttempt(invocation, controller, job.root);
    // A frozen owner keeps its lease until the database gives up on it.
    while (!(await shift.serve(job.session, isRetry)) && !controller.isDraining()) await sleep(LEASE_POLL_MS);
    await fleetView.refresh();
  }
  // Read after the lease has gone, so of two agents that come to rest at once, one sees what both have left.
  if (isDue || isRetry) {
    await Promise.all(
      fleetView.unattended.filter((other) => other !== state).map(({ id }) => controller.signalWorkflow(id)),
    );
  }
  return fleetView.dueInMs(state);
}

class ActivityAttempt {
  readonly #invocation: Invocation;
  readonly #workerContext: WorkerContext;
  readonly #root: string;
  readonly #problem: string | undefined;

  constructor(invocation: Invocation, controller: Desk, root: string) {
    this.#invocation = invocation;
    this.#root = root;
    this.#problem = controller.problem;
    this.#workerContext = {
      ...controller,
      serve: (session) => this.serve(session, false),
      openRun: (session) =>
        this.#holding(session, async (tree, state) => isDueToWake(tree.sessions, state) && wakeAgent(tree, state)),
    };
  }

  /** False where the agent has another owner. */
  serve(session: string, isRetry: boolean): Promise<boolean> {
    return this.#holding(session, async (tree, state) => {
      const fleetView = new FleetView(this.#invocation.services.store, this.#workerContext.board, tree, state);
      await fleetView.refresh();
      if (fleetView.dueInMs(state) !== 0) return;
      if (this.#problem) return this.#refuse(tree, state, this.#problem);
      try {
        await checkFolder(fleetView.assignment?.folder);
        if (!openRunOf(state)) await wakeAgent(tree, state);
        else if (!fleetView.stopFor(state)) await takeOver(tree, state, isRetry);
        if (openRunOf(state)) await this.#invocation.warnings.recordIn(tree.journalOf(state));
        if (fleetView.dueInMs(state) === 0)
          await new FleetScheduler(this.#workerContext, tree, fleetView, state).work();
      } catch (error) {
        // Temporal tries again after trouble with the store. Anything else needs a person.
        if (error instanceof BelayError && error.code === 'store') throw error;
        await this.#refuse(tree, state, messageOf(error));
      }
    });
  }

  async #refuse(tree: OpenTree, state: SessionState, problem: string): Promise<void> {
    const message = sanitize(problem, this.#invocation.services.redactor);
    const run = openRunOf(state);
    this.#invocation.emit({ type: 'warning', message });
    // Before the pause, since a client may resume as soon as it sees that.
    await postNotice(this.#workerContext.board, this.#root, { kind: 'refusal', session: state.id, message });
    if (!run || run.suspension) return;
    await tree.journalOf(state).commit({ type: 'run_suspended', pause: driftPause([message], false) });
  }

  async #holding(session: string, work: (tree: OpenTree, state: SessionState) => Promise<unknown>): Promise<boolean> {
    const lease = await this.#invocation.services.store.acquire(session);
    if (!lease) return false;
    let tree: OpenTree | undefined;
    try {
      tree = await OpenTree.own(this.#invocation, this.#root, lease, 'resume', { leased: session });
      const state = tree.sessions.get(session);
      if (state) await work(tree, state);
      return true;
    } finally {
      await tree?.close();
      await lease.release();
    }
  }
}

/** Every shift is a resume, with a marker of its own. Only one that follows a failed attempt counts as a crash. */
async function takeOver(tree: OpenTree, state: SessionState, isRetry: boolean): Promise<void> {
  if (runOf(tree.root).ownership.launch && !tree.invocation.config.launch) {
    const advice = 'Give each agent a task queue of its own.';
    throw new BelayError('refused', `The command line started this run, and another agent's worker got it. ${advice}`);
  }
  if (isRetry) await endOrphans(tree, state);
  const step = await planAgent(tree, state, {}, false);
  if (!step) return;
  const journal = tree.journalOf(state);
  if ('drift' in step) return journal.commit({ type: 'run_suspended', pause: step.drift });
  for (const message of step.warnings) tree.invocation.warnings.add(message);
  await journal.commit(
    step.events.map((event) => (event.type === 'run_resumed' && !isRetry ? { ...event, handover: true } : event)),
  );
}

// The other agents of a tree, to one that a worker drives. They may be on any machine, so it learns of them from the
// store, and reaches them through their workflows.

/** How soon a stop or a message is noticed in the middle of a move. */
const POLL_MS = 1000;
const STOP_POLL_MS = 250;

/** The worker, as the agents that it drives see it. */
interface WorkerContext {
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

class FleetScheduler implements Scheduler {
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
