// A request as OpenAI chat completions.
import {
  type AssistantMessage,
  allowedName,
  type ImagePart,
  type Message,
  type ResultsMessage,
  type TextPart,
} from '../../core/messages.ts';
import type { ModelRequest, RequestOptions } from '../../core/ports/model.ts';
import { asFields, asText, type Fields } from '../../util/json.ts';
import {
  base64Of,
  COMMA,
  cacheControlOf,
  callIds,
  type Encoder,
  encodeBody,
  encodeItems,
  imagesOfResults,
  MessageCache,
  placeStatusBlock,
} from '../encoding.ts';
import { type Endpoint, keyAt } from '../endpoint.ts';
import { withProviderOptions } from '../options.ts';
import { thinkingFields } from '../thinking.ts';

/** DeepSeek's default is too small for a long file, and OpenRouter's reserves credit for the model's maximum. */
const KNOWN_MODEL_MAX_TOKENS = 64_000;

/** These models treat a user message as a new turn, and discard the reasoning before it. */
const NEW_TURN_AT_USER_TEXT = /claude|gemini|deepseek|gpt-oss|kimi/i;

/** From version 3 on, Gemini refuses a call without its signature. Google names this value for another model's calls. */
const UNSIGNED = { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } };

interface Context {
  request: ModelRequest;
  attempt: RequestOptions;
  /** Content goes as blocks, even where it is all text, so that any block can carry a breakpoint. */
  inBlocks: boolean;
  /** The first call of each reply must have a thought signature. */
  needsSignature: boolean;
}

export function openAiEncoder(endpoint: Endpoint): Encoder {
  const cache = new MessageCache();
  // Claude caches only what is marked, through OpenRouter too.
  const inBlocks = endpoint.dialect === 'openrouter' && /^~?anthropic\//.test(endpoint.id);
  const statusInResult = endpoint.dialect === 'deepseek' || NEW_TURN_AT_USER_TEXT.test(endpoint.id);
  // OpenRouter carries signatures in a field of its own.
  const needsSignature = endpoint.dialect !== 'openrouter' && /gemini-(?![12]\.)/i.test(endpoint.id);

  return async (request, attempt) => {
    const context = { request, attempt, inBlocks, needsSignature };
    const { messages, marks } = placeStatusBlock(request, statusInResult);
    const idsOf = callIds('reply');
    const system = { role: 'system', content: textContent(request.system, context) };
    const pieces: Buffer[] = request.system ? [encodeItems(withBreakpoint([system], inBlocks, request))] : [];
    const unmarked = `${request.longCache} ${request.padReasoning}`;
    for (let index = 0; index < messages.length; index++) {
      const message = messages[index] as Message;
      const isMarked = inBlocks && marks.includes(index);
      const variant = isMarked ? `marked ${unmarked}` : unmarked;
      let bytes = cache.get(message, variant);
      if (!bytes) {
        // The ids depend on one reply alone, and its results come straight after it.
        const ids = idsOf((message.role === 'results' && messages[index - 1]) || message);
        const encoded = withBreakpoint(await encode(message, ids, context), isMarked, request);
        bytes = cache.keep(message, variant, encodeItems(encoded));
      }
      if (pieces.length) pieces.push(COMMA);
      pieces.push(bytes);
    }
    const key = keyAt(endpoint, attempt.key);
    return {
      headers: { ...(key && { authorization: `Bearer ${key}` }) },
      body: encodeBody(withProviderOptions(fieldsOf(endpoint, request), endpoint, request), pieces),
    };
  };
}

