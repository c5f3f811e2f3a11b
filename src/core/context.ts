// State to messages. Whatever was stored, what comes out is a valid request.

import { wrapInTag } from '../util/prompt-tags.ts';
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

/** How one endpoint is shown the conversation. */
export interface ContextView {
  origin: string;
  /** Images in turns before this `seq` become notes. */
  imagesFrom: number;
  /** So do these, by `imageId`. */
  droppedImages?: readonly string[] | undefined;
  /** Reasoning in turns before this `seq` is left out. */
  reasoningFrom: number;
}

type IsShown = (image: ImagePart) => boolean;

const IMAGE_NOTE = '[An image is left out here: this model did not accept it.]';
const NO_RESULT = 'This call was interrupted. It may have run, and its effect is unknown.';

/** A turn is settled by the time it is sent, so it is rendered once for each view and its messages keep their identity. */
const rendered = new WeakMap<Turn, { view: ContextView; messages: Message[] }>();

export function buildContext(summary: string | undefined, turns: readonly Turn[], view: ContextView): Message[] {
  const messages: Message[] = summary === undefined ? [] : [say(wrapInTag('belay-summary', {}, summary))];
  for (const turn of turns) messages.push(...messagesOf(turn, view));
  return messages;
}

export function messagesOf(turn: Turn, view: ContextView): Message[] {
  const known = rendered.get(turn);
  if (known && isSameView(known.view, view)) return known.messages;
  const isShown: IsShown = (image) =>
    turn.seq >= view.imagesFrom && !view.droppedImages?.includes(imageId(turn, image));
  const messages = turn.kind === 'input' ? [inputOf(turn, isShown)] : stepOf(turn, view, isShown);
  rendered.set(turn, { view, messages });
  return messages;
}

/** The same picture in a later turn is another image, which gets a chance of its own. */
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

function say(text: string): UserMessage {
  return { role: 'user', parts: [textPart(text)] };
}

function inputOf({ message, status, isBeforeRequest }: InputTurn, isShown: IsShown): UserMessage {
  if (status) return { ...say(wrapInTag('belay-status', {}, message.text)), isStatus: true };
  return { ...incomingOf(message, isShown), ...(isBeforeRequest && { isBeforeRequest }) };
}

function incomingOf(
  { from, text, images = [], background = [], report }: IncomingMessage,
  isShown: IsShown,
): UserMessage {
  if (from.kind === 'system') return say(wrapInTag('belay-notice', {}, text));
  if (from.kind === 'user') {
    const known = background.map((item) => textPart(wrapInTag(`belay-${item.kind}`, {}, item.text)));
    return {
      role: 'user',
      parts: [...known, textPart(text), ...images.map((image) => (isShown(image) ? image : textPart(IMAGE_NOTE)))],
    };
  }
  if (!report) return say(wrapInTag('message', { from: from.name, relation: from.relation }, text));
  const { run, outcome, reason, endedAt } = report;
  return say(
    wrapInTag('agent', { name: from.name, run, outcome, ended: new Date(endedAt).toISOString(), reason }, text),
  );
}

function stepOf(turn: StepTurn, view: ContextView, isShown: IsShown): Message[] {
  const reply: AssistantMessage = { role: 'assistant', parts: replyPartsOf(turn, view) };
  if (turn.slots.length === 0) return [reply];
  const results = turn.slots.map((slot) => resultOf(slot, isShown, slot === turn.slots.at(-1) ? turn.hint : undefined));
  return [reply, { role: 'results', results, ...(turn.disclosed && { disclosed: turn.disclosed }) }];
}

function replyPartsOf(turn: StepTurn, view: ContextView): AssistantMessage['parts'] {
  const isOwn = turn.origin === view.origin;
  const unreadable = new Set(turn.slots.filter((slot) => slot.calls[0]?.unreadable).map((slot) => slot.part.id));
  return turn.parts.flatMap((part): AssistantMessage['parts'] => {
    if (part.type === 'reasoning') return isOwn && turn.seq >= view.reasoningFrom ? [part] : [];
    if (part.type === 'text') return part.text.trim() ? [isOwn ? part : { type: 'text', text: part.text }] : [];
    const json = unreadable.has(part.id) || !part.json.trim() ? '{}' : wellFormedJson(part.json);
    const name = allowedName(part.name);
    return [isOwn ? { ...part, name, json } : { type: 'call', id: part.id, name, json }];
  });
}

/** Half a surrogate pair can hide in an escape, and some wires send arguments parsed. */
function wellFormedJson(json: string): string {
  if (!/\\ud[89a-f]/i.test(json)) return json;
  return JSON.stringify(JSON.parse(json), (_, value: unknown) =>
    typeof value === 'string' ? value.toWellFormed() : value,
  );
}

function resultOf({ part, calls }: CallSlot, isShown: IsShown, hint: string | undefined): ResultPart {
  const images = calls.flatMap((call) => call.result?.images ?? []);
  const [first] = calls;
  const body = first?.id === part.id ? (first.result?.text ?? NO_RESULT) : joined(calls);
  const notes = [!images.every(isShown) && IMAGE_NOTE, hint].filter(Boolean);
  return {
    id: part.id,
    name: part.name,
    text: [body || '(no output)', ...notes].join('\n\n'),
    isError: calls.every((call) => call.result?.status !== 'ok'),
    images: images.filter(isShown),
  };
}

/** The results of a `tool_batch` share the room of one. */
function joined(calls: readonly Call[]): string {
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
