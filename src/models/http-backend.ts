// The back end for servers that speak OpenAI's or Anthropic's protocol.

import type { ModelReply, ModelRequest, RequestOptions } from '../core/ports/model.ts';
import { asFields } from '../util/json.ts';
import { AnthropicDecoder } from './anthropic/decode.ts';
import { anthropicEncoder, claudeDefersTools } from './anthropic/encode.ts';
import type { Endpoint, ModelBackend } from './endpoint.ts';
import { reportedError } from './errors.ts';
import { type HttpResponse, lookUp, post } from './http.ts';
import { OpenAiDecoder } from './openai/decode.ts';
import { openAiEncoder } from './openai/encode.ts';
import { ReplyProgress } from './reply.ts';
import { readReply } from './stream.ts';
import { differsFromOff, thinkingFields } from './thinking.ts';

/**
 * These models' chat templates drop all reasoning before the last user message, so Belay's own notes must not be sent
 * as user messages.
 */
const DROPS_REASONING_AT_USER_TEXT = /qwen-?3|glm-|minimax-m/i;

/** Speaks chat completions or messages to an endpoint. */
export function protocolBackend(endpoint: Endpoint): ModelBackend {
  const isAnthropic = endpoint.wireProtocol === 'anthropic';
  const encode = isAnthropic ? anthropicEncoder(endpoint) : openAiEncoder(endpoint);
  const ProtocolDecoder = isAnthropic ? AnthropicDecoder : OpenAiDecoder;
  const warned = new Set<string>();
  const refuseDroppedTools = droppedToolsCheck(endpoint);

  async function complete(request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
    // A server's quirk shows in every reply, so each warning is given only once.
    function onWarning(message: string): void {
      if (!warned.has(message)) attempt.onWarning(message);
      warned.add(message);
    }
    const response = await send(request, attempt);
    if (request.tools.length > 0) await refuseDroppedTools(response, attempt);
    return readReply(response, new ProtocolDecoder(new ReplyProgress({ ...attempt, onWarning })), attempt.signal);
  }

  // A separate function, so that the body and its images can be freed while the reply streams.
  async function send(request: ModelRequest, attempt: RequestOptions): ReturnType<typeof post> {
    // DeepSeek refuses a reply without its reasoning, such as one that another model made.
    const padReasoning = request.padReasoning || (endpoint.dialect === 'deepseek' && request.thinkingBudget !== 0);
    const tailInResult = request.tailInResult || (!isAnthropic && DROPS_REASONING_AT_USER_TEXT.test(endpoint.id));
    const { headers, body } = await encode({ ...request, padReasoning, tailInResult }, attempt);
    return post(endpoint, headers, body, attempt.signal);
  }

  return {
    complete,
    defersTools: isAnthropic && claudeDefersTools(endpoint),
    thinks: (budget) => differsFromOff((tokens) => thinkingFields(endpoint, tokens), budget),
  };
}

// Where a model's chat template has no place for tools, llama.cpp's server drops them and answers as if all were well.

/** Throws the refusal that the server should have sent. Only a server that calls itself llama.cpp is asked, and once. */
function droppedToolsCheck(endpoint: Endpoint): (response: HttpResponse, attempt: RequestOptions) => Promise<void> {
  let drops: Promise<boolean> | undefined;
  return async (response, attempt) => {
    if (response.headers.server !== 'llama.cpp') return;
    drops ??= dropsTools(endpoint, attempt);
    if (!(await drops)) return;
    response.destroy();
    throw reportedError("The model's chat template does not support tools.");
  };
}

/** A server that doesn't report its capabilities is assumed to support tools. */
async function dropsTools(endpoint: Endpoint, attempt: RequestOptions): Promise<boolean> {
  const path = endpoint.url.pathname.replace(/(\/v1)?\/(chat\/completions|messages)$/, '/props');
  const url = new URL(`${endpoint.url.origin}${path}?${new URLSearchParams({ model: endpoint.id })}`);
  const props = await lookUp(endpoint, url, attempt);
  return asFields(props?.chat_template_caps).supports_tools === false;
}
