// The sandbox's only way to the network: an HTTP proxy that serves the allowed hosts and refuses the rest. It tunnels
// TLS without reading it, and goes through the user's own proxy where the environment names one.

import { lookup } from 'node:dns';
import type { OutgoingHttpHeaders, RequestOptions, ServerResponse } from 'node:http';
import { type ClientRequest, createServer, request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { BlockList, connect, type LookupFunction, type Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { messageOf } from '../../core/errors.ts';
import { type HostAndPort, hostOfUrl, isHostAllowed, parseHost, ruleForHost } from '../../core/hosts.ts';
import { proxyAddressFor } from '../../system/network.ts';

export interface ProxyPolicy {
  /** Read for each request, since the user can allow a host while the sandbox runs. */
  rules(): readonly string[];
  /** `rule` is the one that would have allowed the host. */
  onRefused(rule: string): void;
}

/** Headers about one connection, which a proxy must not pass on. */
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade)$/i;

class Refusal extends Error {}

/** Returns the function that serves one connection. */
export function createProxy(policy: ProxyPolicy): (socket: Socket) => void {
  // An upload, such as a package that is being published, may take longer than Node's limit for a request.
  const server = createServer({ requestTimeout: 0 }, (request, response) => {
    forward(policy, request, response).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(statusOf(error), { connection: 'close' }).end(explain(error));
    });
  });
  server.on('connect', (request: IncomingMessage, client: Duplex, head: Buffer) => {
    client.on('error', () => client.destroy());
    tunnel(policy, request, client, head).catch((error: unknown) => {
      client.end(`HTTP/1.1 ${statusOf(error)} Not Connected\r\nConnection: close\r\n\r\n${explain(error)}`);
    });
  });
  return (socket) => void server.emit('connection', socket);
}

const statusOf = (error: unknown): number => (error instanceof Refusal ? 403 : 502);
const explain = (error: unknown): string => `Belay's sandbox: ${messageOf(error)}\n`;

async function forward(policy: ProxyPolicy, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const url = URL.canParse(request.url ?? '') ? new URL(request.url ?? '') : undefined;
  if (url?.protocol !== 'http:') throw new Error('the proxy takes an http URL, or CONNECT.');
  const route = routeTo(policy, hostOfUrl(url));
  const upstream = proxyAddressFor(url);
  // The Host header follows the URL, or it could select another site at the allowed address.
  const options = { method: request.method, headers: { ...endToEnd(request), host: url.host }, agent: false };
  const path = url.pathname + url.search;
  const outgoing = upstream
    ? requestThrough(upstream, { ...options, path: url.origin + path })
    : httpRequest({ ...options, ...route, path });
  response.on('close', () => outgoing.destroy());
  request.pipe(outgoing);
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    outgoing.on('response', resolve).on('error', reject);
  });
  pipeline(reply, response.writeHead(reply.statusCode ?? 502, endToEnd(reply)), () => {});
}

async function tunnel(policy: ProxyPolicy, request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
  const { host, port } = parseHost(request.url ?? '') ?? {};
  if (!host || !port) throw new Error('CONNECT takes HOST:PORT.');
  const route = routeTo(policy, { host, port });
  const upstream = proxyAddressFor(new URL(`${port === 80 ? 'http' : 'https'}://${host}:${port}`));
  const remote = await new Promise<Duplex>((resolve, reject) => {
    const authority = `${host}:${port}`;
    const attempt = upstream
      ? requestThrough(upstream, { method: 'CONNECT', path: authority, headers: { host: authority }, agent: false })
          .on('connect', ({ statusCode }, socket, early) => {
            if (statusCode === 200) {
              socket.unshift(early);
              return resolve(socket);
            }
            socket.destroy();
            reject(new Error(`the proxy in HTTPS_PROXY answered ${statusCode} for ${authority}.`));
          })
          .end()
      : connect({ ...route, allowHalfOpen: true }, () => resolve(attempt as Socket));
    attempt.on('error', reject);
    client.on('close', () => attempt.destroy());
  });
  client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
  remote.write(head);
  pipeline(client, remote, () => {});
  pipeline(remote, client, () => {});
}

/** Where to connect. Throws a Refusal, before any name is resolved, for a host that no rule allows. */
function routeTo(policy: ProxyPolicy, wanted: HostAndPort): HostAndPort & { lookup?: LookupFunction } {
  const refuse = (): Refusal => {
    policy.onRefused(ruleForHost(wanted));
    return new Refusal(`${ruleForHost(wanted)} is not an allowed host.`);
  };
  const rules = policy.rules();
  if (!isHostAllowed(rules, wanted)) throw refuse();
  const exact = rules.filter((rule) => !rule.startsWith('*'));
  const route = { host: withoutBrackets(wanted.host), port: wanted.port };
  return isHostAllowed(exact, wanted) ? route : { ...route, lookup: lookupRemote(refuse) };
}

/** Anyone can point a name at this machine or at a cloud's metadata service, so a wildcard must not lead there. */
function lookupRemote(refuse: () => Refusal): LookupFunction {
  const local = new BlockList();
  local.addSubnet('0.0.0.0', 8);
  local.addSubnet('127.0.0.0', 8);
  local.addSubnet('169.254.0.0', 16);
  local.addSubnet('::', 127, 'ipv6');
  local.addSubnet('fe80::', 10, 'ipv6');
  return (name, options, done) =>
    lookup(name, { ...options, all: true }, (error, found) => {
      if (error) return done(error, []);
      const remote = found.filter(({ address, family }) => !local.check(address, family === 6 ? 'ipv6' : 'ipv4'));
      if (!remote[0]) done(refuse(), []);
      else if (options.all) done(null, remote);
      else done(null, remote[0].address, remote[0].family);
    });
}

function requestThrough(proxy: URL, options: RequestOptions & { headers: OutgoingHttpHeaders }): ClientRequest {
  if (proxy.protocol === 'socks5:') throw new Error('HTTPS_PROXY and HTTP_PROXY must name an HTTP proxy, not SOCKS.');
  const { username, password, hostname, port } = proxy;
  const credentials = Buffer.from(`${decodeURIComponent(username)}:${decodeURIComponent(password)}`);
  const authorization = username ? { 'proxy-authorization': `Basic ${credentials.toString('base64')}` } : {};
  const through = {
    ...options,
    host: withoutBrackets(hostname),
    port,
    headers: { ...options.headers, ...authorization },
  };
  // Node would take the certificate's name from the Host header, which names the destination.
  const servername = /^[\d.]+$|:/.test(hostname) ? '' : hostname;
  return proxy.protocol === 'https:' ? httpsRequest({ ...through, servername }) : httpRequest(through);
}

function endToEnd({ headers }: IncomingMessage): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}

const withoutBrackets = (host: string): string => host.replace(/^\[|\]$/g, '');
