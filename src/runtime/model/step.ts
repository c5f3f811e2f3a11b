// One model step: compacts if that is due, sends the request and records the reply.

import { compactTurns, shownWhole } from '../../core/compaction.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { EntryOf, Event } from '../../core/events.ts';
import type { CompactionStage, Failure } from '../../core/failure.ts';
import { textOf } from '../../core/messages.ts';
import { type Model, type ModelReply, type ModelRequest, ProviderError } from '../../core/ports/model.ts';
import { treeChanges } from '../../core/session-tree.ts';
import type { Turn } from '../../core/state.ts';
import { NO_USAGE, priceUsage, type Usage } from '../../core/usage.ts';
import {
  BYTES_PER_TOKEN,
  type CompactionPlan,
  fixedTokens,
  journalSummary,
  planCompaction,
  planStage,
  STAGES,
  SUMMARY_PREFACE,
  summaryRequest,
  tokensOfText,
  wasCutSilently,
} from '../../policy/compaction.ts';
import { backoffLeftMs } from '../../policy/decide.ts';
import { activeKey, activeModel, type RecoveryContext, readyModels, spareKey } from '../../policy/recovery/strategy.ts';
import { RepetitionDetector } from '../../policy/repeated-text.ts';
import { isOnlyStatus } from '../../policy/status-block.ts';
import { formatDuration, oneLine, truncateMiddle } from '../../util/text.ts';
import { withTimeout } from '../abort.ts';
import type { AgentContext, ModelStepContext } from '../context.ts';
import { giveUp } from '../end-run.ts';
import { receiveMessages } from '../inbox.ts';
import { detectedFailure, recover, toFailure } from '../recover.ts';
import { recordLocalInstructions } from './local-instructions.ts';
import type { PartialOutput } from './partial-output.ts';
import { buildRequest, hasImages, measureImages, type OutgoingRequest, recordStatus, watchCache } from './request.ts';

const CONTINUE_PROMPT = 'Your reply was cut off by the token limit. Continue exactly where it stopped.';

/** Makes one attempt, and journals either the reply or the decision on how to recover. */
export async function callModel(ctx: ModelStepContext): Promise<void> {
  const { run, state, services } = ctx;
  if (run.answer?.truncated) await ctx.journal.record({ type: 'model_nudged', text: CONTINUE_PROMPT });
  const leftMs = backoffLeftMs(run, services.now());
  if (leftMs > 0) {
    await services.sleep(leftMs, ctx.signal);
    await receiveMessages(ctx);
  }

  const model = activeModel(state, await ctx.resources.models(), services.now());
  await recordLocalInstructions(ctx);
  await recordStatus(ctx, model);
  const outgoing = await buildRequest(ctx, model);
  if (await compactIfDue(ctx, outgoing)) return;
  if (outgoing.tokens > (ctx.settings.contextWindow ?? Number.POSITIVE_INFINITY)) {
    const message = `The request takes about ${outgoing.tokens} tokens, and compaction can't make it smaller.`;
    const failure = detectedFailure(ctx, {
      source: 'system',
      category: 'context_overflow',
      recoverability: 'fatal',
      message,
    });
    return giveUp(ctx, await recover(ctx, failure), overheadAdvice(outgoing));
  }
  warnIfImagesAreDropped(ctx, outgoing);

  const ofRoot = ctx.state.lineage ? {} : { contextWindow: outgoing.window };
  ctx.emit({ type: 'step_start', step: run.steps + 1, model: model.name, ...ofRoot });
  const sentAt = services.now();
  let reply: ModelReply;
  try {
    reply = await attemptRequest(ctx, outgoing, ctx.path === undefined);
  } catch (error) {
    if (ctx.signal.aborted || error instanceof BelayError) throw error;
    return handleFailure(ctx, outgoing, failureOfAttempt(ctx, outgoing, error), usageOfLoop(error, outgoing));
  }
  watchCache(ctx, outgoing, reply, sentAt);
  const usage = usageOf(reply, outgoing);
  warnIfCostIsUnsure(ctx, outgoing, reply);
  const failure = failureInReply(ctx, outgoing, reply);
  await (failure ? handleFailure(ctx, outgoing, failure, usage) : recordReply(ctx, outgoing, reply, usage));
}

