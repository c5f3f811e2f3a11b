// Hands a command's run to Temporal workers.

import { buildAgent, type Launch } from '../app/launch.ts';
import type { StoreLocation } from '../app/sessions.ts';
import type { Flags } from '../app/settings/validate.ts';
import { BelayError } from '../core/errors.ts';
import type { Fleet } from '../fleet/client.ts';
import { repeatInCommands } from './next-steps.ts';

const FLEET_COMMANDS = ['run', 'resume', 'inspect'];

/** An agent that runs on workers, or undefined without `--temporal`. It never prompts: the run pauses instead. */
export async function connectFleet(flags: Flags, place: StoreLocation, launch: Launch): Promise<Fleet | undefined> {
  const { temporal: address, taskQueue } = flags as { temporal?: string; taskQueue?: string };
  if (address === undefined) {
    if (taskQueue !== undefined) throw new BelayError('usage', '--task-queue needs --temporal.');
    return undefined;
  }
  repeatInCommands('--temporal', address, FLEET_COMMANDS);
  if (taskQueue !== undefined) repeatInCommands('--task-queue', taskQueue, FLEET_COMMANDS);
  return (await import('../fleet/client.ts')).connect(buildAgent(place, launch), { address, taskQueue });
}
