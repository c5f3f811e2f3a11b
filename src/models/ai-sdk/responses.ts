// OpenAI's Responses API, through its AI SDK package, which is loaded only for a model that needs it.
import type { SharedV3ProviderOptions } from '@ai-sdk/provider';
import type { ModelRequest } from '../../core/ports/model.ts';
import type { Backend } from '../backend.ts';
import { type Endpoint, keyAt } from '../endpoint.ts';
import { differsFromOff, reasoningEffort } from '../thinking.ts';
import { completeWith } from './adapter.ts';

export function responsesBackend(endpoint: Endpoint): Backend {
  function optionsFor(budget: ModelRequest['thinkingBudget']): SharedV3ProviderOptions {
    const effort = reasoningEffort(endpoint.facts, budget);
    // The journal holds the history, encrypted reasoning included. A summary keeps a long think from looking like a stall.
    return {
      openai: {
        store: false,
        ...((effort || endpoint.facts.thinking) && {
          reasoningEffort: effort,
          reasoningSummary: effort === 'none' ? null : 'auto',
        }),
      },
    };
  }

  return {
    thinks: (budget) => differsFromOff(optionsFor, budget),
    async complete(request, attempt) {
      const { createOpenAI } = await import('@ai-sdk/openai');
      const openai = createOpenAI({
        // Both are always given, or the package would look for them in this process's environment.
        apiKey: keyAt(endpoint, attempt.key) ?? 'none',
        baseURL: endpoint.url.origin,
        fetch: (_, init) => fetch(endpoint.url, { ...init, redirect: 'manual' }),
      });
      return completeWith(openai.responses(endpoint.id), request, attempt, optionsFor(request.thinkingBudget));
    },
  };
}
