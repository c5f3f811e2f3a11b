// Offers the prompts of the settings' MCP servers as slash commands. A server is started only when they are wanted.

import { resolve } from 'node:path';
import { secretsOfProviders } from '../models/custom-providers.ts';
import { KEY_VARIABLES } from '../models/providers.ts';
import type { SlashCommand } from '../tools/commands.ts';
import type { McpEnvironment } from '../tools/mcp/address.ts';
import { commandPartOf } from '../tools/mcp/names.ts';
import type { Settings } from './settings/validate.ts';

interface ServerPrompts {
  /** Those that have been listed so far. */
  known(): SlashCommand[];
  /** Lists every server's. One that fails is passed over, since a run will report it. */
  load(): Promise<void>;
  /** The prompts of the server that a command such as `tracker:triage` names. Throws if it won't start. */
  namedBy(command: string, args: string): Promise<SlashCommand[]>;
}

export function serverEnvironment(home: string, settings: Settings, warn: McpEnvironment['warn']): McpEnvironment {
  const secretVariables = [...KEY_VARIABLES, ...secretsOfProviders(settings.providers, process.env).variables];
  return { home, dir: resolve(settings.dir ?? '.'), passEnv: settings.passEnv ?? [], secretVariables, warn };
}

export function serverPrompts(home: string, settings: Settings, warn: McpEnvironment['warn']): ServerPrompts {
  const servers = Object.entries(settings.mcpServers ?? {}).filter(([, { disabled }]) => !disabled);
  const listed = new Map<string, SlashCommand[]>();
  async function list(
    server: (typeof servers)[number],
    call?: { name: string; args: string },
  ): Promise<SlashCommand[]> {
    const { listPrompts } = await import('../tools/mcp/prompts.ts');
    const prompts = await listPrompts(server, serverEnvironment(home, settings, warn), call);
    listed.set(server[0], prompts);
    return prompts;
  }
  return {
    known: () => servers.flatMap(([name]) => listed.get(name) ?? []),
    load: async () => void (await Promise.allSettled(servers.map((server) => list(server)))),
    async namedBy(command, args) {
      const server = servers.find(([name]) => command.startsWith(`${commandPartOf(name)}:`));
      return server ? list(server, { name: command, args }) : [];
    },
  };
}
