// Reads OpenTelemetry's standard environment variables.

import { oneLine } from '../util/text.ts';
import { TRACE_PARENT } from './trace.ts';

const PROTOCOLS = ['http/protobuf', 'http/json', 'grpc'] as const;
const GRPC_PORT = '4317';
const GRPC_PATH = '/opentelemetry.proto.collector.trace.v1.TraceService/Export';
const HTTP_PATH = '/v1/traces';
const DEFAULT_TIMEOUT_MS = 10_000;

export interface Endpoint {
  url: URL;
  protocol: (typeof PROTOCOLS)[number];
  headers: Record<string, string>;
  isGzip: boolean;
  timeoutMs: number;
}

export interface OtelSettings {
  endpoint: Endpoint;
  resource: Record<string, string>;
  withContent: boolean;
  traceParent: string | undefined;
  /** The share of traces to export, unless `followsParent` and the trace has one. */
  sampler: { ratio: number; followsParent: boolean };
}

/** Throws an error that names the variable at fault. It never quotes a header or an address, which may hold a key. */
export function readOtelSettings(env: NodeJS.ProcessEnv): OtelSettings {
  const traceParent = variable(env, 'TRACEPARENT').toLowerCase();
  const resource = Object.fromEntries(pairsIn(env, 'OTEL_RESOURCE_ATTRIBUTES'));
  const service = variable(env, 'OTEL_SERVICE_NAME') || resource['service.name'] || 'belay';
  const content = variable(env, 'OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT');
  return {
    endpoint: readEndpoint(env),
    resource: { ...resource, 'service.name': service },
    withContent: /^(true|span_only|span_and_event)$/i.test(content),
    traceParent: TRACE_PARENT.test(traceParent) ? traceParent : undefined,
    sampler: readSampler(env),
  };
}

function readEndpoint(env: NodeJS.ProcessEnv): Endpoint {
  /** The variable for traces wins over the one for all signals. */
  const nameOf = (option: string): string =>
    `OTEL_EXPORTER_OTLP_${variable(env, `OTEL_EXPORTER_OTLP_TRACES_${option}`) ? 'TRACES_' : ''}${option}`;
  const option = (name: string): string => variable(env, nameOf(name));

  const named = option('PROTOCOL')
    .toLowerCase()
    .replace(/^http$/, 'http/protobuf');
  const address = option('ENDPOINT') || `localhost:${named === 'grpc' ? GRPC_PORT : '4318'}`;
  const url = parseAddress(address, option('INSECURE'));
  if (!url) throw new Error(`${nameOf('ENDPOINT')} is not an address. Write it like http://localhost:4318.`);
  const wanted = named || (url.port === GRPC_PORT ? 'grpc' : 'http/protobuf');
  const protocol = PROTOCOLS.find((each) => each === wanted);
  if (!protocol) throw new Error(`${nameOf('PROTOCOL')} is "${oneLine(named, 40)}". Use ${PROTOCOLS.join(', ')}.`);

  const base = url.pathname.replace(/\/+$/, '');
  const isWhole = nameOf('ENDPOINT').includes('_TRACES_') ? base !== '' : base.endsWith(HTTP_PATH);
  if (protocol === 'grpc') url.pathname = GRPC_PATH;
  else if (!isWhole) url.pathname = base + HTTP_PATH;

  const headers = { ...takeCredentials(url), ...headersIn(env, 'OTEL_EXPORTER_OTLP_HEADERS') };
  return {
    url,
    protocol,
    headers: { ...headers, ...headersIn(env, 'OTEL_EXPORTER_OTLP_TRACES_HEADERS') },
    isGzip: option('COMPRESSION').toLowerCase() === 'gzip',
    timeoutMs: /^[1-9]\d{0,8}$/.test(option('TIMEOUT')) ? Number(option('TIMEOUT')) : DEFAULT_TIMEOUT_MS,
  };
}

/** Without a scheme, port 443 or `INSECURE=false` means TLS. */
function parseAddress(address: string, insecure: string): URL | undefined {
  const isSecure = insecure ? /^false$/i.test(insecure) : /:443(\/|$)/.test(address);
  const whole = address.includes('://')
    ? address.replace(/^grpc:/i, 'http:')
    : `http${isSecure ? 's' : ''}://${address}`;
  return /^https?:/i.test(whole) && URL.canParse(whole) ? new URL(whole) : undefined;
}

/** Moves a user and password from the address to a header, since `fetch` refuses them there. */
function takeCredentials(url: URL): Record<string, string> {
  if (!url.username && !url.password) return {};
  const credentials = Buffer.from(`${decode(url.username)}:${decode(url.password)}`);
  [url.username, url.password] = ['', ''];
  return { authorization: `Basic ${credentials.toString('base64')}` };
}

function headersIn(env: NodeJS.ProcessEnv, name: string): Record<string, string> {
  const pairs = pairsIn(env, name);
  if (pairs.some(([key, value]) => !/^[\w.-]+$/.test(key) || /[^\x20-\x7e]/.test(value))) {
    throw new Error(`${name} holds a character that a header can't. Write it like name=value,other=value.`);
  }
  return Object.fromEntries(pairs.map(([key, value]) => [key.toLowerCase(), value]));
}

function readSampler(env: NodeJS.ProcessEnv): OtelSettings['sampler'] {
  const name = variable(env, 'OTEL_TRACES_SAMPLER').toLowerCase() || 'parentbased_always_on';
  const followsParent = name.startsWith('parentbased_');
  if (!name.endsWith('traceidratio')) return { ratio: name.endsWith('always_off') ? 0 : 1, followsParent };
  const ratio = Number(variable(env, 'OTEL_TRACES_SAMPLER_ARG') || 1);
  if (!(ratio >= 0 && ratio <= 1)) throw new Error('OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1.');
  return { ratio, followsParent };
}

/** `a=1,b=2`, percent-encoded or not. A value may hold `=`, as base64 does. */
function pairsIn(env: NodeJS.ProcessEnv, name: string): [string, string][] {
  const items = variable(env, name).split(',');
  return items
    .filter((item) => item.trim())
    .map((item) => {
      const [, key, value = ''] = /^\s*([^=\s][^=]*)=(.*)$/s.exec(item) ?? [];
      if (!key) throw new Error(`${name} must be a list like name=value,other=value.`);
      return [decode(key.trim()), decode(unquote(value))];
    });
}

function decode(text: string): string {
  return text.replace(/(%[\da-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll('%', ''), 'hex').toString());
}

function variable(env: NodeJS.ProcessEnv, name: string): string {
  return unquote(env[name] ?? '');
}

/** Docker's `--env-file` and Windows' `set` leave the quotes in a value. */
function unquote(text: string): string {
  return text.trim().replace(/^(["'])(.*)\1$/s, '$2');
}
