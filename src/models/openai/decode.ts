// Decodes an OpenAI chat completion, streamed or whole.

import type { CallPart, ReplyPart } from '../../core/messages.ts';
import type { ModelReply } from '../../core/ports/model.ts';
import type { Tokens } from '../../core/usage.ts';
import {
  asCount,
  asFields,
  asList,
  asText,
  type Fields,
  type Json,
  type JsonObject,
  tryParseJson,
} from '../../util/json.ts';
import { malformedReplyError, reportedError, truncatedReplyError } from '../errors.ts';
import { acceptWithoutReason, type Decoder, finishedReply, type ReplyProgress, reportedCostIn } from '../reply.ts';

const FAILED = /error|malformed|abort|insufficient_system_resource/i;
const CUT_OFF = /length|max_(output_)?tokens|context_window/i;
const REFUSED = /content_filter|refusal|safety|sensitive/i;

export class OpenAiDecoder implements Decoder {
  state: Decoder['state'] = 'open';
  readonly #progress: ReplyProgress;
  readonly #joiner: CallJoiner;
  /** OpenRouter's `reasoning_details`. */
  readonly #details: Fields[] = [];
  #text = '';
  #reasoning = '';
  #reasoningField = '';
  /** Gemini's thought signature, where it came before any call. */
  #extraContent: Json | undefined;
  #reason = '';
  #refused = false;
  #usage: Fields = {};

  constructor(progress: ReplyProgress) {
    this.#progress = progress;
    this.#joiner = new CallJoiner(progress);
  }

