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
import { buildRequest, hasImages, measureImages, type OutgoingRequest, recordStatus, watchCache } from './request.ts';

// Asks the model for its next reply: one attempt, and either the reply or a decision goes into the journal.

const GO_ON = 'Your reply was cut off by the token limit. Continue exactly where it stopped.';

export async function callModel(ctx: ModelStepContext): Promise<void> {
  const { run, state, services } = ctx;
  if (run.answer?.truncated) await ctx.journal.record({ type: 'model_nudged', text: GO_ON });
  const leftMs = backoffLeftMs(run, services.now());
  if (leftMs > 0) {
    await services.sleep(leftMs, ctx.signal);
    await receiveMessages(ctx);
  }

  const model = activeModel(state, await ctx.resources.models(), services.now());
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

/** A reply that ended properly may still be no reply. Near the window, an empty one is how some servers overflow. */
function flawOf(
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

async function fail(ctx: ModelStepContext, outgoing: OutgoingRequest, failure: Failure, usage?: Usage): Promise<void> {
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

function overheadOf({ conversation }: OutgoingRequest): string {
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

function warnIfBlind(ctx: AgentContext, { model }: OutgoingRequest): void {
  if (model.seesImages) return;
  const hasImage = ctx.state.turns.some((turn) =>
    turn.kind === 'input'
      ? turn.message.images?.length
      : turn.slots.some(({ calls }) => calls.some((call) => call.result?.images?.length)),
  );
  if (hasImage) ctx.warn(`${model.name} can't see images, so they are left out. Choose a model that can.`);
}

// Carries out compaction: ahead of a full window, or because recovery asked for it.

type Summary = { text: string } & Pick<EntryOf<'context_compacted'>, 'summaryBy' | 'usage'>;

/** Says whether it compacted, in which case the request must be built anew. */
async function compactIfDue(ctx: ModelStepContext, outgoing: OutgoingRequest): Promise<boolean> {
  const { conversation, tokens, window } = outgoing;
  const decision = ctx.run.compacted ? undefined : ctx.run.streak.at(-1)?.decision;
  const asked = decision?.action === 'transform' ? decision.compress : undefined;
  const plan = (asked && planStage(conversation, asked, window)) || planCompaction(conversation, tokens, window);
  if (!plan) return false;

  const { stage, trim } = plan;
  const summary = plan.drop && (await summarise(ctx, outgoing, stage, plan.drop));
  const drop = plan.drop && summary && { before: plan.drop.before, summary: SUMMARY_PREFACE + summary.text };
  const left = compactTurns(conversation.turns, { drop, trim }, conversation.task);
  const after = conversation.measure(drop?.summary ?? conversation.summary, left);
  const { summaryBy, usage } = summary ?? {};
  const sizes = { before: tokens, after };
  const event: Event = { type: 'context_compacted', stage, drop, trim, summaryBy, usage, tokens: sizes };
  await ctx.journal.record([event, ...remindersAfter(ctx, conversation.turns, left)]);
  return true;
}

/** A reminder that the model can still read isn't given again. */
function remindersAfter({ resources, state }: AgentContext, before: readonly Turn[], after: readonly Turn[]): Event[] {
  const compacted = { before: shownWhole(before), after: shownWhole(after), memos: state.memos };
  // Where only a reminder was shortened, another would be shortened in turn, without end.
  if (after.length === before.length && compacted.after.length === compacted.before.length) return [];
  return resources.toolsets
    .flatMap((toolset) => toolset.afterCompaction?.(compacted) ?? [])
    .filter((text) => !after.some((turn) => turn.kind === 'input' && turn.message.text === text))
    .map((text) => ({ type: 'model_nudged', text }));
}

/** The first stage that would gain something, after those already tried since the last good reply. */
function nextStage({ run }: AgentContext, { conversation, window }: OutgoingRequest): CompactionStage | undefined {
  const tried = run.streak.flatMap(({ decision }) => (decision.action === 'transform' && decision.compress) || []);
  const untried = STAGES.slice(Math.max(-1, ...tried.map((stage) => STAGES.indexOf(stage))) + 1);
  return untried.find((stage) => planStage(conversation, stage, window));
}

/** A model gets one attempt. Whatever goes wrong with it, the journal's own summary serves. */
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
      const reply = await attemptRequest(ctx, { model, request, stallTimeoutMs }, false);
      const text = textOf(reply.parts).trim();
      usage = priceUsage(reply, model.price);
      if (text && reply.finish !== 'refusal') return { text: truncateMiddle(text, chars), summaryBy: 'model', usage };
    } catch (error) {
      if (ctx.signal.aborted || (error instanceof BelayError && error.code === 'store')) throw error;
      ctx.warn(`The summary request failed, so the journal's own summary is used: ${messageOf(error)}`);
    }
  }
  const changed = new Set(treeChanges(ctx.state.runs.flatMap((run) => run.changes)).map((change) => change.path));
  return { text: journalSummary(conversation.summary, drop.turns, [...changed], chars), summaryBy: 'journal', usage };
}

// One request, under the stall timer and the watch for a reply that loops.

class LostImage extends Error {}

class EndlessReply extends ProviderError {
  /** How much had come, all of which is paid for. */
  readonly chars: number;

  constructor(chars: number) {
    super(`The reply kept repeating itself, and was cut off after ${chars} characters.`, { kind: 'repetition' });
    this.chars = chars;
  }
}

const DELTAS = { text: 'text_delta', reasoning: 'reasoning_delta' } as const;

/** The timer covers the wait for headers and every gap in content. Deltas are emitted where `shown`. */
async function attemptRequest(
  ctx: ModelStepContext,
  { model, request, stallTimeoutMs }: { model: Model; request: ModelRequest; stallTimeoutMs: number },
  shown: boolean,
): Promise<ModelReply> {
  const { store, redactor } = ctx.services;
  const streams = { text: redactor.stream(), reasoning: redactor.stream() };
  const show = (kind: keyof typeof DELTAS, text: string): void => {
    if (shown && text) ctx.emitDelta(DELTAS[kind], text);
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
  const cut = new AbortController();

  await model.prepare?.({
    signal: ctx.signal,
    onDownload: (download) => ctx.emit({ type: 'download', ...download }),
  });
  const parent = AbortSignal.any([ctx.signal, cut.signal]);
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
        if (isGuarded && (kind !== 'call' || request.textTools) && detectors[kind].push(piece)) cut.abort(endless());
      },
      onWarning: (message) => ctx.warn(message),
    }),
  );
  // A reply that came in one piece may be whole before the abort is heeded.
  if (cut.signal.reason instanceof EndlessReply) throw cut.signal.reason;
  const endsInLoop = reply.finish === 'length' && (detectors.text.endsInLoop || detectors.reasoning.endsInLoop);
  if (endsInLoop) throw endless();
  show('reasoning', streams.reasoning.flush());
  show('text', streams.text.flush());
  return reply;
}
