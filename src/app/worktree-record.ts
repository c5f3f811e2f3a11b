// What Belay stores about a session's worktree. It lies beside the worktree and not in the journal, as it describes
// files on this machine. Work on files is written here before it begins, so that it can be finished after a crash.

import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { StoreLocation } from '../api/services.ts';
import { BelayError } from '../core/errors.ts';
import { nameOfStore } from '../core/store-choice.ts';
import { namesIn } from '../store/disk.ts';
import { takeLeaseFile } from '../store/file/lease.ts';
import { HEARTBEAT_MS, newHolder } from '../store/holder.ts';
import { writeAtomically } from '../system/atomic-write.ts';
import { mergesFolder, worktreeRecordFile } from '../system/worktrees.ts';
import { fingerprint } from '../util/hash.ts';
import { isRecord, tryParseJson } from '../util/json.ts';
import type { PreparedCommit } from '../workspace/git/commit.ts';
import type { FileChange } from '../workspace/git/trees.ts';

export interface WorktreeRecord {
  session: string;
  /** The name of the store that holds the session. */
  store: string;
  /** The top of the user's working tree, and the workspace, which may be a subfolder of it. */
  top: string;
  dir: string;
  /** `opening`: the worktree is still to be made. */
  state: 'opening' | 'open' | 'merged' | 'discarded';
  /** The tree of the user's files that the work started from. */
  base: string;
  /** While `opening`: the tree of earlier work to put into the worktree. */
  work?: string;
  /** What making the worktree changed in it, which is no work of the session's. */
  prepared: FileChange[];
  /** What git ignored in the worktree once it was made, and which of those are files that `base` holds. */
  provided: string[];
  copied: string[];
  /** The paths that `--sync` left for the agent to settle. */
  conflicts?: string[];
  /** Why the last merge didn't happen. It holds until the session does more work. */
  refused?: 'conflict' | 'check_failed';
  /** The latest merge that is in force. */
  merge?: Merge;
  /** How the merge that was just undone was made, for `--redo`. */
  undone?: Merge['how'];
  pending?: Pending;
}

export interface Merge {
  how: { commit?: boolean; branch?: string; message?: string };
  /** How many runs the session had. */
  runs: number;
  /** Trees: the two ends of the session's work, and the user's folder before and after. */
  base: string;
  work: string;
  before: string;
  after: string;
  /** What it changes in the user's folder. */
  changes: FileChange[];
  commit?: PreparedCommit;
  /** Copies of ignored files that commands changed. They are set aside, and not merged. */
  setAside: string[];
}

export type Pending =
  /** The worktree holds the merged result for as long as the check runs. */
  | { kind: 'check'; changes: FileChange[]; work: string; marker: string }
  | { kind: 'sync'; changes: FileChange[]; base: string; conflicts: string[] }
  /** `isWritten`: all files are merged, and only the commit is left. The files can't show that, as the user may edit them. */
  | { kind: 'merge'; merge: Merge; isWritten?: boolean }
  /** A merge that couldn't be finished is being taken back. */
  | { kind: 'abort'; merge: Merge }
  | { kind: 'undo'; merge: Merge; changes: FileChange[] }
  /** The worktree is being removed. */
  | { kind: 'close' };

export function readRecord(home: string, session: string): WorktreeRecord | undefined {
  const file = worktreeRecordFile(home, session);
  if (!existsSync(file)) return undefined;
  const record = tryParseJson(readFileSync(file, 'utf8'));
  if (isRecord(record) && typeof record.top === 'string') return record as unknown as WorktreeRecord;
  throw new BelayError('store', `${file} is damaged. The work of ${session} is still in its worktree, as plain files.`);
}

export async function writeRecord(home: string, record: WorktreeRecord): Promise<void> {
  const file = worktreeRecordFile(home, record.session);
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  await writeAtomically(file, `${JSON.stringify(record)}\n`, { mode: 0o600 });
}

export const sessionsWithWorktrees = (home: string): string[] => namesIn(mergesFolder(home));

/** Undefined for a record that is missing or damaged, since one session's shouldn't stop work on the others. */
export function tryReadRecord(home: string, session: string): WorktreeRecord | undefined {
  try {
    return readRecord(home, session);
  } catch {
    return undefined;
  }
}

export interface WorktreeSummary {
  state: 'open' | 'merged' | 'discarded';
  /** The user's own folder. */
  dir: string;
  refused?: WorktreeRecord['refused'];
  /** A merge or its undo has begun and not ended. */
  isCutOff: boolean;
}

/** For listings: it reads one small file, and starts no git. */
export function worktreeSummary({ home, store }: StoreLocation, session: string): WorktreeSummary | undefined {
  const record = tryReadRecord(home, session);
  if (record?.store !== nameOfStore(store)) return undefined;
  const { state, dir, refused, pending } = record;
  return { state: state === 'opening' ? 'open' : state, dir, refused, isCutOff: !!pending };
}

/** The user has merged or discarded the work, so the session is done with even if its run hasn't ended. */
export function isWorktreeClosed(place: StoreLocation, session: string): boolean {
  return (worktreeSummary(place, session)?.state ?? 'open') !== 'open';
}

const LOCK_POLL_MS = 50;

/** Runs `work` once no other process holds the lock of this name. A process that dies gives up its locks. */
export async function withLock<T>(
  home: string,
  name: string,
  { signal, onWait }: { signal?: AbortSignal; onWait?(): void },
  work: () => Promise<T>,
): Promise<T> {
  const folder = join(home, 'locks', fingerprint(name));
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const take = () => takeLeaseFile(folder, newHolder(), () => {});
  let lock = take();
  if (!lock) onWait?.();
  for (; !lock; lock = take()) {
    if (signal?.aborted) throw new BelayError('refused', 'Stopped while waiting. Nothing was changed.');
    await sleep(LOCK_POLL_MS);
  }
  const heartbeat = setInterval(lock.heartbeat, HEARTBEAT_MS).unref();
  try {
    return await work();
  } finally {
    clearInterval(heartbeat);
    lock.release();
  }
}
