// HTTP requests to model servers. They use node:http, because fetch's fixed 300 s time-outs would cut off a slow local
// model. Node's global agent keeps connections alive.
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { PassThrough, type Readable } from 'node:stream';
import { codeOf, messageOf } from '../core/errors.ts';
import { ProviderError, type ProviderFault, type RequestOptions } from '../core/ports/model.ts';
import { connectionAdvice, type ProxyClient, proxyClientFor } from '../system/network.ts';
import { startTimeout, timeoutSignal } from '../system/suspension.ts';
import { unlessAborted } from '../util/abort.ts';
import { asFields, type Fields, tryParseJson } from '../util/json.ts';
import { bearerHeader, type Endpoint } from './endpoint.ts';
import { ERROR_BODY_CHARS, reportedError } from './errors.ts';

const ERROR_BODY_WAIT_MS = 2000;
const LOOK_UP_MS = 10_000;
const NO_ROUTE =
  /\b(route|endpoint|path|url|operation|responses api)\b.{0,60}(unsupported|not (found|supported|allowed|enabled|work))|(unknown|unsupported|invalid) (route|endpoint|path|url)/i;
const HEADERS = { 'content-type': 'application/json', 'accept-encoding': 'identity', 'user-agent': 'belay' };

/** A body of text. One that came through a proxy has no socket of its own. */
export type HttpResponse = Readable & { headers: IncomingHttpHeaders } & Partial<
    Pick<IncomingMessage, 'statusCode' | 'complete' | 'socket'>
  >;

interface HttpRequest {
  method: 'GET' | 'POST';
  headers: Record<string, string>;
  body: Buffer | undefined;
  signal: AbortSignal;
}

/** Resolves with a successful response as soon as its headers have come. */
export function post(
  endpoint: Endpoint,
  headers: Record<string, string>,
  body: Buffer,
  signal: AbortSignal,
): Promise<HttpResponse> {
  return send(endpoint.url, { method: 'POST', headers: { ...headers, ...endpoint.headers }, body, signal });
}

/** Fetches a server's metadata from `url`, by POST if there is a `question`. Undefined on any failure. */
export async function lookUp(
  endpoint: Endpoint,
  url: URL,
  attempt: RequestOptions,
  question?: object,
): Promise<Fields | undefined> {
  try {
    const response = await send(url, {
      method: question ? 'POST' : 'GET',
      headers: { ...bearerHeader(endpoint, attempt), ...endpoint.headers },
      body: question && Buffer.from(JSON.stringify(question)),
      signal: AbortSignal.any([attempt.signal, timeoutSignal(LOOK_UP_MS)]),
    });
    return asFields(tryParseJson((await response.toArray()).join('')));
  } catch {
    return undefined;
  }
}

async function send(url: URL, given: HttpRequest): Promise<HttpResponse> {
  const { signal } = given;
  const request = { ...given, headers: { ...HEADERS, ...given.headers } };
  const proxy = await proxyClientFor(url);
  signal.throwIfAborted();
  const response = await (proxy ? sendByProxy(proxy, url, request) : sendDirectly(url, request)).catch((error) => {
    throw signal.aborted ? signal.reason : connectionFailed(url, error, proxy !== undefined);
  });
  response.setEncoding('utf8');
  const status = response.statusCode ?? 0;
  if (status < 300) return response;
  const text = await readErrorBody(response);
  signal.throwIfAborted();
  throw status < 400 ? redirected(url, response) : reportedError(text, statusOf(response));
}

function sendDirectly(url: URL, { method, headers, body, signal }: HttpRequest): Promise<HttpResponse> {
  // An import would load all that the module exports, which from Node 22 on includes fetch's engine.
  const { request } =
    url.protocol === 'https:' ? process.getBuiltinModule('node:https') : process.getBuiltinModule('node:http');
  return new Promise((resolve, reject) => {
    const outgoing = request(url, { method, headers });
    const abort = (): void => void outgoing.destroy();
    signal.addEventListener('abort', abort);
    outgoing.on('close', () => signal.removeEventListener('abort', abort));
    outgoing.on('error', reject).on('response', resolve).end(body);
  });
}

async function sendByProxy({ undici, dispatcher }: ProxyClient, url: URL, request: HttpRequest): Promise<HttpResponse> {
  // Unlike node:http, undici doesn't turn a login in the URL into a header.
  const login = url.username && Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString('base64');
  const headers = { ...(login && { authorization: `Basic ${login}` }), ...request.headers };
  // The stall timer decides how long a model may be silent.
  const answer = undici.request(url, { ...request, headers, dispatcher, headersTimeout: 0, bodyTimeout: 0 });
  // undici heeds a signal only once it is connected, and a proxy may leave the tunnel unanswered.
  const { body, statusCode, headers: received } = await unlessAborted(answer, request.signal);
  // undici's own stream can't decode text. If it breaks, this one just ends, and the decoder checks the reply.
  const text = new PassThrough().on('close', () => body.destroy());
  body.on('error', () => text.end()).pipe(text);
  return Object.assign(text, { statusCode, headers: received });
}

/** The server has nothing at that path, as opposed to no such model there. */
export function lacksRoute(error: unknown): boolean {
  if (!(error instanceof ProviderError)) return false;
  const { status = 0, body = '' } = error.fault;
  if (status === 404) return !/\bmodel\b.{0,200}not (be )?(found|exist)/i.test(body);
  return status === 405 || status === 501 || (status >= 400 && status < 500 && NO_ROUTE.test(body));
}

export function statusOf({ statusCode, headers }: HttpResponse): Pick<ProviderFault, 'status' | 'headers'> {
  const kept = Object.entries(headers).filter(([, value]) => typeof value === 'string');
  return { status: statusCode, headers: Object.fromEntries(kept) as Record<string, string> };
}

function connectionFailed(url: URL, cause: unknown, hasProxy: boolean): ProviderError {
  const why = messageOf(cause).trim() || codeOf(cause);
  const advice = connectionAdvice(cause) ?? (hasProxy && 'A proxy is set: check HTTPS_PROXY, HTTP_PROXY and NO_PROXY.');
  const message = `The connection to ${url.origin} failed: ${why}${advice ? `. ${advice}` : ''}`;
  return new ProviderError(message, { kind: 'network' }, { cause });
}

/** Following it would hand the key and the conversation to an address that the user never named. */
function redirected(url: URL, response: HttpResponse): ProviderError {
  const target = response.headers.location?.split('?')[0] ?? 'another address';
  return new ProviderError(
    `${url.origin} redirects to ${target}, and Belay follows no redirect. If you trust it, make it the base URL.`,
    { kind: 'response', ...statusOf(response) },
  );
}

/** The status already says that it failed, so a body that is endless, stalls or breaks off is taken as far as it got. */
function readErrorBody(response: HttpResponse): Promise<string> {
  return new Promise((resolve) => {
    let text = '';
    const timeout = startTimeout(ERROR_BODY_WAIT_MS, () => response.destroy());
    response.on('data', (piece: string) => {
      text += piece;
      if (text.length > ERROR_BODY_CHARS) response.destroy();
    });
    response.on('close', () => {
      timeout.cancel();
      resolve(text);
    });
  });
}
