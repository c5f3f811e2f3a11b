// Runs the verify command, and works out which changes the run answers for.

import type { CommandResult } from '../core/ports/process.ts';
import type { Change, PauseInterval, TaskRecord } from '../core/ports/target.ts';
import { hasBusyDescendant, runsOfTask, treeChanges } from '../core/session-tree.ts';
import type { Json } from '../util/json.ts';
import { withGrace } from './abort.ts';
import type { AgentContext } from './context.ts';
import { shownPath } from './result.ts';

// Runs the `verify` command. It may run the model's code, or a formatter, so what it changes is the run's doing too.

export interface Verifier {
  line: string;
  /** The model's answer. */
  stdin: string;
  timeoutMs: number;
}

/** With a `swap`, the old checks are in place for as long as it runs. */
export async function runVerifier(ctx: AgentContext, verifier: Verifier, swap?: Change[]): Promise<CommandResult> {
  const { resources, journal, signal, processes } = ctx;
  const { target } = resources;
  let result = unstartable('The agent has no target.');
  const run = async (): Promise<CommandResult> =>
    (await target?.runCommand({ ...verifier, signal, processes })) ?? result;

  async function check(baseline?: Json): Promise<void> {
    const withOldChecks = swap && true;
    await journal.commit({ type: 'check_started', baseline, withOldChecks });
    result = await (swap ? whileSwapped(ctx, swap, run) : run());
  }

  const checks = target?.checks;
  if (checks) {
    const changes = await withGrace(signal, (late) => checks.changesDuring(attributedChanges(ctx), late, check));
    await journal.commit({ type: 'check_ended', changes });
  } else await check();
  signal.throwIfAborted();
  return result;
}

async function whileSwapped(
  ctx: AgentContext,
  swap: Change[],
  run: () => Promise<CommandResult>,
): Promise<CommandResult> {
  const { resources, journal, signal } = ctx;
  const { checks, location = '' } = resources.target ?? {};
  await journal.commit({ type: 'checks_swapped', swap });
  try {
    const [conflict] = (await checks?.swapIn(swap, signal))?.conflicts ?? [];
    if (conflict) return unstartable(`${shownPath(location, conflict.path)} can't be put back. ${conflict.reason}`);
    signal.throwIfAborted();
    const result = await run();
    const [lost] = (await checks?.overwritten(swap)) ?? [];
    return lost ? unstartable(`A background process has changed ${shownPath(location, lost)} again.`) : result;
  } finally {
    await checks?.swapBack(swap, false, signal);
    await journal.commit({ type: 'checks_swapped_back' });
  }
}

const unstartable = (output: string): CommandResult => ({ ended: 'unstartable', exitCode: null, output });

/** Completes "The check …". Undefined where it passed. */
export function describeCheckFailure(
  { timeoutMs }: Verifier,
  { ended, exitCode, output }: CommandResult,
): string | undefined {
  if (exitCode === 0) return undefined;
  if (ended === 'unstartable') return `can't be run: ${output}`;
  const how = ended === 'timed_out' ? `timed out after ${timeoutMs / 1000} s` : `failed with exit code ${exitCode}`;
  return `${how}.\n${output}`.trimEnd();
}

/** Finishes a check that a crash or a stop cut off: swaps the agent's checks back in, and journals what it changed. */
export async function recordCheck(
  { resources, journal, run }: AgentContext,
  signal = new AbortController().signal,
): Promise<void> {
  const checks = resources.target?.location === run.ownership.target?.location ? resources.target?.checks : undefined;
  if (run.swap) {
    await checks?.swapBack(run.swap, true, signal);
    await journal.commit({ type: 'checks_swapped_back' });
  }
  if (!run.check) return;
  const { baseline, stoppedAt } = run.check;
  const changes = (await checks?.changesSince(baseline, signal, stoppedAt)) ?? [];
  await journal.commit({ type: 'check_ended', changes });
}

// The changes that an agent answers for at the stop gate.

/** Once its subagents are idle, the root answers for what they did too. */
const answersForAll = ({ state, sessions }: AgentContext): boolean =>
  !state.lineage && !hasBusyDescendant(sessions, state);

export const watchesChecks = ({ settings }: AgentContext): boolean =>
  settings.verify !== undefined && !settings.allowCheckChanges;

export function attributedChanges(ctx: AgentContext): Change[] {
  const runs = answersForAll(ctx) ? runsOfTask(ctx.sessions, ctx.run.task) : [ctx.run];
  return treeChanges(runs.flatMap((run) => run.changes));
}

/** Journals what background processes have changed since the last batch looked, and says whether there was any. */
export async function recordBackgroundChanges(ctx: AgentContext): Promise<boolean> {
  const { resources, journal, signal } = ctx;
  if (!resources.target?.backgroundChanges || !answersForAll(ctx)) return false;
  const changes = await resources.target.backgroundChanges(recordOfTask(ctx), signal);
  if (changes.length > 0) await journal.commit({ type: 'strays_found', changes });
  return changes.length > 0;
}

function recordOfTask(ctx: AgentContext): TaskRecord {
  const { run, state, sessions } = ctx;
  const isAlone = runsOfTask(sessions, run.task).length === 1;
  return {
    isAlone,
    watchesChecks: watchesChecks(ctx),
    startedAt: (state.runs.find(({ task }) => task === run.task) ?? run).startedAt,
    changes: attributedChanges(ctx),
    memos: [...sessions.values()].map(({ memos }) => memos),
    // With subagents, the root's journal doesn't say whose processes were ended.
    pauseIntervals: async () => (isAlone ? restsOf(ctx) : []),
  };
}

/** A stop ends a run's processes, and a pause doesn't. */
async function restsOf({ services, state }: AgentContext): Promise<PauseInterval[]> {
  const pauseIntervals: PauseInterval[] = [];
  let rest: Omit<PauseInterval, 'toMs'> | undefined;
  let marker = '';
  let ended: string[] = [];
  for (const entry of (await services.store.read(state.id, 0)).entries) {
    if (entry.type === 'run_suspended') {
      if (!entry.pause) ended = [...ended, marker];
      rest = { fromMs: entry.at, ended };
    } else if (entry.type === 'run_started' || entry.type === 'run_resumed') {
      if (rest) pauseIntervals.push({ ...rest, toMs: entry.at });
      rest = undefined;
      marker = entry.marker;
    }
  }
  return pauseIntervals;
}
