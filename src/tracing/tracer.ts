// Sends spans to the tracer that a program gives to `createAgent`.

import {
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  type SpanContext,
  SpanKind,
  SpanStatusCode,
  TraceFlags,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import type { Tracing, TracingHost } from '../core/ports/tracing.ts';
import { type Span, type SpanIds, traceJournal, UNSENT_MS } from './trace.ts';

export function traceTo(tracer: Tracer, withContent: boolean, host: TracingHost): Tracing {
  return traceJournal(
    {
      withContent,
      parentOfTask: (session) => markStart(tracer, session),
      send(span, onDelivered) {
        // A tracer doesn't say when it has exported a span.
        if (replay(tracer, span)) setTimeout(onDelivered, UNSENT_MS).unref();
      },
      within: (span, work) => context.with(trace.setSpanContext(context.active(), spanContextOf(span)), work),
    },
    host,
  );
}

function spanContextOf({ traceId, spanId, isSampled }: SpanIds): SpanContext {
  return { traceId, spanId, traceFlags: isSampled === false ? TraceFlags.NONE : TraceFlags.SAMPLED };
}

/**
 * A short span under the caller's active one. With it the tracer picks the trace and decides on sampling, once, and the
 * journal keeps both for whichever process goes on.
 */
function markStart(tracer: Tracer, session: string): string | undefined {
  const span = tracer.startSpan('belay.task', { attributes: { 'gen_ai.conversation.id': session } });
  span.end();
  const ids = span.spanContext();
  if (!isSpanContextValid(ids)) return undefined;
  return `00-${ids.traceId}-${ids.spanId}-0${ids.traceFlags & TraceFlags.SAMPLED}`;
}

/** Returns whether the tracer records the span. */
function replay(tracer: Tracer, data: Span): boolean {
  const { name, traceId, spanId, parentSpanId, attributes, error } = data;
  const parent = parentSpanId && spanContextOf({ ...data, spanId: parentSpanId });
  const span = tracer.startSpan(
    name,
    { kind: data.kind === 'client' ? SpanKind.CLIENT : SpanKind.INTERNAL, startTime: new Date(data.start), attributes },
    parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT,
  );
  if (!span.isRecording()) return false;
  // The API has no way to choose a span's id, and its children already name this one. The SDK exports this very object.
  Reflect.set(span.spanContext(), 'traceId', traceId);
  Reflect.set(span.spanContext(), 'spanId', spanId);
  for (const event of data.events) span.addEvent(event.name, event.attributes, new Date(event.at));
  if (error) span.setStatus({ code: SpanStatusCode.ERROR, message: error.message });
  span.end(new Date(data.end));
  return true;
}
