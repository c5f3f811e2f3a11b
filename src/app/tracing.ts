// Switches tracing on for the front ends where OpenTelemetry's variables ask for it. Only then is its code loaded.

import type { TracingSource } from '../core/ports/tracing.ts';
import type { Exporter } from '../tracing/exporter.ts';

/** One for the whole process, since it goes on sending after a run has ended. */
let exporter: Promise<Exporter> | undefined;

export function tracingOfEnvironment(): TracingSource | undefined {
  const { env } = process;
  const exporters = env.OTEL_TRACES_EXPORTER?.trim();
  const endpoint = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT?.trim() || env.OTEL_EXPORTER_OTLP_ENDPOINT?.trim();
  const isOn = exporters ? /\botlp\b/i.test(exporters) : endpoint;
  if (!isOn || /^\W*true\W*$/i.test(env.OTEL_SDK_DISABLED ?? '')) return undefined;
  return async (host) => {
    exporter ??= import('../tracing/exporter.ts').then(({ exporterFor }) => exporterFor(env));
    return (await exporter).open(host);
  };
}

/** Call this before the process exits. Returns a warning if spans were lost. */
export async function flushTraces(timeoutMs: number): Promise<string | undefined> {
  return (await exporter)?.flush(timeoutMs);
}