  read(frame: Fields): void {
    const choice = asList(frame.choices)[0] ?? {};
    const reason = asText(choice.finish_reason);
    if (choice.error || FAILED.test(reason) || FAILED.test(asText(choice.native_finish_reason))) throw failure(choice);
    const usage = frame.usage ?? choice.usage;
    if (usage) this.#usage = asFields(usage);

    const bytesBefore = this.#progress.bytes;
    this.#readDelta(asFields(choice.delta ?? choice.message), !choice.delta);
    this.#reason = reason || this.#reason;
    // Some gateways give a finish reason after each call, so further content opens the reply again.
    if (reason) this.state = 'finished';
    else if (this.#progress.bytes > bytesBefore) this.state = 'open';
  }

  close(): void {
    this.state = 'closed';
  }

  reply(): ModelReply {
    if (this.state === 'open') throw truncatedReplyError();
    const reportedCostUsd = reportedCostIn(this.#usage);
    const reply = { ...finishedReply(this.#parts(), this.#finish(), tokensOf(this.#usage)), reportedCostUsd };
    for (const part of reply.parts) {
      if (part.type === 'call' && !part.name) throw malformedReplyError('A tool call came without a name.', part.json);
    }
    return this.#reason ? reply : acceptWithoutReason(reply, this.#progress);
  }

  #finish(): ModelReply['finish'] {
    if (CUT_OFF.test(this.#reason)) return 'length';
    return this.#refused || REFUSED.test(this.#reason) ? 'refusal' : 'stop';
  }

  #readDelta(delta: Fields, isWhole: boolean): void {
    // A server that fills both fields says the same in each.
    const field = asText(delta.reasoning_content) ? 'reasoning_content' : 'reasoning';
    this.#addReasoning(field, asText(delta[field]));
    for (const detail of asList(delta.reasoning_details)) this.#addDetail(detail, isWhole);

    this.#text += this.#progress.show('text', asText(delta.content) + asText(delta.refusal));
    this.#refused ||= asText(delta.refusal) !== '';
    for (const { type, text, thinking } of asList(delta.content)) {
      if (type !== 'thinking') this.#text += this.#progress.show('text', asText(text));
      else this.#addReasoning('content', thoughtOf(thinking));
    }

    for (const call of asList(delta.tool_calls)) this.#joiner.add(call, isWhole);
    if (delta.extra_content) {
      const call = this.#joiner.calls.at(-1);
      if (call) call.native ??= { extra_content: delta.extra_content as Json };
      else this.#extraContent = delta.extra_content as Json;
    }
  }

  #addReasoning(field: string, piece: string): void {
    if (piece) this.#reasoningField ||= field;
    this.#reasoning += this.#progress.show('reasoning', piece);
  }

  /** A streamed detail comes in pieces that must go back as one. */
  #addDetail(detail: Fields, isWhole: boolean): void {
    const key = detail.type === 'reasoning.summary' ? 'summary' : 'text';
    this.#progress.sealed(asText(detail[key]) + asText(detail.data) + asText(detail.signature));
    const last = this.#details.at(-1);
    if (isWhole || !last || last.type !== detail.type || last.index !== detail.index || detail.data) {
      this.#details.push(detail);
      return;
    }
    const joined = asText(last[key]) + asText(detail[key]);
    for (const [name, value] of Object.entries(detail)) last[name] ||= value;
    last[key] = joined;
  }

  #parts(): ReplyPart[] {
    const { calls } = this.#joiner;
    const text: ReplyPart = { type: 'text', text: this.#text };
    if (this.#extraContent) (calls[0] ?? text).native ??= { extra_content: this.#extraContent };
    if (!this.#reasoning && !this.#details.length) return [text, ...calls];
    const native: JsonObject = { field: this.#reasoningField };
    if (this.#details.length) native.details = this.#details as JsonObject[];
    return [{ type: 'reasoning', text: this.#reasoning, native }, text, ...calls];
  }
}

/** A thinking block holds text, or a list of text parts. */
function thoughtOf(thinking: unknown): string {
  const parts = asList(thinking).map(({ text }) => asText(text));
  return asText(thinking) + parts.join('');
}

/** Leaves the delta out: the classifier must not read the model's own words as the error. */
function failure({ error, finish_reason, native_finish_reason }: Fields): Error {
  const message = `The provider gave up on the reply (${asText(native_finish_reason) || asText(finish_reason)}).`;
  return reportedError(JSON.stringify({ error: error || { message, type: 'server_error' } }));
}

function tokensOf(usage: Fields): Tokens {
  const details = asFields(usage.prompt_tokens_details);
  const cacheReadTokens = asCount(
    details.cached_tokens || usage.prompt_cache_hit_tokens || usage.cache_read_input_tokens,
  );
  const cacheWriteTokens = asCount(details.cache_write_tokens || usage.cache_creation_input_tokens);
  const promptTokens = asCount(usage.prompt_tokens);
  const cachedTokens = cacheReadTokens + cacheWriteTokens;
  const completionTokens = asCount(usage.completion_tokens);
  const unexplained = promptTokens ? asCount(usage.total_tokens) - promptTokens - completionTokens : 0;
  // `prompt_tokens` should include cached tokens. Some gateways count them separately, which shows in the totals.
  const isCacheApart = promptTokens < cachedTokens || unexplained === cachedTokens;
  const inputTokens = isCacheApart ? promptTokens + cachedTokens : promptTokens;
  // Gemini and Grok bill thinking as output, but count it only in the total.
  const thinkingTokens = Math.max(0, unexplained - (inputTokens - promptTokens));
  return { inputTokens, outputTokens: completionTokens + thinkingTokens, cacheReadTokens, cacheWriteTokens };
}

// Joins the pieces of streamed tool calls. Servers omit, repeat and reuse both `index` and `id`, so neither is trusted.

interface Piece {
  index: number | undefined;
  id: string;
  name: string;
  json: string;
}

class CallJoiner {
  /** In the order of their arrival. */
  readonly calls: CallPart[] = [];
  readonly #byIndex = new Map<number, CallPart>();
  readonly #byId = new Map<string, CallPart>();
  readonly #progress: ReplyProgress;

  constructor(progress: ReplyProgress) {
    this.#progress = progress;
  }

  /** `isWhole`: it comes from a finished message, where each entry is a call of its own. */
  add(delta: Fields, isWhole: boolean): void {
    const { name, arguments: args } = asFields(delta.function);
    const piece: Piece = {
      index: typeof delta.index === 'number' ? delta.index : undefined,
      id: asText(delta.id),
      name: asText(name),
      json: typeof args === 'string' ? args : args == null ? '' : JSON.stringify(args),
    };
    const open = isWhole ? undefined : this.#continuedBy(piece);
    const call = open && !beginsAnother(piece, open) ? open : this.#begin(piece.name ? '' : (open?.name ?? ''));

    if (piece.index !== undefined) this.#byIndex.set(piece.index, call);
    if (piece.id) {
      call.providerId ??= piece.id;
      this.#byId.set(piece.id, call);
    }
    if (piece.name && !call.name.endsWith(piece.name)) {
      this.#progress.show('call', piece.name);
      call.name = piece.name.startsWith(call.name) ? piece.name : call.name + piece.name;
    }
    // Arguments that follow complete ones replace them: they are a repeat, or the real ones after a `{}`.
    if (followsWholeArguments(piece, call)) call.json = '';
    call.json += this.#progress.show('call', piece.json);
    if (delta.extra_content) call.native = { extra_content: delta.extra_content as Json };
  }

  #continuedBy({ index, id, name }: Piece): CallPart | undefined {
    const atIndex = index === undefined ? undefined : this.#byIndex.get(index);
    if (index !== undefined && !atIndex && name) return undefined;
    if (!id) return atIndex ?? (index === undefined || this.#byIndex.size === 0 ? this.calls.at(-1) : undefined);
    if (atIndex && (atIndex.providerId ?? id) === id) return atIndex;
    // A new id begins a new call, unless no name comes with it and the call at its place is still being written.
    return this.#byId.get(id) ?? (!name && atIndex && !isWholeJson(atIndex.json) ? atIndex : undefined);
  }

  #begin(name: string): CallPart {
    const call: CallPart = { type: 'call', name, json: '' };
    this.calls.push(call);
    return call;
  }
}

/** Whether a piece starts a new call, judged by its content because its index and id don't say. */
function beginsAnother(piece: Piece, call: CallPart): boolean {
  if (piece.name && call.name && piece.name !== call.name) {
    const mayBeRestOfName = call.json === '' && (piece.index !== undefined || piece.id !== '');
    if (!mayBeRestOfName) return true;
  }
  if (!followsWholeArguments(piece, call)) return false;
  const isRepetition = piece.json === call.json && (piece.id !== '' || !piece.name);
  const replacesPlaceholder = call.json === '{}' && (piece.id !== '' || !piece.name);
  return !isRepetition && !replacesPlaceholder;
}

function followsWholeArguments(piece: Piece, call: CallPart): boolean {
  return piece.json.startsWith('{') && isWholeJson(call.json);
}

function isWholeJson(json: string): boolean {
  return json.trimEnd().endsWith('}') && tryParseJson(json) !== undefined;
}
