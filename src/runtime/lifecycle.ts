// Starting and resuming: check everything, take the lease, open the run, and supervise it to its result.
import { BelayError } from '../core/errors.ts';
import type { Incoming } from '../core/events.ts';
import { leftAs } from '../core/family.ts';
import type { RunResult } from '../core/run-events.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { count } from '../core/text.ts';
import { checkRules } from './check-rules.ts';
import { endRun } from './ending.ts';
import { checkIsRoot, checkSessionId } from './family.ts';
import { alreadyRunning, takeLease } from './journal.ts';
import { rootKit } from './kit.ts';
import { prepareFirst } from './model/prepare.ts';
import { openRun } from './opening.ts';
import { pausedBy, resultOf } from './result.ts';
import { type Plan, planResume, type ResumeWords } from './resume/plan.ts';
import type { Setup } from './setup.ts';
import { Supervisor } from './supervisor.ts';
import { Tree } from './tree.ts';

export interface Task {
  text: string;
  images: { mediaType: string; bytes: Uint8Array }[];
}

export async function startRun(setup: Setup, session: string, task: Task): Promise<RunResult> {
  const { blueprint, world } = setup;
  // Whatever can be wrong with the input shows here, before anything is stored.
  checkSessionId(session);
  for (const message of blueprint.warnings ?? []) setup.warnings.add(message);
  const kit = rootKit(blueprint, await setup.equipment(), blueprint.settings);
  for (const message of await checkRules(setup, 'run')) setup.emit({ type: 'warning', message });
  const [[model]] = await Promise.all([kit.models(), kit.summaryModel()]);
  if (!setup.handOff) await prepareFirst(model, setup);

  return owning(setup, session, 'run', async (tree) => {
    checkIsRoot(tree.root);
    const supervisor = new Supervisor(tree);
    const [was, now] = [tree.root.runs.at(-1)?.takeover.target?.location, kit.target?.location];
    if (was && now && was !== now) {
      setup.warnings.add(`Session ${session} last worked on ${was}. This run works on ${now}.`);
    }
    await closeOpenRuns(tree, supervisor);
    const input: Incoming = { from: { kind: 'user' }, text: task.text };
    for (const { mediaType, bytes } of task.images) {
      input.images = [...(input.images ?? []), { type: 'image', mediaType, blob: await world.store.blobs.put(bytes) }];
    }
    const background = (await Promise.all(kit.toolsets.map((toolset) => toolset.background?.(task.text) ?? []))).flat();
    await openRun(tree, tree.root, background.length > 0 ? { ...input, background } : input);
    return supervise(tree, supervisor);
  });
}

export async function resumeRun(setup: Setup, session: string, words: ResumeWords): Promise<RunResult> {
  for (const message of setup.blueprint.warnings ?? []) setup.warnings.add(message);
  // Decided once without the lease, as a refusal or a replay must write nothing, and again under it.
  const owner = await setup.world.store.owner(session);
  const seen = await Tree.read(setup, session);
  if (owner) throw alreadyRunning(session, owner);
  // Planning starts the tool servers, and their orphans may hold a port or a lock. With still no owner, what was read
  // is a dead one's.
  const hadServers = [...seen.family.values()].filter((state) =>
    openRunOf(state)?.processes.some(({ shared }) => shared),
  );
  if (hadServers.length > 0 && !(await setup.world.store.owner(session)))
    for (const state of hadServers) await endOrphans(seen, state);
  const preview = await planResume(seen, words);
  if (preview.kind !== 'go') {
    for (const message of seen.warnings) setup.warnings.add(message);
    return conclude(seen, preview);
  }

  return owning(setup, session, 'resume', async (tree) => {
    const plan = await planResume(tree, words);
    if (plan.kind !== 'go') return conclude(tree, plan);
    for (const state of tree.family.values()) await endOrphans(tree, state);
    for (const message of plan.warnings) setup.warnings.add(message);
    for (const [state, events] of plan.events) await tree.journalOf(state).commit(events);
    return supervise(tree, new Supervisor(tree));
  });
}

function conclude(tree: Tree, plan: Exclude<Plan, { kind: 'go' }>): Promise<RunResult> {
  if (plan.kind === 'refuse') throw plan.error;
  for (const message of plan.warnings) tree.setup.warnings.add(message);
  return resultOf(tree, plan.kind === 'hold' ? pausedBy(plan.pause) : undefined);
}

export async function owning<T>(
  setup: Setup,
  session: string,
  purpose: 'run' | 'resume',
  work: (tree: Tree) => Promise<T>,
  earlier?: Tree,
): Promise<T> {
  const lease = await takeLease(setup.world, session);
  const tree = await Tree.own(setup, session, lease, purpose, { earlier }).catch(async (error: unknown) => {
    await lease.release();
    throw error;
  });
  try {
    for (const message of tree.warnings) setup.warnings.add(message);
    return await work(tree);
  } finally {
    await tree.close();
  }
}

async function supervise(tree: Tree, supervisor: Supervisor): Promise<RunResult> {
  try {
    const { handOff, world, warnings } = tree.setup;
    await warnings.recordIn(tree.journalOf(tree.root));
    // What was said to the workers, such as a stop, is void once the tree is driven here.
    if (!handOff) await world.store.recall?.(tree.root.id);
    await (handOff?.(tree) ?? supervisor.run());
  } catch (error) {
    if (!(error instanceof BelayError) || error.code !== 'store') throw error;
    const message = `${error.message}\nThe run stopped before doing anything that it couldn't record, and can be resumed.`;
    return resultOf(tree, { outcome: 'failed', reason: 'storage', message });
  }
  return resultOf(tree);
}

/** Children first, so that their reports are there for the new run to read. */
export async function closeOpenRuns(tree: Tree, supervisor: Supervisor): Promise<void> {
  for (const state of [...tree.family.values()].reverse()) {
    if (!openRunOf(state)) continue;
    await endOrphans(tree, state);
    const message = 'A new run began before it could finish.';
    await endRun(await supervisor.agentFor(state), { outcome: 'lost', message });
  }
}

export async function endOrphans({ setup }: Tree, state: SessionState): Promise<void> {
  const run = openRunOf(state);
  if (!run || leftAs(run) !== 'interrupted') return;
  const ended = await setup.world.endOrphans(run.takeover.marker, run.processes);
  if (ended > 0) setup.warnings.add(`Ended ${count(ended, 'process', 'processes')} that the interrupted run had left.`);
}
