// A bookmark is a file beside its journal: a seal, the `seq` that it stands at, and its content.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import type { StateCache } from '../core/ports/store.ts';
import type { StoreBackend } from './backend.ts';
import { PRIVATE_FILE } from './disk.ts';
import { stateCachePath } from './session-files.ts';

const SEAL_BYTES = 32;
const SEQ_BYTES = 4;

export function fileStateCache(root: string, scan: NonNullable<StoreBackend['scan']>): StateCache {
  /** Covers the journal's bytes as well as the bookmark's own, so a change to either breaks it. */
  async function sealOf(session: string, edition: string, body: Buffer): Promise<Buffer> {
    const hash = createHash('sha256').update(edition).update(body);
    await scan(session, body.readUInt32BE(), (bytes) => hash.update(bytes));
    return hash.digest();
  }

  async function read(session: string, edition: string): Promise<Uint8Array | undefined> {
    const path = stateCachePath(root, session);
    if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
    const file = fs.readFileSync(path);
    const body = file.subarray(SEAL_BYTES);
    const isSealed = (await sealOf(session, edition, body)).equals(file.subarray(0, SEAL_BYTES));
    return isSealed ? body.subarray(SEQ_BYTES) : undefined;
  }

  return {
    // Whatever is wrong with the journal shows when that is read instead.
    read: (session, edition) => read(session, edition).catch(() => undefined),
    async write(session, edition, seq, content) {
      const body = Buffer.concat([Buffer.alloc(SEQ_BYTES), content]);
      body.writeUInt32BE(seq);
      const seal = await sealOf(session, edition, body);
      // In place and unsynced: one that is torn fails its seal.
      fs.writeFileSync(stateCachePath(root, session), Buffer.concat([seal, body]), { mode: PRIVATE_FILE });
    },
  };
}
