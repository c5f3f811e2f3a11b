// A server for the length of a run: started, called, and started again when it has died or frozen.
import { setTimeout as sleep } from 'node:timers/promises';
import { createBreaker } from '../../core/breaker.ts';
import { messageOf, ToolError } from '../../core/errors.ts';
import { isRecord, type JsonObject } from '../../core/json.ts';
import type { ProcessLog } from '../../core/ports/processes.ts';
import type { Redactor } from '../../core/redaction.ts';
import { tail } from '../../core/text.ts';
import type { McpAddress } from './address.ts';
import type { McpServer } from './config.ts';
import { classifyMcpError, type McpFailure } from './faults.ts';
import { McpConnection } from './link.ts';

const PING_MS = 2000;
const RESTART_BACKOFF_MS = { first: 250, longest: 8000 };
const SHOWN_STDERR_CHARS = 1500;

export type McpCallResult = { result: Record<string, unknown> } | { reach: McpFailure['reach']; diagnosis: string };

export class ManagedServer {
  readonly name: string;
  readonly redactor: Redactor;
  /** Calls that were queued when this went up fail at once, with `diagnosis`. */
  timeouts = 0;
  diagnosis = '';
  connection: McpConnection;
  readonly #address: McpAddress;
  readonly #startMs: number;
  readonly #callMs: number;
  readonly #breaker = createBreaker({ now: Date.now, probe: () => this.#revive() });
  readonly #closing = new AbortController();
  readonly #recorded = new Set<string>();
  /** Since the last call that was answered. */
  #restarts = 0;

  constructor(
    name: string,
    { startTimeout = 30, callTimeout = 120 }: McpServer,
    address: McpAddress,
    redactor: Redactor,
  ) {
    this.name = name;
    this.redactor = redactor;
    this.connection = new McpConnection(address);
    this.#address = address;
    this.#startMs = startTimeout * 1000;
    this.#callMs = callTimeout * 1000;
  }

  /** Throws what a person should be told. */
  async start(): Promise<void> {
    const { connection } = this;
    try {
      await connection.open(this.#startMs);
    } catch (error) {
      const { reach, problem } = classifyMcpError(error, this.#address, this.#startMs);
      await connection.end();
      const cure = reach === 'timed_out' ? '. If it is only slow, raise its "startTimeout"' : '';
      throw new Error(this.#describe(`${problem}${reach === 'unsent' ? '' : ' while starting'}${cure}`, connection));
    }
  }

  /** Resolves once `tool` can be called. Where it throws, nothing was sent. */
  async admit(tool: string): Promise<void> {
    if (!this.connection.isOpen) this.#breaker.trip(this.diagnosis || this.#describe('exited', this.connection));
    await this.#breaker.admit();
    if (!this.connection.tools.some((listed) => isRecord(listed) && listed.name === tool))
      throw new ToolError(`The MCP server "${this.name}" was restarted, and no longer offers this tool.`);
  }

  async call(tool: string, args: JsonObject, signal: AbortSignal): Promise<McpCallResult> {
    const { connection } = this;
    if (!connection.isOpen) return { reach: 'unsent', diagnosis: this.#describe('exited', connection) };
    try {
      const result = await connection.call(tool, args, this.#callMs, signal);
      this.#restarts = 0;
      return { result };
    } catch (error) {
      if (signal.aborted) throw error;
      const { reach, problem } = classifyMcpError(error, this.#address, this.#callMs);
      if (reach === 'answered') return { reach, diagnosis: this.#describe(problem) };
      const cure = reach === 'timed_out' ? '. If the call is only slow, raise the server\'s "callTimeout"' : '';
      const diagnosis = this.#describe(problem + cure, connection);
      if (reach === 'timed_out') this.timeouts++;
      if (connection === this.connection) this.#trip(diagnosis);
      return { reach, diagnosis };
    }
  }

  /** Puts its process on record, so that whoever takes over from a crash ends it. */
  async record(log: ProcessLog): Promise<void> {
    const process = this.connection.channel.process();
    const key = `${log.marker} ${process?.pid}`;
    if (!process || this.#recorded.has(key)) return;
    this.#recorded.add(key);
    await log.started({ ...process, shared: true });
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.connection.end();
  }

  async #revive(): Promise<void> {
    if (!(this.connection.isOpen && (await this.#answers()))) await this.#restart();
    this.diagnosis = '';
  }

  #answers(): Promise<boolean> {
    return this.connection.ping(PING_MS).then(
      () => true,
      (error: unknown) => classifyMcpError(error, this.#address, PING_MS).reach === 'answered',
    );
  }

  async #restart(): Promise<void> {
    const { first, longest } = RESTART_BACKOFF_MS;
    await this.connection.end();
    await sleep(Math.min(longest, first * 2 ** this.#restarts++), undefined, { signal: this.#closing.signal });
    this.connection = new McpConnection(this.#address);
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
