// Reads sessions from the chosen store and the local ones, and keeps them open for a server's repeated requests.
import type { Entry } from '../core/events.ts';
import type { Notice } from '../core/ports/inbox.ts';
import type { Store } from '../core/ports/store.ts';
import { LOCAL_STORES } from '../core/store-choice.ts';
import { SessionFollower } from '../session/follower.ts';
import { checkSessionId } from '../session/read-tree.ts';
import { openStore } from '../store/open.ts';
import { SessionList, type SessionRow } from './session-list.ts';
import type { StoreLocation } from './sessions.ts';

/** A stored session, which may be a subagent's. `root` is the top session of its tree. */
export interface StoredSession {
  place: StoreLocation;
  session: string;
  root: string;
  entries(afterSeq?: number): Promise<Entry[]>;
  follow(): SessionFollower;
  /** What waits in the tree's inbox. */
  notices(): Promise<Notice[]>;
}

export interface SessionReader {
  /** The store of new sessions. */
  readonly store: Store;
  find(session: string): Promise<StoredSession | undefined>;
  /** The top-level sessions of all stores, newest first. Only those that have changed are read again. */
  list(): Promise<SessionRow[]>;
  blob(hash: string): Promise<Uint8Array | undefined>;
  close(): Promise<void>;
}

interface OpenStore {
  place: StoreLocation;
  store: Store;
  list: SessionList;
}

export async function openSessionReader({ home, store: preferred }: StoreLocation): Promise<SessionReader> {
  async function open(choice: StoreLocation['store']): Promise<OpenStore> {
    const [place, store] = [{ home, store: choice }, await openStore(choice, home)];
    return { place, store, list: new SessionList(place, store) };
  }
  const chosen = await open(preferred);
  const others = LOCAL_STORES.filter((store) => store !== preferred);
  const sources = [chosen, ...(await Promise.all(others.map(open)))];
  // A damaged secondary store counts as empty, so that the chosen one can still be used.
  const sessionsIn = (source: OpenStore): Promise<string[]> =>
    source === chosen ? source.store.sessions() : source.store.sessions().catch(() => []);

  return {
    store: chosen.store,
    async find(session) {
      checkSessionId(session);
      for (const source of sources)
        if ((await sessionsIn(source)).includes(session)) return storedSession(source, session);
      return undefined;
    },
    async list() {
      const rows = await Promise.all(
        sources.map((source) => (source === chosen ? source.list.rows() : source.list.rows().catch(() => []))),
      );
      return rows.flat().sort((a, b) => b.updatedAt - a.updatedAt);
    },
    blob: async (hash) => (await Promise.all(sources.map(({ store }) => store.blobs.get(hash)))).find(Boolean),
    close: async () => void (await Promise.all(sources.map(({ store }) => store.close()))),
  };
}

async function storedSession({ place, store }: OpenStore, session: string): Promise<StoredSession> {
  const entries = async (afterSeq = 0): Promise<Entry[]> => (await store.read(session, afterSeq)).entries;
  // Only a subagent's id ends like this, so most journals needn't be read to learn that they are roots.
  const [first] = /-[\da-f]{12}$/.test(session) ? await entries() : [];
  const root = (first?.type === 'session_started' && first.lineage?.root) || session;
  const notices = (): Promise<Notice[]> => store.inbox.read(root);
  return { place, session, root, entries, notices, follow: () => new SessionFollower(store, root) };
}
