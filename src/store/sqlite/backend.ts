// The default store: journals, leases and claims in one SQLite database.

import { join } from 'node:path';
import type { Entry } from '../../core/events.ts';
import type { Claim, JournalHead } from '../../core/ports/store.ts';
import type { SqliteConnection } from '../../system/sqlite.ts';
import { type BackendLease, parseClaim, type StoreBackend } from '../backend.ts';
import { checkAppend, parseEntries } from '../entries.ts';
import { leaseLostError } from '../errors.ts';
import { isLive, type LeaseHolder, parseHolder } from '../holder.ts';
import { entriesOfSession, SqliteDatabase } from './database.ts';

/** Rows are fetched in pages, each as one buffer, which takes half as long as fetching them one by one. */
const PAGE_ROWS = 500;

export function createBackend(root: string): StoreBackend {
  const database = new SqliteDatabase(join(root, 'belay.db'));

  function sessions(connection: SqliteConnection): string[] {
    const sql = `SELECT emit(id) FROM sessions WHERE EXISTS (SELECT 1 FROM entries WHERE ${entriesOfSession()})`;
    return connection.run<[string]>(sql).flat();
  }

  function linesOf(
    connection: SqliteConnection,
    session: string,
    afterSeq: number,
    rows: number,
  ): Uint8Array | undefined {
    return (
      connection.run<[Uint8Array | null]>(
        `SELECT emit(CAST(group_concat(entry, char(10)) AS BLOB)) FROM (
         SELECT entry FROM sessions, entries WHERE id = arg(0) AND ${entriesOfSession('arg(1)')}
         ORDER BY place LIMIT ${rows})`,
        session,
        afterSeq,
      )[0]?.[0] ?? undefined
    );
  }

  function page(connection: SqliteConnection, session: string, afterSeq: number, rows: number): Entry[] {
    const lines = linesOf(connection, session, afterSeq, rows);
    if (!lines) return [];
    const source = { journal: `The journal of session ${session} in ${database.path}`, unit: 'entry' } as const;
    return parseEntries(Buffer.from(lines.buffer, lines.byteOffset, lines.length), afterSeq, source);
  }

  function entriesAfter(connection: SqliteConnection, session: string, afterSeq: number, enough: number): Entry[] {
    // The first entry has the format, which must be one that we know.
    if (afterSeq > 0) page(connection, session, 0, 1);
    const entries: Entry[] = [];
    for (;;) {
      const next = page(connection, session, afterSeq + entries.length, PAGE_ROWS);
      entries.push(...next);
      if (next.length < PAGE_ROWS || entries.length >= enough) return entries;
    }
  }

  function standingClaim(connection: SqliteConnection, key: string): Claim | undefined {
    const [row] = connection.run<[string]>('SELECT emit(claim) FROM claims WHERE key = arg(0)', key);
    return row && parseClaim(row[0], `${key} in ${database.path}`);
  }

  function setClaim(connection: SqliteConnection, key: string, claim: Claim | undefined): void {
    if (claim) connection.run('REPLACE INTO claims VALUES (arg(0), arg(1))', key, JSON.stringify(claim));
    else connection.run('DELETE FROM claims WHERE key = arg(0)', key);
  }

  function durably<T>(work: (connection: SqliteConnection) => T): Promise<T> {
    return database.write({ sync: true }, (connection) => connection.transaction(() => work(connection)));
  }

  return {
    sessions: async () => (await database.read(sessions)) ?? [],
    catalogue: {
      heads: async (only) => (await database.read((connection) => headsOf(connection, only))) ?? [],
      size: async () => (await database.read((connection) => connection.run<[number]>(SIZE)[0]?.[0])) ?? 0,
    },
    async read(session, afterSeq, enough = Number.POSITIVE_INFINITY) {
      const entries = await database.read((connection) => entriesAfter(connection, session, afterSeq, enough));
      // SQLite drops an unfinished transaction by itself.
      return { entries: entries ?? [], tornBytes: 0 };
    },
    async scan(session, seq, visit) {
      for (let afterSeq = 0; afterSeq < seq; afterSeq += PAGE_ROWS) {
        const rows = Math.min(PAGE_ROWS, seq - afterSeq);
        const lines = await database.read((connection) => linesOf(connection, session, afterSeq, rows));
        if (!lines) return;
        visit(lines);
      }
    },
    async salvage(session, visit) {
      for (let afterSeq = 0; ; afterSeq += PAGE_ROWS) {
        const lines = await database.read((connection) => linesOf(connection, session, afterSeq, PAGE_ROWS));
        if (!lines) return;
        visit(lines);
      }
    },
    liveHolder: (session) => database.read((connection) => liveHolderOf(connection, session)),
    acquire: (session, holder) => acquireSqliteLease(database, session, holder),
    claim: (key, claim) =>
      durably((connection) => {
        const standing = standingClaim(connection, key);
        if (!standing) setClaim(connection, key, claim);
        return standing ?? claim;
      }),
    updateClaim: (key, holder, claim) =>
      durably((connection) => {
        const isHeld = standingClaim(connection, key)?.holder === holder;
        if (isHeld) setClaim(connection, key, claim);
        return isHeld;
      }),
    async vacuum() {
      if (await database.read(() => true)) await database.scrub();
    },
    emptyLog: () => database.emptyLog(),
    close: () => database.close(),
  };
}

