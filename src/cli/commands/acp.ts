// `belay acp`: is the agent of an editor, over stdin and stdout.

import { serveAcp } from '../../acp/server/serve.ts';
import { defaultHome } from '../../api/home.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { catchSignals } from '../interrupt.ts';
import { note } from '../terminal/streams.ts';

export async function acp(flags: Flags): Promise<number> {
  if (process.stdin.isTTY)
    note('Speaking ACP on stdin and stdout. An editor starts this command: see docs/editors.md.');
  const interruption = catchSignals();
  await serveAcp(defaultHome(process.env), flags, interruption.signal);
  return interruption.signal.aborted ? interruption.exitCode : 0;
}
