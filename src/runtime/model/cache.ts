// The provider's cache: how long it should last, and whether it is being read.
import type { ModelReply, ModelRequest } from '../../core/ports/model.ts';
import type { RunState } from '../../core/state.ts';
import type { RunContext } from '../agent.ts';
import type { OutgoingRequest } from './outgoing.ts';

const SHORT_CACHE_MS = 5 * 60_000;
const LONG_CACHE_MS = 60 * 60_000;
/** Some models cache no shorter prompt. */
const FEWEST_CACHED_TOKENS = 4096;
/** One miss may be chance: a request can reach another machine. */
const MISSES = 2;

interface Exchange {
  model: string;
  request: ModelRequest;
  sentAt: number;
  inputTokens: number;
  droppedThinking: number;
  /** In a row. */
  misses: number;
}

const lastExchanges = new WeakMap<RunContext, Exchange>();

/** An hour's cache costs more to write, so it is asked for only once a step of the run has outlasted the short one. */
export function needsLongCache({ stepTimes }: RunState, nowMs: number): boolean {
  return stepTimes.some((at, step) => {
    const gapMs = (stepTimes[step + 1] ?? nowMs) - at;
    return gapMs > SHORT_CACHE_MS && gapMs < LONG_CACHE_MS;
  });
}

/** Warns where a request only grew, and the provider still reports that it lost what came before. */
export function watchCache(
  ctx: RunContext,
  { model, request }: OutgoingRequest,
  reply: ModelReply,
  sentAt: number,
): void {
  const { tokens, droppedThinking = 0 } = reply;
  const last = lastExchanges.get(ctx);
  const previous = last?.model === model.name && hasGrown(last.request, request) ? last : undefined;

  // A server that counts no cached tokens looks like one that caches nothing, so it takes a write or a price to tell.
  const { price } = model;
  const hasCache =
    tokens.cacheWriteTokens > 0 || (!model.isLocal && !!price && (price.cacheRead ?? price.input) < price.input);
  const isMiss =
    previous &&
    hasCache &&
    previous.inputTokens >= FEWEST_CACHED_TOKENS &&
    sentAt - previous.sentAt < SHORT_CACHE_MS &&
    tokens.cacheReadTokens < previous.inputTokens / 2;
  const misses = isMiss ? previous.misses + 1 : 0;
  if (misses === MISSES) {
    ctx.warn(
      `${model.name} is not reading its prompt cache, so each step pays for the whole conversation again. ` +
        'If requests go through a gateway, see that it passes them on unchanged, cache marks included.',
    );
  }

  // Thinking that a compaction or other tools have cut off is reported with every later request, so only more is news.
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

/** A message that hasn't changed is the same object. */
function hasGrown(before: ModelRequest, after: ModelRequest): boolean {
  const shapeOf = ({ tools, textTools, tailInResult, padReasoning, thinkingBudget }: ModelRequest): string =>
    [tools.length, textTools, tailInResult, padReasoning, thinkingBudget].join();
  // A summary is the exception, and one that has changed has moved every message after it.
  return (
    shapeOf(before) === shapeOf(after) &&
    before.messages.every((message, at) => at === 0 || message === after.messages[at])
  );
}
