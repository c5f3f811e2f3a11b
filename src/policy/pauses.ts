// Why a run pauses, and which decisions it is waiting for.

import type { Call } from '../core/calls.ts';
import type { Pause, PauseRequest, PendingCall } from '../core/outcome.ts';
import { agentPathOf, descendantsOf, type SessionTree } from '../core/session-tree.ts';
import { openRunOf, type RunState, type SessionState } from '../core/state.ts';
import { fingerprint } from '../util/hash.ts';
import { isRecord } from '../util/json.ts';
import { pluralize } from '../util/text.ts';

// What a person is told and offered, for each reason to pause.

const resumeAction = (label: string): PauseRequest['actions'][number] => ({ label, resume: {} });
const adviceAction = { label: 'Tell the model what to do instead', resume: { answer: 'your advice' } };

function pause(reason: string, request: Omit<PauseRequest, 'onTimeout'>): Pause {
  return { reason, request: { onTimeout: 'wait', ...request } };
}

export function approvalPause(calls: PendingCall[], expiresAt: number | undefined): Pause {
  const { request } = pause('approval', {
    kind: 'approval',
    severity: 'info',
    message: `${pluralize(calls.length, 'call needs', 'calls need')} approval before the step runs.`,
    actions: [
      { label: 'Approve', resume: { approve: true } },
      { label: 'Deny', resume: { deny: true } },
      ...alwaysAction(calls),
    ],
    calls: expiresAt ? calls.map((call) => ({ expiresAt, ...call })) : calls,
  });
  return { reason: 'approval', request: expiresAt ? { ...request, onTimeout: 'deny', expiresAt } : request };
}

function alwaysAction(calls: readonly PendingCall[]): PauseRequest['actions'] {
  const canSave = calls.every(({ always }) => always);
  return canSave ? [{ label: 'Always, for this project', resume: { approve: true, always: true } }] : [];
}

export function inDoubtPause(calls: PendingCall[]): Pause {
  return pause('in_doubt', {
    kind: 'approval',
    severity: 'critical',
    message: 'The model asks again for a call that was interrupted and may have taken effect. Check whether it did.',
    actions: [
      { label: 'It did not: run it', resume: { approve: true } },
      { label: "It did: don't run it again", resume: { deny: true } },
    ],
    calls,
  });
}

export const CHANGED_CHECKS = 'changed_checks';

export function changedChecksPause(message: string, diff: string, files: Pause['files']): Pause {
  const actions: PauseRequest['actions'] = [
    { label: 'Accept these changes', resume: { approve: true } },
    { label: 'Put the old checks back, and let the model go on', resume: { deny: true } },
  ];
  return { ...pause(CHANGED_CHECKS, { kind: 'approval', severity: 'warning', message, actions, diff }), files };
}

export const QUESTION_PREFIX = 'The model asks: ';

export function questionPause(call: PendingCall, question: string, choices: string[] | undefined): Pause {
  return pause('question', {
    kind: 'clarification',
    severity: 'info',
    message: QUESTION_PREFIX + question,
    actions: [
      { label: 'Answer', resume: { answer: 'your answer' } },
      { label: 'Decline to answer', resume: { deny: true } },
    ],
    calls: [call],
    choices,
  });
}

export function limitPause(reason: string, message: string): Pause {
  const actions = [resumeAction('Go on, with the limit afresh')];
  return pause(reason, { kind: 'retry_choice', severity: 'info', message, actions });
}

export function guidancePause(reason: string, message: string): Pause {
  return pause(reason, {
    kind: 'guidance',
    severity: 'warning',
    message,
    actions: [adviceAction, resumeAction('Let it try again')],
  });
}

export function crashLoopPause(resumes: number): Pause {
  return pause('crash_loop', {
    kind: 'continue_after_fix',
    severity: 'critical',
    message: `The run was resumed ${resumes} times and died each time without progress. Find out what ends the process.`,
    actions: [resumeAction('Go on once that is mended')],
  });
}

export function driftPause(problems: readonly string[], canDeny: boolean): Pause {
  const deny = canDeny
    ? [{ label: 'Drop the pending calls and let the model look again', resume: { deny: true as const } }]
    : [];
  return pause('drift', {
    kind: 'conflict',
    severity: 'critical',
    message: `Things have changed since the run stopped, so nothing was run. ${problems.join(' ')}`,
    actions: [...deny, resumeAction('Go on once that is put back')],
  });
}

