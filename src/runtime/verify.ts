// Runs the verify command. It may run the model's code or a formatter, so what it changes is recorded as the run's.

import type { CommandResult } from '../core/ports/process.ts';
import type { Change } from '../core/ports/target.ts';
import type { Json } from '../util/json.ts';
import { withGrace } from './abort.ts';
import type { AgentContext } from './context.ts';
import { shownPath } from './result.ts';
import { attributedChanges, rootSessionOf } from './task-changes.ts';

export interface Verifier {
  line: string;
  /** The model's final answer. */
  stdin: string;
  timeoutMs: number;
}

/** With a `swap`, the original checks replace the agent's versions for as long as the command runs. */
export async function runVerifier(ctx: AgentContext, verifier: Verifier, swap?: Change[]): Promise<CommandResult> {
  const { resources, journal, signal, processes } = ctx;
  const { target } = resources;
  let result = unstartable('The agent has no target.');
  const run = async (): Promise<CommandResult> =>
    (await (target?.runCheck ?? target?.runCommand)?.({ ...verifier, signal, processes })) ?? result;

  async function check(baseline?: Json): Promise<void> {
    const withOldChecks = swap && true;
    const inside = (await target?.sandbox?.holds(verifier.line)) || undefined;
    await journal.commit({ type: 'check_started', baseline, withOldChecks, inside });
    result = await (swap ? whileSwapped(ctx, swap, run) : run());
  }

  const changes = await observeCheck(ctx, check);
  if (changes) await journal.commit({ type: 'check_ended', changes });
  signal.throwIfAborted();
  return result;
}

/** Runs `check`, and returns what it changed. Undefined if the target can't tell. */
async function observeCheck(
  ctx: AgentContext,
  check: (baseline?: Json) => Promise<void>,
): Promise<Change[] | undefined> {
  const observe = ctx.resources.target?.observe;
  if (!observe) return check().then(() => undefined);
  const earlier = attributedChanges(ctx);
  return withGrace(ctx.signal, (late) =>
    observe({ kind: 'check', earlier, session: rootSessionOf(ctx), signal: late, run: check }),
  );
}

/** For hooks that run outside a batch of changes. One may format or commit, and undo has to know of that. */
export async function observeHooks(ctx: AgentContext, work: () => Promise<void>): Promise<void> {
  const changes = await observeCheck(ctx, work);
  if (changes?.length) await ctx.journal.commit({ type: 'check_ended', changes });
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

/** The rest of a sentence that begins "The check". Undefined if the check passed. */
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
export async function recordCheck(ctx: AgentContext, signal = new AbortController().signal): Promise<void> {
  const { resources, journal, run } = ctx;
  const target = resources.target?.location === run.ownership.target?.location ? resources.target : undefined;
  if (run.swap) {
    await target?.checks?.swapBack(run.swap, true, signal);
    await journal.commit({ type: 'checks_swapped_back' });
  }
  if (!run.check) return;
  const { baseline, stoppedAt: untilMs } = run.check;
  const changes =
    (await target?.observe?.({ kind: 'interrupted_check', baseline, untilMs, session: rootSessionOf(ctx), signal })) ??
    [];
  await journal.commit({ type: 'check_ended', changes });
}
