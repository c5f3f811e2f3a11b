// Keeps the copies of changed files within a limit. They have a folder of their own, so that making room never takes an
// image or anything else that a conversation needs.

import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import { MB } from '../core/limits.ts';
import type { CopyNeeds, CopyStore } from '../core/ports/store.ts';
import { freeBlobs, listBlobs, writeBlob } from './blobs.ts';
import { syncFileInBackground } from './disk.ts';

const LIMIT_BYTES = 1024 * MB;
const AFTER_MAKING_ROOM_BYTES = 768 * MB;
/** Large copies go before small ones, so that photos and archives can't crowd out source code. */
const SMALL_BYTES = 1 * MB;

type Copy = { hash: string; bytes: number; putMs: number };
/** Visits each hash that a running session names. */
type VisitInUse = (exceptSession: string, visit: (hash: string) => void) => Promise<void>;

interface FileCopyStore extends CopyStore {
  /** Waits until all copies so far are durable. Throws once if one couldn't be made so. */
  synced(): Promise<void>;
}

export function createCopyStore(folder: string, visitInUse: VisitInUse): FileCopyStore {
  let isCountDue = false;
  let syncs = Promise.resolve();
  async function synced(): Promise<void> {
    const awaited = syncs;
    await awaited.finally(() => {
      if (syncs === awaited) syncs = Promise.resolve();
    });
  }
  return {
    synced,
    async put(bytes, canWait) {
      const hash = writeBlob(folder, bytes);
      syncs = syncs.finally(() => syncFileInBackground(join(folder, hash)));
      // A failure is thrown by `synced`.
      syncs.catch(() => {});
      if (!canWait) await synced();
      // Counting takes a stat of every copy. Six digits of a hash are a random number below 16 million, so this counts
      // about once for every 16 MB that are put, however many processes put them.
      isCountDue ||= Number.parseInt(hash.slice(0, 6), 16) < bytes.length;
      return hash;
    },
    async makeRoom(needsOf) {
      if (!isCountDue) return;
      isCountDue = false;
      const countedMs = Date.now();
      const copies = copiesIn(folder);
      const totalBytes = copies.reduce((sum, { bytes }) => sum + bytes, 0);
      if (totalBytes <= LIMIT_BYTES) return;

      const needs = needsOf();
      const spare = new Map(copies.filter(({ hash }) => !needs.kept.has(hash)).map((copy) => [copy.hash, copy]));
      // The session's own subagents are among the running ones, and name its superseded versions too.
      await visitInUse(needs.session, (hash) => needs.superseded.has(hash) || spare.delete(hash));
      freeBlobs(folder, firstToGo([...spare.values()], needs, totalBytes - AFTER_MAKING_ROOM_BYTES), countedMs);
    },
  };
}

function copiesIn(folder: string): Copy[] {
  return [...listBlobs(folder)].flatMap((hash) => {
    const stats = lstatSync(join(folder, hash), { throwIfNoEntry: false });
    return stats?.isFile() ? { hash, bytes: stats.size, putMs: stats.mtimeMs } : [];
  });
}

function firstToGo(copies: Copy[], { superseded }: CopyNeeds, wantedBytes: number): string[] {
  const rankOf = ({ hash, bytes }: Copy): number => (bytes > SMALL_BYTES ? 0 : 2) + (superseded.has(hash) ? 0 : 1);
  const chosen: string[] = [];
  let freedBytes = 0;
  for (const { hash, bytes } of copies.sort((a, b) => rankOf(a) - rankOf(b) || a.putMs - b.putMs)) {
    if (freedBytes >= wantedBytes) break;
    chosen.push(hash);
    freedBytes += bytes;
  }
  return chosen;
}
