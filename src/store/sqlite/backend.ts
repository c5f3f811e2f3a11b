// The default store: journals, leases and claims in one SQLite database.
import { join } from 'node:path';
import type { Entry } from '../../core/events.ts';
import type { Claim } from '../../core/ports/store.ts';
import type { SqliteConnection } from '../../system/sqlite.ts';
import type { StoreBackend } from '../backend.ts';
import { parseClaim } from '../claim.ts';
import { parseEntries } from '../entries.ts';
import { SqliteDatabase } from './database.ts';
import { entriesOfSession } from './schema.ts';
import { acquireSqliteLease, liveHolderOf } from './tenure.ts';

/** Rows cross from SQLite many at a time, as one buffer, which takes half as long as one by one. */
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
    async read(session, afterSeq, enough = Number.POSITIVE_INFINITY) {
      const entries = await database.read((connection) => entriesAfter(connection, session, afterSeq, enough));
      // SQLite drops an unfinished transaction by itself.
      return { entries: entries ?? [], tornBytes: 0 };
    },
    async scan(session, seq, see) {
      for (let afterSeq = 0; afterSeq < seq; afterSeq += PAGE_ROWS) {
        const rows = Math.min(PAGE_ROWS, seq - afterSeq);
        const lines = await database.read((connection) => linesOf(connection, session, afterSeq, rows));
        if (!lines) return;
        see(lines);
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
    close: () => database.close(),
  };
}
