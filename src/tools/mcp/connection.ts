// One connection to an MCP server, from the handshake to the shutdown, in whichever revision the server speaks.

import {
  type AuthProvider,
  Client,
  type ElicitRequestParams,
  type ElicitResult,
  type Tool as ListedTool,
  METHOD_NOT_FOUND,
  ProtocolError,
  type RequestOptions,
  SdkError,
  SdkErrorCode,
  SseError,
} from '@modelcontextprotocol/client';
import * as z from 'zod';
import manifest from '../../../package.json' with { type: 'json' };
import { codeOf } from '../../core/errors.ts';
import { LONGEST_TIMER_MS } from '../../core/limits.ts';
import { startTimeout, type Timeout, timeoutSignal } from '../../system/suspension.ts';
import { unlessAborted } from '../../util/abort.ts';
import type { JsonObject } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import type { McpAddress } from './address.ts';
import { SILENT } from './oauth.ts';
import { type McpTransport, openTransport } from './transport.ts';

const MOST_PAGES = 100;
/** The limit for one call, however often it reports progress. */
const LONGEST_CALL_MS = 30 * 60_000;
/** The client's own timers would go on counting while Belay is suspended. */
const UNTIMED = { timeout: LONGEST_TIMER_MS };
/** For requests that a connection can do without. */
const OPTIONAL_MS = 5000;
/** A tool that has some of its arguments repeated in HTTP headers, which only the client's strict methods can do. */
const hasHeaderArguments = (tool: unknown): boolean => JSON.stringify(tool).includes('"x-mcp-header"');

// The client's own schemas refuse a whole list for one odd tool, and a result whose effect has already happened.
const anyResult = z.looseObject({});

interface ConnectionOptions {
  tokens?: AuthProvider;
  elicit?(request: ElicitRequestParams, withdrawn: AbortSignal): Promise<ElicitResult>;
  /** The message completes "The MCP server …". */
  warn?(message: string): void;
}

export class McpConnection {
  channel: McpTransport;
  /** As the server listed them, unchecked. The array is replaced when they are listed again. */
  tools: readonly unknown[] = [];
  hasResources = false;
  isOpen = false;
  /** The server has said that its lists changed, or we may have missed it saying so. */
  isStale = false;
  readonly #address: McpAddress;
  readonly #options: ConnectionOptions;
  /** The time-outs of the calls under way. */
  readonly #timeouts = new Set<Timeout>();
  /** By the signal of each call under way: what a report of its progress does. */
  readonly #onProgress = new WeakMap<AbortSignal, () => void>();
  #client: Client;
  #openQuestions = 0;
  #isSubscribed = false;
  #ending: Promise<void> | undefined;

  constructor(address: McpAddress, options: ConnectionOptions) {
    this.#address = address;
    this.#options = options;
    this.channel = openTransport(address, options.tokens);
    // Over HTTP we ask for the newest revision first. Older programs on stdio may exit at a request before `initialize`.
    this.#client = this.#createClient(address.type === 'http' ? 'auto' : 'legacy');
  }

  get instructions(): string | undefined {
    return this.#client.getInstructions();
  }

  /** One deadline covers the start and every page of the list. */
  async open(timeoutMs: number): Promise<void> {
    await withTimeout(timeoutMs, async (signal) => {
      await this.#connect();
      await this.#loadLists(signal);
    });
    this.isOpen = true;
  }

