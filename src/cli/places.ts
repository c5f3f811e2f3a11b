import { defaultHome } from '../api/home.ts';
import { hasSession, type Place } from '../api/sessions.ts';
import { BelayError } from '../core/errors.ts';
import {
  isPostgres,
  isStoreChoice,
  LOCAL_STORES,
  nameOfStore,
  STORE_CHOICES,
  type StoreChoice,
} from '../core/store-choice.ts';
import { belay, repeatInCommands } from './next-steps.ts';

/** The local stores, or the one that `--store` names. */
export function places(only?: unknown): Place[] {
  if (only === undefined) return LOCAL_STORES.map(placeOf);
  if (!isStoreChoice(only)) throw new BelayError('usage', `--store must be ${STORE_CHOICES}.`);
  return [placeOf(only)];
}

/** No command looks in a database unasked, so those that are suggested from here on name it. */
export function placeOf(store: StoreChoice): Place {
  if (isPostgres(store)) repeatInCommands('--store', nameOfStore(store));
  return { home: defaultHome(process.env), store };
}

/** The store that holds a session. `named` is the one that `--store` names. */
export async function placeHolding(session: string, named: unknown): Promise<Place | undefined> {
  const database = places(named).find(({ store }) => isPostgres(store));
  if (database) return (await hasSession(database, session)) ? database : undefined;
  const holders: Place[] = [];
  const faults: unknown[] = [];
  for (const place of places()) {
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

export async function findSession(session: string, named: unknown): Promise<Place> {
  const place = await placeHolding(session, named);
  if (!place) throw new BelayError('usage', `There is no session ${session}. To list them: ${belay('sessions')}`);
  return place;
}
