// Decodes an AI SDK model's stream and its errors.

import type { LanguageModelV3StreamPart, SharedV3ProviderMetadata } from '@ai-sdk/provider';
import { codeOf, messageOf } from '../../core/errors.ts';
import type { CallPart, ReplyPart } from '../../core/messages.ts';
import { type ModelReply, ProviderError, type ProviderFault } from '../../core/ports/model.ts';
import type { Tokens } from '../../core/usage.ts';
import { connectionAdvice } from '../../system/network.ts';
import { asCount, asFields, asText, type Fields, type JsonObject } from '../../util/json.ts';
import { malformedReplyError, reportedError, truncatedReplyError } from '../errors.ts';
import {
  droppedThinkingIn,
  finishedReply,
  hourCacheTokensIn,
  type ReplyProgress,
  refusalIn,
  reportedCostIn,
} from '../reply.ts';

export class SdkDecoder {
  readonly #progress: ReplyProgress;
  readonly #parts: ReplyPart[] = [];
  /** The parts that may still grow, by their kind and id. */
  readonly #open = new Map<string, ReplyPart>();

  constructor(progress: ReplyProgress) {
    this.#progress = progress;
  }

  /** Returns the reply once `event` has finished it. */
  read(event: LanguageModelV3StreamPart): ModelReply | undefined {
    switch (event.type) {
      case 'text-start':
      case 'text-delta':
      case 'text-end':
      case 'reasoning-start':
      case 'reasoning-delta':
      case 'reasoning-end': {
        const type = event.type.startsWith('text') ? 'text' : 'reasoning';
        const part = this.#part(`${type} ${event.id}`, { type, text: '' });
        if ('delta' in event) part.text += this.#progress.show(type, event.delta);
        annotate(part, event.providerMetadata);
        if (event.type.endsWith('end')) this.#open.delete(`${type} ${event.id}`);
        return undefined;
      }
      case 'tool-input-start':
        if (!event.providerExecuted) this.#call(event.id).name = this.#progress.show('call', event.toolName);
        return undefined;
      case 'tool-input-delta':
        this.#progress.show('call', event.delta);
        if (this.#open.has(`call ${event.id}`)) this.#call(event.id).json += event.delta;
        return undefined;
      case 'tool-call': {
        if (event.providerExecuted) return undefined;
        const call = this.#call(event.toolCallId);
        const json = typeof event.input === 'string' ? event.input : JSON.stringify(event.input ?? {});
        if (!call.json) this.#progress.show('call', json);
        annotate(Object.assign(call, { name: event.toolName, json }), event.providerMetadata);
        this.#open.delete(`call ${event.toolCallId}`);
        return undefined;
      }
      case 'error':
        throw toStreamError(event.error);
      case 'finish': {
        const usage = asFields(event.usage);
        const { anthropic, openrouter } = event.providerMetadata ?? {};
        return {
          ...finishedReply(this.#parts, finishOf(event.finishReason), tokensOf(usage)),
          refusal: refusalIn(anthropic?.stopDetails),
          droppedThinking: droppedThinkingIn(anthropic?.inputTransformations),
          hourCacheTokens: hourCacheTokensIn(anthropic?.usage),
          reportedCostUsd: reportedCostIn(usage.raw) ?? reportedCostIn(openrouter?.usage),
        };
      }
      default:
        return undefined;
    }
  }

  #call(id: string): CallPart {
    return this.#part<CallPart>(`call ${id}`, { type: 'call', name: '', json: '', ...(id && { providerId: id }) });
  }

  #part<Part extends ReplyPart>(key: string, fresh: Part): Part {
    if (!this.#open.has(key)) {
      this.#open.set(key, fresh);
      this.#parts.push(fresh);
    }
    return this.#open.get(key) as Part;
  }
}

/** Merges streamed metadata into the part. Later requests send it back as the part's `providerOptions`. */
function annotate(part: ReplyPart, metadata: SharedV3ProviderMetadata | undefined): void {
  for (const [provider, values] of Object.entries(metadata ?? {})) {
    const known = asFields(part.native);
    part.native = { ...known, [provider]: { ...asFields(known[provider]), ...values } } as JsonObject;
  }
}

/** The Responses API's other reasons for an incomplete reply. The AI SDK reports them as if the reply were whole. */
const CUT_OFF = /^(max_messages|reasoning_deadline_exceeded|steered)$/;

/** Provider packages emit `finish` for a broken stream too, but then without a reason from the server. */
function finishOf(reason: unknown): ModelReply['finish'] {
  const { unified, raw } = typeof reason === 'string' ? { unified: reason, raw: reason } : asFields(reason);
  if (unified === 'length' || CUT_OFF.test(asText(raw))) return 'length';
  if (unified === 'content-filter') return 'refusal';
  if (unified === 'stop' || unified === 'tool-calls' || (unified === 'other' && asText(raw))) return 'stop';
  throw truncatedReplyError();
}

/** Version 2 has plain numbers where later ones have a breakdown. */
function tokensOf({ inputTokens, outputTokens, cachedInputTokens, totalTokens }: Fields): Tokens {
  const input = asFields(inputTokens);
  const cacheReadTokens = asCount(input.cacheRead ?? cachedInputTokens);
  const total = asCount(input.total ?? inputTokens);
  return {
    inputTokens: total < cacheReadTokens ? total + cacheReadTokens : total,
    // Version 2 may count thinking only in its total.
    outputTokens: Math.max(
      asCount(asFields(outputTokens).total ?? outputTokens),
      total && total >= cacheReadTokens ? asCount(totalTokens) - total : 0,
    ),
    cacheReadTokens,
    cacheWriteTokens: asCount(input.cacheWrite),
  };
}

// The AI SDK's errors are recognised by name and shape, as each provider package has its own copy of their classes.

const UNREADABLE = /^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)Error$/;
const CONNECTION_CODE = /^(UND_ERR_|ECONN|EPIPE|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH)/;

/** The provider's or the network's fault as a `ProviderError`. Any other error is a bug, and stays what it is. */
export function toProviderError(error: unknown): unknown {
  if (error instanceof ProviderError) return error;
  const { name, statusCode, responseBody, responseHeaders, cause } = asFields(error);
  const message = messageOf(error);
  if (typeof statusCode === 'number' && (statusCode >= 300 || responseBody)) {
    const headers = Object.entries(asFields(responseHeaders)).map(([key, value]) => [key.toLowerCase(), String(value)]);
    const response: Partial<ProviderFault> = { status: statusCode, headers: Object.fromEntries(headers) };
    return reportedError(asText(responseBody) || message, response);
  }
  if (name === 'AI_LoadAPIKeyError') return reportedError(message, { status: 401 });
  if (UNREADABLE.test(asText(name)))
    return malformedReplyError('The provider sent something that is not part of a reply.', '');
  if (name === 'AI_APICallError' || CONNECTION_CODE.test(codeOf(error) ?? codeOf(cause) ?? '')) {
    const advice = connectionAdvice(error);
    return new ProviderError(
      `The connection failed: ${message}${advice ? `. ${advice}` : ''}`,
      { kind: 'network' },
      { cause: error },
    );
  }
  return error;
}

/** An `error` event always counts as the provider's error, whatever its shape. It is often the raw frame. */
function toStreamError(error: unknown): ProviderError {
  const known = error instanceof Error && toProviderError(error);
  if (known instanceof ProviderError) return known;
  return reportedError(JSON.stringify({ error: error instanceof Error ? { message: error.message } : error }));
}
