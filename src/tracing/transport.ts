// Makes one OTLP export request, over HTTP or gRPC.

import { connect, type IncomingHttpHeaders } from 'node:http2';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { proxiedFetch } from '../system/network.ts';
import type { Endpoint } from './variables.ts';

/** The collector answered, and didn't take the spans. */
export class Refusal extends Error {
  readonly isTemporary: boolean;

  constructor(message: string, isTemporary: boolean) {
    super(message);
    this.isTemporary = isTemporary;
  }
}

/** The statuses that OTLP says to retry. */
const TEMPORARY_HTTP = [429, 502, 503, 504];
const TEMPORARY_GRPC = [1, 4, 8, 10, 11, 14, 15];

export async function post(endpoint: Endpoint, request: Buffer): Promise<void> {
  const body = endpoint.isGzip ? await promisify(gzip)(request) : request;
  const signal = AbortSignal.timeout(endpoint.timeoutMs);
  await (endpoint.protocol === 'grpc' ? postGrpc : postHttp)(endpoint, body, signal);
}

async function postHttp(
  { url, protocol, headers, isGzip }: Endpoint,
  body: Buffer,
  signal: AbortSignal,
): Promise<void> {
  const type = protocol === 'http/json' ? 'application/json' : 'application/x-protobuf';
  const response = await proxiedFetch(url, {
    method: 'POST',
    headers: { ...headers, 'content-type': type, ...(isGzip && { 'content-encoding': 'gzip' }) },
    body,
    signal,
    // A redirect would take the headers, which hold a key, to an address that the user never named.
    redirect: 'manual',
  });
  await response.body?.cancel();
  if (!response.ok) throw refusalOf(response.status);
}

function refusalOf(status: number): Refusal {
  return new Refusal(`HTTP status ${status}`, TEMPORARY_HTTP.includes(status));
}

async function postGrpc({ url, headers, isGzip }: Endpoint, body: Buffer, signal: AbortSignal): Promise<void> {
  const prefix = Buffer.from([Number(isGzip), 0, 0, 0, 0]);
  prefix.writeUInt32BE(body.length, 1);
  const session = connect(url.origin);
  // The status is in the trailers, or in the headers of a response that has no body.
  const reply: IncomingHttpHeaders = {};
  try {
    await new Promise((resolve, reject) => {
      session.on('error', reject);
      const call = { ':method': 'POST', ':path': url.pathname, 'content-type': 'application/grpc', te: 'trailers' };
      session
        .request({ ...headers, ...call, ...(isGzip && { 'grpc-encoding': 'gzip' }) }, { signal })
        .on('response', (received) => Object.assign(reply, received))
        .on('trailers', (received) => Object.assign(reply, received))
        .on('error', reject)
        .on('close', resolve)
        .resume()
        .end(Buffer.concat([prefix, body]));
    });
  } finally {
    session.destroy();
  }
  if (!reply[':status']) throw new Error('the connection was closed');
  if (!reply['grpc-status']) throw refusalOf(Number(reply[':status']));
  const status = Number(reply['grpc-status']);
  if (status !== 0) throw new Refusal(`gRPC status ${status}`, TEMPORARY_GRPC.includes(status));
}
