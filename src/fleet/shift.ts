// What the activity does: takes one agent's lease, drives it from its journal, and says when it next needs a worker.
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError, messageOf } from '../core/errors.ts';
import { isDueToWake } from '../core/family.ts';
import { sanitize } from '../core/redaction.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import { forDrift } from '../policy/pauses.ts';
import { endOrphans } from '../runtime/lifecycle.ts';
import { wake } from '../runtime/opening.ts';
import { planAgent } from '../runtime/resume/plan.ts';
import type { Setup } from '../runtime/setup.ts';
import { Tree } from '../runtime/tree.ts';
import { FleetCrew, type Station } from './crew.ts';
import { checkFolder } from './folder.ts';
import { post } from './notices.ts';
import { Outlook } from './outlook.ts';
import type { Job } from './workflow.ts';

const LEASE_POLL_MS = 200;

/** `problem` says why the worker can't serve the tree. */
type Desk = Omit<Station, 'openRun' | 'serve'> & { problem?: string };

/** Gives the time until the agent is next due, or undefined where it is at rest. `isRetry` follows a failed attempt. */
export async function workShift(setup: Setup, desk: Desk, job: Job, isRetry: boolean): Promise<number | undefined> {
  const outlook = await Outlook.read(setup.world.store, desk.board, job.root);
  const state = outlook.family.get(job.session);
  if (!state) return undefined;
  const isDue = outlook.dueInMs(state) === 0;
  if (isDue) {
    const shift = new Shift(setup, desk, job.root);
    // A frozen owner keeps its lease until the database gives up on it.
    while (!(await shift.serve(job.session, isRetry)) && !desk.isDraining()) await sleep(LEASE_POLL_MS);
    await outlook.refresh();
  }
  // Read after the lease has gone, so of two agents that come to rest at once, one sees what both have left.
  if (isDue || isRetry) {
    await Promise.all(outlook.unattended.filter((other) => other !== state).map(({ id }) => desk.summon(id)));
  }
  return outlook.dueInMs(state);
}

class Shift {
  readonly #setup: Setup;
  readonly #station: Station;
  readonly #root: string;
  readonly #problem: string | undefined;

  constructor(setup: Setup, desk: Desk, root: string) {
    this.#setup = setup;
    this.#root = root;
    this.#problem = desk.problem;
    this.#station = {
      ...desk,
      serve: (session) => this.serve(session, false),
      openRun: (session) =>
        this.#holding(session, async (tree, state) => isDueToWake(tree.family, state) && wake(tree, state)),
    };
  }

  /** False where the agent has another owner. */
  serve(session: string, isRetry: boolean): Promise<boolean> {
    return this.#holding(session, async (tree, state) => {
      const outlook = new Outlook(this.#setup.world.store, this.#station.board, tree, state);
      await outlook.refresh();
      if (outlook.dueInMs(state) !== 0) return;
      if (this.#problem) return this.#refuse(tree, state, this.#problem);
      try {
        await checkFolder(outlook.commission?.folder);
        if (!openRunOf(state)) await wake(tree, state);
        else if (!outlook.stopFor(state)) await takeOver(tree, state, isRetry);
        if (openRunOf(state)) await this.#setup.warnings.recordIn(tree.journalOf(state));
        if (outlook.dueInMs(state) === 0) await new FleetCrew(this.#station, tree, outlook, state).work();
      } catch (error) {
        // Temporal tries again after trouble with the store. Anything else needs a person.
        if (error instanceof BelayError && error.code === 'store') throw error;
        await this.#refuse(tree, state, messageOf(error));
      }
    });
  }

  async #refuse(tree: Tree, state: SessionState, problem: string): Promise<void> {
    const message = sanitize(problem, this.#setup.world.redactor);
    const run = openRunOf(state);
    this.#setup.emit({ type: 'warning', message });
    // Before the pause, since a client may resume as soon as it sees that.
    await post(this.#station.board, this.#root, { kind: 'refusal', session: state.id, message });
    if (!run || run.suspension) return;
    await tree.journalOf(state).commit({ type: 'run_suspended', pause: forDrift([message], false) });
  }

  async #holding(session: string, work: (tree: Tree, state: SessionState) => Promise<unknown>): Promise<boolean> {
    const lease = await this.#setup.world.store.acquire(session);
    if (!lease) return false;
    let tree: Tree | undefined;
    try {
      tree = await Tree.own(this.#setup, this.#root, lease, 'resume', { leased: session });
      const state = tree.family.get(session);
      if (state) await work(tree, state);
      return true;
    } finally {
      await tree?.close();
      await lease.release();
    }
  }
}

/** Every shift is a resume, with a marker of its own. Only one that follows a failed attempt counts as a crash. */
async function takeOver(tree: Tree, state: SessionState, isRetry: boolean): Promise<void> {
  if (runOf(tree.root).takeover.launch && !tree.setup.blueprint.launch) {
    const advice = 'Give each agent a task queue of its own.';
    throw new BelayError('refused', `The command line started this run, and another agent's worker got it. ${advice}`);
  }
  if (isRetry) await endOrphans(tree, state);
  const step = await planAgent(tree, state, {}, false);
  if (!step) return;
  const journal = tree.journalOf(state);
  if ('drift' in step) return journal.commit({ type: 'run_suspended', pause: step.drift });
  for (const message of step.warnings) tree.setup.warnings.add(message);
  await journal.commit(
    step.events.map((event) => (event.type === 'run_resumed' && !isRetry ? { ...event, handover: true } : event)),
  );
}
