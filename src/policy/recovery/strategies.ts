// The recovery strategies. Each proposes one remedy for a failed model request.

import type { Adaptations, Failure, FailureCategory } from '../../core/failure.ts';
import { formatDuration } from '../../util/text.ts';
import type { RecoveryContext, SentImage, Strategy } from './strategy.ts';

const FIRST_WAIT_MS: Partial<Record<FailureCategory, number>> = {
  rate_limit: 1000,
  overloaded: 1000,
  server_error: 500,
  network: 500,
  stall: 250,
  agent_exited: 250,
  agent_protocol: 250,
  empty_reply: 100,
  tool_unreachable: 250,
};
const LONGEST_BACKOFF_MS = 60_000;
const LONGEST_STALL_MS = 3_600_000;
const TOOL_RETRIES = 2;

/**
 * Waits as long as the provider asks, or else backs off exponentially. After a stall the time-out doubles, since the
 * model may just be slow.
 */
export const retryWithBackoff: Strategy = {
  name: 'retry_with_backoff',
  handles: Object.keys(FIRST_WAIT_MS) as FailureCategory[],
  decide({ failure, tried, request, jitter, maxWaitMs, timeLeftMs = Number.POSITIVE_INFINITY }) {
    const retries = tried.filter(({ action }) => action === 'retry').length;
    if (failure.recoverability !== 'transient' || (failure.source === 'tool' && retries >= TOOL_RETRIES)) {
      return undefined;
    }

    const ceilingMs = Math.min((FIRST_WAIT_MS[failure.category] ?? 0) * 2 ** retries, LONGEST_BACKOFF_MS);
    const backoffMs = Math.min(Math.round(ceilingMs * (0.75 + jitter / 4)), timeLeftMs);
    // A stated delay of nothing must not turn a deadline into a flood of requests.
    const waitMs =
      failure.retryAfterMs === undefined ? backoffMs : Math.max(failure.retryAfterMs, Math.min(retries * 10, 1000));
    if ((failure.retryAfterMs ?? 0) > maxWaitMs) return undefined;

    const stalled = failure.category === 'stall' && request;
    const adapt = stalled ? { stallTimeoutMs: Math.min(request.stallTimeoutMs * 2, LONGEST_STALL_MS) } : undefined;
    const asAsked = failure.retryAfterMs === undefined ? '' : ', as the provider asks';
    return { action: 'retry', waitMs, adapt, reason: `trying again in ${formatDuration(waitMs)}${asAsked}` };
  },
};

/** Credit and rate limits belong to a key, so the next one may have plenty. */
export const rotateKey: Strategy = {
  name: 'rotate_key',
  handles: ['auth', 'billing', 'rate_limit'],
  decide: ({ route: { spareKey } }) =>
    spareKey === undefined
      ? undefined
      : { action: 'rotate', key: spareKey, reason: `trying key ${spareKey + 1} of the pool` },
};

const RETRIES_BEFORE_FAILOVER = 2;
const COOLDOWN_MS = 60_000;
const LONG_COOLDOWN_MS = 15 * 60_000;
/** However long the run may wait, a fallback model that is ready is better than a wait of more than this. */
const WORTH_WAITING_MS = 15 * 60_000;

/**
 * Switches to a fallback model. That loses the prompt cache, so a transient failure is retried a few times first, and a
 * spare key is tried before a spare model.
 */
export const failOver: Strategy = {
  name: 'fail_over',
  handles: [
    'rate_limit',
    'overloaded',
    'server_error',
    'network',
    'stall',
    'auth',
    'billing',
    'model_not_found',
    'context_overflow',
    'content_filter',
    'repetition',
  ],
  decide(situation) {
    const { failure, route, request } = situation;
    // A model may refuse harmless work, so a refusal fails over. A request blocked by the provider's policy doesn't.
    if (!request || (failure.category === 'content_filter' && !failure.isRefusal)) return undefined;
    const needed = failure.category === 'context_overflow' ? request.tokens : 0;
    const spare = route.spareModels.find((model) => model.contextWindow > needed);
    if (!spare || !shouldLeaveModel(situation)) return undefined;
    const cooldownMs =
      failure.retryAfterMs ?? (failure.recoverability === 'transient' ? COOLDOWN_MS : LONG_COOLDOWN_MS);
    return { action: 'failover', model: spare.name, cooldownMs, reason: `going on with ${spare.name}` };
  },
};

