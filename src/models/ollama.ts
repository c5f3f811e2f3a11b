// The back end for Ollama's native API. Its OpenAI-compatible API can't set the context window, and drops the oldest
// messages to fit 4,096 tokens.

import { allowedName, type ImagePart, type Message, type ReplyPart, type TextPart, textOf } from '../core/messages.ts';
import {
  type ModelReply,
  type ModelRequest,
  ProviderError,
  type RequestOptions,
  type ToolSpec,
} from '../core/ports/model.ts';
import { asCount, asFields, asList, asText, type Fields, isRecord, tryParseJson } from '../util/json.ts';
import { base64Of, callIds, encodeBody, encodeItems, imagesOfResults, placeStatusBlock } from './encoding.ts';
import { bearerHeader, type Endpoint, type ModelBackend, withProtocol } from './endpoint.ts';
import { malformedReplyError, reportedError, truncatedReplyError } from './errors.ts';
import { lacksRoute, lookUp, post } from './http.ts';
import { protocolBackend } from './http-backend.ts';
import { withProviderOptions } from './options.ts';
import { type Decoder, finishedReply, ReplyProgress } from './reply.ts';
import { readReply } from './stream.ts';
import { thinkingFields } from './thinking.ts';

/**
 * Large enough for real work, and small enough for a laptop's memory. It stays the same for a whole run, since a change
 * makes Ollama reload the model.
 */
const USUAL_WINDOW = 32_768;
const SMALLEST_WINDOW = 8192;
const OUT_OF_MEMORY = /more system memory|out of memory|memory layout cannot be allocated|unable to allocate/i;
/** A generous estimate: few texts have longer tokens, so a prompt that fails this check is almost surely too large. */
const BYTES_PER_TOKEN = 4.5;

/** What the server says of a model. */
interface ServedModel {
  window: number;
  /** Undefined where it doesn't say. */
  capabilities: unknown[] | undefined;
  /** gpt-oss takes a level of effort, and other models only on or off. */
  takesEffort: boolean;
}

/** `chosenWindow` is the user's `contextWindow`. */
export function ollamaBackend(endpoint: Endpoint, chosenWindow: number | undefined): ModelBackend {
  const compatible = protocolBackend(withProtocol(endpoint, 'openai'));
  let hasOwnApi = true;
  let served: ServedModel | undefined;

  async function complete(request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
    if (!hasOwnApi) return compatible.complete(request, attempt);
    const model = served ?? (await fetchModelInfo(endpoint, attempt, chosenWindow));
    // A server that wasn't up yet is asked again.
    if (model.capabilities) served = model;
    try {
      const reply = await chat(endpoint, model, request, attempt);
      served ??= model;
      return reply;
    } catch (error) {
      if (isOutOfMemory(error) && !chosenWindow && model.window > SMALLEST_WINDOW) {
        served = { ...model, window: Math.max(SMALLEST_WINDOW, Math.floor(model.window / 2)) };
      } else if (lacksRoute(error) && !model.capabilities) {
        hasOwnApi = false;
        attempt.onWarning(
          `${endpoint.url.origin} has no /api/chat, so Belay can't set the window. Set it on that server.`,
        );
      } else throw error;
      return complete(request, attempt);
    }
  }

  return { complete, thinks: compatible.thinks, servedWindow: () => served?.window };
}

async function fetchModelInfo(
  endpoint: Endpoint,
  attempt: RequestOptions,
  chosenWindow: number | undefined,
): Promise<ServedModel> {
  const urlOf = (route: string): URL => new URL(route + endpoint.url.search, endpoint.url);
  const [shown = {}, running = {}] = await Promise.all([
    lookUp(endpoint, urlOf('show'), attempt, { model: endpoint.id }),
    lookUp(endpoint, urlOf('ps'), attempt),
  ]);
  const info = asFields(shown.model_info);
  const architecture = asText(info['general.architecture']);
  const trainedWindow = asCount(info[`${architecture}.context_length`]);
  const loaded = asList(running.models).find(({ name }) => name === endpoint.id || name === `${endpoint.id}:latest`);
  const inModelfile = Number(/^num_ctx\s+(\d+)/m.exec(asText(shown.parameters))?.[1] ?? 0);
  const isHosted = endpoint.url.hostname === 'ollama.com' || Boolean(shown.remote_host);
  // A larger window that the user has set up is kept.
  const wanted =
    chosenWindow ?? Math.max(USUAL_WINDOW, inModelfile, asCount(loaded?.context_length), isHosted ? trainedWindow : 0);
  return {
    window: Math.min(wanted, trainedWindow || wanted),
    capabilities: Array.isArray(shown.capabilities) ? shown.capabilities : undefined,
    takesEffort: /gpt-?oss/.test(architecture || endpoint.id),
  };
}

async function chat(
  endpoint: Endpoint,
  model: ServedModel,
  request: ModelRequest,
  attempt: RequestOptions,
): Promise<ModelReply> {
  const messages = await encodeMessages(request, attempt);
  const tools = encodeTools(request.tools);
  // Ollama would accept a request with unusable images or too long a prompt, and silently drop the excess. Before 0.12
  // it does so despite `truncate: false`.
  if (model.capabilities?.includes('vision') === false && messages.some(({ images }) => images)) {
    throw reportedError('The model does not support images.', { status: 400 });
  }
  const text = JSON.stringify([tools, messages.map(({ images, thinking, ...rest }) => rest)]);
  if (text.length / BYTES_PER_TOKEN > model.window) {
    throw reportedError(`The prompt is too long: the maximum context length is ${model.window} tokens.`, {
      status: 400,
    });
  }
  const fields = {
    model: endpoint.id,
    stream: true,
    truncate: false,
    shift: false,
    options: { num_ctx: model.window, temperature: request.temperature, num_predict: request.maxOutputTokens },
    think: thinkField(endpoint, model, request),
    ...(tools.length > 0 && { tools }),
  };
  const response = await post(
    endpoint,
    bearerHeader(endpoint, attempt),
    encodeBody(withProviderOptions(fields, endpoint, request), [encodeItems(messages)]),
    attempt.signal,
  );
  return readReply(response, new OllamaDecoder(new ReplyProgress(attempt)), attempt.signal, 'lines');
}

