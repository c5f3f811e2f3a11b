import { buildAgent } from '../../app/launch.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { prepareResume } from '../continuation.ts';
import { connectFleet } from '../fleet.ts';
import { followRun } from '../progress/view.ts';

export async function resume(flags: Flags, session: string): Promise<number> {
  const { place, launch, options } = await prepareResume(flags, session);
  const fleet = await connectFleet(flags, place, launch);
  return followRun(
    { json: flags.json === true, target: launch.settings.target, isOnWorkers: fleet !== undefined },
    (prompter, signal) => (fleet ?? buildAgent(place, launch, prompter)).resume(session, { ...options, signal }),
  );
}
