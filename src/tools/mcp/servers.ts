// The entry points for MCP servers: as a source of tools, and as a health check. The MCP client is loaded on demand.

import * as z from 'zod';
import { BelayError, checkOptionsOf } from '../../core/errors.ts';
import type { ToolsetSource } from '../../core/ports/tool.ts';
import { isRecord } from '../../util/json.ts';
import type { McpEnvironment } from './address.ts';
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
      const { openServers } = await import('./toolset.ts');
      const toolset = await openServers(enabled, { ...host, dir: location, passEnv });
      const leftOut = all.flatMap(([name]) => (toolset.started.includes(name) ? [] : mcpToolPrefix(name)));
      // The same object, since its `tools` change.
      return Object.assign(toolset, { leftOut, configured: JSON.stringify(enabled.map(([name]) => name).sort()) });
    },
  };
}

function checked(name: string, server: unknown): McpServer {
  const { data, error } = serverShape.safeParse(server);
  if (data) return data;
  const [issue] = error.issues;
  throw new BelayError('usage', `mcpServers: ${[name, ...(issue?.path ?? [])].join('.')} ${issue?.message}.`);
}

interface ServerDiagnosis {
  name: string;
  state: 'ok' | 'failed' | 'disabled';
  /** How many of its tools a run would get. */
  tools: number;
  /** Each says what is wrong and, where that is known, the fix. A server that is `ok` may have some too. */
  problems: string[];
}

/** Starts each server as a run would, lists its tools, and ends it. */
export function diagnoseServers(
  servers: Record<string, McpServer>,
  environment: Omit<McpEnvironment, 'warn'>,
): Promise<ServerDiagnosis[]> {
  return Promise.all(
    Object.entries(servers).map(async ([name, server]): Promise<ServerDiagnosis> => {
      const problems: string[] = [];
      if (server.disabled) return { name, state: 'disabled', tools: 0, problems };
      const { openServers } = await import('./toolset.ts');
      const warn = (problem: string): void => void problems.push(problem);
      const { started, tools, close } = await openServers([[name, server]], { ...environment, warn });
      await close();
      return { name, state: started.length > 0 ? 'ok' : 'failed', tools: tools.length, problems };
    }),
  );
}
