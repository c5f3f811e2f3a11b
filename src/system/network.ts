// HTTP through the proxy that the environment names, if it names one.

import type { Dispatcher } from 'undici';
import { BelayError, codeOf, messageOf } from '../core/errors.ts';

const LOOPBACK = /^(localhost\.?|.*\.localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:7f\w\w:\w+\])$/;
const UNKNOWN_AUTHORITY = /SELF_SIGNED|UNABLE_TO_(GET_ISSUER_CERT|VERIFY_LEAF)|CERT_UNTRUSTED/;
/** undici reports a proxy's refusal only in the error's message, with no code. */
const PROXY_REFUSAL = /^Proxy (?:response|Authentication Required) \((40[37])\)/;

interface ProxySettings {
  httpProxy: string;
  httpsProxy: string;
  noProxy: string;
}

export interface ProxyClient {
  undici: typeof import('undici');
  dispatcher: Dispatcher;
}

/** Cached by their settings, so that connections are reused. */
const clients = new Map<string, Promise<ProxyClient>>();

export function isLoopback({ hostname }: URL): boolean {
  return LOOPBACK.test(hostname);
}

/** Undefined where `url` needs no proxy. Throws a usage error if a proxy variable holds no valid address. */
export function proxySettingsFor(url: URL): ProxySettings | undefined {
  if (isLoopback(url)) return undefined;
  const settings = {
    httpProxy: proxyIn('HTTP_PROXY'),
    httpsProxy: proxyIn('HTTPS_PROXY'),
    noProxy: variable('NO_PROXY'),
  };
  return settings.httpProxy || settings.httpsProxy ? settings : undefined;
}

/** The proxy that a request to `url` goes through, for a caller that makes its own connections. */
export function proxyAddressFor(url: URL): URL | undefined {
  const { httpProxy = '', httpsProxy = '', noProxy = '' } = proxySettingsFor(url) ?? {};
  const address = (url.protocol === 'https:' && httpsProxy) || httpProxy;
  const port = url.port || (url.protocol === 'https:' ? '443' : '80');
  const isExempt = (entry: string): boolean => {
    const [, name = '', only = port] = /^\*?\.?(.*?)(?::(\d+))?$/.exec(entry.toLowerCase()) ?? [];
    return entry === '*' || (name !== '' && only === port && `.${url.hostname}`.endsWith(`.${name}`));
  };
  return !address || noProxy.split(/[,\s]+/).some(isExempt) || rangesIn(noProxy)(url) ? undefined : new URL(address);
}

/** Undefined where `url` needs no proxy, so that only those who have one wait for undici to load. */
export function proxyClientFor(url: URL): Promise<ProxyClient> | undefined {
  const settings = proxySettingsFor(url);
  if (!settings) return undefined;
  const key = JSON.stringify(settings);
  if (!clients.has(key)) clients.set(key, openClient(settings));
  return clients.get(key);
}

/** `fetch`, through the proxy. Node's own reads no proxy variable. */
export async function proxiedFetch(url: string | URL, init?: RequestInit): Promise<Response> {
  const client = await proxyClientFor(new URL(url));
  if (!client) return fetch(url, init);
  // The package and Node declare the same standard types separately.
  const options = { ...init, dispatcher: client.dispatcher } as Parameters<typeof client.undici.fetch>[1];
  return (await client.undici.fetch(url, options)) as unknown as Response;
}

/** What to do about a failed connection that no retry will fix. */
export function connectionAdvice(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  if (UNKNOWN_AUTHORITY.test(codeOf(error) ?? '')) {
    return "To trust a private certificate authority, set NODE_EXTRA_CA_CERTS to its PEM file's path before you start.";
  }
  const status = PROXY_REFUSAL.exec(messageOf(error))?.[1];
  if (status === '407') return 'The proxy refused: write HTTPS_PROXY and HTTP_PROXY as http://USER:PASSWORD@HOST:PORT.';
  if (status === '403') return 'The proxy refused: have this host allowed there, or add it to NO_PROXY.';
  return connectionAdvice(error.cause);
}

async function openClient(settings: ProxySettings): Promise<ProxyClient> {
  const undici = await import('undici');
  const direct = new undici.Agent();
  const isInRange = rangesIn(settings.noProxy);
  // Many proxies tunnel to port 443 alone, so plain HTTP is forwarded, as curl does it.
  const agent = new undici.EnvHttpProxyAgent({ ...settings, proxyTunnel: false });
  // Decided for each request, since a redirect may lead to another host.
  const dispatcher = agent.compose((dispatch) => (options, handler) => {
    const url = new URL(options.origin ?? '');
    return isLoopback(url) || isInRange(url) ? direct.dispatch(options, handler) : dispatch(options, handler);
  });
  return { undici, dispatcher };
}

/** undici knows the names in NO_PROXY, but not ranges such as 10.0.0.0/8. */
function rangesIn(noProxy: string): (url: URL) => boolean {
  const { BlockList, isIP } = process.getBuiltinModule('node:net');
  const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');
  const ranges = new BlockList();
  for (const [, address = '', bits] of noProxy.matchAll(/([\da-f.:]+)\/(\d+)/gi)) {
    const maxBits = familyOf(address) === 'ipv6' ? 128 : 32;
    if (isIP(address) && Number(bits) <= maxBits) ranges.addSubnet(address, Number(bits), familyOf(address));
  }
  return ({ hostname }) => {
    const address = hostname.replace(/^\[|\]$/g, '');
    return ranges.check(address, familyOf(address));
  };
}

/** As for curl, the lower-case name wins, and the scheme may be left out. */
function proxyIn(name: string): string {
  const value = variable(name);
  if (!value) return '';
  const address = value.includes('://') ? value.replace(/^socks5h:/, 'socks5:') : `http://${value}`;
  if (URL.canParse(address) && /^(https?|socks5):/i.test(address) && !/%(?![\da-f]{2})/i.test(address)) return address;
  // The value isn't shown, as it may hold a password.
  throw new BelayError(
    'usage',
    `${name} is not a proxy's address. Write it like http://proxy.example:3128, with any password percent-encoded.`,
  );
}

function variable(name: string): string {
  return process.env[name.toLowerCase()]?.trim() || process.env[name]?.trim() || '';
}
