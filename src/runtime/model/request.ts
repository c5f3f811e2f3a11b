// Builds the next model request, and keeps its prefix cacheable.

import { buildContext, type ContextView, imageId, messagesOf } from '../../core/context.ts';
import type { Adaptations } from '../../core/failure.ts';
import { inspectImage } from '../../core/images.ts';
import { imagesIn, type Message } from '../../core/messages.ts';
import type { Model, ModelReply, ModelRequest, ToolSpec } from '../../core/ports/model.ts';
import type { RunState } from '../../core/state.ts';
import { type CompactionInput, correctionFor, tokensOfMessages, tokensOfText } from '../../policy/compaction.ts';
import type { SentImage } from '../../policy/recovery/strategy.ts';
import { statusDue } from '../../policy/status-block.ts';
import { AGENT_LIST } from '../builtin/agent-status.ts';
import { systemPromptOf } from '../capture.ts';
import type { AgentContext, ModelStepContext } from '../context.ts';
import { describeToolChanges, offeredTools } from './offered-tools.ts';
import { describeRules } from './rules.ts';

const STALL_SECONDS = 120;
const LOCAL_STALL_SECONDS = 600;

export interface OutgoingRequest {
  model: Model;
  request: ModelRequest;
  adaptations: Adaptations;
  view: ContextView;
  conversation: CompactionInput;
  /** Tokens, estimated from the request's size in bytes. */
  estimate: number;
  /** The estimate, corrected by the provider's last token count. */
  tokens: number;
  window: number;
  stallTimeoutMs: number;
}

/** Journals a status block if anything has changed. It is then part of every later request. */
export async function recordStatus(ctx: ModelStepContext, model: Model): Promise<void> {
  const { instructions, system = instructions, rules = '' } = await ctx.capture();
  const status = statusDue(ctx.state, {
    nowMs: ctx.services.now(),
    repeats: ctx.journal.repeats,
    sessions: ctx.resources.tools.has(AGENT_LIST) ? ctx.sessions : undefined,
    target: ctx.resources.target?.status?.(ctx.state.memos),
    prompt: { sent: system, current: [instructions, ...(await describeToolChanges(ctx))].join('\n\n') },
    rules: { sent: rules, current: describeRules(ctx) },
    isSmall: model.isSmall === true,
  });
  if (status) await ctx.journal.record(status);
}

export async function buildRequest(ctx: ModelStepContext, model: Model): Promise<OutgoingRequest> {
  const { state, settings, services } = ctx;
  const adaptations = state.route.adaptations.get(model.name) ?? {};
  const { thinking, textTools, tailInResult, imagesFrom = 0, reasoningFrom = 0 } = adaptations;
  const view: ContextView = {
    origin: model.origin,
    imagesFrom: model.seesImages ? imagesFrom : Number.POSITIVE_INFINITY,
    droppedImages: adaptations.droppedImages,
    reasoningFrom: thinking === 'stripped' || thinking === 'off' ? Number.POSITIVE_INFINITY : reasoningFrom,
  };
  const system = systemPromptOf(await ctx.capture());
  const { tools, deferredTools } = await offeredTools(ctx);
  const known = [...tools, ...deferredTools.filter(({ name }) => state.disclosed.has(name))];
  const messages = buildContext(state.summary, state.turns, view);
  const isOff = thinking === 'off' || settings.effort === 'none';
  const thinkingBudget = isOff ? 0 : (settings.effort ?? settings.thinkingBudget);
  if (settings.effort && settings.thinkingBudget !== undefined) {
    ctx.warn(`An effort is set (${settings.effort}), so the thinking budget is not used.`);
  }

  const overhead = tokensOfText(system) + known.reduce((sum, tool) => sum + tokensOfTool(tool), 0);
  const correction = correctionFor(state, model.name);
  const estimate = overhead + tokensOfMessages(messages);
  const measure: CompactionInput['measure'] = (summary, turns) =>
    Math.ceil((overhead + tokensOfMessages(buildContext(summary, turns, view))) * correction);
  return {
    model,
    request: {
      system,
      tools,
      deferredTools,
      messages,
      cacheKey: state.nonce,
      longCache: needsLongCache(ctx.run, services.now()),
      tailInResult,
      textTools,
      thinkingBudget,
      temperature: settings.temperature,
      maxOutputTokens: settings.maxOutputTokens,
      providerOptions: settings.providerOptions,
      padReasoning: thinking === 'padded',
    },
    adaptations,
    view,
    conversation: { turns: state.turns, summary: state.summary, task: ctx.run.task, measure },
    estimate,
    tokens: Math.ceil(estimate * correction),
    window: Math.min(
      settings.contextWindow ?? model.servedWindow?.() ?? model.contextWindow,
      model.servedWindow?.() ?? Number.POSITIVE_INFINITY,
      adaptations.contextWindow ?? Number.POSITIVE_INFINITY,
    ),
    stallTimeoutMs:
      adaptations.stallTimeoutMs ??
      (settings.stallTimeout ?? (model.isLocal ? LOCAL_STALL_SECONDS : STALL_SECONDS)) * 1000,
  };
}

