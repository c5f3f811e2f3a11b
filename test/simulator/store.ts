// A real store, wrapped so that its process may crash at any write.

import { join } from 'node:path';
import { BelayError } from '../../src/core/errors.ts';
import type { Entry } from '../../src/core/events.ts';
import type { Notice } from '../../src/core/ports/inbox.ts';
import type { Lease, Store } from '../../src/core/ports/store.ts';
import { createBackend as fileBackend } from '../../src/store/file/backend.ts';
import { createBackend as sqliteBackend } from '../../src/store/sqlite/backend.ts';
import { createStore } from '../../src/store/store.ts';
import { noteRewrites } from './invariants/growth.ts';
import type { Process } from './process.ts';
import type { Universe } from './universe.ts';

/** Not through `openStore`, which loads its code on demand: that takes real time, and the clock wouldn't wait. */
export function realStore(universe: Universe): Store {
  const { home, scenario, options } = universe;
  if (options.openStore) return options.openStore(universe);
  const root = join(home, scenario.store);
  return createStore(root, scenario.store === 'sqlite' ? sqliteBackend(root) : fileBackend(root));
}

export interface CrashableStore extends Store {
  /**
   * Does what the operating system does for a dead process: frees its leases, and keeps some or all unsynced writes.
   */
  crash(powerCut: boolean): Promise<void>;
}

export function crashableStore(process: Process): CrashableStore {
  const { universe } = process;
  const real = realStore(universe);
  const { clock, random, scenario } = universe;
  /** Where the power may fail, an append that wasn't synced waits here, as it would in the page cache. */
  const unsynced = new Map<Lease, (readonly Entry[])[]>();
  let inFlight: Promise<unknown> = Promise.resolve();

  async function write<T>(what: string, action: () => Promise<T>): Promise<T> {
    if (universe.injects('slowStore')) await clock.sleep(random.between(0, 30));
    return process.act(what, () => {
      if (!universe.injects('fullDisk')) {
        const writing = action();
        inFlight = Promise.allSettled([inFlight, writing]);
        return writing;
      }
      process.trace(`FULL DISK at ${what}`);
      universe.count('full disk');
      process.hasMetFault = true;
      throw new BelayError('store', 'The disk is full.');
    });
  }

  async function flush(lease: Lease, sync: boolean): Promise<void> {
    const entries = unsynced.get(lease)?.splice(0).flat() ?? [];
    if (entries.length > 0) await lease.append(entries, sync);
  }

  function crashableLease(session: string, lease: Lease): Lease {
    unsynced.set(lease, []);
    return {
      fence: lease.fence,
      append: (entries, sync) =>
        write(entries[0]?.type ?? 'an empty append', async () => {
          for (const entry of entries) process.trace(`${session} ${JSON.stringify({ ...entry, at: undefined })}`);
          process.appends.push({ session, entries });
          noteRewrites(universe, session, entries);
          unsynced.get(lease)?.push(entries);
          if (sync || scenario.odds.powerCut === 0) await flush(lease, sync);
        }),
      release: () => process.ifAlive(() => flush(lease, false)).then(() => process.ifAlive(lease.release)),
    };
  }

  /** Sets no timer while nothing waits for the run, so that the clock can still tell a run that hangs. */
  async function watch(root: string, listener: (notices: Notice[]) => void, signal: AbortSignal): Promise<void> {
    for (;;) {
      await clock.sleep(500, signal);
      const posted = new Promise<void>((wake) => universe.inboxWatchers.push(wake));
      const notices = await process.ifAlive(() => real.inbox.read(root));
      if (notices.every(({ kind }) => kind === 'outgoing')) await posted;
      else if (!signal.aborted) await process.ifAlive(() => listener(notices));
    }
  }

  return {
    ...real,
    blobs: {
      put: (bytes) => write('a blob', () => real.blobs.put(bytes)),
      get: (hash) => process.ifAlive(() => real.blobs.get(hash)),
    },
    inbox: {
      post: (root, notice) =>
        write(`posting ${notice.kind === 'outgoing' ? 'a notification' : `a ${notice.kind}`}`, async () => {
          process.trace(`inbox of ${root} ${JSON.stringify(notice)}`);
          await real.inbox.post(root, notice);
          for (const wake of universe.inboxWatchers.splice(0)) wake();
        }),
      withdraw: (root, notice) => write(`withdrawing a ${notice.kind}`, () => real.inbox.withdraw(root, notice)),
      read: (root) => process.ifAlive(() => real.inbox.read(root)),
      watch: (root, listener, signal) => void watch(root, listener, signal).catch(() => {}),
    },
    read: (session, afterSeq) => process.ifAlive(() => real.read(session, afterSeq)),
    owner: (session) => process.ifAlive(() => real.owner(session)),
    async acquire(session) {
      const lease = await write('a lease', () => real.acquire(session));
      return lease && crashableLease(session, lease);
    },
    writeCapture: (session, run, bytes) => write('a capture', () => real.writeCapture(session, run, bytes)),
    claim: (key, claim) => write('a claim', () => real.claim(key, claim)),
    updateClaim: (key, holder, claim) =>
      write('the update of a claim', async () => {
        const isUpdated = await real.updateClaim(key, holder, claim);
        if (!isUpdated) return false;
        process.trace(`claim ${key} ${JSON.stringify(claim)}`);
        universe.check(claim?.result || !universe.settledKeys.has(key), `The stored result of ${key} was lost.`);
        if (claim?.result) universe.settledKeys.add(key);
        return true;
      }),
    async crash(powerCut) {
      await inFlight;
      for (const [lease, appends] of unsynced) {
        if (powerCut && appends.splice(random.between(0, appends.length)).length > 0) universe.count('lost writes');
        await flush(lease, false);
      }
      await real.close();
    },
  };
}
