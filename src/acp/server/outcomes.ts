// Tells the user how a run ended and how to go on, and gives the turn its stop reason.

import { RequestError, type StopReason } from '@agentclientprotocol/sdk';
import type { PauseRequest } from '../../core/outcome.ts';
import type { RunResult } from '../../core/run-events.ts';
import { codeSpan, plainText } from './markdown.ts';
import type { Transcript } from './transcript.ts';

export const INTERNAL_ERROR = -32603;

export const HOW_TO_GIVE_A_KEY =
  'To give a key, run belay in a terminal and type /key, or set its variable, such as ANTHROPIC_API_KEY, under "env" ' +
  "in the editor's settings for Belay.";

const LIMITS = ['step_limit', 'cost_limit', 'deadline'];

/** Whether the user's next message answers this pause. After any other, a message starts a new run. */
export function takesAnswer(request: PauseRequest | undefined): boolean {
  return request?.kind === 'clarification' || request?.kind === 'guidance';
}

/** Throws where the model or the target failed, so that neither the editor nor a script takes the turn for a success. */
export function concludeTurn(
  { outcome, reason, message = '', request }: RunResult,
  transcript: Transcript,
): StopReason {
  if (outcome === 'completed') return 'end_turn';
  if (outcome === 'stopped') {
    transcript.say('The run was stopped. `/resume` goes on with it.');
    return 'end_turn';
  }
  const isLimit = LIMITS.includes(reason ?? '');
  if (request && (isLimit || takesAnswer(request) || request.kind === 'approval' || request.kind === 'conflict')) {
    transcript.say(...describePause(request));
    return isLimit ? 'max_turn_requests' : 'end_turn';
  }
  const advice = [...(reason === 'auth' ? [HOW_TO_GIVE_A_KEY] : []), 'To try again, send /resume.'];
  throw new RequestError(INTERNAL_ERROR, [message, ...advice].join('\n'), { outcome, reason });
}

/** Paragraphs of Markdown: what the run waits for, and the ways on. */
export function describePause({ kind, message, calls = [], choices = [], actions }: PauseRequest): string[] {
  const list = (items: string[]): string[] => (items.length > 0 ? [items.map((item) => `- ${item}`).join('\n')] : []);
  if (kind === 'clarification') {
    return [plainText(message), ...list(choices.map(plainText)), 'Your next message is the answer.'];
  }
  const waiting = list(calls.map(({ tool, summary }) => codeSpan(`${tool}: ${summary}`)));
  if (kind === 'approval') return [plainText(message), ...waiting, '`/resume` asks you for a decision.'];
  const ways = actions.map(({ label, resume: { deny, answer } }) =>
    answer ? `${label}: send a message` : `${label}: \`/resume${deny ? ' --deny' : ''}\``,
  );
  return [plainText(message), ...list(ways)];
}
