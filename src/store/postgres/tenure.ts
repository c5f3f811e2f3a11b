// The lease is the session's row. Every change checks it in the same statement.
import type { Entry } from '../../core/events.ts';
import { SerialQueue } from '../../core/queue.ts';
import type { BackendLease } from '../backend.ts';
import { checkAppend } from '../entries.ts';
import { leaseLostError } from '../errors.ts';
import type { LeaseHolder } from '../holder.ts';
import type { PostgresDatabase } from './database.ts';
import { IS_HELD } from './presence.ts';

const TAKE = `
  INSERT INTO belay.sessions AS s (id, holder, presence) VALUES ($1, $2, $3)
  ON CONFLICT (id) DO UPDATE SET fence = s.fence + 1, holder = $2, presence = $3, taken_at = now()
  WHERE s.holder = $2 OR NOT ${IS_HELD}
  RETURNING fence, last_seq`;

/** It also finds the row where an earlier sending has committed unheard, and then adds nothing. */
const APPEND = `
  WITH held AS (
    UPDATE belay.sessions SET last_seq = $4 WHERE id = $1 AND holder = $2 AND last_seq IN ($3, $4) RETURNING number
  ), added AS (
    INSERT INTO belay.entries
    SELECT number, $3 + n, entry FROM held, string_to_table($5, chr(10)) WITH ORDINALITY AS given (entry, n)
    ON CONFLICT DO NOTHING
  )
  SELECT FROM held`;

const RELEASE = 'UPDATE belay.sessions SET holder = NULL WHERE id = $1 AND holder = $2';

const ERASE = `
  WITH gone AS (DELETE FROM belay.sessions WHERE id = $1 AND holder = $2 RETURNING id, number),
    entries AS (DELETE FROM belay.entries USING gone WHERE session = gone.number),
    captures AS (DELETE FROM belay.captures USING gone WHERE session = gone.id)
  DELETE FROM belay.notices USING gone WHERE root = gone.id`;

export async function acquirePostgresLease(
  database: PostgresDatabase,
  session: string,
  holder: LeaseHolder,
): Promise<BackendLease | undefined> {
  const { presence } = database;
  const holderJson = JSON.stringify(holder);
  const run = <Row>(sql: string, ...values: unknown[]): Promise<Row[]> =>
    database.write(sql, session, holderJson, ...values);
  const releaseLater = (error: unknown): never => {
    presence.unreleased.add(holderJson);
    throw error;
  };

  await database.patiently(() => presence.announce());
  const [taken] = await run<{ fence: number; last_seq: number }>(TAKE, presence.key).catch(releaseLater);
  if (!taken) return undefined;
  let lastSeq = taken.last_seq;
  let isInDoubt = false;
  const writes = new SerialQueue();

  async function promptSerially(work: () => Promise<unknown>): Promise<void> {
    await writes.run(work);
  }

  async function append(entries: readonly Entry[]): Promise<void> {
    // After an append that may or may not have landed, another could be mistaken for its second sending.
    if (isInDoubt) throw leaseLostError(session);
    checkAppend(session, entries, lastSeq);
    isInDoubt = true;
    const lines = entries.map((entry) => JSON.stringify(entry)).join('\n');
    if ((await run(APPEND, lastSeq, lastSeq + entries.length, lines)).length === 0) throw leaseLostError(session);
    isInDoubt = false;
    lastSeq += entries.length;
  }

  return {
    fence: taken.fence,
    // Always synced: the server can crash while this process lives on, and must not forget what it has confirmed.
    append: (entries) => promptSerially(() => append(entries)),
    release: () => promptSerially(() => run(RELEASE).catch(releaseLater)),
    erase: () => promptSerially(() => run(ERASE)),
  };
}
