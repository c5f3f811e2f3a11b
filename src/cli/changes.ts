import { changeUnit } from '../api/nouns.ts';
import type { StoreLocation } from '../api/sessions.ts';
import { BelayError } from '../core/errors.ts';
import type { TargetSource } from '../core/ports/target.ts';
import { storedSettings, targetOf } from './launch.ts';
import { findSession } from './places.ts';
import { withAbsolutePaths } from './settings/overlay.ts';
import { type Flags, settingsOfFlags } from './settings/validate.ts';

/** What `diff` and `undo` work on: the run's own workspace, from whichever folder they are typed in. */
export async function openRunChanges(
  flags: Flags,
  session: string,
): Promise<{ place: StoreLocation; target: TargetSource; dir: string; unit: string; afterStep?: number }> {
  const given = withAbsolutePaths(settingsOfFlags(flags), process.cwd());
  const place = await findSession(session, given.store);
  const settings = { ...(await storedSettings(place, session)), ...given };
  if (!settings.dir) {
    throw new BelayError('usage', `A program started ${session} through the library. Name its workspace with --dir.`);
  }
  const afterStep = flags.toStep as number | undefined;
  return { place, target: targetOf(settings), dir: settings.dir, unit: changeUnit(settings.target), afterStep };
}
