// Finds the home folder, where Belay keeps its sessions, keys and the user's own settings.

import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

export function defaultHome(env: NodeJS.ProcessEnv): string {
  return env.BELAY_HOME ? resolve(env.BELAY_HOME) : join(homedir(), '.belay');
}

export function homeOf({ home }: { home?: string }): string {
  return home ? resolve(home) : defaultHome(process.env);
}
