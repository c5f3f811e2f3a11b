// Asks the model for its next reply: one attempt, and either the reply or a decision goes into the journal.
import { BelayError } from '../../core/errors.ts';
import type { Failure } from '../../core/failure.ts';
import { textOf } from '../../core/messages.ts';
import { type ModelReply, ProviderError } from '../../core/ports/model.ts';
import { oneLine } from '../../core/text.ts';
import { NO_USAGE, priceUsage, type Usage } from '../../core/usage.ts';
import { fixedTokens } from '../../policy/compaction.ts';
import { backoffLeftMs } from '../../policy/decide.ts';
import { activeModel, readyModels, spareKey } from '../../policy/recovery/route.ts';
import type { RecoveryContext } from '../../policy/recovery/strategy.ts';
import { isOnlyStatus } from '../../policy/status.ts';
import { BYTES_PER_TOKEN, tokensOfText, wasCutSilently } from '../../policy/tokens.ts';
import type { RunContext } from '../agent.ts';
import { detectedFailure, giveUp, recover, toFailure } from '../recover.ts';
import { attemptRequest, EndlessReply, LostImage } from './attempt.ts';
import { watchCache } from './cache.ts';
import { compactIfDue, nextStage } from './compact.ts';
import { buildRequest, hasImages, measureImages, type OutgoingRequest, recordStatus } from './outgoing.ts';

const GO_ON = 'Your reply was cut off by the token limit. Continue exactly where it stopped.';

export async function callModel(ctx: RunContext): Promise<void> {
  const { run, state, services } = ctx;
  if (run.answer?.truncated) await ctx.journal.record({ type: 'model_nudged', text: GO_ON });
  const leftMs = backoffLeftMs(run, services.now());
  if (leftMs > 0) await services.sleep(leftMs, ctx.signal);

  const model = activeModel(state, await ctx.resources.models(), services.now());
  await recordStatus(ctx, model);
  const outgoing = await buildRequest(ctx, model);
  if (await compactIfDue(ctx, outgoing)) return;
  if (outgoing.tokens > (ctx.tree.settings.contextWindow ?? Number.POSITIVE_INFINITY)) {
    const message = `The request takes about ${outgoing.tokens} tokens, and compaction can't make it smaller.`;
    const failure = detectedFailure(ctx, {
      source: 'system',
      category: 'context_overflow',
      recoverability: 'fatal',
      message,
    });
    return giveUp(ctx, await recover(ctx, failure), overheadOf(outgoing));
  }
  warnIfBlind(ctx, outgoing);

  ctx.emit({ type: 'step_start', step: run.steps + 1, model: model.name });
  const sentAt = services.now();
  let reply: ModelReply;
  try {
    reply = await attemptRequest(ctx, outgoing, ctx.path === undefined);
  } catch (error) {
    if (ctx.signal.aborted || error instanceof BelayError) throw error;
    return fail(ctx, outgoing, failureOfAttempt(ctx, outgoing, error), usageOfLoop(error, outgoing));
  }
  watchCache(ctx, outgoing, reply, sentAt);
  const usage = usageOf(reply, outgoing);
  warnIfCostIsUnsure(ctx, outgoing, reply);
  const flaw = flawOf(ctx, outgoing, reply);
  await (flaw ? fail(ctx, outgoing, flaw, usage) : accept(ctx, outgoing, reply, usage));
}

/** Where a server counts no tokens, the cost is reckoned from our estimate, so that a cost limit still holds. */
function usageOf(reply: ModelReply, { model, tokens: inputTokens }: OutgoingRequest): Usage {
  const { tokens, parts } = reply;
  if (tokens.inputTokens + tokens.outputTokens > 0) return priceUsage(reply, model.price);
  const outputTokens = tokensOfText(JSON.stringify(parts));
  return {
    ...tokens,
    costUsd: priceUsage({ ...reply, tokens: { ...tokens, inputTokens, outputTokens } }, model.price).costUsd,
  };
}

/** A reply that was cut off never got to state its usage. */
function usageOfLoop(error: unknown, { model, tokens: inputTokens }: OutgoingRequest): Usage | undefined {
  if (!(error instanceof EndlessReply) || !model.price) return undefined;
  const outputTokens = Math.ceil(error.chars / BYTES_PER_TOKEN);
  return priceUsage({ tokens: { ...NO_USAGE, inputTokens, outputTokens } }, model.price);
}

async function accept(
  ctx: RunContext,
  { model, estimate }: OutgoingRequest,
  { parts, finish }: ModelReply,
  usage: Usage,
): Promise<void> {
  const { name, origin } = model;
  const truncated = finish === 'length' || undefined;
  await ctx.journal.record({ type: 'model_replied', model: name, origin, parts, truncated, usage, estimate });
  ctx.emit({ type: 'step_end', step: ctx.run.steps, model: name, usage });
  if (!model.truncatesSilently || !wasCutSilently(estimate, usage.inputTokens)) return;
  await ctx.journal.record({ type: 'model_adapted', model: name, adapt: { contextWindow: usage.inputTokens } });
  ctx.warn(`${name} read only ${usage.inputTokens} tokens of the prompt. Raise the context length on its server.`);
}

