// Decides a session's next action from its state.

import type { IncomingMessage } from '../core/events.ts';
import type { Pause } from '../core/outcome.ts';
import { hasBusyDescendant, isDueToWake, queuedMessagesFor, type SessionTree } from '../core/session-tree.ts';
import { type BatchState, openBatchOf, openRunOf, type RunState, runOf, type SessionState } from '../core/state.ts';
import { limitReached } from './limits.ts';

type NextStep =
  | Action
  | { kind: 'hit_limit'; pause: Pause }
  | { kind: 'receive'; messages: IncomingMessage[] }
  | { kind: 'await_children' };

/**
 * The run's `nextAction`, adjusted for limits and other agents. Queued messages are received between steps, and before
 * a final answer is accepted.
 */
export function decide(sessions: SessionTree, state: SessionState): NextStep {
  const run = runOf(state);
  const action = nextAction(run);
  if (action.kind !== 'call_model' && action.kind !== 'verify') return action;

  const messages = queuedMessagesFor(sessions, state).map(({ message }) => message);
  if (action.kind === 'verify' && messages.length === 0) {
    const verifiesTheTree = !state.lineage && run.ownership.settings.verify !== undefined;
    return verifiesTheTree && hasBusyDescendant(sessions, state) ? { kind: 'await_children' } : action;
  }
  const pause = limitReached(sessions, state);
  if (pause) return { kind: 'hit_limit', pause };
  return messages.length > 0 ? { kind: 'receive', messages } : action;
}

/**
 * Whether the agent should be scheduled. That holds during a stop too: it then only records its suspension, without
 * which the session would look crashed.
 */
export function hasWork(sessions: SessionTree, state: SessionState): boolean {
  const run = openRunOf(state);
  if (!run) return isDueToWake(sessions, state);
  return !run.suspension && decide(sessions, state).kind !== 'await_children';
}

/**
 * How long to wait before the next request. The wait counts from when the retry was decided, so a resumed run waits
 * only for the rest.
 */
export function backoffLeftMs(run: RunState, nowMs: number): number {
  const end = backoffEndOf(run);
  return end === undefined ? 0 : end - Math.max(nowMs, run.streak.at(-1)?.at ?? 0);
}

/** When the wait before a retry of the model's request ends. Undefined if the run's next step is no such retry. */
export function backoffEndOf(run: RunState): number | undefined {
  const last = run.streak.at(-1);
  if (last?.decision.action !== 'retry' || nextAction(run).kind !== 'call_model') return undefined;
  return last.at + last.decision.waitMs;
}

type Action =
  | { kind: 'replay' }
  | { kind: 'await_input'; pause: Pause }
  | { kind: 'run_tools'; batch: BatchState }
  | { kind: 'verify'; answer: string }
  | { kind: 'give_up'; reason: string }
  | { kind: 'call_model' };

/** The next action, from the run's state alone. The driver performs it, and `inspect` prints it. */
export function nextAction(run: RunState): Action {
  if (run.end) return { kind: 'replay' };
  if (run.suspension?.pause) return { kind: 'await_input', pause: run.suspension.pause };
  const batch = openBatchOf(run);
  if (batch) return { kind: 'run_tools', batch };
  if (run.gaveUp !== undefined) return { kind: 'give_up', reason: run.gaveUp };
  if (run.answer && !run.answer.truncated) return { kind: 'verify', answer: run.answer.text };
  return { kind: 'call_model' };
}
