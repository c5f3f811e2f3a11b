import { continuation } from '../continuation.ts';
import { fleetOf } from '../fleet.ts';
import { buildAgent } from '../launch.ts';
import { follow } from '../progress/follow.ts';
import type { Flags } from '../settings/validate.ts';

export async function resume(flags: Flags, session: string): Promise<number> {
  const { place, launch, options } = await continuation(flags, session);
  const fleet = await fleetOf(flags, place, launch);
  return follow(
    { json: flags.json === true, target: launch.settings.target, isOnWorkers: fleet !== undefined },
    (person, signal) => (fleet ?? buildAgent(place, launch, person)).resume(session, { ...options, signal }),
  );
}
