// The one command that a session calls for next, for the list of sessions and for notifications.

import type { Inspection } from '../core/run-events.ts';
import { isPostgres, nameOfStore, type StoreChoice } from '../core/store-choice.ts';

export interface Standing {
  session: string;
  state: Inspection['state'];
  asks: boolean;
  hasChanges: boolean;
}

export function nextCommand(store: StoreChoice, standing: Standing): string {
  const { session } = standing;
  const [command, ...own] = wordsFor(standing);
  const flags = isPostgres(store) ? [...own, '--store', `'${nameOfStore(store).replaceAll("'", '%27')}'`] : own;
  const rest = session.startsWith('-') ? [...flags, '--', session] : [session, ...flags];
  return [process.env.BELAY_COMMAND ?? 'belay', command, ...rest].join(' ');
}

/** `attach` also prints the answer of a run that has completed. */
function wordsFor({ state, asks, hasChanges }: Standing): string[] {
  if (state === 'running' || asks) return ['attach'];
  if (state === 'completed') return [hasChanges ? 'diff' : 'attach'];
  return state === 'failed' ? ['resume', '--retry'] : ['resume'];
}
