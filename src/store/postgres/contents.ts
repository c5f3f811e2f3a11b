// Blobs and captures as rows, so that every machine has them.
import { sha256 } from '../../core/hash.ts';
import type { ContentStore } from '../backend.ts';
import type { PostgresDatabase } from './database.ts';

/** Putting a blob again heals it, and otherwise leaves its stored bytes where they lie. */
const PUT_BLOB = `
  INSERT INTO belay.blobs AS b VALUES ($1, $2, $3) ON CONFLICT (hash)
  DO UPDATE SET put_at_ms = $3, bytes = CASE WHEN b.bytes = $2 THEN b.bytes ELSE $2 END`;

const FREE_BLOBS = 'DELETE FROM belay.blobs WHERE hash = ANY($1) AND put_at_ms < $2 RETURNING length(bytes) AS size';
const PUT_CAPTURE =
  'INSERT INTO belay.captures VALUES ($1, $2, $3) ON CONFLICT (session, run) DO UPDATE SET bytes = $3';
const GET_CAPTURE = 'SELECT bytes FROM belay.captures WHERE session = $1 AND run = $2';

export function postgresContentStore(database: PostgresDatabase): ContentStore {
  return {
    place: database.name,
    exists: () => database.exists(),
    async putBlob(bytes) {
      const hash = sha256(bytes);
      await database.write(PUT_BLOB, hash, bytes, Date.now());
      return hash;
    },
    async getBlob(hash) {
      const [row] = await database.read<{ bytes: Buffer }>('SELECT bytes FROM belay.blobs WHERE hash = $1', hash);
      return row && sha256(row.bytes) === hash ? row.bytes : undefined;
    },
    async listBlobs() {
      return new Set((await database.read<{ hash: string }>('SELECT hash FROM belay.blobs')).map(({ hash }) => hash));
    },
    async freeBlobs(hashes, sinceMs) {
      const freed = hashes.size > 0 ? await database.write<{ size: number }>(FREE_BLOBS, [...hashes], sinceMs) : [];
      return { blobs: freed.length, bytes: freed.reduce((sum, { size }) => sum + size, 0) };
    },
    capturePath: (session, run) => `${database.name}#belay.captures/${session}/${run}`,
    async writeCapture(session, run, bytes) {
      await database.write(PUT_CAPTURE, session, run, bytes);
    },
    async readCapture(session, run) {
      const [row] = await database.read<{ bytes: Buffer }>(GET_CAPTURE, session, run);
      return row ?? { problem: 'is missing' };
    },
  };
}
