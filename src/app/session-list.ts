// The rows of `belay sessions` and `GET /sessions`: each session's summary, and what holds for it right now.

import { type StoreLocation, withServices } from '../api/services.ts';
import type { Store } from '../core/ports/store.ts';
import { nameOfStore } from '../core/store-choice.ts';
import { NO_USAGE } from '../core/usage.ts';
import type { SessionSummary } from '../session/summary.ts';
import type { Listed } from '../session/summary-index.ts';
import { SummaryList } from '../session/summary-list.ts';
import { Queue } from './detached/queue.ts';
import { nextCommand, type SessionFacts } from './next-command.ts';
import { sessionsWithWorktrees, type WorktreeSummary, worktreeSummary } from './worktree-record.ts';

/** `ready` has work that waits for `merge`, and `cut_off` a merge or an undo that a crash interrupted. */
type WorktreeState = WorktreeSummary['state'] | 'ready' | 'cut_off' | NonNullable<WorktreeSummary['refused']>;

export interface SessionRow extends Omit<SessionSummary, 'state' | 'asks'> {
  store: string;
  state: SessionSummary['state'] | 'unreadable';
  /** It won't get any further without a person. */
  needsYou: boolean;
  /** It counts as running, but waits for other detached runs to end. */
  queued: boolean;
  /** Where its work stands, if it was started with `--worktree`. `dir` is then the user's own folder. */
  worktree: WorktreeState | null;
  /** The command to type next. */
  next: string | null;
  /** Why it is unreadable. */
  problem?: string;
}

/** Newest first, without subagents. */
export function listSessions(place: StoreLocation): Promise<SessionRow[]> {
  return withServices(place, ({ store }) => new SessionList(place, store).rows());
}

/** Lists one open store. After the first time, it reads only the journals that have changed. */
export class SessionList {
  readonly #place: StoreLocation;
  readonly #summaries: SummaryList;

  constructor(place: StoreLocation, store: Store) {
    this.#place = place;
    this.#summaries = new SummaryList(store);
  }

  /** Newest first, without subagents. */
  async rows(): Promise<SessionRow[]> {
    const listed = await this.#summaries.list();
    return rowsOf(this.#place, listed).sort((a, b) => b.updatedAt - a.updatedAt);
  }
}

function rowsOf(place: StoreLocation, listed: readonly Listed[]): SessionRow[] {
  const [store, queue, now] = [nameOfStore(place.store), new Queue(place.home), Date.now()];
  const withWorktrees = new Set(sessionsWithWorktrees(place.home));
  return listed.map((each) => {
    if ('problem' in each) return { ...UNREADABLE, ...each, store };
    const { summary, isOwned } = each;
    const { session, asks, changedFiles, waitingUntil } = summary;
    const state = isOwned ? 'running' : summary.state;
    const worktree = withWorktrees.has(session) ? worktreeSummary(place, session) : undefined;
    const facts = { session, state, asks, hasChanges: changedFiles > 0, worktree };
    const work = worktreeStateOf(facts);
    // One agent can wait for an answer while the others work.
    const isAtWork = isOwned && !asks;
    return {
      session,
      store,
      title: summary.title,
      task: summary.task,
      dir: worktree?.dir ?? summary.dir,
      state,
      needsYou: needsPerson(isAtWork ? state : summary.state, work),
      reason: isAtWork ? null : summary.reason,
      message: isAtWork ? null : summary.message,
      queued: isOwned && queue.find(place, session)?.isQueued === true,
      waitingUntil: isOwned && waitingUntil !== null && waitingUntil > now ? waitingUntil : null,
      verified: !isOwned && summary.verified,
      changedFiles,
      runs: summary.runs,
      steps: summary.steps,
      usage: summary.usage,
      updatedAt: summary.updatedAt,
      worktree: work,
      next: nextCommand(place.store, facts),
    };
  });
}

function worktreeStateOf({ state, hasChanges, worktree }: SessionFacts): WorktreeState | null {
  if (worktree?.state !== 'open') return worktree?.state ?? null;
  // A merge that is still at work holds the session's lease.
  if (state === 'running') return 'open';
  if (worktree.isCutOff) return 'cut_off';
  if (state !== 'completed') return 'open';
  return worktree.refused ?? (hasChanges ? 'ready' : 'open');
}

function needsPerson(state: SessionRow['state'], work: WorktreeState | null): boolean {
  if (work === 'merged' || work === 'discarded') return false;
  if (work === 'cut_off' || work === 'conflict' || work === 'check_failed') return true;
  return state === 'paused' || state === 'interrupted' || state === 'failed';
}

const UNREADABLE = {
  title: '',
  task: '',
  dir: null,
  state: 'unreadable',
  needsYou: true,
  reason: null,
  message: null,
  queued: false,
  waitingUntil: null,
  verified: false,
  changedFiles: 0,
  runs: 0,
  steps: 0,
  usage: NO_USAGE,
  updatedAt: 0,
  worktree: null,
  next: null,
} as const;
