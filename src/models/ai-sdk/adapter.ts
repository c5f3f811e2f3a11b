// Any AI SDK model as one of ours. It is called at `doStream`, below the SDK's own loop and retries.
import type { LanguageModelV3, SharedV3ProviderOptions } from '@ai-sdk/provider';
import { BelayError } from '../../core/errors.ts';
import type { Model, ModelReply, ModelRequest, RequestOptions } from '../../core/ports/model.ts';
import { isInUnthinkingTurn } from '../anthropic/encode.ts';
import { lookUpModel, type ModelFacts } from '../catalogue.ts';
import { truncatedReplyError } from '../faults.ts';
import { asFields, asText } from '../loose.ts';
import { ReplyProgress } from '../reply.ts';
import { claudeThinking, differsFromOff, reasoningEffort } from '../thinking.ts';
import { SdkDecoder } from './decode.ts';
import { toProviderError } from './errors.ts';
import { toSdkPrompt } from './prompt.ts';

/** A language model of AI SDK 5 or later. Told by its shape, since each release brings its own copy of the types. */
export interface SdkModel {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<unknown>;
}

export function adaptModel(choice: SdkModel): Model {
  const { doStream, provider: source, modelId } = asFields(choice);
  if (typeof doStream !== 'function' || !(specificationOf(choice) >= 2) || !asText(source) || !asText(modelId)) {
    throw new BelayError(
      'usage',
      'A model is a name like "anthropic/claude-sonnet-5-6", or a model of AI SDK 5 or later.',
    );
  }
  const provider = providerOf(choice);
  const facts = lookUpModel(`${provider}/${modelId}`);
  return {
    name: `${provider}/${modelId}`,
    provider,
    origin: `ai-sdk:${source}/${modelId}`,
    keyCount: 1,
    contextWindow: facts.contextWindow,
    seesImages: facts.seesImages,
    price: facts.price,
    isLocal: false,
    truncatesSilently: false,
    thinks: (budget) => differsFromOff((tokens) => thinkingOptions(provider, facts, tokens), budget),
    complete(request, attempt) {
      const mustNotThink =
        provider === 'anthropic' && facts.thinking !== 'effort' && isInUnthinkingTurn(request.messages);
      return completeWith(
        choice,
        request,
        attempt,
        thinkingOptions(provider, facts, mustNotThink ? 0 : request.thinkingBudget),
      );
    },
  };
}

/** Ends at once when the attempt is aborted, whether or not the model heeds the signal. */
export function completeWith(
  model: SdkModel,
  request: ModelRequest,
  attempt: RequestOptions,
  providerOptions: SharedV3ProviderOptions,
): Promise<ModelReply> {
  const { signal } = attempt;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    stream(model, request, attempt, providerOptions)
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', abort));
  });
}

async function stream(
  model: SdkModel,
  request: ModelRequest,
  attempt: RequestOptions,
  providerOptions: SharedV3ProviderOptions,
): Promise<ModelReply> {
  const provider = providerOf(model);
  const prompt = await toSdkPrompt(request, provider, {
    attempt,
    specification: specificationOf(model),
    modelId: model.modelId,
  });
  const tools = request.tools.map(({ name, description, parameters }) => ({
    type: 'function' as const,
    name,
    description,
    inputSchema: parameters,
    // Strict, as the Responses API is by default, would make every optional argument required.
    ...(provider === 'openai' && { strict: false }),
  }));
  const decoder = new SdkDecoder(new ReplyProgress(attempt));
  try {
    // The versions differ only in what `toSdkPrompt` and the decoder allow for.
    const { stream } = await (model as LanguageModelV3).doStream({
      prompt,
      providerOptions,
      abortSignal: attempt.signal,
      ...(tools.length > 0 && { tools }),
    });
    for await (const event of stream) {
      attempt.signal.throwIfAborted();
      const reply = decoder.read(event);
      if (reply) return reply;
    }
  } catch (error) {
    throw toProviderError(error);
  }
  throw truncatedReplyError();
}

/** Other providers keep the thinking that their model was made with. */
function thinkingOptions(
  provider: string,
  facts: ModelFacts,
  budget: ModelRequest['thinkingBudget'],
): SharedV3ProviderOptions {
  if (provider === 'openai') {
    const effort = reasoningEffort(facts, budget);
    return effort ? { openai: { reasoningEffort: effort } } : {};
  }
  const thinking = provider === 'anthropic' && claudeThinking(facts, budget);
  if (!thinking) return {};
  if (thinking.type !== 'adaptive') return { anthropic: { thinking } };
  const binding = facts.bindsThinking && { blockBinding: { prefixMismatchBehavior: 'drop_block' } };
  return { anthropic: { thinking: { type: 'adaptive', display: 'summarized', ...binding }, effort: thinking.effort } };
}

/** `anthropic` for `anthropic.messages`. */
function providerOf({ provider }: SdkModel): string {
  return provider.replace(/\..*/, '');
}

function specificationOf({ specificationVersion }: SdkModel): number {
  return Number(asText(specificationVersion).slice(1));
}
