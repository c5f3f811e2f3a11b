// One life of a server: from its start and its list of tools to its end.
import { Client, SdkError, SdkErrorCode, SseError } from '@modelcontextprotocol/client';
import * as z from 'zod';
import manifest from '../../../package.json' with { type: 'json' };
import type { JsonObject } from '../../core/json.ts';
import { LONGEST_TIMER_MS } from '../../core/limits.ts';
import { startTimeout, type Timeout } from '../../system/suspension.ts';
import type { McpAddress } from './address.ts';
import { type McpTransport, openTransport } from './wires.ts';

const MOST_PAGES = 100;
/** However much progress a call reports. */
const LONGEST_CALL_MS = 30 * 60_000;
/** The client's own timers would go on counting while Belay is suspended. */
const UNTIMED = { timeout: LONGEST_TIMER_MS };

// The client's own schemas refuse a whole list for one odd tool, and a result whose effect has already happened.
const page = z.looseObject({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });
const anyResult = z.looseObject({});

export class McpConnection {
  readonly channel: McpTransport;
  /** As the server listed them, unchecked. */
  readonly tools: unknown[] = [];
  isOpen = false;
  readonly #client = new Client({ name: 'belay', version: manifest.version });
  #ending: Promise<void> | undefined;

  constructor(address: McpAddress) {
    this.channel = openTransport(address);
    this.#client.onclose = () => {
      this.isOpen = false;
    };
    // Over SSE the session is the stream, so no answer can come once that has broken.
    this.#client.onerror = (error) => {
      if (this.isOpen && error instanceof SseError) void this.end();
    };
  }

  get instructions(): string | undefined {
    return this.#client.getInstructions();
  }

  /** One deadline covers the start and every page of the list. */
  async open(timeoutMs: number): Promise<void> {
    await within(timeoutMs, () => this.#greet());
    this.isOpen = true;
  }

  call(name: string, args: JsonObject, timeoutMs: number, signal: AbortSignal): Promise<Record<string, unknown>> {
    return within(Math.max(timeoutMs, LONGEST_CALL_MS), (tooLong) =>
      within(timeoutMs, (tooQuiet, timeout) =>
        this.#client.request({ method: 'tools/call', params: { name, arguments: args } }, anyResult, {
          ...UNTIMED,
          signal: AbortSignal.any([signal, tooLong, tooQuiet]),
          onprogress: timeout.restart,
        }),
      ),
    );
  }

  async ping(timeoutMs: number): Promise<void> {
    await within(timeoutMs, (signal) => this.#client.ping({ ...UNTIMED, signal }));
  }

  end(): Promise<void> {
    this.isOpen = false;
    this.#ending ??= this.channel.end();
    return this.#ending;
  }

  async #greet(): Promise<void> {
    await this.#client.connect(this.channel.transport, UNTIMED);
    if (!this.#client.getServerCapabilities()?.tools) return;
    const seen = new Set<string>();
    let cursor: string | undefined;
    do {
      if (cursor) seen.add(cursor);
      const listed = await this.#client.request({ method: 'tools/list', params: { cursor } }, page, UNTIMED);
      for (const tool of listed.tools) this.tools.push(tool);
      cursor = listed.nextCursor ?? undefined;
    } while (cursor && !seen.has(cursor) && seen.size < MOST_PAGES);
  }
}

/** Fails after `ms` awake, with the client's own error for a time-out, and then aborts the signal of `work`. */
function within<T>(ms: number, work: (signal: AbortSignal, timeout: Timeout) => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const late = new AbortController();
    const timeout = startTimeout(ms, () => {
      late.abort(new SdkError(SdkErrorCode.RequestTimeout, 'Request timed out'));
      reject(late.signal.reason);
    });
    work(late.signal, timeout).then(resolve, reject).finally(timeout.cancel);
  });
}
