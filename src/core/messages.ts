// The conversation, in a form that is independent of any provider.

import type { Json } from '../util/json.ts';

export interface TextPart {
  type: 'text';
  text: string;
  native?: Json;
}

/** An image by reference: `blob` is the id of its bytes in the blob store. */
export interface ImagePart {
  type: 'image';
  mediaType: string;
  blob: string;
}

export interface ReasoningPart {
  type: 'reasoning';
  text: string;
  /** Provider data that must be sent back with it, such as a signature or the name of the field that it came in. */
  native?: Json;
}

export interface CallPart {
  type: 'call';
  name: string;
  /** The arguments as the model wrote them, which may not be JSON. In a request they are always a JSON object. */
  json: string;
  /** The provider's id for the call. Servers omit and reuse these, so Belay keys nothing on them. */
  providerId?: string;
  native?: Json;
}

/** `native` and `providerId` go back only to the endpoint that made them. */
export type ReplyPart = TextPart | ReasoningPart | CallPart;

/** A call in a request. `id` is Belay's own, unique in the session. */
export type IdentifiedCall = CallPart & { id: string };

export interface UserMessage {
  role: 'user';
  parts: readonly (TextPart | ImagePart)[];
  /** A status block, which some protocols have a better place for than a user message. */
  isStatus?: true;
  /**
   * It arrived before any request had carried the preceding results. An adapter may therefore put text that would have
   * ended that request after this message, without changing a cached prefix.
   */
  isBeforeRequest?: true;
}

/** Never empty: it holds text or a call. */
export interface AssistantMessage {
  role: 'assistant';
  parts: readonly (TextPart | ReasoningPart | IdentifiedCall)[];
}

export interface ResultPart {
  /** The `id` of the call that it answers. */
  id: string;
  name: string;
  text: string;
  isError: boolean;
  images: readonly ImagePart[];
}

/** Follows each assistant message that has calls, with one result for each, in their order. */
export interface ResultsMessage {
  role: 'results';
  results: readonly ResultPart[];
  /** The deferred tools that the model may call from here on. */
  disclosed?: readonly string[];
}

export type Message = UserMessage | AssistantMessage | ResultsMessage;

export function textOf(parts: readonly ReplyPart[]): string {
  return parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
}

export function imagesIn(message: Message): ImagePart[] {
  if (message.role === 'results') return message.results.flatMap((result) => result.images);
  return message.role === 'user' ? message.parts.filter((part) => part.type === 'image') : [];
}

/** Makes a tool name valid. Providers check the names in the history too, and a model may have made one up. */
export function allowedName(name: string): string {
  return name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed';
}
