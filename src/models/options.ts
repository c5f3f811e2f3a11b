// The user's model options, fitted to a model that Belay reaches by its name.

import type { Model, ModelRequest } from '../core/ports/model.ts';
import { asFields, type Fields, isRecord } from '../util/json.ts';
import type { Endpoint } from './endpoint.ts';
import { claudeThinking, reasoningEffort } from './thinking.ts';

/** Lays `over` on `fields`. Objects are merged, so that setting one of Ollama's `options` keeps the others. */
export function mergeFields(fields: object, over: Fields = {}): Fields {
  const merged = Object.entries(over).map(([name, value]) => {
    const under = asFields(fields)[name];
    return [name, isRecord(value) && isRecord(under) ? mergeFields(under, value) : value];
  });
  return { ...fields, ...Object.fromEntries(merged) };
}

/** A request's fields, with those that `providerOptions` has for this endpoint's provider. */
export function withProviderOptions(fields: object, { provider }: Endpoint, request: ModelRequest): Fields {
  return mergeFields(fields, request.providerOptions?.[provider]);
}

/** One temperature serves a model and its fallbacks, so it is left out, with a warning, where it would be refused. */
export function withoutRefusedTemperature(endpoint: Endpoint, complete: Model['complete']): Model['complete'] {
  return (request, attempt) => {
    const refusal = request.temperature === undefined ? undefined : temperatureRefusal(endpoint, request);
    if (!refusal) return complete(request, attempt);
    attempt.onWarning(`The temperature is not sent: ${endpoint.provider}/${endpoint.id} ${refusal}`);
    return complete({ ...request, temperature: undefined }, attempt);
  };
}

function temperatureRefusal({ facts }: Endpoint, { thinkingBudget }: ModelRequest): string | undefined {
  const isClaude = facts.maker === 'anthropic';
  if (!isClaude && facts.maker !== 'openai') return undefined;
  // Claude lost its sampling parameters in the release that brought the effort `xhigh`.
  if (facts.alwaysThinks || (isClaude && facts.efforts?.includes('xhigh'))) return 'takes none.';
  const thinks = isClaude
    ? (claudeThinking(facts, thinkingBudget)?.type ?? 'disabled') !== 'disabled'
    : facts.thinking && reasoningEffort(facts, thinkingBudget) !== 'none';
  return thinks ? 'takes none while it thinks. To use it, set the effort to "none".' : undefined;
}
