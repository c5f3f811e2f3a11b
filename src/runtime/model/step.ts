// Asks the model for its next reply: one attempt, and either the reply or a decision goes into the journal.
import { BelayError } from '../../core/errors.ts';
import type { Failure } from '../../core/failure.ts';
import { textOf } from '../../core/messages.ts';
import { ProviderError, type Reply } from '../../core/ports/model.ts';
import { oneLine } from '../../core/text.ts';
import { NO_USAGE, priced, type Usage } from '../../core/usage.ts';
import { fixedTokens } from '../../policy/compaction.ts';
import { backoffLeftMs } from '../../policy/decide.ts';
import { activeModel, readyModels, spareKey } from '../../policy/recovery/route.ts';
import type { Situation } from '../../policy/recovery/strategy.ts';
import { isOnlyStatus } from '../../policy/status.ts';
import { BYTES_PER_TOKEN, tokensOfText, wasCutSilently } from '../../policy/tokens.ts';
import type { Agent } from '../agent.ts';
import { diagnosed, failureOf, giveUp, recover } from '../recover.ts';
import { attempt, EndlessReply, LostImage } from './attempt.ts';
import { watchCache } from './cache.ts';
import { compactIfDue, nextStage } from './compact.ts';
import { hasImages, measureImages, type Outgoing, outgoingTo, recordStatus } from './outgoing.ts';

const GO_ON = 'Your reply was cut off by the token limit. Continue exactly where it stopped.';

export async function callModel(agent: Agent): Promise<void> {
  const { run, state, world } = agent;
  if (run.answer?.truncated) await agent.journal.record({ type: 'model_nudged', text: GO_ON });
  const leftMs = backoffLeftMs(run, world.now());
  if (leftMs > 0) await world.sleep(leftMs, agent.signal);

  const model = activeModel(state, await agent.kit.models(), world.now());
  await recordStatus(agent, model);
  const outgoing = await outgoingTo(agent, model);
  if (await compactIfDue(agent, outgoing)) return;
  if (outgoing.tokens > (agent.tree.settings.contextWindow ?? Number.POSITIVE_INFINITY)) {
    const message = `The request takes about ${outgoing.tokens} tokens, and compaction can't make it smaller.`;
    const failure = diagnosed(agent, {
      source: 'system',
      category: 'context_overflow',
      recoverability: 'fatal',
      message,
    });
    return giveUp(agent, await recover(agent, failure), overheadOf(outgoing));
  }
  warnIfBlind(agent, outgoing);

  agent.emit({ type: 'step_start', step: run.steps + 1, model: model.name });
  const sentAt = world.now();
  let reply: Reply;
  try {
    reply = await attempt(agent, outgoing, agent.path === undefined);
  } catch (error) {
    if (agent.signal.aborted || error instanceof BelayError) throw error;
    return fail(agent, outgoing, failureOfAttempt(agent, outgoing, error), usageOfLoop(error, outgoing));
  }
  watchCache(agent, outgoing, reply, sentAt);
  const usage = usageOf(reply, outgoing);
  warnIfCostIsUnsure(agent, outgoing, reply);
  const flaw = flawOf(agent, outgoing, reply);
  await (flaw ? fail(agent, outgoing, flaw, usage) : accept(agent, outgoing, reply, usage));
}

/** Where a server counts no tokens, the cost is reckoned from our estimate, so that a cost limit still holds. */
function usageOf(reply: Reply, { model, tokens: inputTokens }: Outgoing): Usage {
  const { tokens, parts } = reply;
  if (tokens.inputTokens + tokens.outputTokens > 0) return priced(reply, model.price);
  const outputTokens = tokensOfText(JSON.stringify(parts));
  return {
    ...tokens,
    costUsd: priced({ ...reply, tokens: { ...tokens, inputTokens, outputTokens } }, model.price).costUsd,
  };
}

/** A reply that was cut off never got to state its usage. */
function usageOfLoop(error: unknown, { model, tokens: inputTokens }: Outgoing): Usage | undefined {
  if (!(error instanceof EndlessReply) || !model.price) return undefined;
  const outputTokens = Math.ceil(error.chars / BYTES_PER_TOKEN);
  return priced({ tokens: { ...NO_USAGE, inputTokens, outputTokens } }, model.price);
}

async function accept(
  agent: Agent,
  { model, estimate }: Outgoing,
  { parts, finish }: Reply,
  usage: Usage,
): Promise<void> {
  const { name, origin } = model;
  const truncated = finish === 'length' || undefined;
  await agent.journal.record({ type: 'model_replied', model: name, origin, parts, truncated, usage, estimate });
  agent.emit({ type: 'step_end', step: agent.run.steps, model: name, usage });
  if (!model.truncatesSilently || !wasCutSilently(estimate, usage.inputTokens)) return;
  await agent.journal.record({ type: 'model_adapted', model: name, adapt: { contextWindow: usage.inputTokens } });
  agent.warn(`${name} read only ${usage.inputTokens} tokens of the prompt. Raise the context length on its server.`);
}

