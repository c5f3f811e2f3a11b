// `belay resume`: continues a run with the settings that it was started with.

import type { ResumeOptions } from '../../api/options.ts';
import { allowAlways, buildAgent, type Launch, storedLaunch, storedSettings } from '../../app/launch.ts';
import { resolveDecisions, type StoreLocation } from '../../app/sessions.ts';
import { mergeSettings, withAbsolutePaths } from '../../app/settings/merge.ts';
import { configFile } from '../../app/settings/projects.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import { prepareWorktree } from '../../app/worktree-sessions.ts';
import { BelayError } from '../../core/errors.ts';
import { escapeControls } from '../../util/text.ts';
import { checkDetachFlags, detach } from '../detach.ts';
import { connectFleet } from '../fleet.ts';
import { findSession } from '../locations.ts';
import { followRun } from '../progress/view.ts';
import { loadRunSettings } from '../run-setup.ts';
import { describeProjectRules } from '../terminal/calls.ts';
import { note, printedWarnings, warn } from '../terminal/streams.ts';

export async function resume(flags: Flags, session: string): Promise<number> {
  if (flags.all) return (await import('./resume-all.ts')).resumeAll(flags, session);
  if (!session)
    throw new BelayError('usage', 'Name the session to go on with, or give --all for every interrupted one.');
  if (flags.detach) checkDetachFlags(flags);
  const { place, launch, options } = await prepareResume(flags, session);
  await prepareWorktree(place, session, { warn, progress: note }, 'resume');
  if (flags.always) note(await saveAlways(place, session, options));
  if (flags.detach) {
    return detach({ place, launch, session, work: { kind: 'resume', decisions: options } }, flags.json === true);
  }
  const fleet = await connectFleet(flags, place, launch);
  return followRun(
    { json: flags.json === true, target: launch.settings.target, isOnWorkers: fleet !== undefined },
    (prompter, signal) => (fleet ?? buildAgent(place, launch, prompter)).resume(session, { ...options, signal }),
  );
}

/** Saves the rules for the calls that the run waits on, and returns a line that says so. */
export async function saveAlways(place: StoreLocation, session: string, { approve }: ResumeOptions): Promise<string> {
  const rules = describeProjectRules(await allowAlways(place, session, approve));
  return `Saved ${rules} for this project, in ${escapeControls(configFile(place.home))}.`;
}

/**
 * Merges the flags over the run's stored settings. `inspect` uses this too, so that it can't disagree with `resume`.
 */
export async function prepareResume(
  flags: Flags,
  session: string,
): Promise<{ place: StoreLocation; launch: Launch; options: ResumeOptions }> {
  const given = withAbsolutePaths(settingsOfFlags(flags), process.cwd());
  const place = await findSession(session, given.store);
  const stored = await storedLaunch(place, session);
  const { retry, approve = flags.always ? true : undefined, deny, answer } = flags as ResumeOptions;
  const options = { retry, answer, ...(await resolveDecisions(place, session, { approve, deny })) };
  if (!stored && (await storedSettings(place, session)).dir) {
    throw new BelayError(
      'refused',
      `${session} holds another agent's calls through belay mcp, so there is no run to go on with. ` +
        'The commands diff, undo and log work on it.',
    );
  }
  // A session that the library started can be inspected and replayed without a model. The runtime refuses to continue
  // it.
  if (!stored) return { place, launch: { settings: { model: '' }, asks: false }, options };
  // A resume reads only MCP servers and providers from the settings files, so --trust matters only for those.
  if (flags.trust && (stored.servers?.length || stored.hasProviders)) {
    stored.settings.providers = (
      await loadRunSettings(place.home, { dir: stored.settings.dir }, true)
    ).settings.providers;
  } else if (flags.trust)
    warn('--trust does nothing here: a resumed run keeps its own settings, and reads no belay.json.');
  const settings = { ...mergeSettings(stored.settings, given), model: given.model ?? stored.settings.model };
  return { place, launch: { ...stored, settings, warnings: printedWarnings() }, options };
}