function fieldsOf(endpoint: Endpoint, { tools, thinkingBudget, temperature, maxOutputTokens }: ModelRequest): object {
  const { dialect, facts, isOfficial } = endpoint;
  const maxTokens = maxOutputTokens ?? (facts.thinking && dialect !== 'openai' ? KNOWN_MODEL_MAX_TOKENS : undefined);
  // OpenAI's reasoning models refuse `max_tokens`, and many compatible servers know nothing else.
  const limit =
    dialect === 'openai' && (isOfficial || facts.maker === 'openai') ? 'max_completion_tokens' : 'max_tokens';
  return {
    model: endpoint.id,
    stream: true,
    stream_options: { include_usage: true },
    [limit]: maxTokens && Math.min(maxTokens, facts.maxOutput ?? maxTokens),
    temperature,
    ...thinkingFields(endpoint, thinkingBudget),
    ...(tools.length > 0 && {
      tools: tools.map(({ name, description, parameters }) => ({
        type: 'function',
        function: { name, description, parameters },
      })),
    }),
  };
}

async function encode(message: Message, ids: readonly string[], context: Context): Promise<Fields[]> {
  if (message.role === 'assistant') return [encodeReply(message, ids, context)];
  if (message.role === 'results') return encodeResults(message, ids, context);
  return [await encodeUser(message.parts, context)];
}

async function encodeUser(parts: readonly (TextPart | ImagePart)[], context: Context): Promise<Fields> {
  if (parts.every((part) => part.type === 'text')) {
    return { role: 'user', content: textContent(parts.map(({ text }) => text).join('\n\n'), context) };
  }
  const blocks = parts.map(async (part) => {
    if (part.type === 'text') return { type: 'text', text: part.text };
    const url = `data:${part.mediaType};base64,${await base64Of(part, context.attempt)}`;
    return { type: 'image_url', image_url: { url } };
  });
  return { role: 'user', content: await Promise.all(blocks) };
}

async function encodeResults(message: ResultsMessage, ids: readonly string[], context: Context): Promise<Fields[]> {
  const encoded: Fields[] = message.results.map(({ text }, index) => ({
    role: 'tool',
    tool_call_id: ids[index],
    content: textContent(text || '(no output)', context),
  }));
  const images = imagesOfResults(message);
  if (!images.length) return encoded;
  // Only a user message can hold an image, and here none may follow a result directly.
  if (context.request.tailInResult) encoded.push({ role: 'assistant', content: 'Show me the images.' });
  return [...encoded, await encodeUser(images, context)];
}

function encodeReply(
  { parts }: AssistantMessage,
  ids: readonly string[],
  { request, needsSignature }: Context,
): Fields {
  const texts = parts.filter((part) => part.type === 'text');
  const calls = parts.filter((part) => part.type === 'call');
  const text = texts.map((part) => part.text).join('');
  const encoded: Fields = { role: 'assistant', content: text, ...asFields(texts[0]?.native) };

  const reasoning = parts.find((part) => part.type === 'reasoning');
  const { field, details } = asFields(reasoning?.native);
  if (reasoning && field === 'content') {
    const thinking = { type: 'thinking', thinking: [{ type: 'text', text: reasoning.text }] };
    encoded.content = text ? [thinking, { type: 'text', text }] : [thinking];
  } else if (reasoning?.text) encoded[asText(field) || 'reasoning_content'] = reasoning.text;
  if (details) encoded.reasoning_details = details;
  if (request.padReasoning) encoded.reasoning_content ??= '';

  if (calls.length) {
    encoded.tool_calls = calls.map(({ name, json, native }, index) => ({
      id: ids[index],
      type: 'function',
      function: { name: allowedName(name), arguments: json },
      ...(needsSignature && index === 0 && UNSIGNED),
      ...asFields(native),
    }));
  }
  return encoded;
}

function textContent(text: string, { inBlocks }: Context): string | Fields[] {
  return inBlocks ? [{ type: 'text', text }] : text;
}

function withBreakpoint(messages: Fields[], isMarked: boolean, request: ModelRequest): Fields[] {
  const content = messages.at(-1)?.content;
  if (isMarked && Array.isArray(content)) Object.assign(content.at(-1), { cache_control: cacheControlOf(request) });
  return messages;
}
