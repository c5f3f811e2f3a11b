// From a model's name and the environment to an address and its keys. Every mistake here is the user's to mend.
import { BelayError } from '../core/errors.ts';
import { oneLine } from '../core/text.ts';
import { type Facts, factsOf } from './catalogue.ts';
import { type Environment, PROVIDERS, type ProviderName, poolIn } from './providers.ts';

type WireName = 'openai' | 'anthropic' | 'responses';

export interface Endpoint {
  provider: ProviderName;
  /** Whose habits the server has. DeepSeek is often reached through another provider's base URL. */
  dialect: ProviderName;
  id: string;
  wire: WireName;
  /** Where requests are posted. */
  url: URL;
  /** The provider's own server, not a compatible one. */
  isOfficial: boolean;
  keys: readonly string[];
  facts: Facts;
}

const ROUTES: Record<WireName, string> = {
  openai: '/chat/completions',
  anthropic: '/v1/messages',
  responses: '/responses',
};

export function endpointOf(name: string, env: Environment, baseUrl: string | undefined): Endpoint {
  const { provider, id } = splitName(name);
  const base = baseOf(provider, env, baseUrl);
  const isOfficial = base.origin === new URL(PROVIDERS[provider].url).origin;
  const dialect = base.origin === PROVIDERS.deepseek.url ? 'deepseek' : provider;
  const path = base.pathname.replace(/\/+$/, '');
  const wire = wireOf(provider, path, isOfficial);
  const url = new URL(base);
  url.pathname = routed(provider === 'ollama' ? path || '/v1' : path, wire);
  const keys = keysOf(provider, env, isOfficial);
  return { provider, dialect, id, wire, url, isOfficial, keys, facts: factsOf(`${dialect}/${id}`) };
}

/** A resumed run may remember a position in a pool that has since shrunk. */
export function keyAt({ keys }: Endpoint, position: number): string | undefined {
  return keys[position % keys.length];
}

function splitName(name: string): { provider: ProviderName; id: string } {
  const [, provider = '', id = ''] = /^([^/\s]+)\/(\S+)$/.exec(name.trim()) ?? [];
  if (Object.hasOwn(PROVIDERS, provider)) return { provider: provider as ProviderName, id };
  if (/\.gguf$/i.test(name.trim())) throw usage(`To run that file, write local/${oneLine(name)}`);
  const problem = provider ? `There is no provider "${oneLine(provider)}"` : `"${oneLine(name)}" is not a model's name`;
  throw usage(`${problem}. Write PROVIDER/ID, where PROVIDER is one of ${Object.keys(PROVIDERS).join(', ')}, local.`);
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

function wireOf(provider: ProviderName, path: string, isOfficial: boolean): WireName {
  if (provider === 'anthropic') return 'anthropic';
  if (provider === 'deepseek' && /\/anthropic(\/|$)/.test(path)) return 'anthropic';
  if (provider !== 'openai' || path.endsWith(ROUTES.openai)) return 'openai';
  // OpenAI's current models refuse tools together with reasoning on chat completions.
  return isOfficial || path.endsWith(ROUTES.responses) ? 'responses' : 'openai';
}

/** Forgives a base URL that already holds the route, or the `/v1` of Anthropic's. */
function routed(path: string, wire: WireName): string {
  if (path.endsWith(ROUTES[wire])) return path;
  return (wire === 'anthropic' ? path.replace(/\/v1$/, '') : path) + ROUTES[wire];
}

function keysOf(provider: ProviderName, env: Environment, isOfficial: boolean): string[] {
  const { keyVariable, urlVariable } = PROVIDERS[provider];
  const keys = poolIn(env, keyVariable);
  if (keys.some((key) => /[^\x21-\x7e]/.test(key))) {
    throw usage(
      `${keyVariable} holds a space, a line break or another character that no key has. ` +
        'Copy the key again, and separate several keys with commas.',
    );
  }
  if (!keys.length && isOfficial && provider !== 'ollama') {
    throw usage(`${keyVariable} is not set. Set it, or set ${urlVariable} to a server that needs no key.`);
  }
  return keys;
}

function usage(message: string): BelayError {
  return new BelayError('usage', message);
}
