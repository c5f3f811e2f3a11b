// An SQLite connection that releases its file and locks as soon as it is closed.
//
// The driver can't finalize a prepared statement, and keeps the database open, locks and all, until the last one has
// been collected as garbage. So nothing is prepared here: statements go through `exec`, which takes no parameters and
// gives no rows, and two SQL functions carry the values in and out.
import { createRequire } from 'node:module';
import { deferCtrlZ } from './suspension.ts';

type Value = string | number | Uint8Array | null;

export interface SqliteConnection {
  /** Runs SQL in which `arg(0)`, `arg(1)`… stand for `values`. Each call of `emit(…)` in it gives a row. */
  run<Row extends Value[] = []>(sql: string, ...values: Value[]): Row[];
  transaction<T>(work: () => T): T;
  close(): void;
}

const require = createRequire(import.meta.url);

/** How long SQLite itself may block the process for a lock. */
const BLOCK_MS = 100;

export function openSqlite(location: string | URL, { readOnly }: { readOnly: boolean }): SqliteConnection {
  // As CommonJS, since importing it has Node scan its loader for exports, which takes longer than loading it.
  const { DatabaseSync }: typeof import('@photostructure/sqlite') = require('@photostructure/sqlite');
  const database = new DatabaseSync(location, { readOnly, timeout: BLOCK_MS });
  // A reader passes over each page once, so a large cache would only be filled and thrown away.
  if (readOnly) database.exec('PRAGMA cache_size = 16');
  let args: Value[] = [];
  let rows: Value[][] = [];
  database.function('arg', { deterministic: true, directOnly: true }, (index: number) => args[index]);
  database.function('emit', { varargs: true, directOnly: true }, (...row: Value[]) => rows.push(row));

  // If Ctrl-Z suspended this process in the middle of a write, its lock would block all other writers.
  const stopDeferring = readOnly ? undefined : deferCtrlZ();

  return {
    run<Row>(sql: string, ...values: Value[]) {
      args = values;
      try {
        database.exec(sql);
        return rows as Row[];
      } finally {
        [args, rows] = [[], []];
      }
    },
    transaction(work) {
      database.exec('BEGIN IMMEDIATE');
      try {
        const result = work();
        database.exec('COMMIT');
        return result;
      } catch (error) {
        if (database.isTransaction) database.exec('ROLLBACK');
        throw error;
      }
    },
    close() {
      database.close();
      stopDeferring?.();
    },
  };
}
