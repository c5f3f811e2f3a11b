// Starts the configured MCP servers in parallel, and keeps each one connected for the length of a run: it is started
// again when it has died or frozen. One that won't start is left out with a warning.

import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import {
  type ElicitRequestParams,
  type ElicitResult,
  InsufficientScopeError,
  UrlElicitationRequiredError,
} from '@modelcontextprotocol/client';
import { createBreaker } from '../../core/circuit-breaker.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { ProcessLog } from '../../core/ports/process.ts';
import { createRedactor, type Redactor } from '../../core/redaction.ts';
import { SerialQueue } from '../../util/queue.ts';
import { oneLine, tail } from '../../util/text.ts';
import { type McpAddress, type McpEnvironment, resolveMcpAddress } from './address.ts';
import { ignoredKeys, type McpServer } from './config.ts';
import { McpConnection } from './connection.ts';
import { loginsSaved } from './logins.ts';
import { type TokenSource, tokenSourceFor } from './oauth.ts';
import { classifyMcpError, type McpFailure } from './transport.ts';

const PING_MS = 2000;
const RESTART_BACKOFF_MS = { first: 250, longest: 8000 };
const SHOWN_STDERR_CHARS = 1500;

/** Tokens shorter than this would be found in ordinary text. */
const SHORTEST_TOKEN = 12;

/** Returns those that answered. */
export async function startServers(
  settings: readonly (readonly [string, McpServer])[],
  environment: McpEnvironment,
): Promise<ManagedServer[]> {
  const { warn } = environment;
  const addressed = settings.flatMap(([name, server]) => {
    const ignored = ignoredKeys(server).map((key) => JSON.stringify(oneLine(key, 40)));
    if (ignored.length > 0) warn(`In the settings of the MCP server "${name}", Belay ignores ${ignored.join(', ')}.`);
    try {
      return { name, server, address: resolveMcpAddress(server, environment) };
    } catch (error) {
      warn(`The MCP server "${name}" is left out. ${messageOf(error)}`);
      return [];
    }
  });
  // The servers share one redactor, because each inherits the variables that any of them refers to.
  const redactor = createRedactor(addressed.flatMap(({ address }) => address.secrets));
  const all = addressed.map(
    ({ name, server, address }) => new ManagedServer(name, server, address, redactor, environment),
  );
  await startAll(all, environment);
  const started = all.filter(({ connection }) => connection.isOpen);
  await closeAll(all.filter((server) => !started.includes(server)));
  return started;
}

/** A stop during start-up refuses the run. If it began without these tools, it would lack them when resumed too. */
async function startAll(servers: readonly ManagedServer[], { signal, warn }: McpEnvironment): Promise<void> {
  const stop = (): void => void closeAll(servers);
  const leaveOut = (error: unknown): void => {
    if (!signal?.aborted) warn(`${messageOf(error)}\nIts tools are left out.`);
  };
  signal?.addEventListener('abort', stop);
  if (!signal?.aborted) await Promise.all(servers.map((server) => server.start().catch(leaveOut)));
  signal?.removeEventListener('abort', stop);
  if (!signal?.aborted) return;
  await closeAll(servers);
  throw new BelayError('refused', 'Stopped while the MCP servers were starting. Nothing was run.');
}

export async function closeAll(servers: readonly ManagedServer[]): Promise<void> {
  await Promise.all(servers.map((server) => server.close()));
}

export type McpRequest = (connection: McpConnection, signal: AbortSignal) => Promise<Record<string, unknown>>;

export type McpCallResult =
  | { result: Record<string, unknown> }
  /** `pages` are to be visited by the user, before the server takes the call. */
  | (Omit<McpFailure, 'problem'> & { diagnosis: string; pages?: ElicitRequestParams[] });

/**
 * Answers a server's question during a call. `isOwn` is false if the question may belong to another call, which rules out
 * cancelling this one for it. `withdrawn` aborts when the server stops waiting, or the call ends.
 */
export type Answerer = (request: ElicitRequestParams, isOwn: boolean, withdrawn: AbortSignal) => Promise<ElicitResult>;