function failureOfAttempt(agent: Agent, { model }: Outgoing, error: unknown): Failure {
  const origin = { source: 'model', provider: model.provider, model: model.name } as const;
  if (!(error instanceof LostImage)) return failureOf(agent, error, origin);
  return diagnosed(agent, {
    ...origin,
    category: 'image_rejected',
    recoverability: 'repairable',
    message: error.message,
  });
}

/** A reply that ended properly may still be no reply. Near the window, an empty one is how some servers overflow. */
function flawOf(agent: Agent, outgoing: Outgoing, { parts, finish, refusal = '' }: Reply): Failure | undefined {
  const origin = { source: 'model', provider: outgoing.model.provider, model: outgoing.model.name } as const;
  const text = textOf(parts).trim();
  if (finish === 'refusal') {
    const message = oneLine(agent.world.redactor.redact(`The model declined to answer. ${refusal || text}`), 1000);
    return diagnosed(agent, {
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
      ? failureOf(agent, new ProviderError(message, { kind: 'empty' }), origin)
      : diagnosed(agent, { ...origin, category: 'message_order', recoverability: 'repairable', message });
  }
  if (text) return undefined;
  if (outgoing.tokens > outgoing.window * 0.7 && nextStage(agent, outgoing)) {
    const message = 'The reply was empty, with the context nearly full.';
    return diagnosed(agent, { ...origin, category: 'context_overflow', recoverability: 'repairable', message });
  }
  return failureOf(agent, new ProviderError('The reply was empty.', { kind: 'empty' }), origin);
}

async function fail(agent: Agent, outgoing: Outgoing, failure: Failure, usage?: Usage): Promise<void> {
  const { state, world, kit } = agent;
  const { model, adaptations } = outgoing;
  const spareModels = readyModels(state, await kit.models(), world.now())
    .filter(({ name }) => name !== model.name)
    .map(({ name, contextWindow }) => ({ name, contextWindow }));
  const route = { spareKey: spareKey(state, model, failure), spareModels, adaptations };
  const decided = await recover(agent, failure, { route, request: await factsOf(agent, outgoing, failure), usage });
  await giveUp(agent, decided, failure.category === 'context_overflow' ? overheadOf(outgoing) : undefined);
}

async function factsOf(agent: Agent, outgoing: Outgoing, failure: Failure): Promise<Situation['request']> {
  const { model, request, tokens, stallTimeoutMs } = outgoing;
  const replies = request.messages.filter((message) => message.role === 'assistant');
  const window = Math.min(outgoing.window, failure.tokenLimit ?? tokens);
  const mayBeImages = failure.category === 'image_rejected' || failure.category === 'payload_too_large';
  return {
    tokens,
    stallTimeoutMs,
    hasImages: hasImages(request.messages),
    images: mayBeImages ? await measureImages(agent, outgoing) : undefined,
    hasNativeTools: request.tools.length > 0 && !request.textTools,
    hasReplies: replies.length > 0,
    hasReasoning: replies.some(({ parts }) => parts.some((part) => part.type === 'reasoning')),
    thinks: model.thinks(request.thinkingBudget),
    compression: nextStage(agent, { ...outgoing, window }),
  };
}

function overheadOf({ conversation }: Outgoing): string {
  return (
    `The instructions, tools and task alone take about ${fixedTokens(conversation)} tokens. ` +
    'Shorten them, or use a larger context window.'
  );
}

function warnIfCostIsUnsure(agent: Agent, { model: { name, price } }: Outgoing, { reportedCostUsd }: Reply): void {
  if (agent.tree.settings.maxCost === undefined || reportedCostUsd !== undefined) return;
  const advice = 'Give its price in the setting "prices".';
  if (!price) agent.warn(`${name} reported no cost, so its reply doesn't count towards the cost limit. ${advice}`);
  if (price?.borrowedFrom)
    agent.warn(`The cost limit takes ${name} to cost what ${price.borrowedFrom} does. ${advice}`);
}

function warnIfBlind(agent: Agent, { model }: Outgoing): void {
  if (model.seesImages) return;
  const hasImage = agent.state.turns.some((turn) =>
    turn.kind === 'input'
      ? turn.message.images?.length
      : turn.slots.some(({ calls }) => calls.some((call) => call.result?.images?.length)),
  );
  if (hasImage) agent.warn(`${model.name} can't see images, so they are left out. Choose a model that can.`);
}
