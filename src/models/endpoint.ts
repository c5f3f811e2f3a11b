// Works out a model's address, keys and protocol from its name and the environment. Every error here is a usage error.

import { BelayError } from '../core/errors.ts';
import type { Model } from '../core/ports/model.ts';
import { proxySettingsFor } from '../system/network.ts';
import { oneLine } from '../util/text.ts';
import { lookUpModel, type ModelFacts } from './catalogue.ts';
import { type CustomProvider, type CustomProviders, headersOf } from './custom-providers.ts';
import { type Environment, PROVIDERS, type Provider, type ProviderName, parseKeyPool } from './providers.ts';

type WireProtocol = 'openai' | 'anthropic' | 'responses' | 'ollama';

export interface Endpoint {
  /** A built-in provider's name, or one from `providers`. */
  provider: string;
  /** The provider whose quirks the server has. DeepSeek is often reached through another provider's base URL. */
  dialect: ProviderName;
  id: string;
  wireProtocol: WireProtocol;
  /** Where requests are posted. */
  url: URL;
  /** The provider's own server, not a compatible one. */
  isOfficial: boolean;
  keys: readonly string[];
  /** Sent with every request, over the protocol's own. Names are in lower case. */
  headers: Record<string, string>;
  facts: ModelFacts;
}

const ROUTES: Record<WireProtocol, string> = {
  openai: '/chat/completions',
  anthropic: '/v1/messages',
  responses: '/responses',
  ollama: '/api/chat',
};
const PROTOCOL_OF_SETTING = { chat: 'openai', responses: 'responses', messages: 'anthropic' } as const;
/** These providers are recognised by their address, whichever provider name the user gave. */
const DIALECTS = ['deepseek', 'openrouter', 'gemini'] as const;

export function endpointOf(
  name: string,
  env: Environment,
  baseUrl: string | undefined,
  providers: CustomProviders = {},
): Endpoint {
  const { provider, id } = splitName(name, [...Object.keys(PROVIDERS), ...Object.keys(providers)]);
  const custom = Object.hasOwn(providers, provider) ? providers[provider] : undefined;
  const server = custom
    ? customServer(provider, custom, env, baseUrl)
    : builtInServer(provider as ProviderName, env, baseUrl);
  // Throws for an invalid proxy variable now, rather than in mid-run.
  proxySettingsFor(server.url);
  const isAt = (maker: ProviderName): boolean => server.url.origin === new URL(PROVIDERS[maker].url).origin;
  const dialect = DIALECTS.find(isAt) ?? server.dialect;
  return { ...server, provider, dialect, id, isOfficial: isAt(server.dialect), facts: lookUpModel(`${dialect}/${id}`) };
}

/** The same server, on another of its APIs. */
export function withProtocol(endpoint: Endpoint, wireProtocol: 'openai' | 'responses'): Endpoint {
  const url = new URL(endpoint.url);
  const base = url.pathname.slice(0, -ROUTES[endpoint.wireProtocol].length);
  url.pathname = (endpoint.wireProtocol === 'ollama' ? `${base}/v1` : base) + ROUTES[wireProtocol];
  return { ...endpoint, wireProtocol, url };
}

/** A resumed run may remember a position in a pool that has since shrunk. */
export function keyAt({ keys }: Endpoint, position: number): string | undefined {
  return keys[position % keys.length];
}

export function bearerHeader(endpoint: Endpoint, { key: position }: { key: number }): Record<string, string> {
  const key = keyAt(endpoint, position);
  return key ? { authorization: `Bearer ${key}` } : {};
}

type Server = Pick<Endpoint, 'dialect' | 'wireProtocol' | 'url' | 'keys' | 'headers'>;

function builtInServer(provider: ProviderName, env: Environment, baseUrl: string | undefined): Server {
  const { keyVariable, tokenVariable, urlVariable, url }: Provider = PROVIDERS[provider];
  const base = baseOf(provider, env, baseUrl);
  const isOfficial = base.origin === new URL(url).origin;
  const keys = keysOf(keyVariable, env);
  // If both are set, the token is meant for a gateway, and the provider's own server would refuse it.
  const [token] = tokenVariable && !(isOfficial && keys.length) ? keysOf(tokenVariable, env) : [];
  if (!keys.length && !token && isOfficial && provider !== 'ollama') {
    throw usage(`${keyVariable} is not set. Set it, or set ${urlVariable} to a server that needs no key.`);
  }
  const wireProtocol = protocolOf(provider, base);
  const headers = { ...(token && { authorization: `Bearer ${token}` }) };
  return { dialect: provider, wireProtocol, url: withRoute(base, wireProtocol), keys, headers };
}

