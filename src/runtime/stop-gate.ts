// The stop gate: the checks that a final answer must pass before the run completes or reports to its parent.
import type { CheckVerdict, Event } from '../core/events.ts';
import type { Pause } from '../core/outcome.ts';
import { pluralize } from '../util/text.ts';
import { passesOriginalChecks } from './changed-checks.ts';
import type { AgentContext, StopGateContext } from './context.ts';
import { endRun } from './end-run.ts';
import { runHooks } from './hooks.ts';
import { completeUnlessMessaged } from './inbox.ts';
import { readAnswer } from './result.ts';
import { attributedChanges, recordBackgroundChanges } from './task-changes.ts';
import { describeCheckFailure, observeHooks, runVerifier, type Verifier } from './verify.ts';

const DEFAULT_BLOCKS_IN_ROW = 8;
const BLOCKS_IN_RUN = 25;
const DEFAULT_VERIFY_SECONDS = 1800;
const ERRORS_LISTED = 20;
/** A small model often shows new code in its answer, and takes that for having changed the file. */
const UNCHANGED =
  '\n\nYou have changed nothing so far. Text in an answer changes nothing: make the change with a tool call.';
const NOBODY_TO_ACCEPT =
  'Nobody can be asked to accept your changes to the checks, so those are back as they were. Make them pass without ' +
  'changing them, or say why that is impossible.';

/**
 * Returns undefined if the check doesn't apply. `hopeless` means that nothing the model does could make it pass. With
 * `pause`, the model is sent back only once, and after that the user decides.
 */
type Check = (
  ctx: StopGateContext,
  answer: string,
) => Promise<(CheckVerdict & { hopeless?: true; pause?: Pause }) | undefined>;

export async function checkAnswer(ctx: StopGateContext, answer: string): Promise<void> {
  const { blocks } = ctx.run;
  const { stopBlockCap = DEFAULT_BLOCKS_IN_ROW } = ctx.settings;
  const maySendBack = blocks.inRow < stopBlockCap && blocks.total < BLOCKS_IN_RUN;
  const verdicts: CheckVerdict[] = [];
  for (const check of [
    checkSchema,
    checkRegressions,
    checkVerifyCommand,
    recheckRegressions,
    checkOriginalTests,
    ...(maySendBack ? [checkStopHooks] : []),
  ]) {
    const checked = await check(ctx, answer);
    if (!checked) continue;
    const { hopeless, pause, ...verdict } = checked;
    const { by, passed, reason = '' } = verdict;
    verdicts.push(verdict);
    if (passed) continue;

    if (maySendBack && !hopeless && !(pause && ctx.run.checks?.sentBack)) {
      const sendBack = `You can't finish yet. ${reason}${by === 'verify' && hasChangedNothing(ctx) ? UNCHANGED : ''}`;
      const event: Event = { type: 'answer_checked', verdicts, sendBack };
      return ctx.journal.commit(event);
    }
    if (pause && ctx.config.neverAsks && maySendBack) {
      return ctx.journal.commit([
        { type: 'answer_checked', verdicts, sendBack: NOBODY_TO_ACCEPT },
        { type: 'checks_answered', accepted: false },
      ]);
    }
    if (pause && !ctx.config.neverAsks) {
      return ctx.journal.commit([
        { type: 'answer_checked', verdicts },
        { type: 'run_suspended', pause },
      ]);
    }
    const sentBack = blocks.total > 0 ? `The model was sent back ${pluralize(blocks.total, 'time')}. ` : '';
    return endRun(ctx, { outcome: 'failed', reason: by, message: sentBack + reason }, [
      { type: 'answer_checked', verdicts },
    ]);
  }
  if (!maySendBack && ctx.hooks.stop?.length) {
    ctx.warn('The stop hooks were not asked about this answer: the model had been sent back as often as allowed.');
  }
  const passed: Event[] = verdicts.length > 0 ? [{ type: 'answer_checked', verdicts }] : [];
  // The checks may have taken minutes, and a message that the user sent meanwhile holds the answer back.
  const isCompleted = await completeUnlessMessaged(ctx, () => endRun(ctx, { outcome: 'completed' }, passed));
  if (!isCompleted) return ctx.journal.commit(passed);
  if (!ctx.state.lineage) await ctx.resources.target?.endWatches?.();
}

const hasChangedNothing = (ctx: StopGateContext): boolean =>
  ctx.resources.target !== undefined && attributedChanges(ctx).every(({ duringCheck }) => duringCheck);

const checkSchema: Check = async ({ config: { output }, state }, answer) => {
  if (!output || state.lineage) return undefined;
  const read = await readAnswer(output, answer);
  if ('value' in read) return { by: 'schema', passed: true };
  return {
    by: 'schema',
    passed: false,
    reason: `The answer must be JSON alone that fits the schema, and ${read.problems}.`,
  };
};

const checkRegressions: Check = async (ctx) => {
  await recordBackgroundChanges(ctx);
  const changes = attributedChanges(ctx);
  if (!ctx.resources.target || changes.length === 0) return undefined;
  const damage = await ctx.resources.target.regressions(changes);
  if (damage.length === 0) return { by: 'regression', passed: true };
  const lines = damage
    .slice(0, ERRORS_LISTED)
    .map(({ path, line, message }) => `${path}${line ? `:${line}` : ''}: ${message}`);
  const reason = `The run leaves ${pluralize(damage.length, 'new critical error')}:\n${lines.join('\n')}`;
  return { by: 'regression', passed: false, reason };
};

/** Checks for regressions again if files changed during `verify`, whether by it or by a background process. */
const recheckRegressions: Check = async (ctx, answer) => {
  if (ctx.settings.verify === undefined) return undefined;
  const checkChanged = ctx.run.changes.at(-1)?.changes.some(({ duringCheck }) => duringCheck);
  if (!checkChanged && !(await recordBackgroundChanges(ctx))) return undefined;
  const verdict = await checkRegressions(ctx, answer);
  return verdict?.passed ? undefined : verdict;
};

function verifierOf({ settings, state }: AgentContext, answer: string): Verifier | undefined {
  const { verify: line, verifyTimeout = DEFAULT_VERIFY_SECONDS } = settings;
  return line === undefined || state.lineage || settings.plan
    ? undefined
    : { line, stdin: answer, timeoutMs: verifyTimeout * 1000 };
}

const checkVerifyCommand: Check = async (ctx, answer) => {
  const verifier = verifierOf(ctx, answer);
  if (!verifier) return undefined;
  const result = await runVerifier(ctx, verifier);
  const failure = describeCheckFailure(verifier, result);
  if (!failure) return { by: 'verify', passed: true };
  const reason = `The check \`${verifier.line}\` ${failure}`;
  return { by: 'verify', passed: false, reason, ...(result.ended === 'unstartable' && { hopeless: true }) };
};

const checkOriginalTests: Check = async (ctx, answer) => {
  const verifier = verifierOf(ctx, answer);
  if (!verifier || ctx.settings.allowCheckChanges) return undefined;
  const verdict = await passesOriginalChecks(ctx, verifier);
  return (verdict?.passed && (await recheckRegressions(ctx, answer))) || verdict;
};

const checkStopHooks: Check = async (ctx, answer) => {
  if (!ctx.hooks.stop?.length) return undefined;
  let verdict: Awaited<ReturnType<typeof runHooks>> | undefined;
  await observeHooks(ctx, async () => {
    verdict = await runHooks(ctx, ctx.hooks.stop, { answer, blocks: ctx.run.blocks.inRow });
  });
  return verdict && { by: 'hook', ...verdict };
};
