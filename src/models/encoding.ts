// What the encoders of both wires share. A request is joined from bytes that earlier requests have already encoded.
import {
  allowedName,
  type ImagePart,
  imagesIn,
  type Message,
  type ResultsMessage,
  type TextPart,
} from '../core/messages.ts';
import type { ModelRequest, RequestOptions, ToolSpec } from '../core/ports/model.ts';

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

/** JSON text of `value`. `JSON.stringify` escapes only those surrogates that are alone, and providers refuse them. */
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

/** For wires whose results hold only text: the images of `results`, labelled, as the parts of a user message. */
export function imagesOfResults({ results }: ResultsMessage): (TextPart | ImagePart)[] {
  return results.flatMap(({ name, images }, index) =>
    images.length
      ? [{ type: 'text' as const, text: `From result ${index + 1} (${allowedName(name)}):` }, ...images]
      : [],
  );
}
