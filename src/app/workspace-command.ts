// Runs one of the user's commands in a workspace when no run is going on, with the environment that a run would give it.

import { openWithoutModel, type StoreLocation, withInvocation } from '../api/services.ts';
import type { Command, CommandResult } from '../core/ports/process.ts';
import { secretsOfProviders } from '../models/custom-providers.ts';
import { permissionsOf, targetOf } from './launch.ts';
import type { Settings } from './settings/validate.ts';

/** A `check` runs in the sandbox wherever the run's `verify` would. Its processes carry `marker`. */
export function runInWorkspace(
  place: StoreLocation,
  settings: Settings,
  kind: 'command' | 'check',
  { marker, ...command }: Omit<Command, 'signal' | 'processes'> & { marker: string },
  { warn, signal = new AbortController().signal }: { warn(message: string): void; signal?: AbortSignal },
): Promise<CommandResult> {
  const { allow, allowHost } = permissionsOf(place.home, settings);
  const secrets = secretsOfProviders(settings.providers, process.env);
  const opening = openWithoutModel(
    { ...place, secrets },
    { target: targetOf({ ...settings, allowHost }), allow },
    warn,
  );
  return withInvocation(opening, async (invocation) => {
    const { target } = await invocation.sharedResources();
    const run = (kind === 'check' && target?.runCheck) || target?.runCommand;
    if (!run) throw new Error('The workspace was not opened.');
    return run({ ...command, signal, processes: { marker, started: async () => {} } });
  });
}
