// Connects to PostgreSQL and keeps the schema, with one small pool for each database that all runs of a process share.
// Every change is a single statement that is safe to retry. So a suspended client never holds a row lock, and a commit
// whose reply was lost is simply sent again.

import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { codeOf, messageOf } from '../../core/errors.ts';
import { nameOfStore } from '../../core/store-choice.ts';
import { loadOptional } from '../../system/optional.ts';
import { tooNewError } from '../errors.ts';
import { Presence } from './presence.ts';

const POOL_SIZE = 8;
/** How long a server that has answered before is waited for. */
const OUTAGE_MS = 60_000;
const RETRY_MS = 250;
const CONNECT_MS = 10_000;
const QUERY_TIMEOUT_MS = 30_000;

const NO_SUCH_TABLE = '42P01';
/** A lost connection, a server that is stopping, starting or full, or a standby that has yet to be promoted. */
const TRANSIENT = /^(E[A-Z_]+$|08|57P0|53300|25006|40001|40P01)/;
/** The driver's own errors have no code. */
const TRANSIENT_IN_DRIVER = /terminated|timeout|not queryable/i;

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
      query_timeout: QUERY_TIMEOUT_MS,
    };
    this.name = nameOfStore(url);
    this.presence = new Presence(() => new driver.Client(config));
    this.#url = url;
    this.#pool = new driver.Pool({ ...config, max: POOL_SIZE, idleTimeoutMillis: 0 });
    // An idle connection that breaks is replaced by the pool.
    this.#pool.on('error', () => {});
  }

  /** Connects on the first query. Each call must be matched by one `close`. */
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
        const mayPass = code ? TRANSIENT.test(code) : TRANSIENT_IN_DRIVER.test(messageOf(error));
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

// The tables, all in the schema `belay`. A later version adds a step, and never edits one.

const STEPS = [
  `CREATE TABLE belay.sessions (
     id text PRIMARY KEY,
     number bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
     last_seq integer NOT NULL DEFAULT 0,
     fence integer NOT NULL DEFAULT 1,
     holder text,
     presence bigint,
     taken_at timestamptz NOT NULL DEFAULT now()
   ) WITH (fillfactor = 70);
   CREATE TABLE belay.entries (session bigint, seq integer, entry text NOT NULL, PRIMARY KEY (session, seq));
   CREATE TABLE belay.claims (key text PRIMARY KEY, holder text NOT NULL, claim text NOT NULL);
   CREATE TABLE belay.blobs (hash text PRIMARY KEY, bytes bytea NOT NULL, put_at_ms double precision NOT NULL);
   CREATE TABLE belay.captures (session text, run integer, bytes bytea NOT NULL, PRIMARY KEY (session, run));
   CREATE TABLE belay.notices (
     root text, topic text, notice text NOT NULL, place bigint GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (root, topic)
   );`,
  'CREATE TABLE belay.trees (root text PRIMARY KEY, last_order integer NOT NULL);',
];

const VERSION = STEPS.length;
const READ_VERSION = 'SELECT coalesce(max(version), 0) AS version FROM belay.versions';

/**
 * Takes the steps that are missing, under a lock, so that many processes may start at once. It is one message and one
 * transaction: a process that dies or freezes meanwhile leaves nothing half done, and holds up no other.
 */
const MIGRATE = `
  SELECT pg_advisory_xact_lock(hashtext('belay'), 0);
  DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'belay') THEN CREATE SCHEMA belay; END IF;
    CREATE TABLE IF NOT EXISTS belay.versions (version integer PRIMARY KEY);
    ${STEPS.map(
      (step, done) =>
        `IF (${READ_VERSION}) = ${done} THEN ${step} INSERT INTO belay.versions VALUES (${done + 1}); END IF;`,
    ).join('\n')}
  END $$`;
