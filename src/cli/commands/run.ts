// `belay run`: starts a run, in a new session or an existing one.

import { checkHasTask, checkTaskSize } from '../../api/check-options.ts';
import { defaultHome } from '../../api/home.ts';
import { newSessionName } from '../../api/session-name.ts';
import { buildAgent, storedSettings, targetOf, withGuards } from '../../app/launch.ts';
import { serverPrompts } from '../../app/server-prompts.ts';
import { readForkFolder, type StoreLocation } from '../../app/sessions.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import { worktreeSummary } from '../../app/worktree-record.ts';
import { decodeText } from '../../system/text-file.ts';
import { expandTask } from '../../tools/commands.ts';
import { checkDetachFlags, detach } from '../detach.ts';
import { connectFleet } from '../fleet.ts';
import { locateSession, storeLocationOf } from '../locations.ts';
import { followRun } from '../progress/view.ts';
import { loadRunSettings, pickOrOfferModel } from '../run-setup.ts';
import { canPrompt, note, printedWarnings, warn } from '../terminal/streams.ts';
import type { RunStart } from './merge.ts';

export async function run(flags: Flags, argument: string): Promise<number> {
  if (flags.detach) checkDetachFlags(flags);
  const given = settingsOfFlags(flags);
  const home = defaultHome(process.env);
  const session = flags.session as string | undefined;
  const existing = session === undefined ? undefined : await locateSession(session, given.store);
  const worktree = session && existing ? worktreeSummary(existing, session) : undefined;
  const ownFolder = worktree?.dir ?? (session && existing && (await readForkFolder(existing, session)));
  if (ownFolder) given.dir ??= ownFolder;
  const task = argument === '-' ? await readTask() : argument;
  checkHasTask(task);

  const { settings, named } = await loadRunSettings(home, given, flags.trust === true);
  const sources = { home, dir: settings.dir, knowledge: targetOf(settings).knowledge, warn };
  const prompt = await expandTask(task, sources, serverPrompts(home, settings, warn).namedBy);
  const place = existing ?? storeLocationOf(settings.store ?? 'sqlite');
  // If no model is named, a session keeps its own, so that one on a local model never moves to a hosted one unasked.
  const inherits = session !== undefined && existing && !settings.model && !settings.baseUrl;
  const { model, baseUrl } = inherits ? await storedSettings(existing, session) : settings;
  const fresh = {
    settings: { ...settings, ...(baseUrl && { baseUrl }), model: model ?? (await pickOrOfferModel(home, baseUrl)) },
    asks: !settings.yes || canPrompt(),
    warnings: printedWarnings(),
  };
  const launch = await withGuards(fresh, named, existing && session ? { place, session } : undefined);
  const planned = { session, launch, task: prompt };
  if (!flags.worktree && !flags.sync && !worktree) return start(flags, place, planned);
  const { inWorktree } = await import('./merge.ts');
  return inWorktree(flags, { place, isNew: !existing }, planned, (moved) => start(flags, place, moved));
}

async function start(flags: Flags, place: StoreLocation, { session, launch, task }: RunStart): Promise<number> {
  const { settings } = launch;
  if (flags.detach) {
    const work = { kind: 'run', task, attachments: settings.attach } as const;
    return detach({ place, launch, session: session ?? newSessionName(), work }, settings.json === true);
  }
  const fleet = await connectFleet(flags, place, launch);
  return followRun({ ...settings, isOnWorkers: fleet !== undefined }, (prompter, signal) =>
    (fleet ?? buildAgent(place, launch, prompter)).run(task, { session, signal, attachments: settings.attach }),
  );
}

async function readTask(): Promise<string> {
  if (process.stdin.isTTY) note('Type the task, then end the input (Ctrl-D, or on Windows Ctrl-Z and Enter).');
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin) {
    bytes += chunk.length;
    checkTaskSize(bytes);
    chunks.push(chunk);
  }
  return decodeText(Buffer.concat(chunks), 'The task on stdin');
}
