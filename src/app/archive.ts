// The chosen store and the local ones, held open by a face that looks at them again and again.
import type { Entry } from '../core/events.ts';
import type { Store } from '../core/ports/store.ts';
import { LOCAL_STORES } from '../core/store-choice.ts';
import { SessionFollower } from '../session/follower.ts';
import { checkSessionId } from '../session/read-tree.ts';
import { openStore } from '../store/open.ts';
import { type ListedTree, readStoredTree, type SessionRow, type StoreLocation } from './sessions.ts';

/** A session that exists, be it a root or a subagent. */
export interface StoredSession {
  place: StoreLocation;
  session: string;
  root: string;
  entries(afterSeq?: number): Promise<Entry[]>;
  follow(): SessionFollower;
}

export interface SessionReader {
  /** The store of new sessions. */
  readonly store: Store;
  find(session: string): Promise<StoredSession | undefined>;
  /** The roots of all stores, newest first. Reads again only those that have changed. */
  list(): Promise<SessionRow[]>;
  blob(hash: string): Promise<Uint8Array | undefined>;
  close(): Promise<void>;
}

interface Shelf {
  place: StoreLocation;
  store: Store;
  trees: Map<string, ListedTree | undefined>;
}

export async function openSessionReader({ home, store: preferred }: StoreLocation): Promise<SessionReader> {
  const open = async (store: StoreLocation['store']): Promise<Shelf> => ({
    place: { home, store },
    store: await openStore(store, home),
    trees: new Map(),
  });
  const own = await open(preferred);
  const others = LOCAL_STORES.filter((store) => store !== preferred);
  const directories = [own, ...(await Promise.all(others.map(open)))];
  // Damage to one store shouldn't lock a person out of another.
  const sessionsOn = (directory: Shelf): Promise<string[]> =>
    directory === own ? directory.store.sessions() : directory.store.sessions().catch(() => []);

  return {
    store: own.store,
    async find(session) {
      checkSessionId(session);
      for (const directory of directories)
        if ((await sessionsOn(directory)).includes(session)) return foundOn(directory, session);
      return undefined;
    },
    async list() {
      const rows = await Promise.all(
        directories.map(async (directory) => rowsOn(directory, await sessionsOn(directory))),
      );
      return rows.flat().sort((a, b) => b.updatedAt - a.updatedAt);
    },
    blob: async (hash) => (await Promise.all(directories.map(({ store }) => store.blobs.get(hash)))).find(Boolean),
    close: async () => void (await Promise.all(directories.map(({ store }) => store.close()))),
  };
}

async function foundOn({ place, store }: Shelf, session: string): Promise<StoredSession> {
  const entries = async (afterSeq = 0): Promise<Entry[]> => (await store.read(session, afterSeq)).entries;
  // Only a subagent's id ends like this, so most journals needn't be read to learn that they are roots.
  const [first] = /-[\da-f]{12}$/.test(session) ? await entries() : [];
  const root = (first?.type === 'session_started' && first.lineage?.root) || session;
  return { place, session, root, entries, follow: () => new SessionFollower(store, root) };
}

async function rowsOn(directory: Shelf, sessions: readonly string[]): Promise<SessionRow[]> {
  const { store, trees: known } = directory;
  const trees: Shelf['trees'] = new Map();
  for (const session of sessions) {
    const tree = known.get(session);
    const stands = known.has(session) && (!tree || (await isUnchanged(store, tree).catch(() => false)));
    trees.set(session, stands ? tree : await readStoredTree(store, session));
  }
  directory.trees = trees;
  return [...trees.values()].flatMap((tree) => tree?.row ?? []);
}

async function isUnchanged(store: Store, { row, members }: ListedTree): Promise<boolean> {
  if (members.size === 0 || (row.state === 'running') !== Boolean(await store.owner(row.session))) return false;
  for (const [session, seq] of members) if ((await store.read(session, seq)).entries.length > 0) return false;
  return true;
}
