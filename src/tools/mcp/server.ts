// Starts the configured MCP servers in parallel, gathers their tools, and keeps each one connected. A server or tool
// that is unusable is left out with a warning.

import { setTimeout as sleep } from 'node:timers/promises';
import { createBreaker } from '../../core/circuit-breaker.ts';
import { BelayError, messageOf, ToolError } from '../../core/errors.ts';
import type { ProcessLog } from '../../core/ports/process.ts';
import type { Tool, Toolset } from '../../core/ports/tool.ts';
import { createRedactor, type Redactor } from '../../core/redaction.ts';
import { isRecord, type JsonObject } from '../../util/json.ts';
import { neutralizeTags } from '../../util/prompt-tags.ts';
import { oneLine, tail, truncateMiddle } from '../../util/text.ts';
import { type McpAddress, type McpEnvironment, resolveMcpAddress } from './address.ts';
import { ignoredKeys, type McpServer } from './config.ts';
import { classifyMcpError, McpConnection, type McpFailure } from './connection.ts';
import { adaptMcpTool } from './tool.ts';

const INSTRUCTION_CHARS = 2000;

/** `started` names the servers that answered. */
export async function openServers(
  settings: readonly (readonly [string, McpServer])[],
  environment: McpEnvironment,
): Promise<Toolset & { started: string[]; close(): Promise<void> }> {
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
  const all = addressed.map(({ name, server, address }) => new ManagedServer(name, server, address, redactor));
  await startAll(all, environment);

  const servers = all.filter(({ connection }) => connection.isOpen);
  return {
    started: servers.map(({ name }) => name),
    tools: servers.flatMap((server) => toolsOf(server, warn)),
    instructions: servers.flatMap(instructionsOf).join('\n\n') || undefined,
    async recordProcesses(log) {
      for (const server of servers) await server.record(log);
    },
    close: () => closeAll(all),
  };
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

async function closeAll(servers: readonly ManagedServer[]): Promise<void> {
  await Promise.all(servers.map((server) => server.close()));
}

/** Sorted, as a server may list them in another order each time, and a changed request misses the provider's cache. */
function toolsOf(server: ManagedServer, warn: McpEnvironment['warn']): Tool[] {
  const tools = new Map<string, Tool>();
  const skip = (which: string, why: string): void =>
    warn(server.redactor.redact(`${which} of the MCP server "${server.name}" is set aside: ${why}.`));
  for (const listed of server.connection.tools) {
    if (!isRecord(listed) || typeof listed.name !== 'string' || !listed.name) {
      skip('A tool', 'it has no name');
      continue;
    }
    const which = `The tool "${oneLine(listed.name, 80)}"`;
    try {
      const tool = adaptMcpTool(server, { ...listed, name: listed.name }, warn);
      if (tools.has(tool.name)) skip(which, 'an earlier one has the same name');
      else tools.set(tool.name, tool);
    } catch (error) {
      skip(which, `its schema ${messageOf(error)}`);
    }
  }
  return [...tools.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

function instructionsOf({ name, connection, redactor }: ManagedServer): string[] {
  const text = truncateMiddle(redactor.redact(connection.instructions ?? '').trim(), INSTRUCTION_CHARS);
  return text ? [neutralizeTags(`The MCP server "${name}" says this about its tools:\n${text}`)] : [];
}

// A server for the length of a run: started, called, and started again when it has died or frozen.

const PING_MS = 2000;
const RESTART_BACKOFF_MS = { first: 250, longest: 8000 };
const SHOWN_STDERR_CHARS = 1500;

export type McpCallResult = { result: Record<string, unknown> } | { reach: McpFailure['reach']; diagnosis: string };

export class ManagedServer {
  readonly name: string;
  readonly redactor: Redactor;
  /** Counts time-outs. A call that was queued before the latest one fails at once, with `diagnosis`. */
  timeouts = 0;
  diagnosis = '';
  connection: McpConnection;
  readonly #address: McpAddress;
  readonly #startMs: number;
  readonly #callMs: number;
  readonly #breaker = createBreaker({ now: Date.now, probe: () => this.#reconnect() });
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
      const advice = reach === 'timed_out' ? '. If it is only slow, raise its "startTimeout"' : '';
      throw new Error(this.#describe(`${problem}${reach === 'unsent' ? '' : ' while starting'}${advice}`, connection));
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
      const advice = reach === 'timed_out' ? '. If the call is only slow, raise the server\'s "callTimeout"' : '';
      const diagnosis = this.#describe(problem + advice, connection);
      if (reach === 'timed_out') this.timeouts++;
      if (connection === this.connection) this.#trip(diagnosis);
      return { reach, diagnosis };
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

  close(): Promise<void> {
    this.#closing.abort();
    return this.connection.end();
  }

  async #reconnect(): Promise<void> {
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
