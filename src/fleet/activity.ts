// The Temporal activity: takes one agent's lease, drives it from its journal, and says when it next needs a worker.
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError, messageOf } from '../core/errors.ts';
import { sanitize } from '../core/redaction.ts';
import { isDueToWake } from '../core/session-tree.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import { driftPause } from '../policy/pauses.ts';
import type { Invocation } from '../runtime/config.ts';
import { endOrphans } from '../runtime/lifecycle.ts';
import { hideNotifierSecrets, queueNotification, sendNotifications } from '../runtime/notifications.ts';
import { planAgent } from '../runtime/resume/plan.ts';
import { wakeAgent } from '../runtime/start-run.ts';
import { OpenTree } from '../runtime/tree.ts';
import { checkFolder } from './folder.ts';
import { FleetScheduler, type WorkerContext } from './scheduler.ts';
import { FleetView } from './view.ts';
import type { SessionJob } from './workflow.ts';

const LEASE_POLL_MS = 200;

export interface AttemptOptions extends Omit<WorkerContext, 'openRun' | 'serve'> {
  job: SessionJob;
  /** Whether an earlier attempt failed, as it does when its worker dies. */
  isRetry: boolean;
  /** Why this worker can't serve the tree, if it can't. */
  problem?: string;
}

/** Returns the milliseconds until the agent next needs a worker, or undefined if it is idle. */
export async function runActivityAttempt(invocation: Invocation, options: AttemptOptions): Promise<number | undefined> {
  const { job, isRetry, isDraining, signalWorkflow } = options;
  const view = await FleetView.read(invocation.services.store, job.root);
  const state = view.sessions.get(job.session);
  if (!state) return undefined;
  hideNotifierSecrets(invocation);
  const isDue = view.dueInMs(state) === 0;
  if (isDue) {
    const attempt = new ActivityAttempt(invocation, options);
    // A frozen worker keeps its lease until the database gives up on it.
    while (!(await attempt.serve(job.session, isRetry)) && !isDraining()) await sleep(LEASE_POLL_MS);
    await view.refresh();
  }
  // The view was refreshed after the lease was released. So if two agents go idle at once, at least one of them sees
  // what both have written, and no agent is left without a worker.
  if (isDue || isRetry) {
    await Promise.all(view.unattended.filter((other) => other !== state).map(({ id }) => signalWorkflow(id)));
    if (view.isIdle) await queueNotification({ root: view.root, sessions: view.sessions, invocation });
    await sendNotifications(invocation, job.root);
  }
  return view.dueInMs(state);
}

class ActivityAttempt {
  readonly #invocation: Invocation;
  readonly #worker: WorkerContext;
  readonly #root: string;
  readonly #problem: string | undefined;

  constructor(invocation: Invocation, { job, problem, isDraining, drainTimeout, signalWorkflow }: AttemptOptions) {
    this.#invocation = invocation;
    this.#root = job.root;
    this.#problem = problem;
    this.#worker = {
      isDraining,
      drainTimeout,
      signalWorkflow,
      serve: (session) => this.serve(session, false),
      openRun: (session) =>
        this.#withLease(session, async (tree, state) => isDueToWake(tree.sessions, state) && wakeAgent(tree, state)),
    };
  }

  /** Drives the agent if it is due. False if another process holds its lease. */
  serve(session: string, isRetry: boolean): Promise<boolean> {
    return this.#withLease(session, async (tree, state) => {
      const view = new FleetView(this.#invocation.services.store, tree, state);
      await view.refresh();
      if (view.dueInMs(state) !== 0) return;
      if (this.#problem) return this.#refuse(tree, state, this.#problem);
      try {
        await checkFolder(view.assignment?.folder);
        if (!openRunOf(state)) await wakeAgent(tree, state);
        else if (!view.stopFor(state)) await takeOver(tree, state, isRetry);
        if (openRunOf(state)) await this.#invocation.warnings.recordIn(tree.journalOf(state));
        if (view.dueInMs(state) === 0) await new FleetScheduler(this.#worker, tree, view, state).run();
      } catch (error) {
        // Temporal tries again after trouble with the store. Anything else needs a person.
        if (error instanceof BelayError && error.code === 'store') throw error;
        await this.#refuse(tree, state, messageOf(error));
      }
    });
  }

  /** Pauses the agent, and stops the rest of its tree, because this worker can't serve it. */
  async #refuse(tree: OpenTree, state: SessionState, problem: string): Promise<void> {
    const { redactor, store } = this.#invocation.services;
    const message = sanitize(problem, redactor);
    const run = openRunOf(state);
    this.#invocation.emit({ type: 'warning', message });
    // Posted before the pause is journaled: a client may resume as soon as it sees the pause, and must discard this.
    await store.inbox.post(this.#root, { kind: 'refusal', session: state.id, message });
    if (!run || run.suspension) return;
    await tree.journalOf(state).commit({ type: 'run_suspended', pause: driftPause([message], false) });
  }

  /** False, and nothing done, if another process holds the lease. */
  async #withLease(session: string, work: (tree: OpenTree, state: SessionState) => Promise<unknown>): Promise<boolean> {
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

/** Journals that this worker resumes the open run. Only a retry counts as a crash; otherwise it is a handover. */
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
