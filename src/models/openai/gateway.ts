// OpenAI's current models refuse tools together with reasoning on chat completions. At Azure or a gateway a model may
// go by any name, and the server may or may not have the Responses API, so its own answers decide what is spoken.
import { type ModelReply, type ModelRequest, ProviderError, type RequestOptions } from '../../core/ports/model.ts';
import { asFields } from '../../util/json.ts';
import { type Endpoint, type ModelBackend, withProtocol } from '../endpoint.ts';
import { lacksRoute } from '../http.ts';
import { protocolBackend } from '../http-backend.ts';

const WANTS_RESPONSES =
  /\/responses\b|responses (api|endpoint)|tools (together )?(with|and) reasoning|reasoning\w* (together )?(with|and) (function )?tools/i;

/** Chat completions; Responses once the server asks for it; and where it has none, chat completions without thinking. */
export function gatewayBackend(endpoint: Endpoint): ModelBackend {
  const chat = protocolBackend(endpoint);
  // The refusal shows that the model thinks, even if its name is unknown.
  const facts = { ...endpoint.facts, thinking: 'effort' as const };
  const unthinking = protocolBackend({ ...endpoint, facts: { ...facts, alwaysThinks: false } });
  let responses: ModelBackend | undefined;
  let mode: 'chat' | 'responses' | 'unthinking' = 'chat';

  async function complete(request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
    if (mode === 'unthinking') return unthinking.complete({ ...request, thinkingBudget: 0 }, attempt);
    if (mode === 'responses' || usedResponsesBefore(request)) return byResponses(request, attempt);
    try {
      return await chat.complete(request, attempt);
    } catch (refusal) {
      const serverSuggestsResponses = wantsResponses(refusal);
      if (!serverSuggestsResponses && !(endpoint.facts.needsResponses && lacksRoute(refusal))) throw refusal;
      try {
        const reply = await byResponses(request, attempt);
        mode = 'responses';
        return reply;
      } catch (error) {
        if (!lacksRoute(error)) throw error;
        if (!serverSuggestsResponses) throw refusal;
      }
    }
    mode = 'unthinking';
    attempt.onWarning(`${endpoint.url.origin} has no /responses, so ${endpoint.id} goes on without thinking.`);
    return complete(request, attempt);
  }

  async function byResponses(request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
    const { responsesBackend } = await import('../ai-sdk/responses.ts');
    responses ??= responsesBackend({ ...withProtocol(endpoint, 'responses'), facts });
    return responses.complete(request, attempt);
  }

  return { ...chat, complete };
}

function wantsResponses(error: unknown): boolean {
  if (!(error instanceof ProviderError)) return false;
  const { status = 0, body = '' } = error.fault;
  return status >= 400 && WANTS_RESPONSES.test(body);
}

/**
 * Whether earlier replies came from the Responses API. A resumed run must then stay on it, since chat completions can't
 * carry their reasoning.
 */
function usedResponsesBefore({ messages }: ModelRequest): boolean {
  return messages.some(
    (message) => message.role === 'assistant' && message.parts.some(({ native }) => native && asFields(native).openai),
  );
}