/** If the server reports no tokens, the cost is computed from our estimate, so that a cost limit still works. */
function usageOf(reply: ModelReply, { model, tokens: inputTokens }: OutgoingRequest): Usage {
  const { tokens, parts } = reply;
  if (tokens.inputTokens + tokens.outputTokens > 0) return priceUsage(reply, model.price);
  const outputTokens = tokensOfText(JSON.stringify(parts));
  return {
    ...tokens,
    costUsd: priceUsage({ ...reply, tokens: { ...tokens, inputTokens, outputTokens } }, model.price).costUsd,
  };
}

/** Estimates the usage of a reply that we aborted for looping, since the provider never reported it. */
function usageOfLoop(error: unknown, { model, tokens: inputTokens }: OutgoingRequest): Usage | undefined {
  if (!(error instanceof EndlessReply) || !model.price) return undefined;
  const outputTokens = Math.ceil(error.chars / BYTES_PER_TOKEN);
  return priceUsage({ tokens: { ...NO_USAGE, inputTokens, outputTokens } }, model.price);
}

async function recordReply(
  ctx: AgentContext,
  { model, estimate }: OutgoingRequest,
  { parts, finish }: ModelReply,
  usage: Usage,
): Promise<void> {
  const { name, origin } = model;
  const truncated = finish === 'length' || undefined;
  await ctx.journal.record({ type: 'model_replied', model: name, origin, parts, truncated, usage, estimate });
  if (!model.truncatesSilently || !wasCutSilently(estimate, usage.inputTokens)) return;
  await ctx.journal.record({ type: 'model_adapted', model: name, adapt: { contextWindow: usage.inputTokens } });
  ctx.warn(`${name} read only ${usage.inputTokens} tokens of the prompt. Raise the context length on its server.`);
}

function failureOfAttempt(ctx: ModelStepContext, { model }: OutgoingRequest, error: unknown): Failure {
  const origin = { source: 'model', provider: model.provider, model: model.name } as const;
  if (!(error instanceof LostImage)) return toFailure(ctx, error, origin);
  return detectedFailure(ctx, {
    ...origin,
    category: 'image_rejected',
    recoverability: 'repairable',
    message: error.message,
  });
}

/**
 * Finds a failure in a complete reply: a refusal, or no content. Some servers reply empty when the context overflows.
 */
