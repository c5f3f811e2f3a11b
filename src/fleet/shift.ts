// What the activity does: takes one agent's lease, drives it from its journal, and says when it next needs a worker.
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError, messageOf } from '../core/errors.ts';
import { isDueToWake } from '../core/family.ts';
import { sanitize } from '../core/redaction.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import { driftPause } from '../policy/pauses.ts';
import { endOrphans } from '../runtime/lifecycle.ts';
import { wakeAgent } from '../runtime/opening.ts';
import { planAgent } from '../runtime/resume/plan.ts';
import type { Invocation } from '../runtime/setup.ts';
import { OpenTree } from '../runtime/tree.ts';
import { FleetScheduler, type WorkerContext } from './crew.ts';
import { checkFolder } from './folder.ts';
import { postNotice } from './notices.ts';
import { FleetView } from './outlook.ts';
import type { SessionJob } from './workflow.ts';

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
