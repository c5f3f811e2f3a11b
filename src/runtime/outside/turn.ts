// One step of an outside agent: a whole turn, from the prompt to its answer.
//
// To the target, a turn is a batch with one long command. So the workspace is scanned on either side of it, and a turn
// that a crash cut off is closed as any batch is. The agent's own calls join that batch as it reports them.

import { turnCall } from '../../core/calls.ts';
import { BelayError } from '../../core/errors.ts';
import type { CallResult, Event } from '../../core/events.ts';
import type { Failure } from '../../core/failure.ts';
import { ProviderError } from '../../core/ports/model.ts';
import { type OutsideAgent, OutsideFailure, type TurnEnd } from '../../core/ports/outside-agent.ts';
import type { BatchState } from '../../core/state.ts';
import { NO_USAGE, type Usage } from '../../core/usage.ts';
import { backoffLeftMs } from '../../policy/decide.ts';
import { oneLine } from '../../util/text.ts';
import { Suspension } from '../abort.ts';
import { approveBatch } from '../calls/approvals.ts';
import { prepareBatch } from '../calls/plan.ts';
import { DENIED, finishCall, INTERRUPTED } from '../calls/results.ts';
import { runInTransaction } from '../calls/transaction.ts';
import type { BatchContext, ModelStepContext } from '../context.ts';
import { giveUp } from '../end-run.ts';
import { receiveMessages, undeliveredMessages } from '../inbox.ts';
import { detectedFailure, recover, toFailure } from '../recover.ts';
import { buildPrompt, cutOffNotice } from './prompt.ts';
import { TurnRecorder } from './recorder.ts';

type Context = BatchContext & ModelStepContext;

/** How often in a row an agent that dies, hangs or breaks the protocol is restarted. More tries seldom help. */
const RESTARTS = 2;
const CONTINUE = 'Your turn reached a limit before you were done. Go on from where you stopped.';
const NO_ANSWER = '(The agent gave no answer.)';

/** Makes one attempt, and journals what it changed, and either its answer or the decision on how to recover. */
export async function takeTurn(ctx: Context, agent: OutsideAgent): Promise<void> {
  const { run, journal, services } = ctx;
  const leftMs = backoffLeftMs(run, services.now());
  if (leftMs > 0) {
    await services.sleep(leftMs, ctx.signal);
    await receiveMessages(ctx);
  }
  const [{ name, provider }] = await ctx.resources.models();
  const previous = run.batch;
  const notice = previous?.outside === 'prompted' ? cutOffNotice(previous) : run.answer?.truncated && CONTINUE;
  const nudge: Event[] = notice ? [{ type: 'model_nudged', text: notice }] : [];
  await journal.record([...nudge, { type: 'turn_started' }]);
  const batch = run.batch as BatchState;
  ctx.emit({ type: 'step_start', step: run.steps + 1, model: name });

  let cutOff: { by: unknown } | undefined;
  async function work(): Promise<void> {
    await converse(ctx, agent, name, batch).catch(async (by: unknown) => {
      cutOff = { by };
      await agent.close();
    });
    await closeCalls(ctx, batch, cutOff?.by instanceof Suspension);
  }
  // The changes are recorded even after a stop: a turn may have taken an hour, and `diff` must show its work.
  await runInTransaction(ctx, batch, [turnCall(name)], work, true);

  if (cutOff) {
    const failure = failureOf(ctx, cutOff.by, { source: 'model', provider, model: name });
    await giveUp(ctx, await recover(ctx, failure));
  }
}

async function converse(ctx: Context, agent: OutsideAgent, name: string, batch: BatchState): Promise<void> {
  const { state, journal, services, settings, processes, signal } = ctx;
  const { target } = ctx.resources;
  if (!target) throw new BelayError('usage', 'An outside agent needs a workspace.');
  signal.throwIfAborted();
  const resume = state.outside?.agent === name ? state.outside.session : undefined;
  const stallTimeoutMs = settings.stallTimeout && settings.stallTimeout * 1000;
  const session = await agent.open({ target, processes, resume, stallTimeoutMs, signal });
  const prompt = await buildPrompt(ctx, session);
  await journal.commit({ type: 'turn_prompted', agent: name, session: session.id });

  // An agent can't take a message in mid-turn, so one that arrives ends the turn, and opens the next.
  const messaged = new AbortController();
  services.store.inbox.watch(
    state.id,
    (notices) => void (undeliveredMessages(state, notices).length > 0 && messaged.abort()),
    messaged.signal,
  );
  const recorder = new TurnRecorder(ctx, batch, messaged.signal);
  const end = await session.prompt(prompt, recorder).finally(() => {
    messaged.abort();
    return recorder.finish();
  });
  if (end !== 'yielded') await recordAnswer(ctx, name, batch, recorder, end);
  // End the agent, so that it can't change files during the scan and the checks, unless that would lose its session.
  if (session.isLasting) await agent.close();
}

