import type { SqliteConnection } from '../../system/sqlite.ts';
import { tooNewError } from '../errors.ts';

const VERSION = 1;

const TABLES = `
  CREATE TABLE sessions (
    number       INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    fence        INTEGER NOT NULL,
    holder       TEXT, -- JSON; null once the lease is released
    heartbeat_at INTEGER NOT NULL
  ) STRICT;
  CREATE TABLE entries (
    place INTEGER PRIMARY KEY, -- (sessions.number << 32) + seq, so that an append has no index to write
    entry TEXT NOT NULL -- JSON
  ) STRICT;
  CREATE TABLE claims (
    key   TEXT PRIMARY KEY, -- SHA-256
    claim TEXT NOT NULL -- JSON
  ) STRICT;
  PRAGMA user_version = ${VERSION};
`;

/** The condition for a session's entries after `afterSeq`, in a query that has its row of `sessions`. */
export function entriesOfSession(afterSeq = '0'): string {
  return `place > (number << 32) + ${afterSeq} AND place < (number + 1) << 32`;
}

/** False for a database that is still being set up. Throws for one that a newer Belay has set up. */
export function hasSchema(connection: SqliteConnection, path: string): boolean {
  const version = connection.run<[number]>('SELECT emit(user_version) FROM pragma_user_version')[0]?.[0] ?? 0;
  if (version > VERSION) throw tooNewError(`The database ${path}`, version, VERSION);
  return version > 0;
}

/** Safe for many processes at once: all but one find it done, or are told that the database is busy. */
export function ensureSchema(connection: SqliteConnection, path: string): void {
  if (!hasSchema(connection, path)) {
    // An incremental vacuum needs no second copy of the database, so it works on a full disk.
    // Entries of a kilobyte or two leave a quarter of each page empty at the default size.
    connection.run('PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL');
    connection.transaction(() => hasSchema(connection, path) || connection.run(TABLES));
  }
  // A copy made with `VACUUM INTO` has lost the mode.
  connection.run('PRAGMA journal_mode = WAL');
}
