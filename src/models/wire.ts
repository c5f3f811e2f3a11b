import type { ModelReply, ModelRequest, RequestOptions } from '../core/ports/model.ts';
import { AnthropicDecoder } from './anthropic/decode.ts';
import { anthropicEncoder, claudeDefersTools } from './anthropic/encode.ts';
import type { ModelBackend } from './backend.ts';
import type { Endpoint } from './endpoint.ts';
import { post } from './http.ts';
import { droppedToolsCheck } from './llama-cpp.ts';
import { OpenAiDecoder } from './openai/decode.ts';
import { openAiEncoder } from './openai/encode.ts';
import { ReplyProgress } from './reply.ts';
import { readReply } from './stream.ts';
import { differsFromOff, thinkingFields } from './thinking.ts';

/** Their chat templates leave out all reasoning before the last user message, so Belay's own texts must not be one. */
const DROPS_REASONING_AT_USER_TEXT = /qwen-?3|glm-|minimax-m/i;

/** Speaks chat completions or messages to an endpoint. */
export function protocolBackend(endpoint: Endpoint): ModelBackend {
  const isAnthropic = endpoint.wireProtocol === 'anthropic';
  const encode = isAnthropic ? anthropicEncoder(endpoint) : openAiEncoder(endpoint);
  const WireDecoder = isAnthropic ? AnthropicDecoder : OpenAiDecoder;
  const warned = new Set<string>();
  const refuseDroppedTools = droppedToolsCheck(endpoint);

  async function complete(request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
    // A server's habits show in every reply, and are worth saying once.
    function onWarning(message: string): void {
      if (!warned.has(message)) attempt.onWarning(message);
      warned.add(message);
    }
    const response = await send(request, attempt);
    if (request.tools.length > 0) await refuseDroppedTools(response, attempt);
    return readReply(response, new WireDecoder(new ReplyProgress({ ...attempt, onWarning })), attempt.signal);
  }

  // Apart, so that the body and its images can be freed while the reply streams.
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
