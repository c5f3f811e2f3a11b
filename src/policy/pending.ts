// What a tree of agents waits for, and the ids by which a person's answer names it.
import type { Call } from '../core/calls.ts';
import { agentPathOf, descendantsOf, type SessionTree } from '../core/family.ts';
import { fingerprint } from '../core/hash.ts';
import type { Pause, PauseRequest, PendingCall } from '../core/outcome.ts';
import { openRunOf, type RunState, type SessionState } from '../core/state.ts';
import { approvalPause, CHANGED_CHECKS } from './pauses.ts';

/** Whether resuming can't go on without a person's yes, no or answer. */
export function needsDecision(pause: Pause | undefined): boolean {
  return pause?.request.calls !== undefined || pause?.reason === CHANGED_CHECKS;
}

export function hasExpired({ expiresAt }: PauseRequest, nowMs: number): boolean {
  return expiresAt !== undefined && nowMs > expiresAt;
}

/**
 * The one pause that a person is shown for a tree, and the agents that their word goes to. Plain approvals are put
 * together; anything else is answered on its own.
 */
export function pendingPause(sessions: SessionTree): { pause: Pause; agents: SessionState[] } | undefined {
  // By descent, not in the map's order, which differs between the process that asks and the one that is answered.
  const [root] = sessions.values();
  const paused = (root ? [root, ...descendantsOf(sessions, root)] : []).flatMap((state) => {
    const pause = openRunOf(state)?.suspension?.pause;
    return pause ? { state, pause } : [];
  });
  const first = paused.find(({ pause }) => needsDecision(pause)) ?? paused[0];
  if (!first) return undefined;
  const isApproval = first.pause.reason === 'approval';
  const agents = (isApproval ? paused.filter(({ pause }) => pause.reason === 'approval') : [first]).map(
    ({ state }) => state,
  );
  const awaited = agents.flatMap((state) => awaitedBy(sessions, state));
  const calls = awaited.flatMap(({ id, shown }) => (shown ? { ...shown, id } : []));
  const { request } = first.pause;
  const pause = isApproval
    ? approvalPause(calls, request.expiresAt)
    : { ...first.pause, request: request.calls ? { ...request, calls } : request };
  return { pause: withIds(pause, awaited), agents };
}

interface Awaited {
  /** Unique in the tree. The ids are worked out and not stored, so a pause of any format has them. */
  id: string;
  /** The call's id in its agent's journal. */
  call?: string;
  shown?: PendingCall;
}

/** What an agent's pause has yet to get an answer to: its calls or, where it is about none, the pause itself. */
export function awaitedBy(sessions: SessionTree, state: SessionState): Awaited[] {
  const run = openRunOf(state);
  const { pause, seq } = run?.suspension ?? {};
  if (!run || !pause) return [];
  const path = agentPathOf(sessions, state);
  const { calls = [], actions } = pause.request;
  if (calls.length === 0) {
    return actions.some(({ resume }) => resume.approve) ? [{ id: callIdOf(path, `${pause.reason}-${seq}`) }] : [];
  }
  const doubt = pause.reason === 'in_doubt' ? { holder: pause.holder } : undefined;
  return unansweredCalls(run).map((call) => ({
    id: approvalIdOf(path, call, doubt),
    call: call.id,
    shown: calls.find(({ id }) => id === call.id),
  }));
}

/** The calls of a run's pause, less those that have been answered while it lasts. */
export function unansweredCalls({ batch, suspension }: RunState): Call[] {
  const asked = new Set(suspension?.pause?.request.calls?.map(({ id }) => id));
  const since = suspension?.seq ?? 0;
  return (
    batch?.calls.filter(({ id, result, approval }) => asked.has(id) && !result && (approval?.seq ?? 0) < since) ?? []
  );
}

/** As in `12.0`, or `scout/12.0` for a subagent, whose journal counts by itself. */
export function callIdOf(path: string | undefined, id: string): string {
  return path ? `${path}/${id}` : id;
}

/** A call may be asked about again, as when it is in doubt. That gets another id, which no earlier answer can name. */
export function approvalIdOf(path: string | undefined, call: Call, doubt?: { holder: string | undefined }): string {
  const id = callIdOf(path, call.id);
  if (!doubt && !call.approval) return id;
  return `${id}-${fingerprint(`${call.approval?.seq} ${doubt?.holder}`).slice(0, 8)}`;
}

/** Puts ids in the place of each `true` in the pause's actions. */
export function withIds(pause: Pause, awaited: readonly Awaited[]): Pause {
  const ids = awaited.map(({ id }) => id);
  const actions = pause.request.actions.map(({ label, resume }) => ({
    label,
    resume: { ...resume, ...(resume.approve && { approve: ids }), ...(resume.deny && { deny: ids }) },
  }));
  return { ...pause, request: { ...pause.request, actions } };
}
