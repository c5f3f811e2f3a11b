// A request as an AI SDK prompt.
import type {
  LanguageModelV3FilePart,
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  SharedV3ProviderOptions,
} from '@ai-sdk/provider';
import {
  type AssistantMessage,
  allowedName,
  type Message,
  type ResultsMessage,
  textOf,
  type UserMessage,
} from '../../core/messages.ts';
import type { ModelRequest, RequestOptions } from '../../core/ports/model.ts';
import { callIds } from '../call-ids.ts';
import { lookUpModel, type ModelFacts } from '../catalogue.ts';
import { cacheControlOf, imagesOfResults } from '../encoding.ts';
import { placeStatusBlock } from '../tail.ts';

interface Context {
  attempt: RequestOptions;
  specification: number;
  modelId: string;
}

export async function toSdkPrompt(
  request: ModelRequest,
  provider: string,
  context: Context,
): Promise<LanguageModelV3Prompt> {
  const facts = lookUpModel(`${provider}/${context.modelId}`);
  const isGpt = provider === 'openai' && !request.tailInResult;
  const hasSystemRole = isGpt && facts.takesSystemMessages;
  // The large makers' models take user text for a new turn, and set aside the reasoning before it.
  const { messages, marks } = placeStatusBlock(request, !hasSystemRole && facts.maker !== undefined);
  const idsOf = callIds(provider === 'anthropic' ? 'request' : 'reply');
  const mark = claudeMark(request, facts);
  // GPT marks the end of a request by itself. This mark lets other sessions, and this one once compacted, read the start.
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
function claudeMark(request: ModelRequest, { maker }: ModelFacts): SharedV3ProviderOptions {
  return {
    anthropic: { cacheControl: cacheControlOf(request) },
    ...(maker === 'anthropic' && { bedrock: { cachePoint: { type: 'default' } } }),
  };
}

async function convert(message: Message, ids: readonly string[], context: Context): Promise<LanguageModelV3Message[]> {
  if (message.role === 'assistant') return [convertReply(message, ids)];
  if (message.role === 'user') return [await convertUser(message.parts, context)];
  // Few providers take an image inside a result, and all that see take one from the user.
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