const toolSizes = new WeakMap<ToolSpec, number>();

function tokensOfTool(tool: ToolSpec): number {
  const tokens =
    toolSizes.get(tool) ?? tokensOfText(JSON.stringify([tool.name, tool.description, tool.parameters])) + 20;
  toolSizes.set(tool, tokens);
  return tokens;
}

export function hasImages(messages: readonly Message[]): boolean {
  return messages.some((message) => imagesIn(message).length > 0);
}

/** Reads every image of the request, so that recovery can tell which are at fault. */
export async function measureImages(
  { state, services }: AgentContext,
  { view }: OutgoingRequest,
): Promise<SentImage[]> {
  // A step's turn holds its results, which came after its reply.
  const lastReply = state.turns.findLast((turn) => turn.kind === 'step')?.seq ?? 0;
  const images: SentImage[] = [];
  for (const turn of state.turns) {
    for (const image of messagesOf(turn, view).flatMap(imagesIn)) {
      const bytes = (await services.store.blobs.get(image.blob)) ?? new Uint8Array();
      const side = inspectImage(bytes)?.side ?? 0;
      images.push({ id: imageId(turn, image), bytes: bytes.length, side, isNew: turn.seq >= lastReply });
    }
  }
  return images;
}

// The provider's cache: how long it should last, and whether it is being read.

const SHORT_CACHE_MS = 5 * 60_000;
const LONG_CACHE_MS = 60 * 60_000;
/** Some models don't cache prompts shorter than this. */
const MIN_CACHED_TOKENS = 4096;
/** One miss may be chance: a request can reach another machine. */
const MISSES_BEFORE_WARNING = 2;

interface Exchange {
  model: string;
  request: ModelRequest;
  sentAt: number;
  inputTokens: number;
  droppedThinking: number;
  /** Consecutive cache misses. */
  misses: number;
}

const lastExchanges = new WeakMap<AgentContext, Exchange>();

/** The one-hour cache costs more to write, so it is requested only after a step has outlasted the five-minute one. */
function needsLongCache({ stepTimes }: RunState, nowMs: number): boolean {
  return stepTimes.some((at, step) => {
    const gapMs = (stepTimes[step + 1] ?? nowMs) - at;
    return gapMs > SHORT_CACHE_MS && gapMs < LONG_CACHE_MS;
  });
}

/** Warns if the provider loses its cache or earlier thinking although the request was only appended to. */
export function watchCache(
  ctx: ModelStepContext,
  { model, request }: OutgoingRequest,
  reply: ModelReply,
  sentAt: number,
): void {
  const { tokens, droppedThinking = 0 } = reply;
  const last = lastExchanges.get(ctx);
  const previous = last?.model === model.name && onlyAppends(last.request, request) ? last : undefined;

  // A server may simply not report cached tokens, so expect a cache only if it reports writes or has a cache price.
  const { price } = model;
  const hasCache =
    tokens.cacheWriteTokens > 0 || (!model.isLocal && !!price && (price.cacheRead ?? price.input) < price.input);
  const isMiss =
    previous &&
    hasCache &&
    previous.inputTokens >= MIN_CACHED_TOKENS &&
    sentAt - previous.sentAt < SHORT_CACHE_MS &&
    tokens.cacheReadTokens < previous.inputTokens / 2;
  const misses = isMiss ? previous.misses + 1 : 0;
  if (misses === MISSES_BEFORE_WARNING) {
    ctx.warn(
      `${model.name} is not reading its prompt cache, so each step pays for the whole conversation again. ` +
        'If requests go through a gateway, see that it passes them on unchanged, cache marks included.',
    );
  }

  // Thinking that was dropped once, as by compaction, is reported on every later request. Warn only of an increase.
  const isComparable = previous || (!last && ctx.state.summary === undefined);
  if (isComparable && droppedThinking > (previous?.droppedThinking ?? 0)) {
    ctx.warn(
      `${model.name} dropped some of its earlier thinking, as if the conversation before it had changed. ` +
        'If requests go through a gateway, see that it passes them on unchanged.',
    );
  }
  const { inputTokens } = tokens;
  lastExchanges.set(ctx, { model: model.name, request, sentAt, inputTokens, droppedThinking, misses });
}

/** Whether `after` only appends to `before`. Unchanged messages are the same objects, so identity is enough. */
function onlyAppends(before: ModelRequest, after: ModelRequest): boolean {
  const shapeOf = ({ tools, textTools, tailInResult, padReasoning, thinkingBudget }: ModelRequest): string =>
    [tools.length, textTools, tailInResult, padReasoning, thinkingBudget].join();
  // Skip the first message: a summary is rebuilt each time, and if it had changed, the later messages would differ.
  return (
    shapeOf(before) === shapeOf(after) &&
    before.messages.every((message, at) => at === 0 || message === after.messages[at])
  );
}
