import type { Entry } from '../events.ts';
import type { Inbox, Notice } from './inbox.ts';
import type { ProcessIdentity } from './process.ts';

/** Content by its SHA-256, stored once. */
export interface Blobs {
  /** Durable once it resolves. */
  put(bytes: Uint8Array): Promise<string>;
  /** Undefined where it is missing or no longer has that hash. */
  get(hash: string): Promise<Uint8Array | undefined>;
  /** Absent if the store sets no limit on copies of files. They are then `put` like any other content. */
  readonly copies?: CopyStore;
}

/** Copies of changed files. `Blobs.get` reads them too, but unlike other blobs they may be deleted to make room. */
export interface CopyStore {
  /** Durable once it resolves or, with `canWait`, once the next synced append to a journal has. */
  put(bytes: Uint8Array, canWait?: boolean): Promise<string>;
  /** Deletes old copies if there are too many. That is rare, and only then is `needs` called. */
  makeRoom(needs: () => CopyNeeds): Promise<void>;
}

/** What a running session needs of the copies, by hash. Those of other running sessions stay too. */
export interface CopyNeeds {
  session: string;
  /** Never deleted. */
  kept: ReadonlySet<string>;
  /** Versions from the middle of its task, which only a rewind needs. They go first. */
  superseded: ReadonlySet<string>;
}

/** A `pid` of 0 stands for something other than a process, such as a task queue, which `host` then names. */
export interface Owner extends ProcessIdentity {
  host: string;
}

/** The right to append to one journal. A later lease fences this one out. */
export interface Lease {
  /** Rises with each lease of the session. */
  readonly fence: number;
  /**
   * All of the entries or none. The first one's `seq` must follow the journal's last. Every append survives the death
   * of the process; with `sync` it, and all before it, survive the machine's too.
   */
  append(entries: readonly Entry[], sync: boolean): Promise<void>;
  /**
   * Only in a store where several writes to the tree of `root` can be under way at once. Like `append` with `sync`, but
   * raises each entry's `order` above that of all entries stored in the tree before it. Returns them as stored.
   */
  appendInTree?(root: string, entries: readonly Entry[]): Promise<Entry[]>;
  release(): Promise<void>;
}

/** Who asked first for a business key, and the result once there is one. */
export interface Claim {
  session: string;
  /** Names the call among all sessions, past and future. */
  holder: string;
  /** The digest of the call's arguments. Format 1 has none. */
  digest?: string;
  result?: string;
  /** The holder was interrupted, and no result will come. */
  inDoubt?: true;
}

/** Caches the state that a session's entries up to `seq` fold to. Losing it costs only time. */
export interface StateCache {
  /** Undefined unless it is whole, of this `edition`, and those entries are byte for byte what they were. */
  read(session: string, edition: string): Promise<Uint8Array | undefined>;
  /** `seq` ends an append. */
  write(session: string, edition: string, seq: number, content: Uint8Array): Promise<void>;
}

/** How far a session's journal goes, and whether a live process holds its lease. */
export interface SessionHead {
  session: string;
  lastSeq: number;
  isOwned: boolean;
}

/** `version` changes with every append, and is never the same for a later session with the same id. */
export interface JournalHead extends SessionHead {
  version: string;
}

/** Holds the summaries that listings show, and tells whether they are current. Losing its text costs only time. */
export interface SummaryFile {
  /** Of these sessions, or of all. Those without entries are left out. */
  heads(sessions?: readonly string[]): Promise<JournalHead[]>;
  /** At least the number of sessions. It takes no time to find. */
  size(): Promise<number>;
  read(): Promise<string>;
  append(text: string): Promise<void>;
  replace(text: string): Promise<void>;
}

export interface Survey {
  notices: Notice[];
  /** Unknown sessions are left out. */
  heads: SessionHead[];
}

export type CaptureRead = { bytes: Uint8Array } | { problem: string };

/**
 * Where sessions are kept. Reading creates nothing, takes no lock and never waits for a writer. Whatever goes wrong
 * is a BelayError with the code `store`.
 */
export interface Store {
  readonly blobs: Blobs;
  readonly inbox: Inbox;
  /** Absent in a database server, which would have to send the whole journal to have one checked. */
  readonly stateCache?: StateCache;
  /** Only where the heads of all journals can be read at once. */
  readonly summaries?: SummaryFile;
  /** The ids of all sessions that have entries. */
  sessions(): Promise<string[]>;
  /**
   * The entries after `afterSeq`; none for an unknown session. `tornBytes` counts an unfinished last append, which the
   * next lease cuts off before it appends. Damage anywhere else, or a newer format, throws. A store may stop
   * early once it has `enough` entries.
   */
  read(session: string, afterSeq?: number, enough?: number): Promise<{ entries: Entry[]; tornBytes: number }>;
  /** The live holder of the session's lease. */
  owner(session: string): Promise<Owner | undefined>;
  /** Of several concurrent callers exactly one gets the lease. Undefined while it is held, even by this process. */
  acquire(session: string): Promise<Lease | undefined>;
  /** The inbox of `root` and the heads of `sessions`, as of one moment. Only in a store that a fleet can share. */
  survey?(root: string, sessions: readonly string[]): Promise<Survey>;

  /** Where a run's capture is: an absolute path, unless the store is a database server. */
  capturePath(session: string, run: number): string;
  /** Durable once it resolves. Replaces what a crash before the run's first entry has left. */
  writeCapture(session: string, run: number, bytes: Uint8Array): Promise<void>;
  /** A `problem` completes the sentence "The capture …", as in "is missing" or "is a link". */
  readCapture(session: string, run: number): Promise<CaptureRead>;
  /** The absolute path for the full text of a truncated result. */
  outputPath(session: string, call: string): string;
  /** Undefined if `path` is no `outputPath`. */
  sessionOfOutput(path: string): string | undefined;

  /** Atomically and durably takes a business key if it is free. Returns the claim that now holds it. */
  claim(key: string, claim: Claim): Promise<Claim>;
  /** Durably replaces the claim, or frees the key, if `holder` still has it. Says whether it had. */
  updateClaim(key: string, holder: string, claim: Claim | undefined): Promise<boolean>;

  /** Removes all of a session except its claims. Returns false, and does nothing, if it has a live owner. */
  remove(session: string): Promise<boolean>;
  /** Frees the blobs that no journal names and that weren't put since `sinceMs`, and gives the space back. */
  sweep(sinceMs: number): Promise<{ blobs: number; bytes: number }>;
  close(): Promise<void>;
}
