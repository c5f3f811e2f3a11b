// The command line's exporter: queues spans, and sends them to a collector in the background.

import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf } from '../core/errors.ts';
import type { TracingSource } from '../core/ports/tracing.ts';
import { secretsIn } from '../core/secrets.ts';
import { connectionAdvice } from '../system/network.ts';
import { oneLine } from '../util/text.ts';
import { encodeRequest } from './otlp.ts';
import { type Span, traceJournal } from './trace.ts';
import { post, Refusal } from './transport.ts';
import { type OtelSettings, readOtelSettings } from './variables.ts';

const BATCH_SPANS = 100;
const QUEUE_SPANS = 2048;
const BATCH_DELAY_MS = 200;
const MAX_RETRY_DELAY_MS = 30_000;

export interface Exporter {
  open: TracingSource;
  /** Sends what is left, and waits at most `timeoutMs` for it. Returns a warning that no run has shown. */
  flush(timeoutMs: number): Promise<string | undefined>;
}

/** A mistake in the variables is a warning of each run, since other programs read them too. */
export function exporterFor(env: NodeJS.ProcessEnv): Exporter {
  try {
    return new OtlpExporter(readOtelSettings(env));
  } catch (error) {
    return {
      async open({ warn }) {
        let hasWarned = false;
        const record = (): void => {
          if (!hasWarned) warn(`Nothing is traced: ${messageOf(error)}`);
          hasWarned = true;
        };
        return {
          parentOfTask: () => undefined,
          recall() {},
          record,
          duringCall: (_tree, _state, _call, work) => work(),
        };
      },
      flush: async () => undefined,
    };
  }
}

type Queued = Span & { onDelivered(): void };

/** Time that this process spends on its own work, such as loading its HTTP client, isn't the collector's. */
async function idleFor(ms: number): Promise<void> {
  const idleMs = (): number => performance.eventLoopUtilization().idle;
  for (const end = idleMs() + ms; idleMs() < end; ) await sleep(end - idleMs(), undefined, { ref: false });
}

class OtlpExporter implements Exporter {
  readonly #settings: OtelSettings;
  readonly #queue: Queued[] = [];
  /** The requests under way, with the time at which each began. */
  readonly #requests = new Map<Promise<void>, number>();
  #timer: NodeJS.Timeout | undefined;
  /** Failures since the last success. Only the first of them is reported. */
  #failures = 0;
  #warning: string | undefined;

  constructor(settings: OtelSettings) {
    this.#settings = settings;
  }

  readonly open: TracingSource = async (host) => {
    const { endpoint, withContent, traceParent } = this.#settings;
    // A header can have any name, as `x-honeycomb-team` does, so a long value with a digit counts as a key too.
    const named = ([name, value]: [string, string]) => [/^(?=.*\d).{16}/.test(value) ? 'TOKEN' : name, value] as const;
    host.redactor.learn(secretsIn(Object.entries(endpoint.headers).map(named)));
    const send = (span: Span, onDelivered: () => void): void => {
      if (this.#isSampled(span)) this.#enqueue([{ ...span, onDelivered }]);
      const warning = this.#takeWarning();
      if (warning) host.warn(warning);
    };
    return traceJournal({ withContent, parentOfTask: () => traceParent, send }, host);
  };

  async flush(timeoutMs: number): Promise<string | undefined> {
    // A collector that has already kept a request waiting for that long gets no more time.
    const isHanging = [...this.#requests.values()].some((beganAt) => Date.now() - beganAt > timeoutMs);
    while (!isHanging && this.#queue.length > 0) this.#sendBatch();
    const isDone = Promise.all(this.#requests.keys()).then(() => true);
    if (isHanging || !(await Promise.race([isDone, idleFor(timeoutMs).then(() => false)]))) {
      this.#fail('no answer in time');
    }
    return this.#takeWarning();
  }

  /** Goes by the trace's id, so that all processes decide alike. */
  #isSampled({ traceId, isSampled }: Span): boolean {
    const { ratio, followsParent } = this.#settings.sampler;
    if (followsParent && isSampled !== undefined) return isSampled;
    return Number.parseInt(traceId.slice(-8), 16) < ratio * 2 ** 32;
  }

  #enqueue(spans: readonly Queued[]): void {
    this.#queue.push(...spans);
    this.#queue.splice(0, this.#queue.length - QUEUE_SPANS);
    if (this.#timer || this.#requests.size > 0 || this.#queue.length === 0) return;
    const isBehind = this.#failures === 0 && this.#queue.length >= BATCH_SPANS;
    const delayMs = isBehind ? 0 : Math.min(BATCH_DELAY_MS * 4 ** this.#failures, MAX_RETRY_DELAY_MS);
    this.#timer = setTimeout(() => this.#sendBatch(), delayMs).unref();
  }

  #sendBatch(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const request: Promise<void> = this.#post(this.#queue.splice(0, BATCH_SPANS)).then((toRetry) => {
      this.#requests.delete(request);
      this.#enqueue(toRetry);
    });
    this.#requests.set(request, Date.now());
  }

  /** Returns the spans that are worth another try. */
  async #post(spans: Queued[]): Promise<Queued[]> {
    const { endpoint, resource } = this.#settings;
    try {
      await post(endpoint, encodeRequest(spans, resource, endpoint.protocol === 'http/json' ? 'json' : 'protobuf'));
      for (const span of spans) span.onDelivered();
      this.#failures = 0;
      this.#warning = undefined;
      return [];
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      this.#fail(codeOf(cause) ?? oneLine(messageOf(cause), 100), connectionAdvice(error));
      return error instanceof Refusal && !error.isTemporary ? [] : spans;
    }
  }

  #fail(why: string, advice = 'Check the collector and the OTEL_EXPORTER_OTLP_* variables.'): void {
    const { url, protocol } = this.#settings.endpoint;
    if (this.#failures++ > 0) return;
    this.#warning = `Spans could not be sent to ${url.origin} as ${protocol} (${why}). ${advice}`;
  }

  #takeWarning(): string | undefined {
    const warning = this.#warning;
    this.#warning = undefined;
    return warning;
  }
}
