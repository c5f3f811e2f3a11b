import * as z from 'zod';
import { BelayError, checkOptionsOf } from '../../core/errors.ts';
import type { ToolsetSource } from '../../core/ports/tool.ts';
import { isRecord } from '../../util/json.ts';
import { type McpServer, serverShape } from './config.ts';
import { mcpToolPrefix } from './names.ts';

/**
 * The tools of MCP servers, for `tools: [...]`. The servers start with each run and end with it.
 * `passEnv` names the provider keys that their settings may refer to.
 */
export function mcpServers(servers: Record<string, McpServer>, options: { passEnv?: string[] } = {}): ToolsetSource {
  if (!isRecord(servers)) throw new BelayError('usage', 'mcpServers takes an object of servers, by their names.');
  checkOptionsOf('mcpServers', z.strictObject({ passEnv: z.array(z.string()).optional() }), options);
  const { passEnv = [] } = options;
  const all = Object.entries(servers).map(([name, server]) => [name, checked(name, server)] as const);
  const enabled = all.filter(([, { disabled }]) => !disabled);
  return {
    async open(host, location) {
      if (enabled.length === 0) return { tools: [] };
      const { openServers } = await import('./server.ts');
      const toolset = await openServers(enabled, { ...host, dir: location, passEnv });
      const leftOut = all.flatMap(([name]) => (toolset.started.includes(name) ? [] : mcpToolPrefix(name)));
      return { ...toolset, leftOut, configured: JSON.stringify(enabled.map(([name]) => name).sort()) };
    },
  };
}

function checked(name: string, server: unknown): McpServer {
  const { data, error } = serverShape.safeParse(server);
  if (data) return data;
  const [issue] = error.issues;
  throw new BelayError('usage', `mcpServers: ${[name, ...(issue?.path ?? [])].join('.')} ${issue?.message}.`);
}
