// Encodes spans as an OTLP export request, in JSON or in protobuf.

import manifest from '../../package.json' with { type: 'json' };
import type { Attributes } from './spans.ts';
import type { Span } from './trace.ts';

const SPAN_KINDS = { internal: 1, client: 3 };
const STATUS_ERROR = 2;

export function encodeRequest(spans: readonly Span[], resource: Attributes, format: 'json' | 'protobuf'): Buffer {
  const scope = { name: manifest.name, version: manifest.version };
  const request = {
    resourceSpans: [
      { resource: { attributes: keyValues(resource) }, scopeSpans: [{ scope, spans: spans.map(toOtlp) }] },
    ],
  };
  return format === 'json' ? Buffer.from(JSON.stringify(request)) : encodeMessage(request, REQUEST);
}

function toOtlp({ traceId, spanId, parentSpanId, name, kind, start, end, attributes, events, error }: Span): object {
  return {
    traceId,
    spanId,
    parentSpanId,
    name,
    kind: SPAN_KINDS[kind],
    startTimeUnixNano: nanoseconds(start),
    endTimeUnixNano: nanoseconds(end),
    attributes: keyValues(attributes),
    events: events.map(({ at, name, attributes }) => ({
      timeUnixNano: nanoseconds(at),
      name,
      attributes: keyValues(attributes),
    })),
    status: error ? { code: STATUS_ERROR, message: error.message } : {},
  };
}

function nanoseconds(ms: number): string {
  return String(BigInt(Math.round(ms)) * 1_000_000n);
}

function keyValues(attributes: Attributes): object[] {
  return Object.entries(attributes).flatMap(([key, value]) => {
    if (value === undefined) return [];
    // A cost of 0 must have the same type as any other.
    return { key, value: key.endsWith('_usd') ? { doubleValue: value } : anyValue(value) };
  });
}

function anyValue(value: NonNullable<Attributes[string]>): object {
  if (Array.isArray(value)) return { arrayValue: { values: value.map(anyValue) } };
  if (typeof value === 'number') return { intValue: String(Math.round(value)) };
  return typeof value === 'string' ? { stringValue: value.toWellFormed() } : { boolValue: value };
}

// The protobuf form of the same request. The field numbers are those of opentelemetry-proto's trace.proto.

type Scalar = 'string' | 'hex' | 'varint' | 'fixed64' | 'double';
type Message = { [field: string]: [number: number, type: Scalar | Message] };

const VALUE: Message = {
  stringValue: [1, 'string'],
  boolValue: [2, 'varint'],
  intValue: [3, 'varint'],
  doubleValue: [4, 'double'],
};
const KEY_VALUE: Message = { key: [1, 'string'], value: [2, { ...VALUE, arrayValue: [5, { values: [1, VALUE] }] }] };
const SPAN: Message = {
  traceId: [1, 'hex'],
  spanId: [2, 'hex'],
  parentSpanId: [4, 'hex'],
  name: [5, 'string'],
  kind: [6, 'varint'],
  startTimeUnixNano: [7, 'fixed64'],
  endTimeUnixNano: [8, 'fixed64'],
  attributes: [9, KEY_VALUE],
  events: [11, { timeUnixNano: [1, 'fixed64'], name: [2, 'string'], attributes: [3, KEY_VALUE] }],
  status: [15, { message: [2, 'string'], code: [3, 'varint'] }],
};
const SCOPE_SPANS: Message = { scope: [1, { name: [1, 'string'], version: [2, 'string'] }], spans: [2, SPAN] };
const REQUEST: Message = {
  resourceSpans: [1, { resource: [1, { attributes: [1, KEY_VALUE] }], scopeSpans: [2, SCOPE_SPANS] }],
};

const WIRE_TYPES = { varint: 0, fixed64: 1, delimited: 2 };

function encodeMessage(value: object, message: Message): Buffer {
  const fields = Object.entries(message).flatMap(([name, [number, type]]) =>
    [Reflect.get(value, name) ?? []].flat().flatMap((item) => encodeField(number, type, item)),
  );
  return Buffer.concat(fields);
}

function encodeField(number: number, type: Scalar | Message, value: unknown): Buffer[] {
  const tag = (wireType: number): Buffer => varint(BigInt(number * 8 + wireType));
  if (type === 'varint') return [tag(WIRE_TYPES.varint), varint(BigInt(value as string | number | boolean))];
  if (type === 'fixed64' || type === 'double') {
    const bytes = Buffer.alloc(8);
    if (type === 'double') bytes.writeDoubleLE(Number(value));
    else bytes.writeBigUInt64LE(BigInt(value as string));
    return [tag(WIRE_TYPES.fixed64), bytes];
  }
  const bytes =
    typeof type === 'object'
      ? encodeMessage(value as object, type)
      : Buffer.from(String(value), type === 'hex' ? 'hex' : 'utf8');
  return [tag(WIRE_TYPES.delimited), varint(BigInt(bytes.length)), bytes];
}

function varint(value: bigint): Buffer {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, value);
  for (; rest > 0x7fn; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return Buffer.from([...bytes, Number(rest)]);
}
