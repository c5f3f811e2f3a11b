// The store for many machines. Everything is in one PostgreSQL database, except the full text of long results.

import type { Entry } from '../../core/events.ts';
import { sha256 } from '../../util/hash.ts';
import { SerialQueue } from '../../util/queue.ts';
import { type BackendLease, type ContentStore, parseClaim, type StoreBackend } from '../backend.ts';
import { checkAppend, parseEntries } from '../entries.ts';
import { leaseLostError } from '../errors.ts';
import { type LeaseHolder, parseHolder } from '../holder.ts';
import { PostgresDatabase } from './database.ts';
import { postgresInbox, surveyTree } from './inbox.ts';
import { IS_HELD } from './presence.ts';

/** The first entry always comes along, as it has the format, which must be one that we know. */
const READ = `
  SELECT seq, entry FROM belay.entries
  WHERE session = (SELECT number FROM belay.sessions WHERE id = $1) AND (seq > $2 OR seq = 1) ORDER BY seq`;

const LIVE_HOLDER = `SELECT holder FROM belay.sessions s WHERE id = $1 AND ${IS_HELD}`;
const CLAIM = 'INSERT INTO belay.claims VALUES ($1, $2, $3) ON CONFLICT (key) DO UPDATE SET key = $1 RETURNING claim';
const FREE_CLAIM = 'DELETE FROM belay.claims WHERE key = $1 AND holder = $2 RETURNING key';
/** If it is retried after having committed, it finds its own change, and must not report the key as lost. */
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
    inbox: postgresInbox(database),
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
    survey: (root, sessions) => surveyTree(database, root, sessions),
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

// Blobs and captures as rows, so that every machine has them.

/** Putting a blob again repairs a damaged copy, and doesn't rewrite an intact one. */
const PUT_BLOB = `
  INSERT INTO belay.blobs AS b VALUES ($1, $2, $3) ON CONFLICT (hash)
  DO UPDATE SET put_at_ms = $3, bytes = CASE WHEN b.bytes = $2 THEN b.bytes ELSE $2 END`;

const FREE_BLOBS = 'DELETE FROM belay.blobs WHERE hash = ANY($1) AND put_at_ms < $2 RETURNING length(bytes) AS size';
const PUT_CAPTURE =
  'INSERT INTO belay.captures VALUES ($1, $2, $3) ON CONFLICT (session, run) DO UPDATE SET bytes = $3';
const GET_CAPTURE = 'SELECT bytes FROM belay.captures WHERE session = $1 AND run = $2';

function postgresContentStore(database: PostgresDatabase): ContentStore {
  return {
    place: database.name,
    exists: () => database.exists(),
    async putBlob(bytes) {
      const hash = sha256(bytes);
      await database.write(PUT_BLOB, hash, bytes, Date.now());
      return hash;
    },
    async getBlob(hash) {
      const [row] = await database.read<{ bytes: Buffer }>('SELECT bytes FROM belay.blobs WHERE hash = $1', hash);
      return row && sha256(row.bytes) === hash ? row.bytes : undefined;
    },
    async listBlobs() {
      return new Set((await database.read<{ hash: string }>('SELECT hash FROM belay.blobs')).map(({ hash }) => hash));
    },
    async freeBlobs(hashes, sinceMs) {
      const freed = hashes.size > 0 ? await database.write<{ size: number }>(FREE_BLOBS, [...hashes], sinceMs) : [];
      return { blobs: freed.length, bytes: freed.reduce((sum, { size }) => sum + size, 0) };
    },
    capturePath: (session, run) => `${database.name}#belay.captures/${session}/${run}`,
    async writeCapture(session, run, bytes) {
      await database.write(PUT_CAPTURE, session, run, bytes);
    },
    async readCapture(session, run) {
      const [row] = await database.read<{ bytes: Buffer }>(GET_CAPTURE, session, run);
      return row ?? { problem: 'is missing' };
    },
  };
}

// The lease is the session's row. Every change checks it in the same statement.

const TAKE = `
  INSERT INTO belay.sessions AS s (id, holder, presence) VALUES ($1, $2, $3)
  ON CONFLICT (id) DO UPDATE SET fence = s.fence + 1, holder = $2, presence = $3, taken_at = now()
  WHERE s.holder = $2 OR NOT ${IS_HELD}
  RETURNING fence, last_seq`;

