// What the examples share, so that each runs with no key and leaves nothing behind.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { SpanExporter } from '@opentelemetry/sdk-trace-base';
import { type ScriptedStep, scriptedModel } from 'belay-agent/testing';

/** The real model that the first argument names, such as `deepseek/deepseek-flash`, or else one that follows `script`. */
export function modelOr(script: ScriptedStep[]) {
  const named = process.argv[2];
  console.log(named ? `(Model: ${named})` : '(The model is scripted. For a real one, add PROVIDER/ID as an argument.)');
  return named ?? scriptedModel(script);
}

/** A folder that is removed when the program ends. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'belay-example-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

export interface SentSpan {
  traceId: string;
  spanId: string;
  name: string;
  events: string[];
}

/** Stands in for a collector: sends each span to the process that started this one. */
export const spansToParent: SpanExporter = {
  export(spans, done) {
    for (const span of spans) {
      const { traceId, spanId } = span.spanContext();
      const events = span.events.map(({ name }) => name);
      process.send?.({ traceId, spanId, name: span.name, events } satisfies SentSpan);
    }
    done({ code: 0 });
  },
  shutdown: async () => {},
};