function shouldLeaveModel({
  failure,
  route,
  budget,
  tried,
  maxWaitMs,
  timeLeftMs = Infinity,
}: RecoveryContext): boolean {
  if (failure.category === 'repetition') return tried.length >= RETRIES_BEFORE_FAILOVER;
  const isKeyProblem = ['auth', 'billing', 'rate_limit'].includes(failure.category);
  if (isKeyProblem && route.spareKey !== undefined && budget.rotationsLeft > 0) return false;
  const isTooLongToWait = (failure.retryAfterMs ?? 0) > Math.min(timeLeftMs, maxWaitMs, WORTH_WAITING_MS);
  if (failure.recoverability !== 'transient' || isTooLongToWait) return true;
  return budget.retriesLeft === 0 || tried.filter(({ action }) => action === 'retry').length >= RETRIES_BEFORE_FAILOVER;
}

const COMPACTION_REASONS = {
  trim: 'trimming old results',
  summarise: 'summarising older steps',
  cut: 'cutting to the task and the last step',
};

/**
 * Compacts the conversation, and records the real window so that the next overflow is avoided. A payload that is too
 * large and has images is left to `dropImages`.
 */
export const compressContext: Strategy = {
  name: 'compress_context',
  handles: ['context_overflow', 'payload_too_large'],
  decide({ failure, request }) {
    if (!request?.compression || (failure.category === 'payload_too_large' && request.hasImages)) return undefined;
    const contextWindow = Math.min(failure.tokenLimit ?? request.tokens, request.tokens);
    const reason = `the request is too large: ${COMPACTION_REASONS[request.compression]}`;
    return { action: 'transform', compress: request.compression, adapt: { contextWindow }, reason };
  },
};

const TOO_MANY = /too many (\w+ )?images|\d+ images?\b|number of images/i;
const TOO_SMALL = /too small|at least \d|minimum/i;
const TOO_LARGE = /exceed|too (large|big)|larger than|dimension|\d ?(MB|bytes|pixels|px)\b/i;

/**
 * Replaces the offending images with notes, or all images if the provider accepts none. The journal keeps them, so
 * another model can still see them.
 */
export const dropImages: Strategy = {
  name: 'drop_images',
  handles: ['image_rejected', 'payload_too_large', 'context_overflow'],
  decide({ failure, request, route }) {
    if (!request?.hasImages) return undefined;
    const { images = [] } = request;
    const suspects = suspectsAmong(images, failure).map(({ id }) => id);
    if (suspects.length === 0 || suspects.length === images.length) {
      return { action: 'transform', adapt: { dropImages: true }, reason: 'leaving out the images' };
    }
    const droppedImages = [...(route.adaptations.droppedImages ?? []), ...suspects];
    const reason = `leaving out ${suspects.length} of ${images.length} images`;
    return { action: 'transform', adapt: { droppedImages }, reason };
  },
};

function suspectsAmong(images: readonly SentImage[], { category, message }: Failure): SentImage[] {
  const lost = images.filter(({ bytes }) => bytes === 0);
  if (lost.length > 0) return lost;
  if (category === 'payload_too_large') return olderHalf(images, ({ bytes }) => bytes);

  // Where the provider states its limit, all that are over it go at once.
  const pixels = Number(/(\d{3,5}) ?(?:pixels|px)\b/i.exec(message)?.[1]);
  const megabytes = Number(/([\d.]+) ?Mi?B\b/i.exec(message)?.[1]);
  const over = images.filter(({ side, bytes }) => side > pixels || (bytes * 4) / 3 > megabytes * 2 ** 20);
  if (over.length > 0 && !TOO_SMALL.test(message)) return over;
  if (TOO_MANY.test(message)) return olderHalf(images, () => 1);

  // The provider has already accepted the older images, so the new ones are the likely cause.
  const fresh = images.filter(({ isNew }) => isNew);
  if (!TOO_LARGE.test(message) || TOO_SMALL.test(message)) return fresh;
  const measure = /dimension|pixel|resolution|width|height/i.test(message) ? 'side' : 'bytes';
  return (fresh.length > 0 ? fresh : images).toSorted((a, b) => b[measure] - a[measure]).slice(0, 1);
}

