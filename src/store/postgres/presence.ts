// How others know that this process lives: one connection holds an advisory lock, which all of its leases name. The
// server frees the lock at once when the process dies, and ends the connection of one that has fallen silent.
import { randomBytes } from 'node:crypto';
import type { Client } from 'pg';

/** A suspended or disconnected process loses its leases after this long without a heartbeat. */
const SILENCE_MS = 8000;
const HEARTBEAT_MS = 1000;

/** SQL: whether session `s` has a live holder. A server restart frees all locks, so holders get time to retake them. */
export const IS_HELD = `(s.holder IS NOT NULL AND (
  NOT pg_try_advisory_xact_lock_shared(s.presence) OR
  (s.taken_at < pg_postmaster_start_time() AND now() < pg_postmaster_start_time() + interval '${SILENCE_MS} ms')))`;

export class Presence {
  readonly key = randomBytes(8).readBigInt64BE().toString();
  /** Holders whose release couldn't be written. They would look alive for as long as this process does. */
  readonly unreleased = new Set<string>();
  readonly #newClient: () => Client;
  #client: Promise<Client> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isBeating = false;

  constructor(newClient: () => Client) {
    this.#newClient = newClient;
  }

  /** Resolves once the lock is held. From then on it is taken again whenever it is lost. */
  announce(): Promise<Client> {
    this.#timer ??= setInterval(() => void this.#heartbeat(), HEARTBEAT_MS).unref();
    this.#client ??= this.#connect();
    return this.#client;
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.allSettled([this.#client?.then((client) => client.end())]);
  }

  async #connect(): Promise<Client> {
    const client = this.#newClient();
    let isLost = false;
    const lose = (): void => {
      if (!isLost) this.#client = undefined;
      isLost = true;
      client.end().catch(() => {});
    };
    client.on('error', lose);
    try {
      await client.connect();
      await client.query(`SET idle_session_timeout = ${SILENCE_MS}; SELECT pg_advisory_lock(${this.key})`);
      return client;
    } catch (error) {
      lose();
      throw error;
    }
  }

  async #heartbeat(): Promise<void> {
    if (this.#isBeating) return;
    this.#isBeating = true;
    // A failure is ignored: the next write fails too, and reports the cause.
    const client = await this.announce().catch(() => undefined);
    const holders = [...this.unreleased];
    try {
      if (holders.length === 0) await client?.query('SELECT');
      else await client?.query('UPDATE belay.sessions SET holder = NULL WHERE holder = ANY($1)', [holders]);
      if (client) for (const holder of holders) this.unreleased.delete(holder);
    } catch (error) {
      client?.emit('error', error);
    }
    this.#isBeating = false;
  }
}