function customServer(name: string, provider: CustomProvider, env: Environment, baseUrl: string | undefined): Server {
  const { keyVariable, protocol } = provider;
  const base = parseUrl(baseUrl ?? provider.baseUrl, 'The base URL (--base-url)', PROVIDERS.openai.url);
  const keys = keyVariable ? keysOf(keyVariable, env) : [];
  if (keyVariable && !keys.length) {
    // The user may have pasted a key as `keyVariable`, so it is shown only if it looks like a variable's name.
    const variable = /^[A-Z_]+\d?[A-Z_]*\d?$/.test(keyVariable) ? keyVariable : 'The variable that keyVariable names';
    throw usage(`${variable} is not set. Set it to the key of the provider "${name}".`);
  }
  const wireProtocol = protocol ? PROTOCOL_OF_SETTING[protocol] : (protocolInPath(base) ?? 'openai');
  const dialect = wireProtocol === 'anthropic' ? 'anthropic' : 'openai';
  return { dialect, wireProtocol, url: withRoute(base, wireProtocol), keys, headers: headersOf(name, provider, env) };
}

function splitName(name: string, providers: readonly string[]): { provider: string; id: string } {
  const [, provider = '', id = ''] = /^([^/\s]+)\/(\S+)$/.exec(name.trim()) ?? [];
  if (providers.includes(provider)) return { provider, id };
  if (/\.gguf$/i.test(name.trim())) throw usage(`To run that file, write local/${oneLine(name)}`);
  const problem = provider ? `There is no provider "${oneLine(provider)}"` : `"${oneLine(name)}" is not a model's name`;
  throw usage(
    `${problem}. Write PROVIDER/ID, where PROVIDER is one of ${providers.join(', ')}, local. ` +
      'Others are added under "providers", in settings that are trusted.',
  );
}

function baseOf(provider: ProviderName, env: Environment, baseUrl: string | undefined): URL {
  const { urlVariable, url } = PROVIDERS[provider];
  if (baseUrl !== undefined) return parseUrl(baseUrl, 'The base URL (--base-url)', url);
  if (env[urlVariable]?.trim()) return parseUrl(env[urlVariable], urlVariable, url);
  const host = provider === 'ollama' && env.OLLAMA_HOST?.trim();
  return host ? parseUrl(ollamaUrl(host), 'OLLAMA_HOST', url) : new URL(url);
}

/** OLLAMA_HOST is where the server listens, so it may lack a scheme or a port, or name every interface. */
function ollamaUrl(host: string): string {
  if (host.includes('://')) return host.replace('://0.0.0.0', '://127.0.0.1');
  const address = host.replace(/^(0\.0\.0\.0|\[::\]|(?=:\d))/, '127.0.0.1');
  return `http://${/:\d+\/?$/.test(address) ? address : `${address}:11434`}`;
}

function parseUrl(text: string, source: string, example: string): URL {
  const url = URL.canParse(text.trim()) && !/\s/.test(text.trim()) ? new URL(text.trim()) : undefined;
  // The value isn't shown, as it may hold a password.
  if (!url || !/^https?:$/.test(url.protocol) || /%(?![\da-f]{2})/i.test(url.username + url.password)) {
    throw usage(`${source} is not an http or https address. Write it like ${example}`);
  }
  return url;
}

function protocolOf(provider: ProviderName, base: URL): WireProtocol {
  if (provider === 'anthropic') return 'anthropic';
  if (provider === 'deepseek' && /\/anthropic(\/|$)/.test(base.pathname)) return 'anthropic';
  if (protocolInPath(base) === 'openai') return 'openai';
  if (provider === 'ollama') return 'ollama';
  // OpenAI's current models refuse tools together with reasoning on chat completions.
  const hasResponses = /(^|\.)api\.openai\.com$/.test(base.hostname) || protocolInPath(base) === 'responses';
  return provider === 'openai' && hasResponses ? 'responses' : 'openai';
}

function protocolInPath(base: URL): WireProtocol | undefined {
  return Object.values(PROTOCOL_OF_SETTING).find((wireProtocol) => pathOf(base).endsWith(ROUTES[wireProtocol]));
}

/** Appends the route to a base URL. Accepts one that already has the route, or an extra `/v1` or `/api`. */
function withRoute(base: URL, wireProtocol: WireProtocol): URL {
  const path = pathOf(base);
  const surplus = { anthropic: /\/v1$/, ollama: /\/(v1|api)$/, openai: '', responses: '' }[wireProtocol];
  const url = new URL(base);
  url.pathname = path.endsWith(ROUTES[wireProtocol]) ? path : path.replace(surplus, '') + ROUTES[wireProtocol];
  return url;
}

function pathOf({ pathname }: URL): string {
  return pathname.replace(/\/+$/, '');
}

function keysOf(variable: string, env: Environment): string[] {
  const keys = parseKeyPool(env, variable);
  if (keys.some((key) => /[^\x21-\x7e]/.test(key))) {
    throw usage(
      `${variable} holds a space, a line break or another character that no key has. ` +
        'Copy the key again, and separate several keys with commas.',
    );
  }
  return keys;
}

function usage(message: string): BelayError {
  return new BelayError('usage', message);
}

/** The part of a model that talks to its provider. */
export type ModelBackend = Pick<Model, 'complete' | 'thinks' | 'servedWindow' | 'defersTools'>;
