// The questions that a tool asks in mid-call. They and their answers are notes of the call, so that when a pause has
// cut the call short, its next attempt gets the answers that were given.

import type { Call } from '../../core/calls.ts';
import type { Event } from '../../core/events.ts';
import type { CallContext } from '../../core/ports/tool.ts';
import { sanitize } from '../../core/redaction.ts';
import { questionPause } from '../../policy/pauses.ts';
import { isRecord, type Json } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import { Suspension, untilAborted } from '../abort.ts';
import { fingerprintOf } from '../capture.ts';
import type { ApprovalContext } from '../context.ts';
import { askerOf } from './approvals.ts';
import type { ReadyCall } from './plan.ts';

/** Answers the call's latest question. Null declines it. */
export function answerNote({ id }: Pick<Call, 'id'>, answer: string | undefined): Event {
  return { type: 'call_noted', call: id, note: { userAnswer: answer ?? null } };
}

export function askDuringCall(ctx: ApprovalContext, { call, tool, assessment }: ReadyCall): CallContext['ask'] {
  const earlier = answersIn(call.notes);
  return async (question, withdrawn) => {
    const { config, journal, scheduler, path: agent } = ctx;
    const signal = AbortSignal.any([ctx.signal, withdrawn]);
    const { text, choices, onPause } = sanitize(question, ctx.services.redactor);
    const at = earlier.findIndex((each) => each.text === text);
    if (at >= 0) return earlier.splice(at, 1)[0]?.answer;

    const { ask, neverAsks } = config;
    const decline = (): undefined =>
      void ctx.warn(`Nobody was asked a question of ${tool.name}, so it was declined: ${oneLine(text, 200)}`);
    if (neverAsks || !ask) return decline();
    const prompt = ask === true ? undefined : () => ask({ text, choices, agent }, signal, askerOf(ctx));
    const answer = prompt && (await untilAborted(scheduler.promptSerially(prompt, signal), signal));
    signal.throwIfAborted();
    const asked: Event = { type: 'call_noted', call: call.id, note: { userQuestion: text } };
    if (answer !== undefined) {
      await journal.record([asked, answerNote(call, answer)]);
      return answer;
    }
    if (onPause === undefined) return decline();
    await journal.record(asked);
    const pending = { id: call.id, tool: call.tool, args: call.args, summary: assessment.summary, agent };
    const { reason, request } = questionPause(pending, text, choices);
    const tools = { [tool.name]: fingerprintOf(tool) };
    throw new Suspension({ reason, request: { ...request, message: `${text}\n${onPause}` }, tools });
  };
}

function answersIn(notes: readonly Json[]): { text: Json | undefined; answer: string | undefined }[] {
  let text: Json | undefined;
  return notes.flatMap((note) => {
    const { userQuestion, userAnswer } = isRecord(note) ? note : {};
    text = userQuestion ?? text;
    return userAnswer === undefined ? [] : { text, answer: typeof userAnswer === 'string' ? userAnswer : undefined };
  });
}