function thinkField(endpoint: Endpoint, model: ServedModel, request: ModelRequest): string | boolean | undefined {
  const effort = asText(thinkingFields(endpoint, request.thinkingBudget).reasoning_effort);
  if (!effort || model.capabilities?.includes('thinking') === false) return undefined;
  if (!model.takesEffort) return effort !== 'none';
  return { none: 'low', minimal: 'low', low: 'low', medium: 'medium' }[effort] ?? 'high';
}

function isOutOfMemory(error: unknown): boolean {
  return error instanceof ProviderError && error.fault.status === 500 && OUT_OF_MEMORY.test(error.message);
}

// A request's messages and tools as Ollama's /api/chat takes them.

async function encodeMessages(request: ModelRequest, attempt: RequestOptions): Promise<Fields[]> {
  const idsOf = callIds('reply');
  // Many chat templates leave out all reasoning before the last user message, so a status block must not be one.
  const { messages } = placeStatusBlock(request, true);
  const encoded = await Promise.all(messages.map((message) => encode(message, idsOf(message), attempt)));
  return [...(request.system ? [{ role: 'system', content: request.system }] : []), ...encoded.flat()];
}

function encodeTools(tools: readonly ToolSpec[]): Fields[] {
  return tools.map(({ name, description, parameters }) => ({
    type: 'function',
    function: { name, description, parameters: withObjectProperties(parameters) },
  }));
}

async function encode(message: Message, ids: readonly string[], attempt: RequestOptions): Promise<Fields[]> {
  if (message.role === 'user') return [await encodeUser(message.parts, attempt)];
  if (message.role === 'results') {
    const results = message.results.map(({ name, text }, index) => ({
      role: 'tool',
      content: text || '(no output)',
      tool_name: allowedName(name),
      tool_call_id: ids[index],
    }));
    const images = imagesOfResults(message);
    return images.length ? [...results, await encodeUser(images, attempt)] : results;
  }
  const thinking = message.parts.map((part) => (part.type === 'reasoning' ? part.text : '')).join('');
  const calls = message.parts
    .filter((part) => part.type === 'call')
    .map(({ name, json }, index) => ({
      id: ids[index],
      function: { name: allowedName(name), arguments: tryParseJson(json) },
    }));
  const content = textOf(message.parts);
  return [
    { role: 'assistant', content, ...(thinking && { thinking }), ...(calls.length > 0 && { tool_calls: calls }) },
  ];
}

async function encodeUser(parts: readonly (TextPart | ImagePart)[], attempt: RequestOptions): Promise<Fields> {
  const content = parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n\n');
  const images = await Promise.all(parts.flatMap((part) => (part.type === 'image' ? base64Of(part, attempt) : [])));
  return { role: 'user', content, ...(images.length > 0 && { images }) };
}

/** JSON Schema allows `true` for "anything", and Ollama refuses the whole request for it. */
function withObjectProperties(schema: unknown): Fields {
  if (!isRecord(schema)) return {};
  const { properties, anyOf } = schema;
  const mended: Fields = { ...schema };
  if (isRecord(properties)) {
    const entries = Object.entries(properties).map(([name, each]) => [name, withObjectProperties(each)]);
    mended.properties = Object.fromEntries(entries);
  }
  if (Array.isArray(anyOf)) mended.anyOf = anyOf.map(withObjectProperties);
  return mended;
}

// A reply from Ollama's /api/chat. Text comes in pieces, and each call whole.

class OllamaDecoder implements Decoder {
  state: Decoder['state'] = 'open';
  readonly #progress: ReplyProgress;
  readonly #calls: ReplyPart[] = [];
  #text = '';
  #reasoning = '';
  /** The frame that says `done`. */
  #last: Fields | undefined;

  constructor(progress: ReplyProgress) {
    this.#progress = progress;
  }

  read(frame: Fields): void {
    const { content, thinking, tool_calls } = asFields(frame.message);
    this.#reasoning += this.#progress.show('reasoning', asText(thinking));
    this.#text += this.#progress.show('text', asText(content));
    for (const call of asList(tool_calls)) {
      const { name, arguments: args } = asFields(call.function);
      const json = this.#progress.show('call', typeof args === 'string' ? args : JSON.stringify(args ?? {}));
      if (!asText(name)) throw malformedReplyError('A tool call came without a name.', json);
      this.#calls.push({ type: 'call', name: asText(name), json, providerId: asText(call.id) || undefined });
    }
    if (frame.done !== true) return;
    this.#last = frame;
    this.close();
  }

  close(): void {
    this.state = 'closed';
  }

  reply(): ModelReply {
    if (!this.#last) throw truncatedReplyError();
    const { done_reason, prompt_eval_count, prompt_eval_cached_count, eval_count } = this.#last;
    return finishedReply(
      [{ type: 'reasoning', text: this.#reasoning }, { type: 'text', text: this.#text }, ...this.#calls],
      done_reason === 'length' ? 'length' : 'stop',
      {
        inputTokens: asCount(prompt_eval_count),
        outputTokens: asCount(eval_count),
        cacheReadTokens: asCount(prompt_eval_cached_count),
        cacheWriteTokens: 0,
      },
    );
  }
}