/** Safe to retry: if an earlier try committed and its reply was lost, this matches the row and adds nothing. */
const APPEND = `
  WITH held AS (
    UPDATE belay.sessions SET last_seq = $4 WHERE id = $1 AND holder = $2 AND last_seq IN ($3, $4) RETURNING number
  ), added AS (
    INSERT INTO belay.entries
    SELECT number, $3 + n, entry FROM held, string_to_table($5, chr(10)) WITH ORDINALITY AS given (entry, n)
    ON CONFLICT DO NOTHING
  )
  SELECT FROM held`;

/**
 * APPEND, which also gives the entries their `order`, from $7 or higher. The tree's row stays locked until the commit, so
 * entries become visible in that order. A retry finds its entries there, and returns the order that they have.
 */
const APPEND_IN_TREE = `
  WITH held AS (
    UPDATE belay.sessions SET last_seq = $4 WHERE id = $1 AND holder = $2 AND last_seq IN ($3, $4) RETURNING number
  ), placed AS (
    INSERT INTO belay.trees AS t SELECT $6, $7::integer - 1 + $4 - $3 FROM held
    ON CONFLICT (root) DO UPDATE SET last_order = greatest(t.last_order + $4 - $3, excluded.last_order)
    RETURNING last_order - $4 + $3 AS previous
  ), added AS (
    INSERT INTO belay.entries AS e
    SELECT number, $3 + n, left(entry, -1) || ',"order":' || previous + n || '}'
    FROM held, placed, string_to_table($5, chr(10)) WITH ORDINALITY AS given (entry, n)
    ON CONFLICT (session, seq) DO UPDATE SET entry = e.entry
    RETURNING substring(right(entry, 20) FROM '([0-9]+)}$')::integer AS "order"
  )
  SELECT "order" FROM added ORDER BY 1`;

const RELEASE = 'UPDATE belay.sessions SET holder = NULL WHERE id = $1 AND holder = $2';

const ERASE = `
  WITH gone AS (DELETE FROM belay.sessions WHERE id = $1 AND holder = $2 RETURNING id, number),
    entries AS (DELETE FROM belay.entries USING gone WHERE session = gone.number),
    trees AS (DELETE FROM belay.trees USING gone WHERE root = gone.id),
    captures AS (DELETE FROM belay.captures USING gone WHERE session = gone.id)
  DELETE FROM belay.notices USING gone WHERE root = gone.id`;

async function acquirePostgresLease(
  database: PostgresDatabase,
  session: string,
  holder: LeaseHolder,
): Promise<BackendLease | undefined> {
  const { presence } = database;
  const holderJson = JSON.stringify(holder);
  const run = <Row>(sql: string, ...values: unknown[]): Promise<Row[]> =>
    database.write(sql, session, holderJson, ...values);
  const releaseLater = (error: unknown): never => {
    presence.unreleased.add(holderJson);
    throw error;
  };

  await database.patiently(() => presence.announce());
  const [taken] = await run<{ fence: number; last_seq: number }>(TAKE, presence.key).catch(releaseLater);
  if (!taken) return undefined;
  let lastSeq = taken.last_seq;
  let isInDoubt = false;
  const writes = new SerialQueue();

  async function inOrder(work: () => Promise<unknown>): Promise<void> {
    await writes.run(work);
  }

  async function append<Row>(sql: string, entries: readonly Entry[], ...more: unknown[]): Promise<Row[]> {
    // After an append whose outcome is unknown, a different one could be mistaken for its retry.
    if (isInDoubt) throw leaseLostError(session);
    checkAppend(session, entries, lastSeq);
    isInDoubt = true;
    const lines = entries.map((entry) => JSON.stringify(entry)).join('\n');
    const rows = await run<Row>(sql, lastSeq, lastSeq + entries.length, lines, ...more);
    if (rows.length === 0) throw leaseLostError(session);
    isInDoubt = false;
    lastSeq += entries.length;
    return rows;
  }

  async function appendInTree(root: string, entries: readonly Entry[]): Promise<Entry[]> {
    const unplaced = entries.map(({ order: _, ...entry }) => entry);
    const lowest = entries[0]?.order ?? lastSeq + 1;
    const rows = await append<{ order: number }>(APPEND_IN_TREE, unplaced, root, lowest);
    return unplaced.map((entry, n) => ({ ...entry, ...rows[n] }));
  }

  return {
    fence: taken.fence,
    // Always synced: the server can crash while this process lives on, and must not forget what it has confirmed.
    append: (entries) => inOrder(() => append(APPEND, entries)),
    appendInTree: (root, entries) => writes.run(() => appendInTree(root, entries)),
    release: () => inOrder(() => run(RELEASE).catch(releaseLater)),
    erase: () => inOrder(() => run(ERASE)),
  };
}
