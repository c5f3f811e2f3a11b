// Renders a session's turns as the messages of a model request. Whatever was stored, the result is a valid request.

import { neutralizeBelayTags, wrapInTag } from '../util/prompt-tags.ts';
import { fairShares, head, truncateMiddle } from '../util/text.ts';
import type { Call, CallSlot } from './calls.ts';
import type { IncomingMessage } from './events.ts';
import { LIMITS } from './limits.ts';
import {
  type AssistantMessage,
  allowedName,
  type ImagePart,
  type Message,
  type ResultPart,
  type TextPart,
  type UserMessage,
} from './messages.ts';
import type { InputTurn, StepTurn, Turn } from './state.ts';

/** What a particular model may be shown of the conversation. */
export interface ContextView {
  /** The model's `origin`. Reasoning and provider data are sent back only to the origin that produced them. */
  origin: string;
  /** Images in turns before this `seq` are replaced with a note. */
  imagesFrom: number;
  /** Single images to replace with a note, by `imageId`. */
  droppedImages?: readonly string[] | undefined;
  /** Reasoning in turns before this `seq` is left out. */
  reasoningFrom: number;
}

type IsShown = (image: ImagePart) => boolean;

const IMAGE_NOTE = '[An image is left out here: this model did not accept it.]';
const NO_RESULT = 'This call was interrupted. It may have run, and its effect is unknown.';

/**
 * A turn doesn't change once it is sent, so it is rendered once for each view. Its messages then stay the same objects,
 * which lets a provider adapter cache their encoding.
 */
const rendered = new WeakMap<Turn, { view: ContextView; messages: Message[] }>();

export function buildContext(summary: string | undefined, turns: readonly Turn[], view: ContextView): Message[] {
  const messages: Message[] = summary === undefined ? [] : [userText(wrapInTag('belay-summary', {}, summary))];
  for (const turn of turns) messages.push(...messagesOf(turn, view));
  return messages;
}

export function messagesOf(turn: Turn, view: ContextView): Message[] {
  const cached = rendered.get(turn);
  if (cached && isSameView(cached.view, view)) return cached.messages;
  const isShown: IsShown = (image) =>
    turn.seq >= view.imagesFrom && !view.droppedImages?.includes(imageId(turn, image));
  const messages = turn.kind === 'input' ? [renderInput(turn, isShown)] : renderStep(turn, view, isShown);
  rendered.set(turn, { view, messages });
  return messages;
}

/** Includes the turn, so that a rejected image is tried again if it reappears in a later one. */
export function imageId({ seq }: Turn, { blob }: ImagePart): string {
  return `${seq}:${blob}`;
}

function isSameView(a: ContextView, b: ContextView): boolean {
  return (
    a.origin === b.origin &&
    a.imagesFrom === b.imagesFrom &&
    a.droppedImages === b.droppedImages &&
    a.reasoningFrom === b.reasoningFrom
  );
}

function textPart(text: string): TextPart {
  return { type: 'text', text };
}

function userText(text: string): UserMessage {
  return { role: 'user', parts: [textPart(text)] };
}

function renderInput({ message, status, isBeforeRequest }: InputTurn, isShown: IsShown): UserMessage {
  if (status) return { ...userText(wrapInTag('belay-status', {}, message.text)), isStatus: true };
  return { ...renderIncoming(message, isShown), ...(isBeforeRequest && { isBeforeRequest }) };
}

function renderIncoming(
  { from, text, images = [], background = [], report }: IncomingMessage,
  isShown: IsShown,
): UserMessage {
  if (from.kind === 'system') return userText(wrapInTag('belay-notice', {}, text));
  if (from.kind === 'user') {
    const preamble = background.map((item) => textPart(wrapInTag(`belay-${item.kind}`, {}, item.text)));
    return {
      role: 'user',
      parts: [
        ...preamble,
        textPart(neutralizeBelayTags(text)),
        ...images.map((image) => (isShown(image) ? image : textPart(IMAGE_NOTE))),
      ],
    };
  }
  if (!report) return userText(wrapInTag('message', { from: from.name, relation: from.relation }, text));
  const { run, outcome, reason, endedAt } = report;
  return userText(
    wrapInTag('agent', { name: from.name, run, outcome, ended: new Date(endedAt).toISOString(), reason }, text),
  );
}

function renderStep(turn: StepTurn, view: ContextView, isShown: IsShown): Message[] {
  const reply: AssistantMessage = { role: 'assistant', parts: renderReplyParts(turn, view) };
  if (turn.slots.length === 0) return [reply];
  const results = turn.slots.map((slot) =>
    renderResult(slot, isShown, slot === turn.slots.at(-1) ? turn.hint : undefined),
  );
  return [reply, { role: 'results', results, ...(turn.disclosed && { disclosed: turn.disclosed }) }];
}

function renderReplyParts(turn: StepTurn, view: ContextView): AssistantMessage['parts'] {
  const isOwn = turn.origin === view.origin;
  const refused = turn.slots.filter(({ calls: [call] }) => call?.unreadable && call.unreadable !== 'unknown_key');
  const unreadable = new Set(refused.map((slot) => slot.part.id));
  return turn.parts.flatMap((part): AssistantMessage['parts'] => {
    if (part.type === 'reasoning') return isOwn && turn.seq >= view.reasoningFrom ? [part] : [];
    if (part.type === 'text') return part.text.trim() ? [isOwn ? part : { type: 'text', text: part.text }] : [];
    const json = unreadable.has(part.id) || !part.json.trim() ? '{}' : wellFormedJson(part.json);
    const name = allowedName(part.name);
    return [isOwn ? { ...part, name, json } : { type: 'call', id: part.id, name, json }];
  });
}

/**
 * A `\u` escape can hold half a surrogate pair, which becomes invalid text in protocols that send parsed arguments.
 */
function wellFormedJson(json: string): string {
  if (!/\\ud[89a-f]/i.test(json)) return json;
  return JSON.stringify(JSON.parse(json), (_, value: unknown) =>
    typeof value === 'string' ? value.toWellFormed() : value,
  );
}

function renderResult({ part, calls }: CallSlot, isShown: IsShown, hint: string | undefined): ResultPart {
  const images = calls.flatMap((call) => call.result?.images ?? []);
  const [first] = calls;
  const body = first?.id === part.id ? (first.result?.text ?? NO_RESULT) : joinBatchResults(calls);
  const notes = [!images.every(isShown) && IMAGE_NOTE, hint].filter(Boolean);
  return {
    id: part.id,
    name: part.name,
    text: [body || '(no output)', ...notes].join('\n\n'),
    isError: calls.every((call) => call.result?.status !== 'ok'),
    images: images.filter(isShown),
  };
}

/** The results of a `tool_batch` are sent as one, so they share one result's size limit. */
function joinBatchResults(calls: readonly Call[]): string {
  const rows = calls.map(({ tool, result }, n) => ({
    title: `[${n + 1}] ${head(tool, 64)}${result?.status === 'ok' ? '' : ` (${result?.status ?? 'interrupted'})`}\n`,
    text: result?.text ?? NO_RESULT,
    rest: result?.spill && `the whole is in ${result.spill}`,
  }));
  const room = rows.reduce<number>((left, { title }) => left - title.length - 2, LIMITS.resultChars);
  const shares = fairShares(
    rows.map(({ text }) => text.length),
    room,
  );
  return rows.map(({ title, text, rest }, n) => title + truncateMiddle(text, shares[n] ?? 0, rest)).join('\n\n');
}
