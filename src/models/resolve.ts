// Turns a model's name, or an AI SDK model, into a `Model` with the right back end.

import { BelayError } from '../core/errors.ts';
import type { Model } from '../core/ports/model.ts';
import type { Price } from '../core/usage.ts';
import { isLoopback } from '../system/network.ts';
import { fingerprint } from '../util/hash.ts';
import type { SdkModel } from './ai-sdk/adapter.ts';
import type { CustomProviders } from './custom-providers.ts';
import { type Endpoint, endpointOf, type ModelBackend } from './endpoint.ts';
import { protocolBackend } from './http-backend.ts';
import { isEmbedded } from './local/source.ts';
import { gatewayBackend } from './openai/gateway.ts';
import { withoutRefusedTemperature } from './options.ts';
import type { Environment } from './providers.ts';
import { withTextTools } from './text-tools.ts';

interface ResolveOptions {
  env: Environment;
  baseUrl?: string | undefined;
  providers?: CustomProviders | undefined;
  /** Where an embedded model is kept, and the window that it, or one of Ollama's, is loaded with. */
  embedded?: { home: string; contextWindow?: number | undefined };
  /** By `provider/id`. */
  prices?: Record<string, Price> | undefined;
}

/** The model that `choice` names or is. Contacts nobody; throws a usage error for a bad name, address or key. */
export async function resolveModel(choice: string | SdkModel, options: ResolveOptions): Promise<Model> {
  const model = typeof choice === 'string' ? await modelByName(choice, options) : await adaptSdkModel(choice);
  const price = options.prices?.[model.name] ?? model.price;
  const mayReportCost = model.provider === 'openrouter' || Object.hasOwn(options.providers ?? {}, model.provider);
  return withTextTools({ ...model, price, mayReportCost });
}

async function modelByName(name: string, { env, baseUrl, providers, embedded }: ResolveOptions): Promise<Model> {
  if (embedded && isEmbedded(name)) {
    if (baseUrl === undefined) return (await import('./local/model.ts')).embeddedModel(name, { env, ...embedded });
    throw new BelayError(
      'usage',
      'A local model runs in this process and has no base URL. For a server, use openai/ID.',
    );
  }
  const endpoint = endpointOf(name, env, baseUrl, providers);
  const { provider, id, url, keys, facts } = endpoint;
  const backend = await backendOf(endpoint, embedded?.contextWindow);
  return {
    name: `${provider}/${id}`,
    provider,
    // Hashed, since some gateways keep a token in the path.
    origin: `${provider}/${id}@${fingerprint(url.origin + url.pathname)}`,
    keyCount: Math.max(1, keys.length),
    contextWindow: facts.contextWindow,
    seesImages: facts.seesImages,
    price: facts.price,
    isLocal: isLoopback(url),
    truncatesSilently: provider === 'ollama',
    ...backend,
    complete: withoutRefusedTemperature(endpoint, backend.complete),
  };
}

async function backendOf(endpoint: Endpoint, window: number | undefined): Promise<ModelBackend> {
  const { wireProtocol, dialect } = endpoint;
  if (wireProtocol === 'ollama') return (await import('./ollama.ts')).ollamaBackend(endpoint, window);
  if (wireProtocol === 'responses') return (await import('./ai-sdk/responses.ts')).responsesBackend(endpoint);
  return wireProtocol === 'openai' && dialect === 'openai' ? gatewayBackend(endpoint) : protocolBackend(endpoint);
}

async function adaptSdkModel(model: SdkModel): Promise<Model> {
  return (await import('./ai-sdk/adapter.ts')).adaptModel(model);
}
