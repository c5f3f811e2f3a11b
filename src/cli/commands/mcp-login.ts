// `belay mcp login` and `belay mcp logout`, for MCP servers that use OAuth.

import { createInterface } from 'node:readline';
import { defaultHome } from '../../api/home.ts';
import { serverEnvironment } from '../../app/server-prompts.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { openInBrowser } from '../../exec/browser.ts';
import { childEnvironment } from '../../exec/environment.ts';
import { timeoutSignal } from '../../system/suspension.ts';
import { type HttpAddress, type McpEnvironment, resolveMcpAddress } from '../../tools/mcp/address.ts';
import { logIn, logOut } from '../../tools/mcp/login.ts';
import { formatDuration, oneLine } from '../../util/text.ts';
import { loadRunSettings } from '../run-setup.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { canPrompt, note, print, warn } from '../terminal/streams.ts';

const LOGIN_TIMEOUT_MS = 10 * 60_000;

export async function login(flags: Flags, name: string): Promise<number> {
  const { address, environment, shown } = await findServer(flags, name);
  const signal = timeoutSignal(LOGIN_TIMEOUT_MS);
  await logIn(address, environment.home, {
    signal,
    visit(page, finish) {
      note(`To log in to ${shown}, open this page:`, '', page.href, '');
      note(
        "If your browser is on another machine, it will end at a page that won't load. Paste that page's address here.",
      );
      if (canPrompt()) openInBrowser(page, childEnvironment(environment.secretVariables));
      createInterface({ input: process.stdin, terminal: false }).on('line', (line) => {
        if (line.trim() && !finish(line)) note('That is not where this login ended. Its address has /callback? in it.');
      });
    },
  }).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    throw new BelayError(
      'refused',
      `Nobody logged in within ${formatDuration(LOGIN_TIMEOUT_MS)}. Run the command again.`,
    );
  });
  print(`Logged in to ${shown}.`);
  return 0;
}

export async function logout(flags: Flags, name: string): Promise<number> {
  const { address, environment, shown } = await findServer(flags, name);
  const ended = await logOut(address, environment.home);
  if (!ended) print(`You were not logged in to ${shown}.`);
  else if (ended.isRevoked) print(`Logged out of ${shown}.`);
  else
    print(`Logged out of ${shown}. The server did not revoke its tokens, so end Belay's access in your account too.`);
  return 0;
}

/** `name` may also be an address, for a server that only a program's code names. */
async function findServer(
  flags: Flags,
  name: string,
): Promise<{ address: HttpAddress; environment: McpEnvironment; shown: string }> {
  const home = defaultHome(process.env);
  const { settings } = await loadRunSettings(home, settingsOfFlags(flags), flags.trust === true);
  const servers = new Map(Object.entries(settings.mcpServers ?? {}));
  const isAddress = !servers.has(name) && /^https?:\/\//i.test(name);
  const server = isAddress ? { url: name } : servers.get(name);
  if (!server) {
    const known = servers.size > 0 ? ` They name: ${oneLine([...servers.keys()].join(', '), 500)}.` : '';
    throw new BelayError(
      'usage',
      `No trusted settings here name an MCP server "${oneLine(name)}".${known} Run this in its workspace, or give its URL.`,
    );
  }
  if (!server.url) throw new BelayError('usage', `"${name}" has no "url", and only a server with one has a login.`);
  const environment = serverEnvironment(home, settings, warn);
  try {
    const address = resolveMcpAddress(server, environment) as HttpAddress;
    const shown = isAddress ? address.url.host : stripControls(`${name} (${address.url.host})`);
    return { address, environment, shown };
  } catch (error) {
    throw new BelayError('usage', `That MCP server can't be used. ${messageOf(error)}`);
  }
}