export class ManagedServer {
  readonly name: string;
  readonly redactor: Redactor;
  /** Counts time-outs. A call that was queued before the latest one fails at once, with `diagnosis`. */
  timeouts = 0;
  diagnosis = '';
  connection: McpConnection;
  /** What the server last listed. The object is replaced only when that has changed. */
  offered: Pick<McpConnection, 'tools' | 'hasResources'> = { tools: [], hasResources: false };
  readonly warn: McpEnvironment['warn'];
  readonly #tokens: TokenSource | undefined;
  readonly #calls = new Set<{ answer: Answerer | undefined; signal: AbortSignal }>();
  readonly #refreshes = new SerialQueue();
  readonly #address: McpAddress;
  readonly #startMs: number;
  readonly #callMs: number;
  readonly #breaker = createBreaker({ now: Date.now, probe: () => this.#reconnect() });
  readonly #closing = new AbortController();
  readonly #recorded = new Set<string>();
  /** Since the last call that was answered. */
  #restarts = 0;
  /** A connection opens only once, so each later start needs a new one. */
  #hasStarted = false;

  constructor(
    name: string,
    { startTimeout = 30, callTimeout = 120 }: McpServer,
    address: McpAddress,
    redactor: Redactor,
    environment: McpEnvironment,
  ) {
    this.name = name;
    this.redactor = redactor;
    this.warn = environment.warn;
    this.#address = address;
    const hide = (tokens: string[]): void => {
      const long = tokens.filter((token) => token.length >= SHORTEST_TOKEN);
      for (const each of [redactor, environment.redactor])
        each?.learn(long.map((value) => ({ value, isDistinctive: true, lead: /$/ })));
    };
    this.#tokens = address.type === 'stdio' ? undefined : tokenSourceFor(address, environment.home, hide);
    this.connection = this.#createConnection();
    this.#startMs = startTimeout * 1000;
    this.#callMs = callTimeout * 1000;
  }

  /** Throws what a person should be told. */
  async start(): Promise<void> {
    try {
      await this.#withScopes(async () => {
        if (this.#hasStarted) await this.#replaceConnection();
        this.#hasStarted = true;
        await this.connection.open(this.#startMs);
      });
      this.#updateOffered();
    } catch (error) {
      const { reach, problem } = this.#classify(error, this.#startMs);
      await this.connection.end();
      const advice = reach === 'timed_out' ? '. If it is only slow, raise its "startTimeout"' : '';
      throw new Error(
        this.#describe(`${problem}${reach === 'unsent' ? '' : ' while starting'}${advice}`, this.connection),
      );
    }
  }

  /** Lists the tools again if the server has said that they changed. If that fails, the old list stays. */
  refresh(): Promise<void> {
    return this.#refreshes.run(async () => {
      const { connection } = this;
      if (!connection.isOpen || !connection.isStale) return;
      try {
        await connection.refresh(this.#startMs);
        this.#updateOffered();
      } catch (error) {
        if (this.#closing.signal.aborted) return;
        const { problem } = this.#classify(error, this.#startMs);
        this.warn(`${this.#describe(problem)} Its list of tools may be out of date.`);
      }
    });
  }

  /** Resolves once the server can be called. Where it throws, nothing was sent. */
  async admit(): Promise<void> {
    if (!this.connection.isOpen) this.#breaker.trip(this.diagnosis || this.#describe('exited', this.connection));
    await this.#breaker.admit();
    await this.refresh();
  }

