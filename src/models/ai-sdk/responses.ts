// The back end for OpenAI's Responses API. It uses the AI SDK's package, which is loaded only when a model needs it.

import type { SharedV3ProviderOptions } from '@ai-sdk/provider';
import { type ModelReply, type ModelRequest, ProviderError, type RequestOptions } from '../../core/ports/model.ts';
import type { Fields } from '../../util/json.ts';
import { disclosedBy } from '../encoding.ts';
import { bearerHeader, type Endpoint, type ModelBackend } from '../endpoint.ts';
import { truncatedReplyError } from '../errors.ts';
import { post } from '../http.ts';
import { withProviderOptions } from '../options.ts';
import { differsFromOff, reasoningEffort } from '../thinking.ts';
import { completeWith } from './adapter.ts';

export function responsesBackend(endpoint: Endpoint): ModelBackend {
  let hasSummaries = true;

  function optionsFor(budget: ModelRequest['thinkingBudget']): SharedV3ProviderOptions {
    const effort = reasoningEffort(endpoint.facts, budget);
    // Nothing is stored at OpenAI: the journal holds the history, encrypted reasoning included. Reasoning summaries are
    // requested so that long thinking does not look like a stall.
    return {
      openai: {
        store: false,
        ...((effort || endpoint.facts.thinking) && {
          // The package detects reasoning models by name, but a gateway or a deployment can use any name.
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
      fetch: (_, init) =>
        send(endpoint, withOptions(withAdditionalTools(String(init?.body), request), endpoint, request), attempt),
    });
    const askedForSummary = hasSummaries;
    const acceptsCacheKey = endpoint.isOfficial || (endpoint.facts.takesBreakpoints && !request.tailInResult);
    const options = {
      ...optionsFor(request.thinkingBudget).openai,
      ...(acceptsCacheKey && { promptCacheKey: request.cacheKey }),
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

/** The options of a named model are fields of the request, as on the other protocols, and not the package's options. */
function withOptions(body: string, endpoint: Endpoint, request: ModelRequest): string {
  return request.providerOptions ? JSON.stringify(withProviderOptions(JSON.parse(body), endpoint, request)) : body;
}

/** OpenAI refuses reasoning summaries to an unverified organisation. The request works without them. */
function refusesSummaries(error: unknown): boolean {
  return error instanceof ProviderError && /reasoning[ ._]summar/i.test(error.fault.body ?? '');
}

// Adding tools in mid-conversation. The Responses API allows it, but the AI SDK's package has no option for it.

/** Puts an `additional_tools` item into the encoded `body`, after the results of each step that disclosed a tool. */
function withAdditionalTools(body: string, request: ModelRequest): string {
  const itemAfter = new Map<number, Fields>();
  let results = 0;
  for (const message of request.messages) {
    if (message.role === 'results') results += message.results.length;
    const tools = disclosedBy(message, request).map(({ name, description, parameters }) => ({
      type: 'function',
      name,
      description,
      parameters,
      strict: false,
    }));
    if (tools.length > 0) itemAfter.set(results, { type: 'additional_tools', role: 'developer', tools });
  }
  if (itemAfter.size === 0) return body;

  const fields: { input: Fields[] } = JSON.parse(body);
  let outputs = 0;
  const input = fields.input.flatMap((item) => {
    const added = item.type === 'function_call_output' && itemAfter.get(++outputs);
    return added ? [item, added] : [item];
  });
  return JSON.stringify({ ...fields, input });
}
