// The transports to an MCP server, a child process's stdio or HTTP, and what their errors mean.

import { setTimeout as sleep } from 'node:timers/promises';
import {
  type AuthProvider,
  InsufficientScopeError,
  isJSONRPCRequest,
  ProtocolError,
  SdkErrorCode,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { codeOf, messageOf } from '../../core/errors.ts';
import { LIMITS } from '../../core/limits.ts';
import type { ProcessIdentity } from '../../core/ports/process.ts';
import { endTree, newCommandMark, withMark } from '../../exec/processes.ts';
import { identifyProcess, isAlive } from '../../system/identity.ts';
import { connectionAdvice, proxiedFetch } from '../../system/network.ts';
import { formatDuration, oneLine, tail } from '../../util/text.ts';
import type { HttpAddress, McpAddress, StdioAddress } from './address.ts';
import { NoToken, needsNoPerson } from './oauth.ts';

/** More than is ever shown, so that a secret is hidden before the text is cut. */
const KEPT_STDERR_CHARS = 20_000;
/** The wait for each stage of a shutdown. It is short, since a person may be waiting for a stop. */
const GRACE_MS = 200;

export interface McpTransport {
  readonly transport: Transport;
  process(): ProcessIdentity | undefined;
  stderr(): string;
  /** Leaves nothing behind, not even what the server started. */
  end(): Promise<void>;
}

export function openTransport(address: McpAddress, tokens: AuthProvider | undefined): McpTransport {
  return address.type === 'stdio' ? stdioTransport(address) : httpTransport(address, tokens);
}

const children = new Set<ProcessIdentity>();

/** `process.exit` waits for nothing, so this is all that can still be done. */
function killChildren(): void {
  for (const child of children) if (isAlive(child)) process.kill(child.pid, 'SIGKILL');
}

function stdioTransport({ command, args, cwd, env }: StdioAddress): McpTransport {
  const mark = newCommandMark('mcp');
  let identity: ProcessIdentity | undefined;
  let stderr = '';

  class Child extends StdioClientTransport {
    override start(): Promise<void> {
      const starting = super.start();
      identity = this.pid === null ? undefined : identifyProcess(this.pid);
      if (identity && children.add(identity).size === 1) process.on('exit', killChildren);
      return starting;
    }
  }
  const transport = new Child({
    ...{ command, args, cwd },
    env: withMark(env, mark) as Record<string, string>,
    stderr: 'pipe',
    // Base64 makes the largest image that a model takes a third longer.
    maxBufferSize: 2 * LIMITS.attachmentBytes,
  });
  const decoder = new TextDecoder();
  transport.stderr?.on('data', (bytes: Buffer) => {
    stderr = tail(stderr + decoder.decode(bytes, { stream: true }), KEPT_STDERR_CHARS);
  });

  return {
    transport,
    process: () => identity,
    stderr: () => stderr,
    async end() {
      // Closing its stdin asks the server to exit.
      await Promise.race([transport.close(), sleep(GRACE_MS)]);
      await endTree(mark, identity ? [identity] : [], GRACE_MS);
      if (identity && children.delete(identity) && children.size === 0) process.off('exit', killChildren);
    },
  };
}

/** Fails a request whose response stream ends without a result. The client itself would wait for the time-out. */
class FailFastHttpTransport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport['send']>): Promise<void> {
    if (!isJSONRPCRequest(message)) return super.send(message, options);
    const error = { code: STREAM_ENDED, message: 'its response ended without a result' };
    // The client ignores a second answer to a request that has had one.
    const onRequestStreamEnd = (): void => {
      options?.onRequestStreamEnd?.();
      this.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    };
    return super.send(message, { ...options, onRequestStreamEnd });
  }
}

function httpTransport({ type, url, headers }: HttpAddress, authProvider: AuthProvider | undefined): McpTransport {
  const options = { requestInit: { headers }, fetch: proxiedFetch, authProvider };
  const transport = type === 'sse' ? new SSEClientTransport(url, options) : new FailFastHttpTransport(url, options);
  return {
    transport,
    process: () => undefined,
    stderr: () => '',
    async end() {
      if ('terminateSession' in transport)
        await Promise.race([transport.terminateSession().catch(() => {}), sleep(GRACE_MS)]);
      await transport.close();
    },
  };
}

