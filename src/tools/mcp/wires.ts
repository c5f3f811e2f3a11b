// The two ways to a server: a child process, or HTTP.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  isJSONRPCRequest,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { LIMITS } from '../../core/limits.ts';
import type { ProcessIdentity } from '../../core/ports/processes.ts';
import { tail } from '../../core/text.ts';
import { identifyProcess, isAlive } from '../../system/identity.ts';
import { proxiedFetch } from '../../system/network.ts';
import { endTree } from '../../system/processes.ts';
import { newCommandMark, withMark } from '../../system/processes-marks.ts';
import type { HttpAddress, McpAddress, StdioAddress } from './address.ts';
import { STREAM_ENDED } from './faults.ts';

/** More than is ever shown, so that a secret is hidden before the text is cut. */
const KEPT_STDERR_CHARS = 20_000;
/** For each of the steps of a farewell. A person may be waiting for a stop. */
const GRACE_MS = 200;

export interface McpTransport {
  readonly transport: Transport;
  process(): ProcessIdentity | undefined;
  stderr(): string;
  /** Leaves nothing behind, not even what the server started. */
  end(): Promise<void>;
}

export function openTransport(address: McpAddress): McpTransport {
  return address.type === 'stdio' ? childWire(address) : httpWire(address);
}

const children = new Set<ProcessIdentity>();

/** `process.exit` waits for nothing, so this is all that can still be done. */
function killChildren(): void {
  for (const child of children) if (isAlive(child)) process.kill(child.pid, 'SIGKILL');
}

function childWire({ command, args, cwd, env }: StdioAddress): McpTransport {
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
      // The end of its input asks it to leave.
      await Promise.race([transport.close(), sleep(GRACE_MS)]);
      await endTree(mark, identity ? [identity] : [], GRACE_MS);
      if (identity && children.delete(identity) && children.size === 0) process.off('exit', killChildren);
    },
  };
}

/** Where a response ends for good without its result, the client would wait out the whole time. This tells it. */
class Streams extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport['send']>): Promise<void> {
    if (!isJSONRPCRequest(message)) return super.send(message, options);
    const error = { code: STREAM_ENDED, message: 'its response ended without a result' };
    // The client ignores a second answer to a request that has had one.
    const onRequestStreamEnd = (): void => this.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    return super.send(message, { ...options, onRequestStreamEnd });
  }
}

function httpWire({ type, url, headers }: HttpAddress): McpTransport {
  const options = { requestInit: { headers }, fetch: proxiedFetch };
  const transport = type === 'sse' ? new SSEClientTransport(url, options) : new Streams(url, options);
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
