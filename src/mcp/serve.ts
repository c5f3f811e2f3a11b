// Belay as an MCP server on stdin and stdout.

import { Console } from 'node:console';
import { once } from 'node:events';
import { ProtocolError, ProtocolErrorCode, Server } from '@modelcontextprotocol/server';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import manifest from '../../package.json' with { type: 'json' };
import type { GuardedTools } from '../app/guarded-tools.ts';
import { messageOf } from '../core/errors.ts';
import { LIMITS } from '../core/limits.ts';
import type { SlashCommand } from '../tools/commands.ts';
import type { JsonObject } from '../util/json.ts';
import { oneLine } from '../util/text.ts';
import { type RunToolsOptions, runTools, type ServedTool, targetTools } from './tools.ts';

interface Service {
  guarded: GuardedTools;
  runs: RunToolsOptions;
  /** Called for each request, so that a new command file needs no restart. */
  commands(): Promise<SlashCommand[]>;
  warn(message: string): void;
}

/** Returns once the client has disconnected or `signal` has aborted, and every run has stopped. */
export async function serveMcp(service: Service, signal: AbortSignal): Promise<void> {
  // A single line that a dependency logs to stdout would break the protocol.
  globalThis.console = new Console(process.stderr);
  const disconnected = new AbortController();
  const closing = AbortSignal.any([signal, disconnected.signal]);
  const runs = runTools(service.runs, closing);
  const tools = [...targetTools(service.guarded), ...runs.tools];

  class Transport extends StdioServerTransport {
    override close(): Promise<void> {
      disconnected.abort();
      return super.close();
    }
  }
  const connection = serveStdio(() => createServer(service, tools), {
    transport: new Transport(process.stdin, process.stdout, { maxBufferSize: 2 * LIMITS.editedFileBytes }),
    onerror: (error) => service.warn(`MCP: ${oneLine(error.message, 300)}`),
  });
  if (!closing.aborted) await once(closing, 'abort');
  await connection.close();
  await runs.ended();
}

/** Uses the SDK's low-level server, because the tools validate their own arguments and word their own errors. */
function createServer({ guarded, commands }: Service, tools: readonly ServedTool[]): Server {
  const { target, session } = guarded;
  const instructions =
    `Guarded tools for the ${target.name} ${target.location}. A change that breaks something is rolled back, and its ` +
    `result says why. The user can see all that these tools changed with "belay diff ${session}", and take it back ` +
    `with "belay undo ${session}".`;
  const capabilities = { tools: {}, prompts: {} };
  const server = new Server({ name: 'belay', version: manifest.version }, { capabilities, instructions });

  server.setRequestHandler('tools/list', () => ({ tools: tools.map(({ definition }) => definition) }));
  server.setRequestHandler('tools/call', async ({ params }, { mcpReq }) => {
    const tool = tools.find(({ definition }) => definition.name === params.name) ?? unknown('tool', params.name);
    try {
      return await tool.call((params.arguments ?? {}) as JsonObject, mcpReq.signal);
    } catch (error) {
      return { content: [{ type: 'text', text: `Error: ${messageOf(error)}` }], isError: true };
    }
  });

  server.setRequestHandler('prompts/list', async () => ({
    prompts: (await commands()).map(({ name, description, argumentHint }) => ({
      name,
      description,
      arguments: [{ name: 'arguments', description: argumentHint || 'Anything to add', required: false }],
    })),
  }));
  server.setRequestHandler('prompts/get', async ({ params }) => {
    const command = (await commands()).find(({ name }) => name === params.name) ?? unknown('prompt', params.name);
    const text = await command.expand(Object.values(params.arguments ?? {}).join(' '));
    return { description: command.description, messages: [{ role: 'user', content: { type: 'text', text } }] };
  });
  return server;
}

function unknown(kind: string, name: string): never {
  throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no ${kind} "${oneLine(name, 64)}".`);
}