const SIZE = 'SELECT emit(max(number)) FROM sessions';

/** Every append needs a lease, and taking one raises the fence and sets the time. The rows come as one JSON text. */
function headsOf(connection: SqliteConnection, only: readonly string[] | undefined): JournalHead[] {
  const lastSeq = `(SELECT max(place) FROM entries WHERE ${entriesOfSession()}) - (number << 32)`;
  const sql = `SELECT emit(json_group_array(json_array(id, fence, heartbeat_at, holder, ${lastSeq}))) FROM sessions
               ${only ? 'WHERE id IN (SELECT value FROM json_each(arg(0)))' : ''}`;
  const json = connection.run<[string]>(sql, JSON.stringify(only ?? []))[0]?.[0] ?? '[]';
  const rows: [string, number, number, string | null, number | null][] = JSON.parse(json);
  return rows.flatMap(([session, fence, heartbeatAt, holderJson, lastSeq]) => {
    if (lastSeq === null) return [];
    const holder = holderJson === null ? undefined : parseHolder(holderJson);
    const isOwned = holder !== undefined && isLive(holder, heartbeatAt);
    return { session, lastSeq, isOwned, version: `${fence} ${heartbeatAt} ${lastSeq}` };
  });
}

// The lease is the session's row. Every change checks it in the same statement or transaction.

function liveHolderOf(connection: SqliteConnection, session: string): LeaseHolder | undefined {
  const [row] = connection.run<[string, number]>(
    'SELECT emit(holder, heartbeat_at) FROM sessions WHERE id = arg(0) AND holder NOT NULL',
    session,
  );
  const holder = row && parseHolder(row[0]);
  return holder && isLive(holder, row[1]) ? holder : undefined;
}

async function acquireSqliteLease(
  database: SqliteDatabase,
  session: string,
  holder: LeaseHolder,
): Promise<BackendLease | undefined> {
  // Checked without the write lock first, because a suspended owner may be holding that lock.
  if (await database.read((connection) => liveHolderOf(connection, session))) return undefined;
  const holderJson = JSON.stringify(holder);
  const taken = await database.write({ sync: false }, (connection) =>
    connection.transaction(() => {
      if (liveHolderOf(connection, session)) return undefined;
      return connection.run<[number, number, number | null]>(
        `INSERT INTO sessions (id, fence, holder, heartbeat_at) VALUES (arg(0), 1, arg(1), arg(2))
         ON CONFLICT (id) DO UPDATE SET fence = fence + 1, holder = arg(1), heartbeat_at = arg(2);
         SELECT emit(number, fence, (SELECT max(place) FROM entries WHERE ${entriesOfSession()}) - (number << 32))
         FROM sessions WHERE id = arg(0)`,
        session,
        holderJson,
        Date.now(),
      )[0];
    }),
  );
  if (!taken) return undefined;
  const [number, fence] = taken;
  const ifHeld = `WHERE number = ${number} AND holder = arg(0)`;
  let lastSeq = taken[2] ?? 0;

  function insert(connection: SqliteConnection, entry: Entry): void {
    const sql = `INSERT INTO entries SELECT (number << 32) + ${entry.seq}, arg(1) FROM sessions ${ifHeld};
                 SELECT emit() WHERE changes()`;
    if (connection.run(sql, holderJson, JSON.stringify(entry)).length === 0) throw leaseLostError(session);
  }

  function append(connection: SqliteConnection, entries: readonly Entry[]): void {
    checkAppend(session, entries, lastSeq);
    const insertAll = (): void => {
      for (const entry of entries) insert(connection, entry);
    };
    if (entries.length > 1) connection.transaction(insertAll);
    else if (entries.length === 1) insertAll();
    // SQLite syncs only a transaction that changes something.
    else heartbeat(connection);
    lastSeq += entries.length;
  }

  function heartbeat(connection: SqliteConnection): void {
    const sql = `UPDATE sessions SET heartbeat_at = max(arg(1), heartbeat_at + 1) ${ifHeld} RETURNING emit()`;
    if (connection.run(sql, holderJson, Date.now()).length === 0) throw leaseLostError(session);
  }

  function release(connection: SqliteConnection): void {
    connection.run(`UPDATE sessions SET holder = NULL ${ifHeld}`, holderJson);
  }

  function erase(connection: SqliteConnection): void {
    const places = `SELECT place FROM sessions, entries ${ifHeld} AND ${entriesOfSession()}`;
    const sql = `DELETE FROM entries WHERE place IN (${places}); DELETE FROM sessions ${ifHeld}`;
    connection.transaction(() => connection.run(sql, holderJson));
  }

  return {
    fence,
    append: (entries, sync) => database.write({ sync }, (connection) => append(connection, entries)),
    heartbeat: () => database.write({ sync: false }, heartbeat),
    release: () => database.write({ sync: false }, release),
    erase: () => database.write({ sync: true }, erase),
  };
}
