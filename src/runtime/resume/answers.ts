// What a person's word does to the calls that wait for it.
import { type Call, digestOf } from '../../core/calls.ts';
import type { Event } from '../../core/events.ts';
import type { Pause } from '../../core/outcome.ts';
import { openBatchOf, type RunState } from '../../core/state.ts';

import { CHANGED_CHECKS } from '../../policy/pauses.ts';
import { hasExpired, unansweredCalls } from '../../policy/pending.ts';
import { isAllowed } from '../../policy/permissions.ts';
import { isReady, prepare } from '../batch/prepare.ts';
import { answerOf } from '../builtin/ask-user.ts';
import { answerChangedChecks } from '../changed-checks.ts';
import type { Kit } from '../kit.ts';
import type { Setup } from '../setup.ts';
import { type AgentWords, revocable } from './addressing.ts';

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
  setup: Setup,
  kit: Kit,
  run: RunState,
  pause: Pause,
  words: AgentWords,
): Promise<Answered | undefined> {
  const { blueprint, world } = setup;
  const { request, reason } = pause;
  const calls = unansweredCalls(run);

  if (reason === CHANGED_CHECKS) {
    const events = await answerChangedChecks(pause, kit, blueprint.settings.allowCheckChanges === true, words);
    return events && { events: [...events, ...told(words)], goesAhead: false };
  }
  if (reason === 'question') {
    if (words.answer === undefined && !words.deny) return typeof blueprint.ask === 'function' ? ASK_AGAIN : undefined;
    return {
      events: calls.map(({ id }) => ({ type: 'call_finished', call: id, result: answerOf(words.answer) })),
      goesAhead: !words.deny,
    };
  }
  const inDoubt = reason === 'in_doubt' || undefined;
  const verdicts = (granted: boolean, why?: string, on = calls): Event[] =>
    on.map((call) => ({ ...verdictOn(call, granted, why), inDoubt, holder: pause.holder }));
  if (hasExpired(request, world.now())) {
    return { events: verdicts(false, EXPIRED), goesAhead: false };
  }
  if (words.calls) {
    const named = (granted: boolean): Call[] => waitingCalls(run).filter(({ id }) => words.calls?.get(id) === granted);
    return {
      // Denials first: a call that is approved after another was denied isn't skipped for it.
      events: [...verdicts(false, undefined, named(false)), ...verdicts(true, undefined, named(true)), ...told(words)],
      goesAhead: words.approve === true,
      staysPaused: calls.some(({ id }) => !words.calls?.has(id)) || undefined,
    };
  }
  if (words.approve) return { events: [...verdicts(true), ...told(words)], goesAhead: true };
  if (words.deny || words.answer !== undefined) {
    return { events: [...verdicts(false), ...told(words)], goesAhead: false };
  }

  const items = await Promise.all(calls.map((call) => prepare(kit, call, setup.context)));
  const isNowAllowed =
    !inDoubt && items.every((item) => isReady(item) && isAllowed(blueprint.allow, item.call.tool, item.assessment));
  if (isNowAllowed) return { events: [], goesAhead: true };
  return blueprint.approve ? ASK_AGAIN : undefined;
}

/** Outside a pause for them, `deny` takes back approvals whose calls have yet to start, and an answer is a message. */
export function answerUnasked(run: RunState, words: AgentWords): Answered {
  const approved = words.deny ? revocable(run).filter(({ id }) => words.calls?.has(id) ?? true) : [];
  return { events: [...approved.map((call) => verdictOn(call, false)), ...told(words)], goesAhead: false };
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
  return { type: 'approval_answered', call: call.id, digest: digestOf(call), granted, reason };
}

function told({ answer }: AgentWords): Event[] {
  return answer ? [{ type: 'message_received', message: { from: { kind: 'user' }, text: answer } }] : [];
}
