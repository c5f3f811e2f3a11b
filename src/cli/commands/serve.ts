// `belay serve`: starts the local server for the chat in the browser.

import { once } from 'node:events';
import { defaultHome } from '../../api/home.ts';
import { checkRulesOf } from '../../app/launch.ts';
import { createLauncher } from '../../app/launcher.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import type { Auth } from '../../server/protocol.ts';
import { startServer } from '../../server/server.ts';
import { catchSignals } from '../interrupt.ts';
import { loadRunSettings } from '../run-setup.ts';
import { note, print, printedWarnings, warn } from '../terminal/streams.ts';

const DEFAULT_PORT = 7410;

const LINK_NOTES: Record<Auth, string> = {
  token: 'Open this link in a browser. It holds a token, so keep it to yourself. Ctrl-C stops the server.',
  open: 'Open this link in a browser. No token is asked for, so every program on this machine can use the agent.',
};

/** Only the link goes to stdout, so that a script can read it. */
export async function serve(flags: Flags): Promise<number> {
  const home = defaultHome(process.env);
  const { settings, named } = await loadRunSettings(home, settingsOfFlags(flags), flags.trust === true);
  const launcher = createLauncher(home, settings, named, { warn, warnings: printedWarnings() });
  await checkRulesOf(launcher.place, settings);
  const { signal } = catchSignals();
  const close = await startServer(launcher, {
    port: (flags.port as number | undefined) ?? DEFAULT_PORT,
    auth: (flags.auth as Auth | undefined) ?? 'token',
    announce(link, auth) {
      note(LINK_NOTES[auth]);
      print(link);
    },
    warn,
  });
  if (!signal.aborted) await once(signal, 'abort');
  await close();
  return 0;
}
