// Starts the servers side by side and gathers their tools. What can't be had is left out, with the reason.
import { BelayError, messageOf } from '../../core/errors.ts';
import { isRecord } from '../../core/json.ts';
import type { Tool } from '../../core/ports/tool.ts';
import type { Toolset } from '../../core/ports/toolset.ts';
import { createRedactor } from '../../core/redaction.ts';
import { neutralizeTags } from '../../core/tags.ts';
import { oneLine, truncateMiddle } from '../../core/text.ts';
import { type McpEnvironment, resolveMcpAddress } from './address.ts';
import { ignoredKeys, type McpServer } from './config.ts';
import { ManagedServer } from './server.ts';
import { adaptMcpTool } from './tool.ts';

const INSTRUCTION_CHARS = 2000;

/** `started` names the servers that answered. */
export async function openServers(
  settings: readonly (readonly [string, McpServer])[],
  surroundings: McpEnvironment,
): Promise<Toolset & { started: string[]; close(): Promise<void> }> {
  const { warn } = surroundings;
  const addressed = settings.flatMap(([name, server]) => {
    const ignored = ignoredKeys(server).map((key) => JSON.stringify(oneLine(key, 40)));
    if (ignored.length > 0) warn(`In the settings of the MCP server "${name}", Belay ignores ${ignored.join(', ')}.`);
    try {
      return { name, server, address: resolveMcpAddress(server, surroundings) };
    } catch (error) {
      warn(`The MCP server "${name}" is left out. ${messageOf(error)}`);
      return [];
    }
  });
  // One for all: every server inherits the variables that any of them refers to.
  const redactor = createRedactor(addressed.flatMap(({ address }) => address.secrets));
  const all = addressed.map(({ name, server, address }) => new ManagedServer(name, server, address, redactor));
  await startAll(all, surroundings);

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

/** A stop refuses the run: begun without these tools, it would lack them on its resume too. */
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
  const setAside = (which: string, why: string): void =>
    warn(server.redactor.redact(`${which} of the MCP server "${server.name}" is set aside: ${why}.`));
  for (const listed of server.connection.tools) {
    if (!isRecord(listed) || typeof listed.name !== 'string' || !listed.name) {
      setAside('A tool', 'it has no name');
      continue;
    }
    const which = `The tool "${oneLine(listed.name, 80)}"`;
    try {
      const tool = adaptMcpTool(server, { ...listed, name: listed.name }, warn);
      if (tools.has(tool.name)) setAside(which, 'an earlier one has the same name');
      else tools.set(tool.name, tool);
    } catch (error) {
      setAside(which, `its schema ${messageOf(error)}`);
    }
  }
  return [...tools.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

function instructionsOf({ name, connection, redactor }: ManagedServer): string[] {
  const text = truncateMiddle(redactor.redact(connection.instructions ?? '').trim(), INSTRUCTION_CHARS);
  return text ? [neutralizeTags(`The MCP server "${name}" says this about its tools:\n${text}`)] : [];
}
