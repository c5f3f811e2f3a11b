// Adapts an AI SDK model to Belay's model port. It calls `doStream` directly, which bypasses the SDK's own agent loop
// and retries.

import type {
  LanguageModelV3,
  LanguageModelV3FilePart,
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  SharedV3ProviderOptions,
} from '@ai-sdk/provider';
import { BelayError } from '../../core/errors.ts';
import {
  type AssistantMessage,
  allowedName,
  type Message,
  type ResultsMessage,
  textOf,
  type UserMessage,
} from '../../core/messages.ts';
import type { Model, ModelReply, ModelRequest, RequestOptions } from '../../core/ports/model.ts';
import { unlessAborted } from '../../util/abort.ts';
import { asFields, asList, asText } from '../../util/json.ts';
import { isInUnthinkingTurn } from '../anthropic/encode.ts';
import { lookUpModel, type ModelFacts } from '../catalogue.ts';
import { cacheControlOf, callIds, imagesOfResults, placeStatusBlock } from '../encoding.ts';
import { truncatedReplyError } from '../errors.ts';
import { mergeFields } from '../options.ts';
import { ReplyProgress } from '../reply.ts';
import { claudeThinking, differsFromOff, reasoningEffort } from '../thinking.ts';
import { SdkDecoder, toProviderError } from './decode.ts';

/** A language model of AI SDK 5 or later. It is typed by shape, since each release has its own copy of the types. */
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
      const thinking = thinkingOptions(provider, facts, mustNotThink ? 0 : request.thinkingBudget);
      const options = mergeFields(thinking, request.providerOptions) as SharedV3ProviderOptions;
      return completeWith(choice, request, attempt, options);
    },
  };
}

/** Ends at once when the attempt is aborted, whether or not the model heeds the signal. */
export async function completeWith(
  model: SdkModel,
  request: ModelRequest,
  attempt: RequestOptions,
  providerOptions: SharedV3ProviderOptions,
): Promise<ModelReply> {
  attempt.signal.throwIfAborted();
  return unlessAborted(stream(model, request, attempt, providerOptions), attempt.signal);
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
      temperature: request.temperature,
      maxOutputTokens: request.maxOutputTokens,
      providerOptions,
      abortSignal: attempt.signal,
      ...(tools.length > 0 && { tools }),
    });
    for await (const event of stream) {
      attempt.signal.throwIfAborted();
      if (event.type === 'stream-start') warnOfIgnoredOptions(model, event.warnings, attempt);
      const reply = decoder.read(event);
      if (reply) return reply;
    }
  } catch (error) {
    throw toProviderError(error);
  }
  throw truncatedReplyError();
}

/** AI SDK 5 names the option in `setting`, and later releases in `feature`. */
function warnOfIgnoredOptions({ modelId }: SdkModel, warnings: unknown, attempt: RequestOptions): void {
  for (const { setting, feature = setting, details } of asList(warnings)) {
    if (feature !== 'temperature' && feature !== 'maxOutputTokens') continue;
    attempt.onWarning(`${modelId} doesn't take ${feature} as it was given. ${asText(details)}`.trim());
  }
}

/** Only OpenAI and Anthropic are told how to think. For other providers, the options set on the model apply. */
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

// A request as an AI SDK prompt.

interface Context {
  attempt: RequestOptions;
  specification: number;
  modelId: string;
}

async function toSdkPrompt(request: ModelRequest, provider: string, context: Context): Promise<LanguageModelV3Prompt> {
  const facts = lookUpModel(`${provider}/${context.modelId}`);
  const isGpt = provider === 'openai' && !request.tailInResult;
  const hasSystemRole = isGpt && facts.takesSystemMessages;
  // The big providers' models treat a user message as a new turn, and discard the reasoning before it.
  const { messages, marks } = placeStatusBlock(request, !hasSystemRole && facts.maker !== undefined);
  const idsOf = callIds(provider === 'anthropic' ? 'request' : 'reply');
  const mark = claudeCacheMark(request, facts);
  // GPT caches at the end of a request by itself. A breakpoint after the system prompt lets other sessions, and this
  // one after a compaction, reuse that prefix.
  const breakpoint = isGpt && facts.takesBreakpoints && { openai: { promptCacheBreakpoint: { mode: 'explicit' } } };
  const prompt: LanguageModelV3Prompt = request.system
    ? [{ role: 'system', content: request.system, providerOptions: { ...mark, ...breakpoint } }]
    : [];
  for (const [index, message] of messages.entries()) {
    const ids = idsOf(message);
    if (hasSystemRole && message.role === 'user' && message.isStatus) {
      prompt.push({ role: 'system', content: textOf(message.parts.filter((part) => part.type === 'text')) });
    } else prompt.push(...(await convert(message, ids, context)));
    if (marks.includes(index)) Object.assign(prompt.at(-1) ?? {}, { providerOptions: mark });
  }
  return prompt;
}

/** Providers ignore the options of others, but Bedrock refuses a cache point for a model that has no cache. */
function claudeCacheMark(request: ModelRequest, { maker }: ModelFacts): SharedV3ProviderOptions {
  return {
    anthropic: { cacheControl: cacheControlOf(request) },
    ...(maker === 'anthropic' && { bedrock: { cachePoint: { type: 'default' } } }),
  };
}

async function convert(message: Message, ids: readonly string[], context: Context): Promise<LanguageModelV3Message[]> {
  if (message.role === 'assistant') return [convertReply(message, ids)];
  if (message.role === 'user') return [await convertUser(message.parts, context)];
  // Few providers accept an image inside a tool result, but all with vision accept one in a user message.
  const images = imagesOfResults(message);
  return [convertResults(message, ids), ...(images.length ? [await convertUser(images, context)] : [])];
}

async function convertUser(
  parts: UserMessage['parts'],
  { attempt, specification }: Context,
): Promise<LanguageModelV3Message> {
  const content = parts.map(async (part) => {
    if (part.type === 'text') return { type: 'text' as const, text: part.text };
    const bytes = await attempt.loadImage(part.blob);
    // From version 4 on, a file's data is tagged with its kind.
    const data = specification < 4 ? bytes : { type: 'data', data: bytes };
    return { type: 'file', mediaType: part.mediaType, data } as LanguageModelV3FilePart;
  });
  return { role: 'user', content: await Promise.all(content) };
}

function convertReply({ parts }: AssistantMessage, ids: readonly string[]): LanguageModelV3Message {
  let position = 0;
  const content = parts.map((part) => {
    const options = part.native ? { providerOptions: part.native as SharedV3ProviderOptions } : {};
    if (part.type !== 'call') return { type: part.type, text: part.text, ...options };
    const toolCallId = ids[position++] ?? part.id;
    return {
      type: 'tool-call' as const,
      toolCallId,
      toolName: allowedName(part.name),
      input: JSON.parse(part.json),
      ...options,
    };
  });
  return { role: 'assistant', content };
}

function convertResults({ results }: ResultsMessage, ids: readonly string[]): LanguageModelV3Message {
  return {
    role: 'tool',
    content: results.map(({ id, name, text, isError }, index) => ({
      type: 'tool-result',
      toolCallId: ids[index] ?? id,
      toolName: allowedName(name),
      output: { type: isError ? 'error-text' : 'text', value: text },
    })),
  };
}
