// The list of sessions, which the whole page shares, and where each session stands.
import type { SessionRow } from '../src/app/session-list.ts';
import { messageOf } from '../src/core/errors.ts';
import { get } from './api.ts';
import { isOutage } from './hooks.ts';
import { Signal, useSignal } from './signal.ts';

const POLL_MS = 1500;
const SEEN_KEY = 'belay-seen';
/** A finished run that nobody has opened counts as unseen for this long. */
const UNSEEN_MS = 7 * 24 * 3_600_000;

/** `rows` is undefined until the first answer. Each answer is a new object, so it also serves as a clock. */
export const sessionList = new Signal<{ rows?: SessionRow[]; problem?: string }>({});

let [requested, answered] = [0, 0];

/** An answer that a later one has overtaken is dropped. */
export async function reloadSessions(): Promise<void> {
  const turn = ++requested;
  const list = await get<SessionRow[]>('/sessions').then(
    (rows) => ({ rows }),
    (error) => (isOutage(error) ? undefined : { rows: [], problem: messageOf(error) }),
  );
  if (!list || turn < answered) return;
  answered = turn;
  sessionList.value = list;
}

/** Polling also tells the page when the server has gone, and when it is back. */
export async function followSessions(): Promise<never> {
  for (;;) {
    await reloadSessions();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

export function useSessionRow(session: string | undefined): SessionRow | undefined {
  return useSignal(sessionList).rows?.find((row) => row.session === session);
}

/** By session, the `updatedAt` that this browser last showed of it. */
type Seen = Record<string, number>;

export const readSeen = (): Seen => JSON.parse(localStorage.getItem(SEEN_KEY) ?? '{}');

export function markSeen({ session, updatedAt }: SessionRow): void {
  const recent = Object.entries(readSeen()).filter(([, at]) => at > Date.now() - UNSEEN_MS);
  localStorage.setItem(SEEN_KEY, JSON.stringify({ ...Object.fromEntries(recent), [session]: updatedAt }));
}

/** Its worktree is gone. */
export const isClosed = ({ worktree }: SessionRow): boolean => worktree === 'merged' || worktree === 'discarded';

const isUnseen = ({ session, updatedAt }: SessionRow, seen: Seen): boolean =>
  updatedAt > Math.max(seen[session] ?? 0, Date.now() - UNSEEN_MS);

/** A failure that the user has seen and left alone would otherwise call for them for ever. */
function needsYou(row: SessionRow, seen: Seen): boolean {
  return row.needsYou && (row.state !== 'failed' || row.worktree !== null || isUnseen(row, seen));
}

export function countNeedingYou(rows: SessionRow[]): number {
  const seen = readSeen();
  return rows.filter((row) => needsYou(row, seen)).length;
}

export type Group = 'needsYou' | 'running' | 'ready' | 'earlier';

/** Work in a worktree is ready until it is merged or discarded, and other work until it has been opened. */
export function groupOf(row: SessionRow, seen: Seen): Group {
  if (needsYou(row, seen)) return 'needsYou';
  if (row.state === 'running') return 'running';
  if (isClosed(row)) return 'earlier';
  if (row.worktree && row.changedFiles > 0) return 'ready';
  return row.state === 'completed' && isUnseen(row, seen) ? 'ready' : 'earlier';
}

const WORKTREE_WORDS: Partial<Record<NonNullable<SessionRow['worktree']>, string>> = {
  ready: 'ready to merge',
  merged: 'merged',
  discarded: 'discarded',
  conflict: 'conflicts with your folder',
  check_failed: 'fails the check when merged',
  cut_off: 'its merge was cut off',
};

export function statusLabel({ state, queued, worktree }: SessionRow): string {
  return queued ? 'queued' : (worktree && WORKTREE_WORDS[worktree]) || state;
}
