// A passing `verify` proves little if the task has changed the checks that it runs. So it runs again with the original
// checks, and if that fails, the user decides.

import type { CheckVerdict, Event } from '../core/events.ts';
import type { Pause } from '../core/outcome.ts';
import type { Change } from '../core/ports/target.ts';
import { type SessionTree, treeChanges } from '../core/session-tree.ts';
import { type RunState, runOf, type SessionState } from '../core/state.ts';
import { changedChecksPause } from '../policy/pauses.ts';
import { truncateMiddle } from '../util/text.ts';
import type { AgentContext } from './context.ts';
import type { AgentResources } from './resources.ts';
import { shownPath } from './result.ts';
import { describeCheckFailure, runVerifier, type Verifier } from './verify.ts';

const PATHS_CHARS = 2000;
const EXCERPT_CHARS = 2000;
const DIFF_CHARS = 100_000;

const REJECTED =
  'The user rejected your changes to the checks, so those are back as they were. Make them pass without changing ' +
  'them, or say why that is impossible.';

/**
 * Undefined if no check was changed. A failure comes with the pause that asks the user, should the model keep its
 * changes.
 */
export async function passesOriginalChecks(
  ctx: AgentContext,
  verifier: Verifier,
): Promise<(CheckVerdict & { pause?: Pause }) | undefined> {
  const { target } = ctx.resources;
  const old = await target?.checks?.findOriginals(unacceptedChanges(ctx.sessions, ctx.state), verifier.line);
  if (!target || !old) return undefined;
  const failure = describeCheckFailure(verifier, await runVerifier(ctx, verifier, old.swap));
  if (!failure) return { by: 'checks', passed: true };

  const paths = old.changed.map(({ path }) => path);
  const listed = truncateMiddle(paths.map((path) => shownPath(target.location, path)).join(', '), PATHS_CHARS);
  const finding = `The check \`${verifier.line}\` passes only with the changes to ${listed}.`;
  const message = [
    `${finding} Without them, it ${truncateMiddle(failure, EXCERPT_CHARS)}`,
    `The model says: ${truncateMiddle(verifier.stdin.trim(), EXCERPT_CHARS)}`,
  ].join('\n\n');
  const advice =
    'Restore those checks and make them pass. If the task needs them changed, keep the changes and say why in your ' +
    'answer: the user will decide.';
  return {
    by: 'checks',
    passed: false,
    reason: `${finding} ${advice}\nWithout the changes, it ${failure}`,
    pause: changedChecksPause(message, truncateMiddle(old.diff, DIFF_CHARS), await target.fingerprints(paths)),
  };
}

/**
 * The changes of this task, and of earlier tasks whose changes to checks were never accepted. Otherwise a follow-up
 * message would be a way around the pause.
 */
function unacceptedChanges(sessions: SessionTree, root: SessionState): Change[] {
  const { task } = runOf(root);
  const earlier = root.runs.filter((run) => run.task < task && run.ownership.settings.verify !== undefined);
  const lastPassed = earlier.findLast(({ end }) => end?.outcome === 'completed')?.task ?? 0;
  const unaccepted = earlier.filter((run) => run.task > lastPassed && !run.ownership.settings.allowCheckChanges);
  const tasks = new Set([task, ...unaccepted.map((run) => run.task)]);
  const acceptedAt = root.runs.findLast((run) => run.checks?.acceptedAt)?.checks?.acceptedAt ?? 0;
  const runs = [...sessions.values()].flatMap((state) => state.runs).filter((run) => tasks.has(run.task));
  return treeChanges(runs.flatMap((run) => run.changes).filter(({ at }) => at > acceptedAt));
}

/**
 * The events that the user's decision leads to, or undefined if the run stays paused. An approval covers only the diff
 * that was shown, so if those files have changed since, the checks run again instead.
 */
export async function answerChangedChecks(
  { files = {} }: Pause,
  { target }: AgentResources,
  isAllowed: boolean,
  decision: { approve?: boolean; deny?: boolean; answer?: string },
): Promise<Event[] | undefined> {
  if (decision.deny) {
    return [
      { type: 'checks_answered', accepted: false },
      { type: 'model_nudged', text: REJECTED },
    ];
  }
  const now = await target?.fingerprints(Object.keys(files));
  if (Object.entries(files).some(([path, fingerprint]) => now?.[path] !== fingerprint)) return [];
  if (decision.approve) return [{ type: 'checks_answered', accepted: true }];
  return isAllowed || decision.answer ? [] : undefined;
}

/** Permanently restores the checks whose changes the user has rejected. Added tests stay. */
export async function revertRejectedChecks(ctx: AgentContext): Promise<void> {
  const { run, resources, sessions, settings, journal, signal } = ctx;
  if (!isRejected(run)) return;
  const checks = resources.target?.checks;
  const old = await checks?.findOriginals(unacceptedChanges(sessions, ctx.state), settings.verify ?? '');
  // Journaled as a swap first, so that a resume after a crash halfway restores the agent's versions and starts over.
  if (old) await journal.commit({ type: 'checks_swapped', swap: old.changed });
  const report = old && (await checks?.swapIn(old.changed, signal));
  await journal.commit({ type: 'checks_reverted', changes: report?.changes ?? [] });
  const shown = (path: string): string => shownPath(resources.target?.location ?? '', path);
  // Under `--no-ask` nobody has seen the changes, and they are now gone from the diff.
  const restored = truncateMiddle(report?.changes.map(({ path }) => shown(path)).join(', ') ?? '', PATHS_CHARS);
  if (restored) ctx.warn(`The model's changes to these checks were rejected, and taken back: ${restored}`);
  for (const { path, reason } of report?.conflicts ?? []) ctx.warn(`${shown(path)} could not be put back. ${reason}`);
}

const isRejected = ({ checks, end, suspension }: RunState): boolean => !end && !suspension && checks?.rejected === true;
