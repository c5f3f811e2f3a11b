import type { IncomingMessage } from '../core/events.ts';
import { hasBusyDescendant, isDueToWake, queuedMessagesFor, type SessionTree } from '../core/family.ts';
import { type Action, nextAction } from '../core/next.ts';
import type { Pause } from '../core/outcome.ts';
import { openRunOf, type RunState, runOf, type SessionState } from '../core/state.ts';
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
