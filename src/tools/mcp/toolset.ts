// Gathers the tools of the MCP servers that started, and follows their changes. A tool that is unusable is left out with
// a warning.

import { messageOf } from '../../core/errors.ts';
import type { ProcessLog } from '../../core/ports/process.ts';
import type { Tool, Toolset } from '../../core/ports/tool.ts';
import { isRecord } from '../../util/json.ts';
import { neutralizeTags } from '../../util/prompt-tags.ts';
import { oneLine, truncateMiddle } from '../../util/text.ts';
import type { McpEnvironment } from './address.ts';
import type { McpServer } from './config.ts';
import { closeAll, type ManagedServer, startServers } from './managed-server.ts';
import { resourcesTool } from './resources.ts';
import { adaptMcpTool } from './tool.ts';

const INSTRUCTION_CHARS = 2000;

/** `started` names the servers that answered. */
export async function openServers(
  settings: readonly (readonly [string, McpServer])[],
  environment: McpEnvironment,
): Promise<Toolset & { started: string[]; close(): Promise<void> }> {
  const servers = await startServers(settings, environment);
  const listsOf = (): unknown[] => servers.map(({ offered }) => offered);
  let lists = listsOf();
  const toolset = {
    started: servers.map(({ name }) => name),
    tools: servers.flatMap(toolsOf),
    instructions: servers.flatMap(instructionsOf).join('\n\n') || undefined,
    async refresh() {
      await Promise.all(servers.map((server) => server.refresh()));
      if (listsOf().every((list, at) => list === lists[at])) return false;
      lists = listsOf();
      toolset.tools = servers.flatMap(toolsOf);
      return true;
    },
    async recordProcesses(log: ProcessLog) {
      for (const server of servers) await server.record(log);
    },
    close: () => closeAll(servers),
  };
  return toolset;
}

/** Sorted, as a server may list them in another order each time, and a changed request misses the provider's cache. */
function toolsOf(server: ManagedServer): Tool[] {
  const tools = new Map<string, Tool>();
  const skip = (which: string, why: string): void =>
    server.warn(server.redactor.redact(`${which} of the MCP server "${server.name}" is set aside: ${why}.`));
  for (const listed of server.offered.tools) {
    if (!isRecord(listed) || typeof listed.name !== 'string' || !listed.name) {
      skip('A tool', 'it has no name');
      continue;
    }
    const which = `The tool "${oneLine(listed.name, 80)}"`;
    try {
      const tool = adaptMcpTool(server, { ...listed, name: listed.name });
      if (tools.has(tool.name)) skip(which, 'an earlier one has the same name');
      else tools.set(tool.name, tool);
    } catch (error) {
      skip(which, `its schema ${messageOf(error)}`);
    }
  }
  const reader = resourcesTool(server);
  // The server's own tool of that name is likely to do the same.
  if (server.offered.hasResources && !tools.has(reader.name)) tools.set(reader.name, reader);
  return [...tools.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

function instructionsOf({ name, connection, redactor }: ManagedServer): string[] {
  const text = truncateMiddle(redactor.redact(connection.instructions ?? '').trim(), INSTRUCTION_CHARS);
  return text ? [neutralizeTags(`The MCP server "${name}" says this about its tools:\n${text}`)] : [];
}
