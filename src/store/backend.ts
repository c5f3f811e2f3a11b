// What differs between the stores: where journals, leases and claims are kept. `store.ts` adds what they share.

import type { Entry } from '../core/events.ts';
import type { Notice } from '../core/ports/inbox.ts';
import type { CaptureRead, Claim, SummaryFile, Survey } from '../core/ports/store.ts';
import { isRecord, tryParseJson } from '../util/json.ts';
import { damagedError } from './errors.ts';
import type { LeaseHolder } from './holder.ts';

type Eventually<T> = T | Promise<T>;

/** A lease as its backend sees it. Once a later one exists, none of these changes the session. */
export interface BackendLease {
  readonly fence: number;
  append(entries: readonly Entry[], sync: boolean): Eventually<void>;
  appendInTree?(root: string, entries: readonly Entry[]): Promise<Entry[]>;
  /** Absent if the back end has another way to tell that the holder is alive. */
  heartbeat?(): Eventually<void>;
  release(): Eventually<void>;
  /** Removes the journal, and the lease with it. */
  erase(): Eventually<void>;
}

/** Blobs and captures. */
export interface ContentStore {
  /** The folder or database, as error messages name it. */
  readonly place: string;
  /** False until something is written. */
  exists(): Eventually<boolean>;
  putBlob(bytes: Uint8Array): Eventually<string>;
  getBlob(hash: string): Eventually<Uint8Array | undefined>;
  /** The folder for copies of changed files. Absent if they are kept like other blobs. */
  readonly copiesFolder?: string;
  listBlobs(): Eventually<Set<string>>;
  /** Frees those of `hashes` that weren't put since `sinceMs`. */
  freeBlobs(hashes: Set<string>, sinceMs: number): Eventually<{ blobs: number; bytes: number }>;
  capturePath(session: string, run: number): string;
  writeCapture(session: string, run: number, bytes: Uint8Array): Eventually<void>;
  readCapture(session: string, run: number): Eventually<CaptureRead>;
}

/** See `Inbox`. A `topic` identifies a notice within one inbox. */
export interface InboxBackend {
  post(root: string, topic: string, notice: Notice): Eventually<void>;
  withdraw(root: string, topic: string): Eventually<void>;
  read(root: string): Eventually<Notice[]>;
}

/** See `Store` for what each method promises. A `key` is the SHA-256 of a business key. */
export interface StoreBackend {
  /** Absent where they are files in the store's folder. */
  readonly contents?: ContentStore;
  /** Absent if the notices are files in the store's folder. */
  readonly inbox?: InboxBackend;
  readonly catalogue?: Pick<SummaryFile, 'heads' | 'size'>;
  sessions(): Eventually<string[]>;
  read(session: string, afterSeq: number, enough?: number): Eventually<{ entries: Entry[]; tornBytes: number }>;
  /** Passes `visit` the stored bytes of the entries up to `seq`, without parsing them. */
  scan?(session: string, seq: number, visit: (bytes: Uint8Array) => void): Eventually<void>;
  /** Passes `visit` all of a journal's stored bytes, even if it is damaged. */
  salvage?(session: string, visit: (bytes: Uint8Array) => void): Eventually<void>;
  liveHolder(session: string): Eventually<LeaseHolder | undefined>;
  acquire(session: string, holder: LeaseHolder): Eventually<BackendLease | undefined>;
  survey?(root: string, sessions: readonly string[]): Promise<Survey>;
  claim(key: string, claim: Claim): Eventually<Claim>;
  updateClaim(key: string, holder: string, claim: Claim | undefined): Eventually<boolean>;
  /** Gives the space of removed journals back to the system, and leaves none of their text. */
  vacuum?(): Eventually<void>;
  /** Gives back the space that a write-ahead log takes. */
  emptyLog?(): Eventually<void>;
  close?(): Eventually<void>;
}

/** Throws for a damaged claim. Treating its key as free could repeat the effect that the key guards. */
export function parseClaim(text: string, where: string): Claim {
  const value = tryParseJson(text);
  if (isRecord(value) && typeof value.holder === 'string') return value as unknown as Claim;
  throw damagedError(`The claim ${where}`, 'it names no holder');
}
