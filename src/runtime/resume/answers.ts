// What a person's word does to the calls that wait for it.
import { type Call, callDigest } from '../../core/calls.ts';
import type { Event } from '../../core/events.ts';
import type { Pause } from '../../core/outcome.ts';
import { openBatchOf, type RunState } from '../../core/state.ts';

import { CHANGED_CHECKS } from '../../policy/pauses.ts';
import { hasExpired, unansweredCalls } from '../../policy/pending.ts';
import { isAllowed } from '../../policy/permissions.ts';
import { isReady, prepareCall } from '../batch/prepare.ts';
import { answerOf } from '../builtin/ask-user.ts';
import { answerChangedChecks } from '../changed-checks.ts';
import type { AgentResources } from '../kit.ts';
import type { Invocation } from '../setup.ts';
import { type AgentDecisions, revocableCalls } from './addressing.ts';

interface Answered {
  events: Event[];
  /** Whether the pending batch goes ahead as planned, and so needs things to be as they were. */
  goesAhead: boolean;
  /** The person will be asked again, at a prompt. */
  asksAgain?: true;
  /** Some calls have no answer yet, so the pause goes on. */
  staysPaused?: true;
}

const ASK_AGAIN: Answered = { events: [], goesAhead: true, asksAgain: true };
const EXPIRED = 'Nobody approved this call in time, so it was not run.';
const DROPPED = 'This call was not run: things changed during a pause. Look again before you repeat it.';

/** Undefined where the pause still waits for a word. */
export async function answerPause(
  invocation: Invocation,
  resources: AgentResources,
  run: RunState,
  pause: Pause,
  decisions: AgentDecisions,
): Promise<Answered | undefined> {
  const { config, services } = invocation;
  const { request, reason } = pause;
  const calls = unansweredCalls(run);

  if (reason === CHANGED_CHECKS) {
    const events = await answerChangedChecks(pause, resources, config.settings.allowCheckChanges === true, decisions);
    return events && { events: [...events, ...told(decisions)], goesAhead: false };
  }
  if (reason === 'question') {
    if (decisions.answer === undefined && !decisions.deny)
      return typeof config.ask === 'function' ? ASK_AGAIN : undefined;
    return {
      events: calls.map(({ id }) => ({ type: 'call_finished', call: id, result: answerOf(decisions.answer) })),
      goesAhead: !decisions.deny,
    };
  }
  const inDoubt = reason === 'in_doubt' || undefined;
  const verdicts = (granted: boolean, why?: string, on = calls): Event[] =>
    on.map((call) => ({ ...verdictOn(call, granted, why), inDoubt, holder: pause.holder }));
  if (hasExpired(request, services.now())) {
    return { events: verdicts(false, EXPIRED), goesAhead: false };
  }
  if (decisions.calls) {
    const named = (granted: boolean): Call[] =>
      waitingCalls(run).filter(({ id }) => decisions.calls?.get(id) === granted);
    return {
      // Denials first: a call that is approved after another was denied isn't skipped for it.
      events: [
        ...verdicts(false, undefined, named(false)),
        ...verdicts(true, undefined, named(true)),
        ...told(decisions),
      ],
      goesAhead: decisions.approve === true,
      staysPaused: calls.some(({ id }) => !decisions.calls?.has(id)) || undefined,
    };
  }
  if (decisions.approve) return { events: [...verdicts(true), ...told(decisions)], goesAhead: true };
  if (decisions.deny || decisions.answer !== undefined) {
    return { events: [...verdicts(false), ...told(decisions)], goesAhead: false };
  }

  const items = await Promise.all(calls.map((call) => prepareCall(resources, call, invocation.context)));
  const isNowAllowed =
    !inDoubt && items.every((item) => isReady(item) && isAllowed(config.allow, item.call.tool, item.assessment));
  if (isNowAllowed) return { events: [], goesAhead: true };
  return config.approve ? ASK_AGAIN : undefined;
}

/** Outside a pause for them, `deny` takes back approvals whose calls have yet to start, and an answer is a message. */
export function answerUnasked(run: RunState, decisions: AgentDecisions): Answered {
  const approved = decisions.deny ? revocableCalls(run).filter(({ id }) => decisions.calls?.has(id) ?? true) : [];
  return { events: [...approved.map((call) => verdictOn(call, false)), ...told(decisions)], goesAhead: false };
}

/** Drops the rest of a batch whose ground has shifted. Calls that `events` already answer are left to those. */
export function dropWaiting(run: RunState, events: readonly Event[]): Event[] {
  const answered = new Set(events.flatMap((event) => ('call' in event ? event.call : [])));
  return waitingCalls(run)
    .filter((call) => !answered.has(call.id) && !call.started)
    .map((call) => verdictOn(call, false, DROPPED));
}

function waitingCalls(run: RunState): Call[] {
  return openBatchOf(run)?.calls.filter((call) => !call.result) ?? [];
}

function verdictOn(call: Call, granted: boolean, reason?: string): Extract<Event, { type: 'approval_answered' }> {
  return { type: 'approval_answered', call: call.id, digest: callDigest(call), granted, reason };
}

function told({ answer }: AgentDecisions): Event[] {
  return answer ? [{ type: 'message_received', message: { from: { kind: 'user' }, text: answer } }] : [];
}
