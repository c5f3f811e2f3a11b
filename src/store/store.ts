// The store, built on a back end and the files beside it.

import { createHash } from 'node:crypto';
import fs, { existsSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../core/errors.ts';
import type { Inbox, Notice } from '../core/ports/inbox.ts';
import type { Lease, StateCache, Store } from '../core/ports/store.ts';
import { sha256 } from '../util/hash.ts';
import type { BackendLease, ContentStore, StoreBackend } from './backend.ts';
import { freeBlobs, getBlob, hashesIn, listBlobs, putBlob } from './blobs.ts';
import { createCopyStore } from './copies.ts';
import { ignoringCodes, PRIVATE_FILE } from './disk.ts';
import { leaseLostError, mayBeDiskFull, toStoreError } from './errors.ts';
import { abandonedLeases, HEARTBEAT_MS, type LeaseHolder, newHolder } from './holder.ts';
import { fileInbox } from './inbox.ts';
import {
  capturePath,
  checkCaptureSize,
  outputPath,
  readCaptureFile,
  removeSessionFiles,
  sessionFolder,
  sessionOfOutput,
  stateCachePath,
  writeCaptureFile,
} from './session-files.ts';
import { summaryFileIn, summaryPath } from './summary-file.ts';

const INBOX_POLL_MS = 100;
/** Removing a session takes a little room, which a file of this size holds in reserve for a full disk. */
const RESERVE_BYTES = 256 * 1024;

let pollTimer: Promise<void> | undefined;

/** All runs of a process poll their inboxes at the same moment, so that a database server can answer with one query. */
function nextPoll(): Promise<void> {
  pollTimer ??= sleep(INBOX_POLL_MS, undefined, { ref: false }).then(() => {
    pollTimer = undefined;
  });
  return pollTimer;
}

export function createStore(root: string, backend: StoreBackend): Store {
  const { contents = fileContentStore(root), inbox: notices = fileInbox(root), survey, catalogue } = backend;
  const copies = contents.copiesFolder ? createCopyStore(contents.copiesFolder, visitInUse) : undefined;
  const leases = new Set<Lease>();
  const reserve = join(root, 'reserve');
  /** The hashes that the removed sessions named. */
  const released = new Set<string>();
  let isClosed = false;

  /** `action` completes "Can't …". */
  async function attempt<T>(action: string, work: () => T | Promise<T>): Promise<T> {
    if (isClosed) throw new BelayError('store', `Can't ${action}: the store is closed.`);
    try {
      return await work();
    } catch (error) {
      throw toStoreError(error, action, contents.place);
    }
  }

  async function acquire(session: string): Promise<Lease | undefined> {
    const holder = newHolder();
    const backendLease = await backend.acquire(session, holder);
    if (!backendLease) return undefined;
    if (!backend.contents) keepReserve(reserve);
    // A failed heartbeat is ignored: the next append fails too, and reports the cause.
    const renew = (): Promise<void> => attempt('renew a lease', () => backendLease.heartbeat?.()).catch(() => {});
    const heartbeat = setInterval(renew, HEARTBEAT_MS).unref();
    const write = <T>(work: () => T | Promise<T>): Promise<T> =>
      attempt(`write the journal of session ${session}`, () => {
        if (!leases.has(lease)) throw leaseLostError(session);
        return work();
      });
    const { appendInTree } = backendLease;
    const lease: Lease = {
      fence: backendLease.fence,
      async append(entries, sync) {
        if (sync && copies) await attempt('store a blob', copies.synced);
        return write(() => backendLease.append(entries, sync));
      },
      appendInTree: appendInTree && ((tree, entries) => write(() => appendInTree(tree, entries))),
      async release() {
        clearInterval(heartbeat);
        if (leases.delete(lease)) await releaseQuietly(backendLease, holder);
      },
    };
    leases.add(lease);
    return lease;
  }

  async function remove(session: string): Promise<boolean> {
    if (!(await contents.exists())) return true;
    return removeOnce(session).catch(async (error: unknown) => {
      if (!mayBeDiskFull(error)) throw error;
      fs.rmSync(reserve, { force: true });
      await backend.emptyLog?.();
      return removeOnce(session);
    });
  }

  async function removeOnce(session: string): Promise<boolean> {
    const holder = newHolder();
    const backendLease = await backend.acquire(session, holder);
    if (!backendLease) return false;
    try {
      await visitHashes(session, (hash) => released.add(hash));
      // The journal goes last, so that a removal cut short is still listed and can be finished.
      removeSessionFiles(root, session);
      fs.rmSync(summaryPath(root), { force: true });
      await backendLease.erase();
    } finally {
      await releaseQuietly(backendLease, holder);
    }
    ignoringCodes(['ENOENT', 'ENOTEMPTY', 'EEXIST'], () => rmdirSync(sessionFolder(root, session)));
    return true;
  }

  /** Visits each hash that a journal may name. False if it is damaged, so that some may be missing. */
  async function visitHashes(session: string, visit: (hash: string) => void): Promise<boolean> {
    const search = (text: string): void => {
      for (const hash of hashesIn(text)) visit(hash);
    };
    try {
      for (const entry of (await backend.read(session, 0)).entries) search(JSON.stringify(entry));
      return true;
    } catch (error) {
      if (!(error instanceof BelayError)) throw error;
      await backend.salvage?.(session, (bytes) => search(Buffer.from(bytes).toString('latin1')));
      return false;
    }
  }

  async function sweep(sinceMs: number): Promise<{ blobs: number; bytes: number }> {
    const unreferenced = await contents.listBlobs();
    for (const session of await backend.sessions()) {
      if (unreferenced.size === 0) break;
      if (await visitHashes(session, (hash) => unreferenced.delete(hash))) continue;
      // The journal may be repaired, and its lost part may name any blob. Only those of the removed sessions go.
      for (const hash of unreferenced) if (!backend.salvage || !released.has(hash)) unreferenced.delete(hash);
    }
    const freed = await contents.freeBlobs(unreferenced, sinceMs);
    await backend.vacuum?.();
    return freed;
  }

  async function visitInUse(except: string, visit: (hash: string) => void): Promise<void> {
    for (const session of await backend.sessions())
      if (session !== except && (await backend.liveHolder(session))) await visitHashes(session, visit);
  }

  const inbox: Inbox = {
    post: (session, notice) =>
      attempt(`write to the inbox of session ${session}`, () => notices.post(session, topicOf(notice), notice)),
    withdraw: (session, notice) =>
      attempt(`write to the inbox of session ${session}`, () => notices.withdraw(session, topicOf(notice))),
    read: (session) => attempt(`read the inbox of session ${session}`, () => notices.read(session)),
    watch: (session, listener, signal) => void pollInbox(session, listener, signal),
  };

  async function pollInbox(session: string, listener: (notices: Notice[]) => void, signal: AbortSignal): Promise<void> {
    for (await nextPoll(); !signal.aborted && !isClosed; await nextPoll()) {
      // A failed poll is ignored: the run also reads its inbox before each step, and reports the cause then.
      const found = await inbox.read(session).catch(() => []);
      if (found.length > 0 && !signal.aborted) listener(found);
    }
  }

  return {
    inbox,
    blobs: {
      put: (bytes) => attempt('store a blob', () => contents.putBlob(bytes)),
      get: (hash) => attempt('read a blob', () => contents.getBlob(hash)),
      copies: copies && {
        put: (bytes, canWait) => attempt('store a blob', () => copies.put(bytes, canWait)),
        makeRoom: (needs) => attempt('delete old copies', () => copies.makeRoom(needs)),
      },
    },
    stateCache: backend.scan && fileStateCache(root, backend.scan),
    summaries: catalogue && {
      ...summaryFileIn(root),
      heads: (sessions) => attempt('list the sessions', () => catalogue.heads(sessions)),
      size: () => attempt('list the sessions', () => catalogue.size()),
    },
    sessions: () => attempt('list the sessions', () => backend.sessions()),
    read: (session, afterSeq = 0, enough) =>
      attempt(`read session ${session}`, () => backend.read(session, afterSeq, enough)),
    owner: (session) =>
      attempt(`read the lease of session ${session}`, async () => {
        const holder = await backend.liveHolder(session);
        return holder && { pid: holder.pid, birth: holder.birth, host: holder.host };
      }),
    acquire: (session) => attempt(`take the lease of session ${session}`, () => acquire(session)),

    capturePath: contents.capturePath,
    writeCapture: (session, run, bytes) =>
      attempt(`write the capture of session ${session}`, () => {
        checkCaptureSize(bytes);
        return contents.writeCapture(session, run, bytes);
      }),
    readCapture: (session, run) =>
      attempt(`read the capture of session ${session}`, () => contents.readCapture(session, run)),
    outputPath: (session, call) => outputPath(root, session, call),
    sessionOfOutput: (path) => sessionOfOutput(root, path),

    survey:
      survey && ((session, others) => attempt(`read the inbox of session ${session}`, () => survey(session, others))),
    claim: (key, claim) => attempt('claim a key', () => backend.claim(digestOf(key), claim)),
    updateClaim: (key, holder, claim) =>
      attempt('update a claim', () => backend.updateClaim(digestOf(key), holder, claim)),

    remove: (session) => attempt(`remove session ${session}`, () => remove(session)),
    sweep: (sinceMs) => attempt('free unused blobs', () => sweep(sinceMs)),
    async close() {
      if (isClosed) return;
      isClosed = true;
      for (const lease of leases) await lease.release();
      await backend.close?.();
    },
  };
}

function keepReserve(path: string): void {
  try {
    const isWhole = fs.statSync(path, { throwIfNoEntry: false })?.size === RESERVE_BYTES;
    if (!isWhole) fs.writeFileSync(path, Buffer.alloc(RESERVE_BYTES), { mode: PRIVATE_FILE });
  } catch {
    // A run doesn't depend on it, and the next one tries again.
  }
}

/** Never throws, as it often follows a failed write, whose error matters more. */
async function releaseQuietly(backendLease: BackendLease, holder: LeaseHolder): Promise<void> {
  try {
    await backendLease.release();
  } catch {
    abandonedLeases.add(holder.token);
  }
}

/** What makes two notices the same one. It is stored. */
function topicOf(notice: Notice): string {
  return `${notice.kind}:${'id' in notice ? notice.id : 'session' in notice ? notice.session : ''}`;
}

/** Hashes the key's JSON, because UTF-8 would turn different lone surrogates into the same bytes. */
function digestOf(key: string): string {
  return sha256(JSON.stringify(key));
}

// Where a store keeps its blobs and captures: in its folder, unless its backend keeps them itself.

function fileContentStore(root: string): ContentStore {
  const blobs = join(root, 'blobs');
  const copiesFolder = join(blobs, 'copies');
  return {
    place: root,
    exists: () => existsSync(root),
    putBlob: (bytes) => putBlob(blobs, bytes),
    getBlob: (hash) => getBlob(copiesFolder, hash) ?? getBlob(blobs, hash),
    copiesFolder,
    listBlobs: () => new Set([...listBlobs(blobs), ...listBlobs(copiesFolder)]),
    freeBlobs(hashes, sinceMs) {
      const [copies, others] = [freeBlobs(copiesFolder, hashes, sinceMs), freeBlobs(blobs, hashes, sinceMs)];
      return { blobs: copies.blobs + others.blobs, bytes: copies.bytes + others.bytes };
    },
    capturePath: (session, run) => capturePath(root, session, run),
    writeCapture: (session, run, bytes) => writeCaptureFile(capturePath(root, session, run), bytes),
    readCapture: (session, run) => readCaptureFile(capturePath(root, session, run)),
  };
}

// The state cache is a file beside the journal: a checksum, the `seq` of the last entry that it covers, and the state.

const CHECKSUM_BYTES = 32;
const SEQ_BYTES = 4;

function fileStateCache(root: string, scan: NonNullable<StoreBackend['scan']>): StateCache {
  /** Covers the journal's bytes as well as the cache's own, so a change to either invalidates the cache. */
  async function checksumOf(session: string, edition: string, body: Buffer): Promise<Buffer> {
    const hash = createHash('sha256').update(edition).update(body);
    await scan(session, body.readUInt32BE(), (bytes) => hash.update(bytes));
    return hash.digest();
  }

  async function read(session: string, edition: string): Promise<Uint8Array | undefined> {
    const path = stateCachePath(root, session);
    if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
    const file = fs.readFileSync(path);
    const body = file.subarray(CHECKSUM_BYTES);
    const isValid = (await checksumOf(session, edition, body)).equals(file.subarray(0, CHECKSUM_BYTES));
    return isValid ? body.subarray(SEQ_BYTES) : undefined;
  }

  return {
    // Without a cache the caller reads the journal, which reports any real damage.
    read: (session, edition) => read(session, edition).catch(() => undefined),
    async write(session, edition, seq, content) {
      const body = Buffer.concat([Buffer.alloc(SEQ_BYTES), content]);
      body.writeUInt32BE(seq);
      const checksum = await checksumOf(session, edition, body);
      // Neither atomic nor synced, because a half-written cache just fails its checksum.
      fs.writeFileSync(stateCachePath(root, session), Buffer.concat([checksum, body]), { mode: PRIVATE_FILE });
    },
  };
}
