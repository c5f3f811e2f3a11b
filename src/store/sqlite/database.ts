// Opens the SQLite database and keeps its schema. It reads through a read-only connection until its first write.

import { existsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { openSqlite, type SqliteConnection } from '../../system/sqlite.ts';
import { timeoutSignal } from '../../system/suspension.ts';
import { SerialQueue } from '../../util/queue.ts';
import { ifPresent, ignoringCodes, makeFolder, syncFolder, withFile } from '../disk.ts';
import { causeOf, tooNewError } from '../errors.ts';

/** How long another process may keep the database locked before we give up. */
const PATIENCE_MS = 30_000;

export class SqliteDatabase {
  readonly path: string;
  #reader: SqliteConnection | undefined;
  #writer: SqliteConnection | undefined;
  #syncs: boolean | undefined;
  readonly #writes = new SerialQueue();

  constructor(path: string) {
    this.path = path;
  }

  /** Undefined where nothing has been stored yet. A writer never holds it up; SQLite's set-up of its log may, briefly. */
  read<T>(query: (connection: SqliteConnection) => T): Promise<T | undefined> {
    const ask = (connection: SqliteConnection): T | undefined =>
      hasSchema(connection, this.path) ? query(connection) : undefined;
    return whileBusy(() => {
      if (this.#writer) return ask(this.#writer);
      if (!this.#reader && !this.#hasLog()) {
        if (!ifPresent(() => statSync(this.path))) return undefined;
        const unattended = this.#readUnattended(ask);
        if (unattended) return unattended.answer;
      }
      this.#reader ??= openSqlite(this.path, { readOnly: true });
      return ask(this.#reader);
    });
  }

  /** Writes happen in the order of asking. `change` may run again, so it must be one statement or one transaction. */
  write<T>({ sync }: { sync: boolean }, change: (connection: SqliteConnection) => T): Promise<T> {
    const attempt = (): T => {
      this.#writer ??= this.#openWriter();
      if (this.#syncs !== sync) this.#writer.run(`PRAGMA synchronous = ${sync ? 'FULL' : 'NORMAL'}`);
      this.#syncs = sync;
      return change(this.#writer);
    };
    return this.#writes.run(() => whileBusy(attempt));
  }

  /**
   * Leaves no trace of deleted rows in the database or its log. Zeroing them wouldn't do: SQLite leaves old copies of
   * a row in the pages that it has moved it from. So the database is written anew.
   */
  async scrub(): Promise<void> {
    // The first pass needs no room on the disk, and makes some for the second.
    for (const sql of ['PRAGMA incremental_vacuum', 'VACUUM']) {
      await this.write({ sync: true }, (connection) => connection.run(sql));
      await this.emptyLog();
    }
  }

  emptyLog(): Promise<void> {
    return this.write({ sync: true }, (connection) => this.#emptyLog(connection));
  }

  /** A checkpoint that a reader holds up gives no error of its own. */
  #emptyLog(connection: SqliteConnection): void {
    connection.run('PRAGMA wal_checkpoint(TRUNCATE)');
    if (!ifPresent(() => statSync(`${this.path}-wal`))?.size) return;
    throw Object.assign(new Error('database is locked'), { code: 'SQLITE_BUSY' });
  }

  async close(): Promise<void> {
    await this.#writes.drained();
    try {
      if (this.#writer) {
        // The last connection to close would delete the log, unless it is read-only. An empty log is left instead, so
        // that readers find what they need, and never meet the lock under which it is deleted.
        this.#reader ??= openSqlite(this.path, { readOnly: true });
        hasSchema(this.#reader, this.path);
        this.#writer.run('PRAGMA wal_checkpoint(TRUNCATE)');
      }
    } catch {
      // Only tidying has failed, as on a full disk. All that was written is safe in the log.
    } finally {
      this.#writer?.close();
      this.#reader?.close();
    }
  }

  #hasLog(): boolean {
    return existsSync(`${this.path}-wal`);
  }

  /**
   * Reads a database that has no log, such as a restored copy, for which even a read-only connection would create one.
   * Nobody has it open, so it can be read without locks. Undefined where a writer has turned up meanwhile.
   */
  #readUnattended<T>(ask: (connection: SqliteConnection) => T): { answer: T } | undefined {
    const connection = openSqlite(new URL('?immutable=1', pathToFileURL(this.path)), { readOnly: true });
    try {
      const answer = ask(connection);
      return this.#hasLog() ? undefined : { answer };
    } catch (error) {
      if (this.#hasLog()) return undefined;
      throw error;
    } finally {
      connection.close();
    }
  }

  #openWriter(): SqliteConnection {
    const folder = dirname(this.path);
    makeFolder(folder);
    // Created here to be private: SQLite gives its other files the same mode.
    ignoringCodes(['EEXIST'], () => withFile(this.path, 'wx', () => syncFolder(folder)));
    const writer = openSqlite(this.path, { readOnly: false });
    try {
      // `fullfsync` makes macOS wait for the disk itself, as the other systems do.
      writer.run('PRAGMA fullfsync = ON');
      ensureSchema(writer, this.path);
      return writer;
    } catch (error) {
      writer.close();
      throw error;
    }
  }
}

/** Waits outside SQLite, so that the process still hears signals and timers. */
async function whileBusy<T>(work: () => T): Promise<T> {
  let patience: AbortSignal | undefined;
  for (;;) {
    try {
      return work();
    } catch (error) {
      const isBusy = /^SQLITE_(BUSY|PROTOCOL)/.test(causeOf(error));
      if (!isBusy || patience?.aborted) throw error;
      patience ??= timeoutSignal(PATIENCE_MS);
      await sleep(1 + Math.random() * 10);
    }
  }
}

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
function hasSchema(connection: SqliteConnection, path: string): boolean {
  const version = connection.run<[number]>('SELECT emit(user_version) FROM pragma_user_version')[0]?.[0] ?? 0;
  if (version > VERSION) throw tooNewError(`The database ${path}`, version, VERSION);
  return version > 0;
}

/** Safe for many processes at once: all but one find it done, or are told that the database is busy. */
function ensureSchema(connection: SqliteConnection, path: string): void {
  if (!hasSchema(connection, path)) {
    // An incremental vacuum needs no second copy of the database, so it works on a full disk.
    // Entries of a kilobyte or two leave a quarter of each page empty at the default size.
    connection.run('PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL');
    // The log is synced with the first entry. Tables that are lost before then are simply made again.
    connection.run('PRAGMA synchronous = NORMAL');
    connection.transaction(() => hasSchema(connection, path) || connection.run(TABLES));
  }
  // A copy made with `VACUUM INTO` has lost the mode.
  connection.run('PRAGMA journal_mode = WAL');
}
