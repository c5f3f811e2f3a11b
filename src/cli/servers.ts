// A server's settings can hold a secret anywhere: in a variable, a header, an argument or its URL. So the journal gets
// the names of a run's servers alone, and a resume looks them up again in the files that are still trusted.
import { messageOf } from '../core/errors.ts';
import type { ToolsetSource } from '../core/ports/toolset.ts';
import { mcpServers } from '../tools/mcp/servers.ts';
import { loadSettings } from './settings/load.ts';
import type { Settings } from './settings/table.ts';

/** The command lines that start the local servers, for telling which files they name. */
export function commandsOf(servers: Settings['mcpServers'] = {}): string[] {
  return Object.values(servers).flatMap((server) => {
    if (!('command' in server) || !server.command) return [];
    // A default, as in `${DIR:-tools}/server.js`, is what the variable usually comes to.
    const words = [server.command, ...(server.args ?? [])].map((word) => word.replace(/\$\{\w+:-([^}]*)\}/g, '$1'));
    const line = words.map((word) => (/\s/.test(word) ? `"${word}"` : word)).join(' ');
    return server.cwd ? `cd "${server.cwd}" && ${line}` : line;
  });
}

export function serversOf(home: string, settings: Settings, names: readonly string[] = []): ToolsetSource {
  const { dir, passEnv } = settings;
  if (settings.mcpServers || names.length === 0) return mcpServers(settings.mcpServers ?? {}, { passEnv });
  return {
    async open(host, location) {
      const { mcpServers: now = {} } = await loadSettings(home, { dir }, 'as before').catch((error): Settings => {
        host.warn(messageOf(error));
        return {};
      });
      for (const name of names.filter((each) => !Object.hasOwn(now, each)))
        host.warn(`The MCP server "${name}" is left out, as no trusted settings name it any more.`);
      const kept = Object.entries(now).filter(([name]) => names.includes(name));
      return mcpServers(Object.fromEntries(kept), { passEnv }).open(host, location);
    },
  };
}
