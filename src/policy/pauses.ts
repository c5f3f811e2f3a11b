// What a person is told and offered, for each reason to pause.
import type { Pause, PauseRequest, PendingCall } from '../core/outcome.ts';
import { pluralize } from '../core/text.ts';

const goOn = (label: string): PauseRequest['actions'][number] => ({ label, resume: {} });
const advise = { label: 'Tell the model what to do instead', resume: { answer: 'your advice' } };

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
    ],
    calls,
  });
  return { reason: 'approval', request: expiresAt ? { ...request, onTimeout: 'deny', expiresAt } : request };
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

export function questionPause(call: PendingCall, question: string, choices: string[] | undefined): Pause {
  return pause('question', {
    kind: 'clarification',
    severity: 'info',
    message: `The model asks: ${question}`,
    actions: [
      { label: 'Answer', resume: { answer: 'your answer' } },
      { label: 'Decline to answer', resume: { deny: true } },
    ],
    calls: [call],
    choices,
  });
}

export function limitPause(reason: string, message: string): Pause {
  const actions = [goOn('Go on, with the limit afresh')];
  return pause(reason, { kind: 'retry_choice', severity: 'info', message, actions });
}

export function guidancePause(reason: string, message: string): Pause {
  return pause(reason, { kind: 'guidance', severity: 'warning', message, actions: [advise, goOn('Let it try again')] });
}

export function crashLoopPause(resumes: number): Pause {
  return pause('crash_loop', {
    kind: 'continue_after_fix',
    severity: 'critical',
    message: `The run was resumed ${resumes} times and died each time without progress. Find out what ends the process.`,
    actions: [goOn('Go on once that is mended')],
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
    actions: [...deny, goOn('Go on once that is put back')],
  });
}

const CURES: Record<string, [PauseRequest['kind'], string]> = {
  auth: ['credentials', 'Go on once the key is right'],
  billing: ['credentials', 'Go on once there is credit'],
  target_unavailable: ['continue_after_fix', 'Go on once it answers again'],
  model_not_found: ['continue_after_fix', 'Go on with a model that exists'],
};

export function failurePause(reason: string, message: string): Pause {
  const [kind, label] = CURES[reason] ?? ['retry_choice', 'Try again, with a full budget'];
  return pause(reason, { kind, severity: 'warning', message, actions: [goOn(label)] });
}
