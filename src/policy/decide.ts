// Decides a session's next action from its state.

import type { IncomingMessage } from '../core/events.ts';
import type { Pause } from '../core/outcome.ts';
import { hasBusyDescendant, isDueToWake, queuedMessagesFor, type SessionTree } from '../core/session-tree.ts';
import { type BatchState, openBatchOf, openRunOf, type RunState, runOf, type SessionState } from '../core/state.ts';
import { limitReached } from './limits.ts';

type Move =
  | Action
  | { kind: 'hit_limit'; pause: Pause }
  | { kind: 'receive'; messages: IncomingMessage[] }
  | { kind: 'await_children' };

/** `next`, given the limits and the other agents. Mail is taken in between steps, and holds back a final answer. */
export function decide(sessions: SessionTree, state: SessionState): Move {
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

/** During a stop an agent still wakes, only to be suspended: that way the tree is never left looking crashed. */
export function hasWork(sessions: SessionTree, state: SessionState): boolean {
  const run = openRunOf(state);
  if (!run) return isDueToWake(sessions, state);
  return !run.suspension && decide(sessions, state).kind !== 'await_children';
}

/** Before the next request. The wait runs from the decision, so a resume serves only what is left of it. */
export function backoffLeftMs(run: RunState, nowMs: number): number {
  const last = run.streak.at(-1);
  if (last?.decision.action !== 'retry' || nextAction(run).kind !== 'call_model') return 0;
  return Math.min(last.at + last.decision.waitMs - nowMs, last.decision.waitMs);
}

type Action =
  | { kind: 'replay' }
  | { kind: 'await_input'; pause: Pause }
  | { kind: 'run_tools'; batch: BatchState }
  | { kind: 'verify'; answer: string }
  | { kind: 'give_up'; reason: string }
  | { kind: 'call_model' };

/** What follows from where a run stands. The driver does it; `inspect` prints it. */
export function nextAction(run: RunState): Action {
  if (run.end) return { kind: 'replay' };
  if (run.suspension?.pause) return { kind: 'await_input', pause: run.suspension.pause };
  const batch = openBatchOf(run);
  if (batch) return { kind: 'run_tools', batch };
  if (run.gaveUp !== undefined) return { kind: 'give_up', reason: run.gaveUp };
  if (run.answer && !run.answer.truncated) return { kind: 'verify', answer: run.answer.text };
  return { kind: 'call_model' };
}
