// OpenAI's Responses API, through its AI SDK package, which is loaded only for a model that needs it.
import type { SharedV3ProviderOptions } from '@ai-sdk/provider';
import { type ModelReply, type ModelRequest, ProviderError, type RequestOptions } from '../../core/ports/model.ts';
import type { ModelBackend } from '../backend.ts';
import { bearerHeader, type Endpoint } from '../endpoint.ts';
import { truncatedReplyError } from '../faults.ts';
import { post } from '../http.ts';
import { differsFromOff, reasoningEffort } from '../thinking.ts';
import { completeWith } from './adapter.ts';
import { withAdditionalTools } from './additional-tools.ts';

export function responsesBackend(endpoint: Endpoint): ModelBackend {
  let hasSummaries = true;

  function optionsFor(budget: ModelRequest['thinkingBudget']): SharedV3ProviderOptions {
    const effort = reasoningEffort(endpoint.facts, budget);
    // The journal holds the history, encrypted reasoning included. A summary keeps a long think from looking like a stall.
    return {
      openai: {
        store: false,
        ...((effort || endpoint.facts.thinking) && {
          // The package goes by the model's name, and a gateway's or a deployment's may be any.
          forceReasoning: true,
          reasoningEffort: effort,
          reasoningSummary: hasSummaries && effort !== 'none' ? 'auto' : null,
        }),
      },
    };
  }

  async function complete(request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
    const { createOpenAI } = await import('@ai-sdk/openai');
    const openai = createOpenAI({
      // Both are given, or the package would look for them in this process's environment. Neither is used.
      apiKey: 'unused',
      baseURL: endpoint.url.origin,
      fetch: (_, init) => send(endpoint, withAdditionalTools(String(init?.body), request), attempt),
    });
    const askedForSummary = hasSummaries;
    const takesKey = endpoint.isOfficial || (endpoint.facts.takesBreakpoints && !request.tailInResult);
    const options = {
      ...optionsFor(request.thinkingBudget).openai,
      ...(takesKey && { promptCacheKey: request.cacheKey }),
    };
    try {
      return await completeWith(openai.responses(endpoint.id), request, attempt, { openai: options });
    } catch (error) {
      if (!askedForSummary || !refusesSummaries(error)) throw error;
      hasSummaries = false;
      return complete(request, attempt);
    }
  }

  return {
    complete,
    thinks: (budget) => differsFromOff(optionsFor, budget),
    defersTools: endpoint.facts.takesToolChanges,
  };
}

/** Belay's own transport in the shape of `fetch`, so that proxies, redirects and time-outs are as on the other protocols. */
async function send(endpoint: Endpoint, body: string, attempt: RequestOptions): Promise<Response> {
  const response = await post(endpoint, bearerHeader(endpoint, attempt), Buffer.from(body), attempt.signal);
  async function* bytes(): AsyncGenerator<Buffer> {
    try {
      for await (const text of response) yield Buffer.from(text);
    } catch {
      throw truncatedReplyError();
    }
  }
  // Given the generator itself, `Response` throws an uncaught error where the reader cancels just as it ends.
  return new Response(ReadableStream.from(bytes()));
}

/** As OpenAI does for an organisation that isn't verified. The key is fine. */
function refusesSummaries(error: unknown): boolean {
  return error instanceof ProviderError && /reasoning[ ._]summar/i.test(error.fault.body ?? '');
}