async function recordAnswer(
  ctx: Context,
  model: string,
  { calls }: BatchState,
  { text, earlierText, sessionCostUsd }: TurnRecorder,
  end: TurnEnd,
): Promise<void> {
  if (end === 'refusal') throw new Refusal(`The agent declined to go on. ${text}`);
  // An agent whose provider has failed may end its turn as if all were well.
  if (!text.trim() && calls.length === 0) throw new OutsideFailure('empty_reply', 'It ended its turn without a word.');
  const spentUsd = ctx.state.outside?.costUsd ?? 0;
  // An agent that reports less than before has begun to count afresh.
  const costUsd = sessionCostUsd === undefined ? null : sessionCostUsd - (sessionCostUsd < spentUsd ? 0 : spentUsd);
  const usage: Usage = { ...NO_USAGE, costUsd };
  await ctx.journal.commit({
    type: 'model_replied',
    model,
    origin: model,
    parts: [{ type: 'text', text: text.trim() ? text : earlierText || NO_ANSWER }],
    truncated: end === 'length' || undefined,
    usage,
    estimate: 0,
  });
}

class Refusal extends Error {}

/** Rethrows anything that isn't the agent's failure: a stop, a pause, or a fault of Belay's own. */
function failureOf(ctx: Context, error: unknown, origin: Pick<Failure, 'source' | 'provider' | 'model'>): Failure {
  ctx.signal.throwIfAborted();
  if (error instanceof ProviderError) return toFailure(ctx, error, origin);
  if (!(error instanceof OutsideFailure || error instanceof Refusal)) throw error;
  const message = oneLine(ctx.services.redactor.redact(error.message), 1000).replace(/\p{Cc}/gu, '');
  if (error instanceof Refusal) {
    return detectedFailure(ctx, { ...origin, category: 'content_filter', recoverability: 'fatal', message });
  }
  const { category } = error;
  const restarts = ctx.run.streak.filter(({ failure }) => /^(agent_|stall|empty_reply)/.test(failure.category));
  const recoverability = category === 'auth' || restarts.length >= RESTARTS ? 'needs_person' : 'transient';
  return detectedFailure(ctx, { ...origin, category, recoverability, message });
}

/** Closes a turn that a crash or a pause left open. The agent is told of it in the next one. */
export async function closeTurn(ctx: Context, batch: BatchState): Promise<void> {
  const planned = batch.transaction?.calls ?? [];
  await runInTransaction(ctx, batch, planned, () => closeCalls(ctx, batch, true));
  const waiting = { ...batch, calls: batch.calls.filter(({ result }) => !result) };
  await approveBatch(ctx, await prepareBatch(ctx.resources, waiting, false, ctx.userContext));
  await closeCalls(ctx, batch, false);
}

/** Gives a result to each call that the agent never finished. With `keepsWaiting`, not to those that await approval. */
async function closeCalls(ctx: Context, batch: BatchState, keepsWaiting: boolean): Promise<void> {
  for (const call of batch.calls.filter(({ result, started }) => !result && (started || !keepsWaiting))) {
    const { started, approval } = call;
    let result: CallResult = { status: 'skipped', text: "It didn't run in this turn. The agent has to ask again." };
    if (approval?.granted === false) result = { status: 'denied', text: approval.reason ?? DENIED };
    else if (started && batch.outside === 'answered') result = { status: 'ok', text: 'The agent reported no result.' };
    else if (started) result = { status: 'interrupted', text: INTERRUPTED };
    await finishCall(ctx, { call }, result);
  }
}
