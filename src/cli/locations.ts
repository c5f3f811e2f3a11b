// Chooses the store that a command works on, and finds the one that holds a session.

import { defaultHome } from '../api/home.ts';
import { hasSession, type StoreLocation } from '../app/sessions.ts';
import { BelayError } from '../core/errors.ts';
import {
  isPostgres,
  isStoreChoice,
  LOCAL_STORES,
  nameOfStore,
  STORE_CHOICES,
  type StoreChoice,
} from '../core/store-choice.ts';
import { belayCommand, repeatInCommands } from './next-steps.ts';

/** The local stores, or the one that `--store` names. */
export function storeLocations(only?: unknown): StoreLocation[] {
  if (only === undefined) return LOCAL_STORES.map(storeLocationOf);
  if (!isStoreChoice(only)) throw new BelayError('usage', `--store must be ${STORE_CHOICES}.`);
  return [storeLocationOf(only)];
}

/** Commands look in a database only when told to, so every command suggested after this call gets `--store`. */
export function storeLocationOf(store: StoreChoice): StoreLocation {
  if (isPostgres(store)) repeatInCommands('--store', nameOfStore(store));
  return { home: defaultHome(process.env), store };
}

/** The store that holds a session. `named` is the one that `--store` names. */
export async function locateSession(session: string, named: unknown): Promise<StoreLocation | undefined> {
  const database = storeLocations(named).find(({ store }) => isPostgres(store));
  if (database) return (await hasSession(database, session)) ? database : undefined;
  const matches: StoreLocation[] = [];
  const errors: unknown[] = [];
  for (const place of storeLocations()) {
    try {
      if (await hasSession(place, session)) matches.push(place);
    } catch (error) {
      // A damaged store is reported only if the session isn't found in the other.
      if (named === undefined || named === place.store) errors.push(error);
    }
  }
  const [first] = matches;
  if (!first && errors.length > 0) throw errors[0];
  if (named === undefined && matches.length > 1) {
    throw new BelayError('usage', `Both stores hold a session ${session}. Choose with --store sqlite or --store file.`);
  }
  const chosen = named === undefined ? first : matches.find(({ store }) => store === named);
  if (first && !chosen) {
    throw new BelayError('usage', `The session ${session} is in the ${first.store} store. Leave out --store.`);
  }
  return chosen;
}

export async function findSession(session: string, named: unknown): Promise<StoreLocation> {
  const place = await locateSession(session, named);
  if (!place)
    throw new BelayError('usage', `There is no session ${session}. To list them: ${belayCommand('sessions')}`);
  return place;
}
