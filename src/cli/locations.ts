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

/** No command looks in a database unasked, so those that are suggested from here on name it. */
export function storeLocationOf(store: StoreChoice): StoreLocation {
  if (isPostgres(store)) repeatInCommands('--store', nameOfStore(store));
  return { home: defaultHome(process.env), store };
}

/** The store that holds a session. `named` is the one that `--store` names. */
export async function locateSession(session: string, named: unknown): Promise<StoreLocation | undefined> {
  const database = storeLocations(named).find(({ store }) => isPostgres(store));
  if (database) return (await hasSession(database, session)) ? database : undefined;
  const holders: StoreLocation[] = [];
  const faults: unknown[] = [];
  for (const place of storeLocations()) {
    try {
      if (await hasSession(place, session)) holders.push(place);
    } catch (error) {
      // Damage to one store shouldn't lock a person out of the other.
      if (named === undefined || named === place.store) faults.push(error);
    }
  }
  const [first] = holders;
  if (!first && faults.length > 0) throw faults[0];
  if (named === undefined && holders.length > 1) {
    throw new BelayError('usage', `Both stores hold a session ${session}. Choose with --store sqlite or --store file.`);
  }
  const chosen = named === undefined ? first : holders.find(({ store }) => store === named);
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