// What an error of the MCP client says about a request: how far it got, and what to tell a person.

/** The code of the error that Belay makes up when a response ends without a result. */
const STREAM_ENDED = -1_000_001;

export interface McpFailure {
  /**
   * - `answered`: the server refused the request, and is fine.
   * - `unsent`: the request never reached a tool.
   * - `timed_out`, `cut`: it was sent, and nobody knows what came of it.
   */
  reach: 'answered' | 'unsent' | 'timed_out' | 'cut';
  /** Completes "The MCP server …". */
  problem: string;
  needsLogin?: boolean;
}

export function classifyMcpError(error: unknown, address: McpAddress, timeoutMs: number): McpFailure {
  const root = rootCauseOf(error);
  const code = codeOf(root) ?? '';
  const { syscall = '' } = root as NodeJS.ErrnoException;
  const status = statusOf(error);
  const detail = oneLine(messageOf(root) || code, 1000);
  const advice = connectionAdvice(error);

  if (root instanceof NoToken) return { reach: 'unsent', problem: root.message, needsLogin: root.needsLogin };
  if (error instanceof ProtocolError && error.code !== STREAM_ENDED)
    return { reach: 'answered', problem: `answered with an error: ${detail}` };
  if (code === SdkErrorCode.RequestTimeout)
    return { reach: 'timed_out', problem: `gave no answer in ${formatDuration(timeoutMs)}` };
  if (address.type === 'stdio') {
    if (syscall.startsWith('spawn')) return { reach: 'unsent', problem: describeSpawnFailure(address.command, code) };
    if (code === SdkErrorCode.ConnectionClosed) return { reach: 'cut', problem: 'exited' };
  } else if (advice) {
    return {
      reach: 'unsent',
      problem: `can't be reached at ${address.url.origin} (${detail}). ${advice.slice(0, -1)}`,
    };
  } else if (status === 401 || status === 403) {
    const problem = `refused our credentials (HTTP ${status})`;
    if (needsNoPerson(address.oauth)) return { reach: 'unsent', problem: `${problem}. Check its "oauth"` };
    if (status === 401 && Object.keys(address.headers).length === 0)
      return { reach: 'unsent', problem, needsLogin: true };
    return { reach: 'unsent', problem: `${problem}. Check the token in its "headers", or what your account may do` };
  } else if (status) {
    const problem = `answered with HTTP ${status} at ${address.url.origin}: ${oneLine(detail, 200)}`;
    return { reach: status < 500 ? 'unsent' : 'cut', problem };
  } else if (/^(connect|getaddrinfo)$/.test(syscall) || /ECONNREFUSED|CONNECT_TIMEOUT|CERT/.test(code)) {
    const problem = `can't be reached at ${address.url.origin} (${code}). Check that it runs, and its "url"`;
    return { reach: 'unsent', problem };
  }
  return { reach: code === SdkErrorCode.NotConnected ? 'unsent' : 'cut', problem: `broke off (${detail})` };
}

function describeSpawnFailure(command: string, code: string): string {
  const advice = /\s/.test(command) ? 'Its arguments belong in "args"' : 'Install it, or give its full path';
  return code === 'ENOENT'
    ? `can't be started, as there is no program ${JSON.stringify(command)}. ${advice}`
    : `can't be started, as ${JSON.stringify(command)} can't be run (${code})`;
}

function rootCauseOf(error: unknown): unknown {
  return error instanceof Error && error.cause instanceof Error ? rootCauseOf(error.cause) : error;
}

function statusOf(error: unknown): number | undefined {
  const { status, name } = error as { status?: unknown; name?: unknown };
  if (name === 'UnauthorizedError') return 401;
  if (error instanceof InsufficientScopeError) return 403;
  return typeof status === 'number' ? status : undefined;
}
