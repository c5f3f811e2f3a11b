// The simulator's seeds, with PostgreSQL as their store.
import { expect, inject, test } from 'vitest';
import type { Store } from '../../src/core/ports/store.ts';
import { createPostgresBackend } from '../../src/store/postgres/backend.ts';
import { createStore } from '../../src/store/store.ts';
import { simulate } from '../simulator/simulate.ts';
import type { Universe } from '../simulator/universe.ts';
import { newDatabase, sql } from './servers.ts';

const SEEDS = 25;
const AT_ONCE = ['capturePath', 'outputPath', 'sessionOfOutput', 'watch'];

test(`holds every invariant of the simulator through ${SEEDS} seeds`, async () => {
  const url = await newDatabase(inject('postgres'));
  const backend = await createPostgresBackend(url);
  let queue: Promise<unknown> = Promise.resolve();

  /** One call at a time while the virtual clock waits, so that a seed plays the same way each time. */
  function openStore({ home, clock }: Universe): Store {
    function paced<T extends object>(port: T): T {
      const members = Object.entries(port).map(([name, member]) => {
        if (typeof member !== 'function' || AT_ONCE.includes(name)) return [name, member];
        const call = (...args: unknown[]) => {
          const result = clock.hold(queue.then(() => member(...args)));
          queue = Promise.allSettled([result]);
          return name === 'acquire' ? result.then((lease) => lease && paced(lease)) : result;
        };
        return [name, call];
      });
      return Object.fromEntries(members);
    }
    const store = createStore(home, { ...backend, close: undefined });
    return paced({ ...store, blobs: paced(store.blobs), inbox: paced(store.inbox) });
  }

  let crashes = 0;
  try {
    for (let seed = 1; seed <= SEEDS; seed++) {
      crashes += (await simulate(seed, { openStore })).crashes;
      expect(await sql(url, 'DELETE FROM belay.sessions RETURNING id')).not.toEqual([]);
      await sql(url, 'DELETE FROM belay.claims');
      await sql(url, 'DELETE FROM belay.notices');
    }
  } finally {
    await backend.close?.();
  }
  expect(crashes).toBeGreaterThan(SEEDS);
});
