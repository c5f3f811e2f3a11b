// What the request encoders share: cache marks, call ids and the placing of the status block. Each message is encoded
// once, and a request is joined from those bytes.

import {
  allowedName,
  type IdentifiedCall,
  type ImagePart,
  imagesIn,
  type Message,
  type ResultsMessage,
  type TextPart,
  type UserMessage,
} from '../core/messages.ts';
import type { ModelRequest, RequestOptions, ToolSpec } from '../core/ports/model.ts';
import { sha256 } from '../util/hash.ts';

export type Encoder = (
  request: ModelRequest,
  attempt: RequestOptions,
) => Promise<{ headers: Record<string, string>; body: Buffer }>;

export const COMMA = Buffer.from(',');

/** Claude's cache mark. */
export function cacheControlOf({ longCache }: ModelRequest): { type: 'ephemeral'; ttl?: '1h' } {
  return { type: 'ephemeral', ...(longCache && { ttl: '1h' }) };
}

/** The deferred tools that `message` makes known. */
export function disclosedBy(message: Message, { deferredTools = [] }: ModelRequest): ToolSpec[] {
  const names = (message.role === 'results' && message.disclosed) || [];
  return names.flatMap((name) => deferredTools.find((tool) => tool.name === name) ?? []);
}

/** JSON text of `value`, with each lone surrogate replaced by U+FFFD, because providers refuse them. */
function jsonOf(value: unknown): string {
  const json = JSON.stringify(value);
  if (!json.includes('\\ud')) return json;
  return json.replace(/\\(\\|ud[89a-f][\da-f]{2})/g, (match, escaped) => (escaped === '\\' ? match : '\ufffd'));
}

/** The items of a JSON array, without its brackets. */
export function encodeItems(values: readonly unknown[]): Buffer {
  return Buffer.from(jsonOf(values).slice(1, -1));
}

/** A JSON object of `fields`, then `messages`, whose items are already encoded. */
export function encodeBody(fields: object, messages: readonly Buffer[]): Buffer {
  return Buffer.concat([Buffer.from(`${jsonOf(fields).slice(0, -1)},"messages":[`), ...messages, Buffer.from(']}')]);
}

/** Encoded messages, each kept for as long as the message itself is. */
export class MessageCache {
  readonly #entries = new WeakMap<Message, { variant: string; bytes: Buffer }>();

  /** `variant` names everything outside the message that its encoding depends on. */
  get(message: Message, variant: string): Buffer | undefined {
    const entry = this.#entries.get(message);
    return entry?.variant === variant ? entry.bytes : undefined;
  }

  /** Images are large and already on disk, so a message that has any is encoded anew each time. */
  keep(message: Message, variant: string, bytes: Buffer): Buffer {
    if (!imagesIn(message).length) this.#entries.set(message, { variant, bytes });
    return bytes;
  }
}

export async function base64Of(image: ImagePart, attempt: RequestOptions): Promise<string> {
  const bytes = await attempt.loadImage(image.blob);
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('base64');
}

/** For protocols whose tool results hold only text: the images of `results`, labelled, as parts of a user message. */
export function imagesOfResults({ results }: ResultsMessage): (TextPart | ImagePart)[] {
  return results.flatMap(({ name, images }, index) =>
    images.length
      ? [{ type: 'text' as const, text: `From result ${index + 1} (${allowedName(name)}):` }, ...images]
      : [],
  );
}

const derived = new WeakMap<IdentifiedCall, string>();

/**
 * Returns a function to call with each message of a request, in order. It gives the ids for that message's calls or
 * results. A provider's own id is kept where the protocol allows it. Each id depends only on what comes before it, so
 * the prefix of a request never changes.
 */
export function callIds(uniqueIn: 'reply' | 'request'): (message: Message) => readonly string[] {
  const used = new Set<string>();
  let latest: string[] = [];

  function idOf(call: IdentifiedCall): string {
    const own = call.providerId;
    // Anthropic, which needs ids to be unique in the whole request, also restricts their characters.
    let id = own && (uniqueIn === 'reply' || /^[\w-]+$/.test(own)) && !used.has(own) ? own : derivedId(call);
    while (used.has(id)) id = nineCharacters(id);
    used.add(id);
    return id;
  }

  return (message) => {
    if (message.role === 'results') return latest;
    if (uniqueIn === 'reply') used.clear();
    latest = [];
    for (const part of message.parts) if (part.type === 'call') latest.push(idOf(part));
    return latest;
  };
}

function derivedId(call: IdentifiedCall): string {
  const id = derived.get(call) ?? nineCharacters(call.id);
  derived.set(call, id);
  return id;
}

/** Nine letters and digits are all that Mistral takes, and every other provider takes them too. */
function nineCharacters(seed: string): string {
  return BigInt(`0x1${sha256(seed).slice(0, 16)}`)
    .toString(36)
    .slice(-9);
}

// Where status blocks go in a request, and where its cache marks do.

interface Conversation {
  messages: readonly Message[];
  /** The indexes of the messages that end this request and the one before it. */
  marks: readonly number[];
}

/** Joined messages, keyed by their second half. `MessageCache` needs the same object from step to step. */
const joinedMessages = new WeakMap<UserMessage, { before: Message; both: Message }>();

/**
 * Decides where status blocks and cache marks go. Some models treat a user message as a new turn and discard their
 * reasoning: with `statusInResult`, a status block that follows a tool result is appended to it. With `tailInResult`,
 * every user message is appended to the result or user message before it.
 */
export function placeStatusBlock(
  { messages: history, tailInResult }: ModelRequest,
  statusInResult = false,
): Conversation {
  const messages = tailInResult || statusInResult ? mergeUserMessages(history, tailInResult === true) : history;
  // Claude looks only 20 blocks back from a mark, and a step with many calls adds more than that.
  const previousEnd = messages.findLastIndex(({ role }) => role === 'assistant') - 1;
  return { messages, marks: [previousEnd, messages.length - 1] };
}

function mergeUserMessages(messages: readonly Message[], mergesAll: boolean): Message[] {
  const result: Message[] = [];
  for (const message of messages) {
    const before = result.at(-1);
    if (message.role !== 'user' || !before || before.role === 'assistant') result.push(message);
    else if (!mergesAll && !(message.isStatus && before.role === 'results')) result.push(message);
    else {
      const known = joinedMessages.get(message);
      const both = known?.before === before ? known.both : joinUserText(before, message);
      joinedMessages.set(message, { before, both });
      result[result.length - 1] = both;
    }
  }
  return result;
}

function joinUserText(before: UserMessage | ResultsMessage, { parts }: UserMessage): Message {
  if (before.role === 'user') return { role: 'user', parts: [...before.parts, ...parts] };
  const texts = parts.flatMap((part) => (part.type === 'text' ? part.text : []));
  const images = parts.filter((part) => part.type === 'image');
  const results = before.results.map((result, index) =>
    index < before.results.length - 1
      ? result
      : { ...result, text: [result.text, ...texts].join('\n\n'), images: [...result.images, ...images] },
  );
  return { ...before, results };
}