  async call(request: McpRequest, signal: AbortSignal, answer?: Answerer): Promise<McpCallResult> {
    const { connection } = this;
    if (!connection.isOpen) return { reach: 'unsent', diagnosis: this.#describe('exited', connection) };
    const ended = new AbortController();
    const call = { answer, signal: ended.signal };
    this.#calls.add(call);
    try {
      const result = await this.#withScopes(() =>
        connection.timed(this.#callMs, signal, (timed) => request(connection, timed)),
      );
      this.#restarts = 0;
      return { result };
    } catch (error) {
      if (signal.aborted) throw error;
      const { reach, problem, needsLogin } = this.#classify(error, this.#callMs);
      const pages = error instanceof UrlElicitationRequiredError ? error.elicitations : undefined;
      if (reach === 'answered' || needsLogin) return { reach, diagnosis: this.#describe(problem), needsLogin, pages };
      const advice = reach === 'timed_out' ? '. If the call is only slow, raise the server\'s "callTimeout"' : '';
      const diagnosis = this.#describe(problem + advice, connection);
      if (reach === 'timed_out') this.timeouts++;
      if (connection === this.connection) this.#trip(diagnosis);
      return { reach, diagnosis };
    } finally {
      this.#calls.delete(call);
      ended.abort();
    }
  }

  /** Records the server's process, so that whoever resumes after a crash can end it. */
  async record(log: ProcessLog): Promise<void> {
    const process = this.connection.channel.process();
    const key = `${log.marker} ${process?.pid}`;
    if (!process || this.#recorded.has(key)) return;
    this.#recorded.add(key);
    await log.started({ ...process, shared: true });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.connection.end(), loginsSaved()]);
  }

  #createConnection(): McpConnection {
    return new McpConnection(this.#address, {
      tokens: this.#tokens,
      elicit: (request, withdrawn) => this.#elicit(request, withdrawn),
      warn: (problem) => this.warn(this.#describe(problem)),
    });
  }

  async #replaceConnection(): Promise<void> {
    await this.connection.end();
    this.#closing.signal.throwIfAborted();
    this.connection = this.#createConnection();
  }

  /** A question doesn't say which call it is about. One that comes outside any call has nobody to go to. */
  async #elicit(request: ElicitRequestParams, withdrawn: AbortSignal): Promise<ElicitResult> {
    const call = [...this.#calls].at(-1);
    if (!call?.answer) return { action: 'cancel' };
    const answer = call.answer(request, this.#calls.size === 1, AbortSignal.any([withdrawn, call.signal]));
    this.connection.holdTimeouts(Promise.race([answer, once(call.signal, 'abort')]));
    return answer;
  }

  /** A request that is refused for want of a scope was not carried out, so it may be made again with a wider token. */
  async #withScopes<T>(request: () => Promise<T>): Promise<T> {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof InsufficientScopeError) || !this.#tokens) throw error;
      await this.#tokens.widen(error.requiredScope);
      return request();
    }
  }

  #updateOffered(): void {
    const { tools, hasResources } = this.connection;
    if (!isDeepStrictEqual({ tools, hasResources }, this.offered)) this.offered = { tools, hasResources };
  }

  #classify(error: unknown, timeoutMs: number): McpFailure {
    const failure = classifyMcpError(error, this.#address, timeoutMs);
    if (!failure.needsLogin) return failure;
    const name = /^\w[\w.@/-]*$/.test(this.name) ? this.name : `'${this.name.replaceAll("'", "'\\''")}'`;
    return { ...failure, problem: `${failure.problem}. Run \`belay mcp login ${name}\`` };
  }

  async #reconnect(): Promise<void> {
    if (!(this.connection.isOpen && (await this.#answersPing()))) await this.#restart();
    this.diagnosis = '';
  }

  #answersPing(): Promise<boolean> {
    return this.connection.ping(PING_MS).then(
      () => true,
      (error: unknown) => classifyMcpError(error, this.#address, PING_MS).reach === 'answered',
    );
  }

  async #restart(): Promise<void> {
    const { first, longest } = RESTART_BACKOFF_MS;
    await this.connection.end();
    await sleep(Math.min(longest, first * 2 ** this.#restarts++), undefined, { signal: this.#closing.signal });
    await this.start().catch((error: unknown) => {
      this.#trip(messageOf(error));
      throw error;
    });
  }

  #trip(diagnosis: string): void {
    this.diagnosis = diagnosis;
    this.#breaker.trip(diagnosis);
  }

  #describe(problem: string, connection?: McpConnection): string {
    const { redact } = this.redactor;
    const stderr = tail(redact(connection?.channel.stderr() ?? '').trim(), SHOWN_STDERR_CHARS);
    const sentence = redact(`The MCP server "${this.name}" ${problem.replace(/\.$/, '')}.`);
    return stderr ? `${sentence} The end of its stderr:\n${stderr}` : sentence;
  }
}
