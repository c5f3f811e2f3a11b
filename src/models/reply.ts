// What the decoders of all protocols share.

import { LIMITS } from '../core/limits.ts';
import type { ReplyPart } from '../core/messages.ts';
import type { ModelReply, RequestOptions } from '../core/ports/model.ts';
import type { Tokens } from '../core/usage.ts';
import { asCount, asFields, asList, asText, type Fields, tryParseJson } from '../util/json.ts';
import { replyTooLargeError, truncatedReplyError } from './errors.ts';

/** Builds one reply from the frames of a stream, or from a whole message. */
export interface Decoder {
  /** `finished`: the reply is complete, but its usage may follow. `closed`: the stream's last frame has come. */
  readonly state: 'open' | 'finished' | 'closed';
  read(frame: Fields): void;
  /** `[DONE]` arrived. */
  close(): void;
  /** Throws unless the reply ended properly. */
  reply(): ModelReply;
}

/** Passes content on as it arrives, and holds the reply to its size limit. */
export class ReplyProgress {
  bytes = 0;
  readonly #attempt: RequestOptions;

  constructor(attempt: RequestOptions) {
    this.#attempt = attempt;
  }

  /** Returns `piece`, for the caller to append. */
  show(kind: 'text' | 'reasoning' | 'call', piece: string): string {
    if (!piece) return piece;
    this.#count(piece);
    this.#attempt.onContent(kind, piece);
    return piece;
  }

  /** Counts opaque reasoning, such as a signature. There is nothing to show, but it proves that the model is active. */
  sealed(piece: string): string {
    if (!piece) return piece;
    this.#count(piece);
    this.#attempt.onContent('reasoning', '');
    return piece;
  }

  warn(message: string): void {
    this.#attempt.onWarning(message);
  }

  #count(piece: string): void {
    this.bytes += Buffer.byteLength(piece);
    if (this.bytes > LIMITS.replyBytes) throw replyTooLargeError();
  }
}

/** Drops what is empty, and reads blank arguments as none, unless the token limit may have cut them off. */
export function finishedReply(drafts: readonly ReplyPart[], finish: ModelReply['finish'], tokens: Tokens): ModelReply {
  const parts = drafts.flatMap((part, index): ReplyPart[] => {
    if (part.type === 'text') return part.text ? [part] : [];
    if (part.type === 'reasoning') return part.text || part.native ? [part] : [];
    const mayBeCut = finish === 'length' && index === drafts.length - 1;
    if (!part.name && (mayBeCut || !part.json)) return [];
    return [part.json.trim() || mayBeCut ? part : { ...part, json: '{}' }];
  });
  return { parts, finish, tokens };
}

/** From Claude's `stop_details`. */
export function refusalIn(details: unknown): string | undefined {
  const { category, explanation } = asFields(details);
  return [asText(category) && `Category: ${category}.`, asText(explanation)].filter(Boolean).join(' ') || undefined;
}

/** From Claude's `input_transformations`. */
export function droppedThinkingIn(transformations: unknown): number | undefined {
  return asList(transformations).filter(({ type }) => type === 'thinking_dropped').length || undefined;
}

/** From Claude's `usage`. */
export function hourCacheTokensIn(usage: unknown): number | undefined {
  return asCount(asFields(asFields(usage).cache_creation).ephemeral_1h_input_tokens) || undefined;
}

/** OpenRouter's `usage.cost`. With the user's own key for the upstream provider, that is only OpenRouter's fee. */
export function reportedCostIn(usage: unknown): number | undefined {
  const { cost, is_byok, cost_details } = asFields(usage);
  const upstream = is_byok ? asFields(cost_details).upstream_inference_cost : 0;
  return isDollars(cost) && isDollars(upstream) ? cost + upstream : undefined;
}

function isDollars(value: unknown): value is number {
  return typeof value === 'number' && Number.isFinite(value) && value >= 0;
}

/** Accepts a stream that ended normally without a finish reason, unless a call in it has incomplete JSON. */
export function acceptWithoutReason(reply: ModelReply, progress: ReplyProgress): ModelReply {
  if (reply.parts.some((part) => part.type === 'call' && tryParseJson(part.json) === undefined))
    throw truncatedReplyError();
  if (reply.parts.length) progress.warn('The server ends its replies without a finish reason.');
  return reply;
}
