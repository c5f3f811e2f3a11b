// `belay send` and `belay stop`, which reach a run from another terminal.
import { sendMessage } from '../../api/steer.ts';
import { stopSession } from '../../app/detached/stop.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { findSession } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { note, printJson } from '../terminal/streams.ts';

export async function send(flags: Flags, session: string, text: string): Promise<number> {
  const state = await sendMessage(await findSession(session, flags.store), session, text);
  if (flags.json) printJson({ session, state });
  else if (state === 'running' || state === 'completed' || state === 'failed') note(`Sent to ${session}.`);
  else note(`${session} is ${state}, and gets the message when it goes on: ${belayCommand('resume', session)}`);
  return 0;
}

export async function stop(flags: Flags, session: string): Promise<number> {
  const state = await stopSession(await findSession(session, flags.store), session);
  if (flags.json) printJson({ session, state });
  else if (state === 'running') note(`${session} stopped, and has been continued since.`);
  else if (state === 'completed' || state === 'failed') note(`${session} has already ${state}.`);
  else note(`${session} is ${state}. To go on: ${belayCommand('resume', session)}`);
  return 0;
}
