// node:http and not fetch, whose fixed 300 s time-outs would end a slow local model. The global agent keeps alive.
import type { IncomingMessage } from 'node:http';
import { codeOf, messageOf } from '../core/errors.ts';
import { ProviderError, type ProviderFault } from '../core/ports/model.ts';
import { ERROR_BODY_CHARS, reported } from './faults.ts';

const ERROR_BODY_WAIT_MS = 2000;

/** Resolves with a successful response as soon as its headers have come. */
export async function post(
  url: URL,
  headers: Record<string, string>,
  body: Buffer,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  // An import would load all that the module exports, which from Node 22 on includes fetch's engine.
  const { request } =
    url.protocol === 'https:' ? process.getBuiltinModule('node:https') : process.getBuiltinModule('node:http');
  signal.throwIfAborted();
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const outgoing = request(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'accept-encoding': 'identity', 'user-agent': 'belay', ...headers },
    });
    const abort = (): void => void outgoing.destroy();
    signal.addEventListener('abort', abort);
    outgoing.on('close', () => signal.removeEventListener('abort', abort));
    outgoing.on('error', (error) => reject(signal.aborted ? signal.reason : connectionFailed(url, error)));
    outgoing.on('response', resolve).end(body);
  });
  response.setEncoding('utf8');
  const status = response.statusCode ?? 0;
  if (status < 300) return response;
  const text = await readErrorBody(response);
  signal.throwIfAborted();
  throw status < 400 ? redirected(url, response) : reported(text, statusOf(response));
}

export function statusOf({ statusCode, headers }: IncomingMessage): Pick<ProviderFault, 'status' | 'headers'> {
  const kept = Object.entries(headers).filter(([, value]) => typeof value === 'string');
  return { status: statusCode, headers: Object.fromEntries(kept) as Record<string, string> };
}

function connectionFailed(url: URL, cause: unknown): ProviderError {
  const why = messageOf(cause).trim() || codeOf(cause);
  return new ProviderError(`The connection to ${url.origin} failed: ${why}`, { kind: 'network' }, { cause });
}

/** Following it would hand the key and the conversation to an address that the user never named. */
function redirected(url: URL, response: IncomingMessage): ProviderError {
  const target = response.headers.location?.split('?')[0] ?? 'another address';
  return new ProviderError(
    `${url.origin} redirects to ${target}, and Belay follows no redirect. If you trust it, make it the base URL.`,
    { kind: 'response', ...statusOf(response) },
  );
}

/** The status already says that it failed, so a body that is endless, stalls or breaks off is taken as far as it got. */
function readErrorBody(response: IncomingMessage): Promise<string> {
  return new Promise((resolve) => {
    let text = '';
    const timer = setTimeout(() => response.destroy(), ERROR_BODY_WAIT_MS);
    response.on('data', (piece: string) => {
      text += piece;
      if (text.length > ERROR_BODY_CHARS) response.destroy();
    });
    response.on('close', () => {
      clearTimeout(timer);
      resolve(text);
    });
  });
}
