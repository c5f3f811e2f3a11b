// The lease is the session's row. Every change checks it in the same statement or transaction.
import type { Entry } from '../../core/events.ts';
import type { SqliteConnection } from '../../system/sqlite.ts';
import type { BackendLease } from '../backend.ts';
import { checkAppend } from '../entries.ts';
import { leaseLostError } from '../errors.ts';
import { isLive, type LeaseHolder, parseHolder } from '../holder.ts';
import type { SqliteDatabase } from './database.ts';
import { entriesOfSession } from './schema.ts';

export function liveHolderOf(connection: SqliteConnection, session: string): LeaseHolder | undefined {
  const [row] = connection.run<[string, number]>(
    'SELECT emit(holder, heartbeat_at) FROM sessions WHERE id = arg(0) AND holder NOT NULL',
    session,
  );
  const holder = row && parseHolder(row[0]);
  return holder && isLive(holder, row[1]) ? holder : undefined;
}

export async function acquireSqliteLease(
  database: SqliteDatabase,
  session: string,
  holder: LeaseHolder,
): Promise<BackendLease | undefined> {
  // Asked without the write lock first, since a frozen owner may have that too.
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
    // Only a change makes SQLite wait for the disk.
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
