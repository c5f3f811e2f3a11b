// What a list of sessions shows of one tree. It follows from the journals alone, so it holds until one of them grows.

import type { Inspection } from '../core/run-events.ts';
import { totalsOfTree, treeStateOf } from '../core/session-tree.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import type { Usage } from '../core/usage.ts';
import { backoffEndOf } from '../policy/decide.ts';
import { asksUser, messageWithCalls, pendingPause } from '../policy/pauses.ts';
import { oneLine } from '../util/text.ts';
import { changedPaths, changesToUndo, isStillVerified } from './history.ts';
import type { StoredSessionTree } from './read-tree.ts';

export interface SessionSummary {
  session: string;
  /** The first task that says something, so that a later "yes" doesn't rename the session. */
  title: string;
  /** The latest task. */
  task: string;
  dir: string | null;
  /** As it is while no process owns the session. */
  state: Inspection['state'];
  /** Why it paused or failed. */
  reason: string | null;
  message: string | null;
  asks: boolean;
  /** It completed, and its `verify` passed. */
  verified: boolean;
  /** Over all runs, without what was undone or put back. */
  changedFiles: number;
  /** When the latest back-off of an open run ends. */
  waitingUntil: number | null;
  runs: number;
  /** Steps and usage cover every run, and the subagents. */
  steps: number;
  usage: Usage;
  updatedAt: number;
}

const TEXT_CHARS = 200;
const SMALL_TALK =
  /^(?:(?:y|yes|yeah|yep|n|no|ok|okay|sure|please|thanks|thank you|hi|hey|hello|there|go on|go ahead|do it|continue|proceed)\b[\s.,!?]*)*$/i;

/** Undefined for a subagent, and for a session that has no run. */
export function summarize({ root, sessions }: Omit<StoredSessionTree, 'warnings'>): SessionSummary | undefined {
  if (root.lineage || root.runs.length === 0) return undefined;
  const states = [...sessions.values()];
  const run = runOf(root);
  const state = treeStateOf(sessions, root);
  const pause = pendingPause(sessions)?.pause;
  const failure = state === 'failed' ? run.end : undefined;
  const message = pause ? messageWithCalls(pause.request.message, pause.request) : failure?.message;
  const changes = changesToUndo(sessions, root, { task: 1, afterStep: 0 });
  return {
    session: root.id,
    title: titleOf(root),
    task: oneLine(root.runs[run.task - 1]?.input.text ?? '', TEXT_CHARS),
    dir: run.ownership.target?.location ?? null,
    state,
    reason: pause?.reason ?? failure?.reason ?? null,
    message: message ? oneLine(message, TEXT_CHARS) : null,
    asks: asksUser(pause?.request),
    verified: state === 'completed' && isStillVerified(root),
    changedFiles: changedPaths(changes).length,
    waitingUntil: states.flatMap(backoffOf)[0] ?? null,
    runs: root.runs.length,
    ...totalsOfTree(states),
    updatedAt: states.reduce((latest, { updatedAt }) => Math.max(latest, updatedAt), 0),
  };
}

function titleOf({ runs }: SessionState): string {
  const tasks = runs
    .filter(({ input }) => input.from.kind === 'user')
    .map(({ input }) => oneLine(input.text, TEXT_CHARS).replace(/ <attachment name=.*/, ''));
  return tasks.find((task) => !SMALL_TALK.test(task)) ?? tasks[0] ?? '';
}

function backoffOf(state: SessionState): number[] {
  const run = openRunOf(state);
  const end = run && !run.suspension ? backoffEndOf(run) : undefined;
  return end === undefined ? [] : [end];
}
