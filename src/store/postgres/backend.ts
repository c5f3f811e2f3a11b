// The store for many machines: all but the whole of cut results is in one PostgreSQL database.
import type { Entry } from '../../core/events.ts';
import type { StoreBackend } from '../backend.ts';
import { parseClaim } from '../claim.ts';
import { parseEntries } from '../entries.ts';
import { parseHolder } from '../holder.ts';
import { postgresContentStore } from './contents.ts';
import { PostgresDatabase } from './database.ts';
import { IS_HELD } from './presence.ts';
import { acquirePostgresLease } from './tenure.ts';

/** The first entry always comes along, as it has the format, which must be one that we know. */
const READ = `
  SELECT seq, entry FROM belay.entries
  WHERE session = (SELECT number FROM belay.sessions WHERE id = $1) AND (seq > $2 OR seq = 1) ORDER BY seq`;

const LIVE_HOLDER = `SELECT holder FROM belay.sessions s WHERE id = $1 AND ${IS_HELD}`;
const CLAIM = 'INSERT INTO belay.claims VALUES ($1, $2, $3) ON CONFLICT (key) DO UPDATE SET key = $1 RETURNING claim';
const FREE_CLAIM = 'DELETE FROM belay.claims WHERE key = $1 AND holder = $2 RETURNING key';
/** Sent a second time, it finds its own work, and must not report the key as lost. */
const REPLACE_CLAIM = `
  UPDATE belay.claims SET holder = $3, claim = $4 WHERE key = $1 AND (holder = $2 OR claim = $4) RETURNING key`;

export async function createPostgresBackend(url: string): Promise<StoreBackend> {
  const database = await PostgresDatabase.use(url);

  async function read(session: string, afterSeq: number): Promise<Entry[]> {
    const rows = await database.read<{ seq: number; entry: string }>(READ, session, afterSeq);
    const source = { journal: `The journal of session ${session} in ${database.name}`, unit: 'entry' } as const;
    const parse = (some: typeof rows, after: number): Entry[] =>
      parseEntries(Buffer.concat(some.map(({ entry }) => Buffer.from(`${entry}\n`))), after, source);
    if (afterSeq > 0) parse(rows.splice(0, 1), 0);
    return parse(rows, afterSeq);
  }

  return {
    contents: postgresContentStore(database),
    async sessions() {
      const rows = await database.read<{ id: string }>('SELECT id FROM belay.sessions WHERE last_seq > 0');
      return rows.map(({ id }) => id);
    },
    read: async (session, afterSeq) => ({ entries: await read(session, afterSeq), tornBytes: 0 }),
    async liveHolder(session) {
      const [row] = await database.read<{ holder: string }>(LIVE_HOLDER, session);
      return row && parseHolder(row.holder);
    },
    acquire: (session, holder) => acquirePostgresLease(database, session, holder),
    async recall(root) {
      await database.write('DELETE FROM belay.notices WHERE root = $1', root);
    },
    async claim(key, claim) {
      const [row] = await database.write<{ claim: string }>(CLAIM, key, claim.holder, JSON.stringify(claim));
      return parseClaim(row?.claim ?? '', `${key} in ${database.name}`);
    },
    async updateClaim(key, holder, claim) {
      const changed = claim
        ? await database.write(REPLACE_CLAIM, key, holder, claim.holder, JSON.stringify(claim))
        : await database.write(FREE_CLAIM, key, holder);
      return changed.length > 0;
    },
    close: () => database.close(),
  };
}