  refresh(timeoutMs: number): Promise<void> {
    return withTimeout(timeoutMs, (signal) => this.#loadLists(signal));
  }

  /**
   * Aborts the signal of `work` after `timeoutMs` without progress, or `LONGEST_CALL_MS` in all. The time that the user
   * takes to answer a question doesn't count.
   */
  timed<T>(timeoutMs: number, signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const isHeld = (): boolean => this.#openQuestions > 0;
    const withIdleLimit = (tooLong: AbortSignal, whole: Timeout): Promise<T> =>
      withTimeout(
        timeoutMs,
        async (tooIdle, idle) => {
          const any = AbortSignal.any([signal, tooLong, tooIdle]);
          this.#onProgress.set(any, idle.restart);
          this.#timeouts.add(whole).add(idle);
          return work(any).finally(() => {
            this.#timeouts.delete(whole);
            this.#timeouts.delete(idle);
          });
        },
        isHeld,
      );
    return withTimeout(Math.max(timeoutMs, LONGEST_CALL_MS), withIdleLimit, isHeld);
  }

  /** Stops the calls' clocks until the user has answered. */
  holdTimeouts(answered: Promise<unknown>): void {
    this.#openQuestions++;
    void Promise.allSettled([answered]).then(() => {
      this.#openQuestions--;
      for (const timeout of this.#timeouts) timeout.restart();
    });
  }

  /** The client itself doesn't notice an abort while it waits for the answer to a server's question. */
  request(method: string, params: Record<string, unknown>, signal: AbortSignal): Promise<Record<string, unknown>> {
    return unlessAborted(this.#client.request({ method, params }, anyResult, this.#optionsFor(signal)), signal);
  }

  callTool(tool: { name: string }, args: JsonObject, signal: AbortSignal): Promise<Record<string, unknown>> {
    const params = { name: tool.name, arguments: args };
    if (!this.#isModern || !hasHeaderArguments(tool)) return this.request('tools/call', params, signal);
    const toolDefinition = { ...(tool as ListedTool), outputSchema: undefined };
    return unlessAborted(this.#client.callTool(params, { ...this.#optionsFor(signal), toolDefinition }), signal);
  }

  /** Resources and their templates. Many servers know only one of the two requests. */
  async listResources(signal: AbortSignal, pages = MOST_PAGES): Promise<unknown[]> {
    const lists = await Promise.allSettled([
      this.#list('resources/list', 'resources', signal, pages),
      this.#list('resources/templates/list', 'resourceTemplates', signal, pages),
    ]);
    return lists.flatMap((list) => {
      if (list.status === 'fulfilled') return list.value;
      if (list.reason instanceof ProtocolError && list.reason.code === METHOD_NOT_FOUND) return [];
      throw list.reason;
    });
  }

  async listPrompts(signal: AbortSignal): Promise<unknown[]> {
    return this.#client.getServerCapabilities()?.prompts ? this.#list('prompts/list', 'prompts', signal) : [];
  }

  /** The revision 2026-07-28 has no `ping`. */
  async ping(timeoutMs: number): Promise<void> {
    await withTimeout<unknown>(timeoutMs, (signal) =>
      this.#client[this.#isModern ? 'discover' : 'ping']({ ...UNTIMED, signal }),
    );
  }

  end(): Promise<void> {
    this.isOpen = false;
    this.#ending ??= this.channel.end();
    return this.#ending;
  }

  get #isModern(): boolean {
    return this.#client.getProtocolEra() === 'modern';
  }

  #optionsFor(signal: AbortSignal): RequestOptions {
    return { ...UNTIMED, signal, onprogress: this.#onProgress.get(signal) };
  }

  #createClient(mode: 'auto' | 'legacy'): Client {
    const client = new Client(
      { name: 'belay', version: manifest.version },
      { capabilities: { elicitation: { form: {}, url: {} } }, versionNegotiation: { mode }, logger: SILENT },
    );
    client.onclose = () => {
      this.isOpen = false;
    };
    // Over SSE the session is the stream, so no answer can come once that has broken.
    client.onerror = (error) => {
      if (this.isOpen && error instanceof SseError) void this.end();
    };
    for (const list of ['tools', 'resources'] as const) {
      client.setNotificationHandler(`notifications/${list}/list_changed`, () => {
        this.isStale = true;
      });
    }
    client.setRequestHandler(
      'elicitation/create',
      ({ params }, { mcpReq }) => this.#options.elicit?.(params, mcpReq.signal) ?? { action: 'cancel' },
    );
    return client;
  }

  /** The revision 2026-07-28 changed the handshake. If the server refuses the one that we try first, we try the other. */
  async #connect(): Promise<void> {
    const { type } = this.#address;
    try {
      return await this.#client.connect(this.channel.transport, UNTIMED);
    } catch (error) {
      const isRefused =
        type === 'stdio' ? error instanceof ProtocolError : codeOf(error) === SdkErrorCode.EraNegotiationFailed;
      if (!isRefused) throw error;
      await this.channel.end();
      if (this.#ending) throw error;
    }
    this.channel = openTransport(this.#address, this.#options.tokens);
    this.#client = this.#createClient(type === 'stdio' ? 'auto' : 'legacy');
    await this.#client.connect(this.channel.transport, UNTIMED);
  }

  async #loadLists(signal: AbortSignal): Promise<void> {
    const { tools, resources } = this.#client.getServerCapabilities() ?? {};
    if (this.#isModern && (tools?.listChanged || resources?.listChanged)) await this.#subscribe();
    this.isStale = false;
    // A server is of use without its resources, so trouble with those must not hold up its start.
    const soon = AbortSignal.any([signal, timeoutSignal(OPTIONAL_MS)]);
    const [listed, found] = await Promise.all([
      tools ? this.#listTools(signal) : [],
      resources && !this.hasResources ? this.listResources(soon, 1).catch(() => []) : [],
    ]);
    this.tools = listed;
    this.hasResources ||= found.length > 0;
  }

  /** Since the revision 2026-07-28, a server reports changes only to those who ask. */
  async #subscribe(): Promise<void> {
    if (this.#isSubscribed) return;
    const changes = { toolsListChanged: true, resourcesListChanged: true };
    const subscription = await this.#client.listen(changes, { timeout: OPTIONAL_MS }).catch(() => undefined);
    this.#isSubscribed = subscription !== undefined;
    void subscription?.closed.then(() => {
      this.#isSubscribed = false;
      this.isStale = true;
    });
  }

  async #listTools(signal: AbortSignal): Promise<unknown[]> {
    const listed = await this.#list('tools/list', 'tools', signal);
    if (!this.#isModern || !listed.some(hasHeaderArguments)) return listed;
    // The client leaves out a tool that names a header which can't be sent.
    const { tools } = await this.#client.listTools(undefined, { ...UNTIMED, signal, cacheMode: 'bypass' });
    const dropped = (listed as ListedTool[]).filter(({ name }) => !tools.some((tool) => tool.name === name));
    for (const { name } of dropped)
      this.#options.warn?.(`has a tool "${oneLine(name, 80)}" that is set aside: its "x-mcp-header" is invalid`);
    return tools;
  }

  async #list(method: string, key: string, signal: AbortSignal, pages = MOST_PAGES): Promise<unknown[]> {
    const items: unknown[] = [];
    const seen = new Set<unknown>();
    let cursor: unknown;
    do {
      seen.add(cursor);
      const page = await this.request(method, { cursor }, signal);
      if (!Array.isArray(page[key])) throw new Error(`its answer to ${method} holds no list`);
      for (const item of page[key]) items.push(item);
      cursor = page.nextCursor;
    } while (cursor && !seen.has(cursor) && seen.size < pages);
    return items;
  }
}

/**
 * Rejects with the client's time-out error after `ms`, not counting time suspended, and aborts the signal of `work`.
 * While `isHeld`, the time starts anew instead.
 */
function withTimeout<T>(
  ms: number,
  work: (signal: AbortSignal, timeout: Timeout) => Promise<T>,
  isHeld?: () => boolean,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const late = new AbortController();
    let current = startTimeout(ms, expire);
    function expire(): void {
      if (isHeld?.()) {
        current = startTimeout(ms, expire);
        return;
      }
      late.abort(new SdkError(SdkErrorCode.RequestTimeout, 'Request timed out'));
      reject(late.signal.reason);
    }
    const timeout = { restart: () => current.restart(), cancel: () => current.cancel() };
    work(late.signal, timeout).then(resolve, reject).finally(timeout.cancel);
  });
}