function failureInReply(
  ctx: ModelStepContext,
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

async function handleFailure(
  ctx: ModelStepContext,
  outgoing: OutgoingRequest,
  failure: Failure,
  usage?: Usage,
): Promise<void> {
  const { state, services, resources } = ctx;
  const { model, adaptations } = outgoing;
  const spareModels = readyModels(state, await resources.models(), services.now())
    .filter(({ name }) => name !== model.name)
    .map(({ name, contextWindow }) => ({ name, contextWindow }));
  const route = { spareKey: spareKey(state, model, failure), spareModels, adaptations };
  const decided = await recover(ctx, failure, { route, request: await requestFactsOf(ctx, outgoing, failure), usage });
  await giveUp(ctx, decided, failure.category === 'context_overflow' ? overheadAdvice(outgoing) : undefined);
}

async function requestFactsOf(
  ctx: AgentContext,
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

function overheadAdvice({ conversation }: OutgoingRequest): string {
  return (
    `The instructions, tools and task alone take about ${fixedTokens(conversation)} tokens. ` +
    'Shorten them, or use a larger context window.'
  );
}

function warnIfCostIsUnsure(
  ctx: AgentContext,
  { model: { name, price } }: OutgoingRequest,
  { reportedCostUsd }: ModelReply,
): void {
  if (ctx.settings.maxCost === undefined || reportedCostUsd !== undefined) return;
  const advice = 'Give its price in the setting "prices".';
  if (!price) ctx.warn(`${name} reported no cost, so its reply doesn't count towards the cost limit. ${advice}`);
  if (price?.borrowedFrom) ctx.warn(`The cost limit takes ${name} to cost what ${price.borrowedFrom} does. ${advice}`);
}

function warnIfImagesAreDropped(ctx: AgentContext, { model }: OutgoingRequest): void {
  if (model.seesImages) return;
  const hasImage = ctx.state.turns.some((turn) =>
    turn.kind === 'input'
      ? turn.message.images?.length
      : turn.slots.some(({ calls }) => calls.some((call) => call.result?.images?.length)),
  );
  if (hasImage) ctx.warn(`${model.name} can't see images, so they are left out. Choose a model that can.`);
}

// Compaction: run before the context window fills, or when recovery asks for it.

type Summary = { text: string } & Pick<EntryOf<'context_compacted'>, 'summaryBy' | 'usage'>;

/** Returns true if it compacted, in which case the request must be rebuilt. */
async function compactIfDue(ctx: ModelStepContext, outgoing: OutgoingRequest): Promise<boolean> {
  const { conversation, tokens, window } = outgoing;
  const decision = ctx.run.compacted ? undefined : ctx.run.streak.at(-1)?.decision;
  const asked = decision?.action === 'transform' ? decision.compress : undefined;
  const plan = (asked && planStage(conversation, asked, window)) || planCompaction(conversation, tokens, window);
  if (plan) await compact(ctx, outgoing, plan);
  return plan !== undefined;
}

/** Returns the request's tokens before and after. */
export async function compact(
  ctx: ModelStepContext,
  outgoing: OutgoingRequest,
  plan: CompactionPlan,
): Promise<{ before: number; after: number }> {
  const { conversation, tokens } = outgoing;
  const { stage, trim } = plan;
  const summary = plan.drop && (await summarise(ctx, outgoing, stage, plan.drop));
  const drop = plan.drop && summary && { before: plan.drop.before, summary: SUMMARY_PREFACE + summary.text };
  const left = compactTurns(conversation.turns, { drop, trim }, conversation.task);
  const after = conversation.measure(drop?.summary ?? conversation.summary, left);
  const { summaryBy, usage } = summary ?? {};
  const sizes = { before: tokens, after };
  const event: Event = { type: 'context_compacted', stage, drop, trim, summaryBy, usage, tokens: sizes };
  await ctx.journal.record([event, ...remindersAfter(ctx, conversation.turns, left)]);
  return sizes;
}

/** The toolsets' reminders of what compaction removed, except those that are still in the conversation. */
function remindersAfter({ resources, state }: AgentContext, before: readonly Turn[], after: readonly Turn[]): Event[] {
  const compacted = { before: shownWhole(before), after: shownWhole(after), memos: state.memos };
  // If only a reminder was shortened, adding another would get that one shortened too, in an endless loop.
  if (after.length === before.length && compacted.after.length === compacted.before.length) return [];
  return resources.toolsets
    .flatMap((toolset) => toolset.afterCompaction?.(compacted) ?? [])
    .filter((text) => !after.some((turn) => turn.kind === 'input' && turn.message.text === text))
    .map((text) => ({ type: 'model_nudged', text }));
}

/** The next compaction stage that would save tokens, after those tried since the last good reply. */
function nextStage({ run }: AgentContext, { conversation, window }: OutgoingRequest): CompactionStage | undefined {
  const tried = run.streak.flatMap(({ decision }) => (decision.action === 'transform' && decision.compress) || []);
  const untried = STAGES.slice(Math.max(-1, ...tried.map((stage) => STAGES.indexOf(stage))) + 1);
  return untried.find((stage) => planStage(conversation, stage, window));
}

/** Asks a model for a summary, once. If that fails, a summary is built from the journal instead. */
async function summarise(
  ctx: ModelStepContext,
  outgoing: OutgoingRequest,
  stage: CompactionStage,
  drop: NonNullable<CompactionPlan['drop']>,
): Promise<Summary> {
  const { conversation, stallTimeoutMs } = outgoing;
  const chars = drop.summaryChars - SUMMARY_PREFACE.length;
  let usage: Usage | undefined;
  if (stage === 'summarise') {
    try {
      const model = (await ctx.resources.summaryModel()) ?? outgoing.model;
      const request = summaryRequest(conversation, drop.turns, chars, Math.min(outgoing.window, model.contextWindow));
      // These may say where the conversation is allowed to go, so they hold for its summary too.
      const { providerOptions } = ctx.settings;
      const reply = await attemptRequest(
        ctx,
        { model, request: { ...request, providerOptions }, stallTimeoutMs },
        false,
      );
      const text = textOf(reply.parts).trim();
      usage = priceUsage(reply, model.price);
      if (text && reply.finish !== 'refusal') return { text: truncateMiddle(text, chars), summaryBy: 'model', usage };
    } catch (error) {
      if (ctx.signal.aborted || (error instanceof BelayError && error.code === 'store')) throw error;
      ctx.warn(`The summary request failed, so the journal's own summary is used: ${messageOf(error)}`);
    }
  }
  const changed = new Set(
    treeChanges(ctx.state.runs.flatMap((run) => run.changes)).flatMap(({ path, internal }) => (internal ? [] : path)),
  );
  return { text: journalSummary(conversation.summary, drop.turns, [...changed], chars), summaryBy: 'journal', usage };
}

// Sending one request, with a stall timer and detection of a reply that loops.

class LostImage extends Error {}

class EndlessReply extends ProviderError {
  /** The characters received before the abort, all of which are billed. */
  readonly chars: number;

  constructor(chars: number) {
    super(`The reply kept repeating itself, and was cut off after ${chars} characters.`, { kind: 'repetition' });
    this.chars = chars;
  }
}

const DELTAS = { text: 'text_delta', reasoning: 'reasoning_delta' } as const;

/** The stall timer covers the wait for headers and every gap in the content. Deltas are emitted if `shown`. */
async function attemptRequest(
  ctx: ModelStepContext,
  { model, request, stallTimeoutMs }: { model: Model; request: ModelRequest; stallTimeoutMs: number },
  shown: boolean,
): Promise<ModelReply> {
  const { store, redactor } = ctx.services;
  const streams = { text: redactor.stream(), reasoning: redactor.stream() };
  const partial = shown && ctx.config.output ? await partialOutputOf(ctx) : undefined;
  const show = (kind: keyof typeof DELTAS, text: string): void => {
    if (shown && text) ctx.emitDelta(DELTAS[kind], text);
    if (kind === 'text' && text) partial?.push(text);
  };
  const late = (): Error =>
    new ProviderError(`No content came for ${formatDuration(stallTimeoutMs)}.`, { kind: 'stall' });

  // A model that repeats itself again after being told may well have been asked to, so it then gets more room.
  const isLenient = ctx.run.streak.some(({ failure }) => failure.category === 'repetition');
  const detectors = {
    text: new RepetitionDetector({ isLenient }),
    reasoning: new RepetitionDetector({ isLenient }),
    call: new RepetitionDetector({ isLenient: true }),
  };
  const endless = (): Error => new EndlessReply(Object.values(detectors).reduce((sum, { chars }) => sum + chars, 0));
  const isGuarded = ctx.settings.loopGuard !== false;
  const loopAbort = new AbortController();

  await model.prepare?.({
    signal: ctx.signal,
    onDownload: (download) => ctx.emit({ type: 'download', ...download }),
  });
  // `withTimeout` removes its listener afterwards. Node 20 never frees a combined signal that still has one.
  const parent = AbortSignal.any([ctx.signal, loopAbort.signal]);
  const reply = await withTimeout({ parent, ms: stallTimeoutMs, late }, (signal, extend) =>
    model.complete(request, {
      signal,
      key: activeKey(ctx.state, model),
      async loadImage(blob) {
        const bytes = await store.blobs.get(blob);
        if (!bytes) throw new LostImage(`The stored image ${blob} is missing or damaged.`);
        return bytes;
      },
      onContent(kind, piece) {
        extend();
        if (kind !== 'call' && !signal.aborted) show(kind, streams[kind].push(piece));
        // With text tools, whatever follows something like a call's opening is passed on as a call.
        if (isGuarded && (kind !== 'call' || request.textTools) && detectors[kind].push(piece))
          loopAbort.abort(endless());
      },
      onWarning: (message) => ctx.warn(message),
    }),
  );
  // A reply that arrives in one piece can complete before the abort takes effect.
  if (loopAbort.signal.reason instanceof EndlessReply) throw loopAbort.signal.reason;
  const endsInLoop = reply.finish === 'length' && (detectors.text.endsInLoop || detectors.reasoning.endsInLoop);
  if (endsInLoop) throw endless();
  show('reasoning', streams.reasoning.flush());
  show('text', streams.text.flush());
  partial?.flush();
  return reply;
}

async function partialOutputOf(ctx: AgentContext): Promise<PartialOutput> {
  const { PartialOutput } = await import('./partial-output.ts');
  return new PartialOutput(ctx.run.answerSoFar, (output) => ctx.emit({ type: 'partial_output', output }));
}
