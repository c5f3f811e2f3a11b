import { descendantsOf, type Family } from '../core/family.ts';
import type { Pause, PauseRequest } from '../core/outcome.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { CHANGED_CHECKS, forApproval } from './pauses.ts';

/** Whether resuming can't go on without a person's yes, no or answer. */
export function needsWord(pause: Pause | undefined): boolean {
  return pause?.request.calls !== undefined || pause?.reason === CHANGED_CHECKS;
}

export function hasExpired({ expiresAt }: PauseRequest, nowMs: number): boolean {
  return expiresAt !== undefined && nowMs > expiresAt;
}

/**
 * The one pause that a person is shown for a tree, and the agents that their word goes to. Plain approvals are put
 * together; anything else is answered on its own.
 */
export function pendingOf(family: Family): { pause: Pause; agents: SessionState[] } | undefined {
  // By descent, not in the map's order, which differs between the process that asks and the one that is answered.
  const [root] = family.values();
  const paused = (root ? [root, ...descendantsOf(family, root)] : []).flatMap((state) => {
    const pause = openRunOf(state)?.suspension?.pause;
    return pause ? { state, pause } : [];
  });
  const first = paused.find(({ pause }) => needsWord(pause)) ?? paused[0];
  if (!first) return undefined;
  if (first.pause.reason !== 'approval') return { pause: first.pause, agents: [first.state] };
  const approvals = paused.filter(({ pause }) => pause.reason === 'approval');
  const calls = approvals.flatMap(({ pause }) => pause.request.calls ?? []);
  return { pause: forApproval(calls, first.pause.request.expiresAt), agents: approvals.map(({ state }) => state) };
}
