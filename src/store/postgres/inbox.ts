// The PostgreSQL store's inbox: one row of `belay.notices` for each notice.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Notice } from '../../core/ports/inbox.ts';
import type { SessionHead, Survey } from '../../core/ports/store.ts';
import type { InboxBackend } from '../backend.ts';
import type { PostgresDatabase } from './database.ts';
import { IS_HELD } from './presence.ts';

const POST = `
  INSERT INTO belay.notices (root, topic, notice) VALUES ($1, $2, $3)
  ON CONFLICT (root, topic) DO UPDATE SET notice = $3`;
const WITHDRAW = 'DELETE FROM belay.notices WHERE root = $1 AND topic = $2';
const READ = 'SELECT json_agg(notice::json ORDER BY place) AS notices FROM belay.notices WHERE root = $1';
const READ_MANY = 'SELECT root, notice FROM belay.notices WHERE root = ANY($1) ORDER BY place';

/** One statement, so that the notices and the heads come from one snapshot. */
const SURVEY = `
  SELECT (${READ}) AS notices,
    (SELECT json_agg(json_build_object('session', id, 'lastSeq', last_seq, 'isOwned', ${IS_HELD}))
     FROM belay.sessions s WHERE id = ANY($2)) AS heads`;

interface Row {
  notices: Notice[] | null;
  heads?: SessionHead[] | null;
}

export function postgresInbox(database: PostgresDatabase): InboxBackend {
  return {
    post: async (root, topic, notice) => void (await database.write(POST, root, topic, JSON.stringify(notice))),
    withdraw: async (root, topic) => void (await database.write(WITHDRAW, root, topic)),
    read: (root) => readInBatch(database, root),
  };
}

interface Batch {
  roots: Set<string>;
  rows: Promise<{ root: string; notice: string }[]>;
}

/** For each database, the reads whose query has yet to be sent. */
const batches = new WeakMap<PostgresDatabase, Batch>();

/** Reads that are asked for in the same turn of the event loop, as the polls of all runs are, share one query. */
async function readInBatch(database: PostgresDatabase, root: string): Promise<Notice[]> {
  const batch: Batch = batches.get(database) ?? {
    roots: new Set(),
    rows: nextTurn().then(() => {
      batches.delete(database);
      return database.read(READ_MANY, [...batch.roots]);
    }),
  };
  batches.set(database, batch);
  batch.roots.add(root);
  return (await batch.rows).flatMap((row) => (row.root === root ? (JSON.parse(row.notice) as Notice) : []));
}

export async function surveyTree(
  database: PostgresDatabase,
  root: string,
  sessions: readonly string[],
): Promise<Survey> {
  const [row] = await database.read<Row>(SURVEY, root, sessions);
  return { notices: row?.notices ?? [], heads: row?.heads ?? [] };
}
