// Ollama's own API. Its chat completions can't ask for a window, and drop the oldest messages to fit 4,096 tokens.
import { type ModelReply, type ModelRequest, ProviderError, type RequestOptions } from '../../core/ports/model.ts';
import type { ModelBackend } from '../backend.ts';
import { encodeBody, encodeItems } from '../encoding.ts';
import { bearerHeader, type Endpoint, withProtocol } from '../endpoint.ts';
import { reportedError } from '../faults.ts';
import { lacksRoute, lookUp, post } from '../http.ts';
import { asCount, asFields, asList, asText } from '../loose.ts';
import { ReplyProgress } from '../reply.ts';
import { readReply } from '../stream.ts';
import { thinkingFields } from '../thinking.ts';
import { protocolBackend } from '../wire.ts';
import { OllamaDecoder } from './decode.ts';
import { encodeMessages, encodeTools } from './encode.ts';

/** Room for real work, and few enough for a laptop's memory. One size for a whole run, as a change reloads the model. */
const USUAL_WINDOW = 32_768;
const SMALLEST_WINDOW = 8192;
const OUT_OF_MEMORY = /more system memory|out of memory|memory layout cannot be allocated|unable to allocate/i;
/** Few texts have longer tokens, so a prompt that is too large by this measure is too large. */
const BYTES_PER_TOKEN = 4.5;

/** What the server says of a model. */
interface Served {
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
  let served: Served | undefined;

  async function complete(request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
    if (!hasOwnApi) return compatible.complete(request, attempt);
    const model = served ?? (await describe(endpoint, attempt, chosenWindow));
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

async function describe(
  endpoint: Endpoint,
  attempt: RequestOptions,
  chosenWindow: number | undefined,
): Promise<Served> {
  const urlOf = (route: string): URL => new URL(route + endpoint.url.search, endpoint.url);
  const [shown = {}, running = {}] = await Promise.all([
    lookUp(endpoint, urlOf('show'), attempt, { model: endpoint.id }),
    lookUp(endpoint, urlOf('ps'), attempt),
  ]);
  const info = asFields(shown.model_info);
  const architecture = asText(info['general.architecture']);
  const trained = asCount(info[`${architecture}.context_length`]);
  const loaded = asList(running.models).find(({ name }) => name === endpoint.id || name === `${endpoint.id}:latest`);
  const inModelfile = Number(/^num_ctx\s+(\d+)/m.exec(asText(shown.parameters))?.[1] ?? 0);
  const isHosted = endpoint.url.hostname === 'ollama.com' || Boolean(shown.remote_host);
  // A larger window that the user has set up is kept.
  const wanted =
    chosenWindow ?? Math.max(USUAL_WINDOW, inModelfile, asCount(loaded?.context_length), isHosted ? trained : 0);
  return {
    window: Math.min(wanted, trained || wanted),
    capabilities: Array.isArray(shown.capabilities) ? shown.capabilities : undefined,
    takesEffort: /gpt-?oss/.test(architecture || endpoint.id),
  };
}

async function chat(
  endpoint: Endpoint,
  model: Served,
  request: ModelRequest,
  attempt: RequestOptions,
): Promise<ModelReply> {
  const messages = await encodeMessages(request, attempt);
  const tools = encodeTools(request.tools);
  // Ollama would take these two requests, and leave out what it can't use. Before 0.12 it ignores `truncate`.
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
    options: { num_ctx: model.window },
    think: thinkField(endpoint, model, request),
    ...(tools.length > 0 && { tools }),
  };
  const response = await post(
    endpoint,
    bearerHeader(endpoint, attempt),
    encodeBody(fields, [encodeItems(messages)]),
    attempt.signal,
  );
  return readReply(response, new OllamaDecoder(new ReplyProgress(attempt)), attempt.signal, 'lines');
}

function thinkField(endpoint: Endpoint, model: Served, request: ModelRequest): string | boolean | undefined {
  const effort = asText(thinkingFields(endpoint, request.thinkingBudget).reasoning_effort);
  if (!effort || model.capabilities?.includes('thinking') === false) return undefined;
  if (!model.takesEffort) return effort !== 'none';
  return { none: 'low', minimal: 'low', low: 'low', medium: 'medium' }[effort] ?? 'high';
}

function isOutOfMemory(error: unknown): boolean {
  return error instanceof ProviderError && error.fault.status === 500 && OUT_OF_MEMORY.test(error.message);
}