const FAILURE_PROMPTS: Record<string, [PauseRequest['kind'], string]> = {
  auth: ['credentials', 'Go on once the key is right'],
  billing: ['credentials', 'Go on once there is credit'],
  target_unavailable: ['continue_after_fix', 'Go on once it answers again'],
  model_not_found: ['continue_after_fix', 'Go on with a model that exists'],
};

export function failurePause(reason: string, message: string): Pause {
  const [kind, label] = FAILURE_PROMPTS[reason] ?? ['retry_choice', 'Try again, with a full budget'];
  return pause(reason, { kind, severity: 'warning', message, actions: [resumeAction(label)] });
}

// The decisions that an agent and its subagents are waiting for, and the ids by which a person answers them.

/** Whether resuming can't go on without a person's yes, no or answer. */
export function needsDecision(pause: Pause | undefined): boolean {
  return pause?.request.calls !== undefined || pause?.reason === CHANGED_CHECKS;
}

/** Whether a pause has calls, a question or a diff, which the user should see in full before deciding. */
export function asksUser(request: PauseRequest | undefined): boolean {
  return request?.calls !== undefined || request?.diff !== undefined || request?.kind === 'clarification';
}

/** A pause's message, followed by a line for each call that it asks about. */
export function messageWithCalls(message: string, request: PauseRequest | undefined): string {
  const calls = request?.kind === 'clarification' ? [] : (request?.calls ?? []);
  return [message, ...calls.map(({ tool, summary }) => `${tool}: ${summary}`)].join('\n');
}

export function hasExpired({ expiresAt }: PauseRequest, nowMs: number): boolean {
  return expiresAt !== undefined && nowMs > expiresAt;
}

/**
 * The one pause that a person is shown for a session tree, and the agents that the answer applies to. Ordinary
 * approvals of several agents are combined; any other pause is answered on its own.
 */
export function pendingPause(
  sessions: SessionTree,
  except: readonly SessionState[] = [],
): { pause: Pause; agents: SessionState[] } | undefined {
  // Ordered from the root down, as the map's order differs between the process that pauses and the one that resumes.
  const [root] = sessions.values();
  const paused = (root ? [root, ...descendantsOf(sessions, root)] : []).flatMap((state) => {
    const pause = openRunOf(state)?.suspension?.pause;
    return pause && !except.includes(state) ? { state, pause } : [];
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

/** The request of the pending pause, and then those of other agents that can be answered beside it, by their ids. */
export function pendingRequests(sessions: SessionTree): PauseRequest[] {
  const requests: PauseRequest[] = [];
  const shown: SessionState[] = [];
  for (let next = pendingPause(sessions); next; next = pendingPause(sessions, shown)) {
    if (shown.length === 0 || next.pause.request.calls) requests.push(next.pause.request);
    shown.push(...next.agents);
  }
  return requests;
}

interface PendingDecision {
  /** Unique in the tree. The ids are worked out and not stored, so a pause of any format has them. */
  id: string;
  /** The call's id in its agent's journal. */
  call?: string;
  shown?: PendingCall;
}

/** What still needs a decision in an agent's pause: its calls or, if it has none, the pause itself. */
export function awaitedBy(sessions: SessionTree, state: SessionState): PendingDecision[] {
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

/** As in `12.0`, or `scout/12.0` for a subagent, since each journal numbers its calls separately. */
export function callIdOf(path: string | undefined, id: string): string {
  return path ? `${path}/${id}` : id;
}

/**
 * A call may wait for the user more than once: for approval again after a crash that leaves its effect unknown, or at
 * each field of a form. It gets a new id each time, so that a repeat of the last answer can't settle the next request.
 */
export function approvalIdOf(path: string | undefined, call: Call, doubt?: { holder: string | undefined }): string {
  const id = callIdOf(path, call.id);
  const answers = call.notes.filter((note) => isRecord(note) && 'userAnswer' in note).length;
  if (!doubt && !call.approval && answers === 0) return id;
  return `${id}-${fingerprint(`${call.approval?.seq} ${doubt?.holder} ${answers || ''}`.trimEnd()).slice(0, 8)}`;
}

/** Puts ids in the place of each `true` in the pause's actions. */
export function withIds(pause: Pause, awaited: readonly PendingDecision[]): Pause {
  const ids = awaited.map(({ id }) => id);
  const actions = pause.request.actions.map(({ label, resume }) => ({
    label,
    resume: { ...resume, ...(resume.approve && { approve: ids }), ...(resume.deny && { deny: ids }) },
  }));
  return { ...pause, request: { ...pause.request, actions } };
}