function failureOfAttempt(ctx: RunContext, { model }: OutgoingRequest, error: unknown): Failure {
  const origin = { source: 'model', provider: model.provider, model: model.name } as const;
  if (!(error instanceof LostImage)) return toFailure(ctx, error, origin);
  return detectedFailure(ctx, {
    ...origin,
    category: 'image_rejected',
    recoverability: 'repairable',
    message: error.message,
  });
}

/** A reply that ended properly may still be no reply. Near the window, an empty one is how some servers overflow. */
function flawOf(
  ctx: RunContext,
  outgoing: OutgoingRequest,
  { parts, finish, refusal = '' }: ModelReply,
): Failure | undefined {
  const origin = { source: 'model', provider: outgoing.model.provider, model: outgoing.model.name } as const;
  const text = textOf(parts).trim();
  if (finish === 'refusal') {
    const message = oneLine(ctx.services.redactor.redact(`The model declined to answer. ${refusal || text}`), 1000);
    return detectedFailure(ctx, {
      ...origin,
      category: 'content_filter',
      recoverability: 'fatal',
      isRefusal: true,
      message,
    });
  }
  if (parts.some((part) => part.type === 'call')) return undefined;
  if (isOnlyStatus(text)) {
    const message = 'The reply only repeated the status block.';
    return outgoing.request.tailInResult
      ? toFailure(ctx, new ProviderError(message, { kind: 'empty' }), origin)
      : detectedFailure(ctx, { ...origin, category: 'message_order', recoverability: 'repairable', message });
  }
  if (text) return undefined;
  if (outgoing.tokens > outgoing.window * 0.7 && nextStage(ctx, outgoing)) {
    const message = 'The reply was empty, with the context nearly full.';
    return detectedFailure(ctx, { ...origin, category: 'context_overflow', recoverability: 'repairable', message });
  }
  return toFailure(ctx, new ProviderError('The reply was empty.', { kind: 'empty' }), origin);
}

async function fail(ctx: RunContext, outgoing: OutgoingRequest, failure: Failure, usage?: Usage): Promise<void> {
  const { state, services, resources } = ctx;
  const { model, adaptations } = outgoing;
  const spareModels = readyModels(state, await resources.models(), services.now())
    .filter(({ name }) => name !== model.name)
    .map(({ name, contextWindow }) => ({ name, contextWindow }));
  const route = { spareKey: spareKey(state, model, failure), spareModels, adaptations };
  const decided = await recover(ctx, failure, { route, request: await factsOf(ctx, outgoing, failure), usage });
  await giveUp(ctx, decided, failure.category === 'context_overflow' ? overheadOf(outgoing) : undefined);
}

async function factsOf(
  ctx: RunContext,
  outgoing: OutgoingRequest,
  failure: Failure,
): Promise<RecoveryContext['request']> {
  const { model, request, tokens, stallTimeoutMs } = outgoing;
  const replies = request.messages.filter((message) => message.role === 'assistant');
  const window = Math.min(outgoing.window, failure.tokenLimit ?? tokens);
  const mayBeImages = failure.category === 'image_rejected' || failure.category === 'payload_too_large';
  return {
    tokens,
    stallTimeoutMs,
    hasImages: hasImages(request.messages),
    images: mayBeImages ? await measureImages(ctx, outgoing) : undefined,
    hasNativeTools: request.tools.length > 0 && !request.textTools,
    hasReplies: replies.length > 0,
    hasReasoning: replies.some(({ parts }) => parts.some((part) => part.type === 'reasoning')),
    thinks: model.thinks(request.thinkingBudget),
    compression: nextStage(ctx, { ...outgoing, window }),
  };
}

function overheadOf({ conversation }: OutgoingRequest): string {
  return (
    `The instructions, tools and task alone take about ${fixedTokens(conversation)} tokens. ` +
    'Shorten them, or use a larger context window.'
  );
}

function warnIfCostIsUnsure(
  ctx: RunContext,
  { model: { name, price } }: OutgoingRequest,
  { reportedCostUsd }: ModelReply,
): void {
  if (ctx.tree.settings.maxCost === undefined || reportedCostUsd !== undefined) return;
  const advice = 'Give its price in the setting "prices".';
  if (!price) ctx.warn(`${name} reported no cost, so its reply doesn't count towards the cost limit. ${advice}`);
  if (price?.borrowedFrom) ctx.warn(`The cost limit takes ${name} to cost what ${price.borrowedFrom} does. ${advice}`);
}

function warnIfBlind(ctx: RunContext, { model }: OutgoingRequest): void {
  if (model.seesImages) return;
  const hasImage = ctx.state.turns.some((turn) =>
    turn.kind === 'input'
      ? turn.message.images?.length
      : turn.slots.some(({ calls }) => calls.some((call) => call.result?.images?.length)),
  );
  if (hasImage) ctx.warn(`${model.name} can't see images, so they are left out. Choose a model that can.`);
}
