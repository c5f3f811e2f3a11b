// Finds the home folder, where Belay keeps its sessions, keys and the user's own settings.

import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

export function defaultHome(env: NodeJS.ProcessEnv): string {
  return env.BELAY_HOME ? resolve(env.BELAY_HOME) : join(homedir(), '.belay');
}

/** A model that stands in for a real one brings a home of its own, to keep its sessions out of the user's. */
export interface ModelWithHome {
  defaultHome?(): string | undefined;
}

export function homeOf({ home, model }: { home?: string; model?: unknown }): string {
  return home ? resolve(home) : ((model as ModelWithHome | undefined)?.defaultHome?.() ?? defaultHome(process.env));
}