/**
 * The older half by weight, or the one image that outweighs the rest. Half go at once because each change to the
 * history invalidates the cache.
 */
function olderHalf(images: readonly SentImage[], weight: (image: SentImage) => number): SentImage[] {
  let left = images.reduce((sum, image) => sum + weight(image), 0) / 2;
  const heavy = images.find((image) => weight(image) > left);
  if (heavy) return [heavy];
  return images.filter((image) => {
    const isInHalf = left > 0;
    left -= weight(image);
    return isInHalf;
  });
}

const THINKING_REPAIR_REASONS = {
  padded: 'giving every earlier reply a reasoning field',
  stripped: 'leaving out earlier reasoning',
  off: 'switching thinking off',
};

/** Some endpoints demand reasoning back and others refuse it. Where neither repair helps, the model does without. */
export const repairThinking: Strategy = {
  name: 'repair_thinking',
  handles: ['thinking_format'],
  decide(situation) {
    const thinking = repairFor(situation);
    return thinking && { action: 'transform', adapt: { thinking }, reason: THINKING_REPAIR_REASONS[thinking] };
  },
};

function repairFor({ failure, request, route }: RecoveryContext): Adaptations['thinking'] {
  const present = route.adaptations.thinking;
  if (!request || present === 'off') return undefined;
  if (failure.thinking === 'missing' && request.hasReplies && !present) return 'padded';
  if (failure.thinking !== 'missing' && failure.thinking !== 'unsupported' && request.hasReasoning) return 'stripped';
  return request.thinks || request.hasReasoning || present === 'padded' ? 'off' : undefined;
}

const RETRIES_BEFORE_NUDGE = 2;
const NUDGE = 'Your last reply was empty. Please continue: call a tool, or give your final answer.';
const STOP_REPEATING =
  'Your last reply said the same thing over and over, so it was cut off and discarded. Take the next step: call a ' +
  'tool, or give your final answer. If the task needs a lot of repeated text, have a program write it.';

/** A request that keeps getting an empty or looping reply will do so until it changes, so this adds a message. */
export const nudgeModel: Strategy = {
  name: 'nudge_model',
  handles: ['empty_reply', 'repetition'],
  decide({ failure, tried }) {
    if (failure.category === 'repetition') {
      // Each loop costs thousands of tokens, so there are few tries.
      const nudges = tried.filter((decision) => decision.action === 'transform' && decision.nudge === STOP_REPEATING);
      if (nudges.length >= RETRIES_BEFORE_NUDGE) return undefined;
      return { action: 'transform', nudge: STOP_REPEATING, reason: 'asking the model to stop repeating itself' };
    }
    const sinceLastChange = tried.length - 1 - tried.findLastIndex(({ action }) => action !== 'retry');
    return sinceLastChange >= RETRIES_BEFORE_NUDGE
      ? { action: 'transform', nudge: NUDGE, reason: 'asking the model to go on' }
      : undefined;
  },
};

/** Arguments for a schema that the model never saw are a guess, so it is shown the schema and asked again. */
export const discloseTool: Strategy = {
  name: 'disclose_tool',
  handles: ['tool_undisclosed'],
  decide: ({ undisclosed }) => ({
    action: 'transform',
    disclose: undisclosed,
    reason: `showing the model ${undisclosed.join(', ')}`,
  }),
};

/** Some chat templates allow no user message after a result or after another, and small models answer only the last. */
export const joinStatusBlock: Strategy = {
  name: 'join_tail',
  handles: ['message_order'],
  decide: ({ request, route }) =>
    request && !route.adaptations.tailInResult
      ? { action: 'transform', adapt: { tailInResult: true }, reason: 'joining the status to the last message' }
      : undefined,
};

/** A model without native tools can still write its calls out. */
export const textTools: Strategy = {
  name: 'text_tools',
  handles: ['tools_unsupported'],
  decide: ({ request }) =>
    request?.hasNativeTools
      ? { action: 'transform', adapt: { textTools: true }, reason: 'describing the tools in the prompt instead' }
      : undefined,
};
