// One small pool for each database, shared by all the runs of a process. Every change is a single statement that is
// safe to send twice: so a frozen client never holds a row lock, and a commit in doubt is settled by sending it again.
import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { codeOf, messageOf } from '../../core/errors.ts';
import { nameOfStore } from '../../core/store-choice.ts';
import { loadOptional } from '../../system/optional.ts';
import { tooNewError } from '../errors.ts';
import { Presence } from './presence.ts';
import { MIGRATE, READ_VERSION, VERSION } from './schema.ts';

const POOL_SIZE = 8;
/** How long a server that has answered before is waited for. */
const OUTAGE_MS = 60_000;
const RETRY_MS = 250;
const CONNECT_MS = 10_000;
const ANSWER_MS = 30_000;

const NO_SUCH_TABLE = '42P01';
/** A lost connection, a server that is stopping, starting or full, or a standby that has yet to be promoted. */
const PASSING = /^(E[A-Z_]+$|08|57P0|53300|25006|40001|40P01)/;
/** The driver's own errors have no code. */
const PASSING_IN_DRIVER = /terminated|timeout|not queryable/i;

const inUse = new Map<string, PostgresDatabase>();

export class PostgresDatabase {
  /** Without the password. */
  readonly name: string;
  readonly presence: Presence;
  readonly #url: string;
  readonly #pool: pg.Pool;
  #users = 0;
  #hasAnswered = false;
  #version = 0;
  #migration: Promise<unknown> | undefined;

  private constructor(driver: typeof pg, url: string) {
    const config: pg.ClientConfig = {
      connectionString: url,
      fallback_application_name: 'belay',
      keepAlive: true,
      connectionTimeoutMillis: CONNECT_MS,
      query_timeout: ANSWER_MS,
    };
    this.name = nameOfStore(url);
    this.presence = new Presence(() => new driver.Client(config));
    this.#url = url;
    this.#pool = new driver.Pool({ ...config, max: POOL_SIZE, idleTimeoutMillis: 0 });
    // An idle connection that breaks is replaced by the pool.
    this.#pool.on('error', () => {});
  }

  /** Connects only when first asked something. Each use is ended with one `close`. */
  static async use(url: string): Promise<PostgresDatabase> {
    const driver = await loadOptional('The PostgreSQL store', ['pg'], () => import('pg'));
    const database = inUse.get(url) ?? new PostgresDatabase(driver.default, url);
    inUse.set(url, database);
    database.#users++;
    return database;
  }

  async close(): Promise<void> {
    if (--this.#users > 0) return;
    inUse.delete(this.#url);
    await Promise.all([this.#pool.end(), this.presence.close()]);
  }

  async exists(): Promise<boolean> {
    if (this.#version === VERSION) return true;
    const [row] = await this.#query<{ version: number }>(READ_VERSION).catch((error: unknown) => {
      if (codeOf(error) === NO_SUCH_TABLE) return [];
      throw error;
    });
    this.#version = row?.version ?? 0;
    if (this.#version > VERSION) throw tooNewError(`The database ${this.name}`, this.#version, VERSION);
    return this.#version > 0;
  }

  /** Creates nothing: before the first write there are no rows. */
  async read<Row>(sql: string, ...values: unknown[]): Promise<Row[]> {
    return (await this.exists()) ? this.#query(sql, values) : [];
  }

  /** Durable once it resolves. */
  async write<Row>(sql: string, ...values: unknown[]): Promise<Row[]> {
    if (this.#version !== VERSION) {
      this.#migration ??= this.#migrate().finally(() => {
        this.#migration = undefined;
      });
      await this.#migration;
    }
    return this.#query(sql, values);
  }

  /** Tries again through an outage. A server that has never answered fails at once, as its address may be wrong. */
  async patiently<T>(work: () => Promise<T>): Promise<T> {
    for (const end = Date.now() + OUTAGE_MS; ; await sleep(RETRY_MS)) {
      try {
        const result = await work();
        this.#hasAnswered = true;
        return result;
      } catch (error) {
        const code = codeOf(error);
        const mayPass = code ? PASSING.test(code) : PASSING_IN_DRIVER.test(messageOf(error));
        if (!mayPass || !this.#hasAnswered || this.#users === 0 || Date.now() > end) throw error;
      }
    }
  }

  async #migrate(): Promise<void> {
    await this.exists();
    if (this.#version === VERSION) return;
    await this.#query(MIGRATE);
    await this.exists();
  }

  async #query<Row>(sql: string, values?: unknown[]): Promise<Row[]> {
    return (await this.patiently(() => this.#pool.query(sql, values))).rows;
  }
}
