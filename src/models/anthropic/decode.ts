// A reply from Anthropic messages, streamed or whole.
import type { ReplyPart } from '../../core/messages.ts';
import type { ModelReply } from '../../core/ports/model.ts';
import type { Tokens } from '../../core/usage.ts';
import { asCount, asFields, asList, asText, type Fields } from '../../util/json.ts';
import { malformedReplyError, truncatedReplyError } from '../errors.ts';
import {
  acceptWithoutReason,
  type Decoder,
  droppedThinkingIn,
  finishedReply,
  hourCacheTokensIn,
  type ReplyProgress,
  refusalIn,
  reportedCostIn,
} from '../reply.ts';

const FINISHES = new Map<string, ModelReply['finish']>([
  ['max_tokens', 'length'],
  ['model_context_window_exceeded', 'length'],
  ['refusal', 'refusal'],
]);

interface Block {
  /** As it came in `content_block_start`, where some servers already put its content. */
  start: Fields;
  text: string;
  signature: string;
  json: string;
}

export class AnthropicDecoder implements Decoder {
  readonly #progress: ReplyProgress;
  readonly #blocks: Block[] = [];
  readonly #byIndex = new Map<unknown, Block>();
  readonly #unclosed = new Set<unknown>();
  readonly #usage = new Map<string, number>();
  readonly #reported: Pick<ModelReply, 'refusal' | 'droppedThinking' | 'hourCacheTokens' | 'reportedCostUsd'> = {};
  #reason = '';
  #isClosed = false;

  constructor(progress: ReplyProgress) {
    this.#progress = progress;
  }

  get state(): Decoder['state'] {
    if (this.#isClosed) return 'closed';
    return this.#reason && this.#unclosed.size === 0 ? 'finished' : 'open';
  }

  /** Pings and unknown event types are ignored. */
  read(frame: Fields): void {
    const { type, index } = frame;
    if (type === 'message_start') this.#readMessage(asFields(frame.message));
    else if (type === 'content_block_start') {
      this.#byIndex.set(index, this.#begin(asFields(frame.content_block)));
      this.#unclosed.add(index);
    } else if (type === 'content_block_delta') this.#extend(index, asFields(frame.delta));
    else if (type === 'content_block_stop') this.#unclosed.delete(index);
    else if (type === 'message_delta') this.#readMessage({ ...frame, ...asFields(frame.delta) });
    else if (type === 'message_stop') this.close();
    else if (type === 'message' || type === undefined) this.#readMessage(frame);
  }

  close(): void {
    this.#isClosed = true;
  }

  reply(): ModelReply {
    if (this.state === 'open' || (!this.#reason && this.#unclosed.size)) throw truncatedReplyError();
    if (!this.#isClosed) this.#progress.warn('The server ends its replies without a message_stop event.');
    const finish = FINISHES.get(this.#reason) ?? 'stop';
    const reply = { ...finishedReply(this.#blocks.flatMap(partOf), finish, this.#tokens()), ...this.#reported };
    return this.#reason ? reply : acceptWithoutReason(reply, this.#progress);
  }

  #readMessage({ content, stop_reason, stop_details, input_transformations, usage }: Fields): void {
    for (const block of asList(content)) this.#begin(block);
    this.#reason = asText(stop_reason) || this.#reason;
    const reported = this.#reported;
    reported.refusal = refusalIn(stop_details) ?? reported.refusal;
    reported.droppedThinking = droppedThinkingIn(input_transformations) ?? reported.droppedThinking;
    reported.hourCacheTokens = hourCacheTokensIn(usage) ?? reported.hourCacheTokens;
    reported.reportedCostUsd = reportedCostIn(usage) ?? reported.reportedCostUsd;
    // Figures are running totals, but some servers repeat as 0 those that they gave at the start.
    for (const [name, value] of Object.entries(asFields(usage)))
      if (asCount(value)) this.#usage.set(name, asCount(value));
  }

  #begin(start: Fields): Block {
    const progress = this.#progress;
    const text = progress.show('text', asText(start.text)) + progress.show('reasoning', asText(start.thinking));
    if (start.type === 'tool_use') progress.show('call', asText(start.name) + initialInput(start));
    progress.sealed(asText(start.data));
    const block = { start, text, signature: progress.sealed(asText(start.signature)), json: '' };
    this.#blocks.push(block);
    return block;
  }

  #extend(index: unknown, delta: Fields): void {
    const block = this.#byIndex.get(index);
    if (!block) throw malformedReplyError('The server continued a block that it never began.', JSON.stringify(delta));
    const progress = this.#progress;
    block.text += progress.show('text', asText(delta.text)) + progress.show('reasoning', asText(delta.thinking));
    block.json += progress.show('call', asText(delta.partial_json));
    block.signature = progress.sealed(asText(delta.signature)) || block.signature;
  }

  /** Anthropic counts cached tokens separately from `input_tokens`, so they are added to get the whole prompt. */
  #tokens(): Tokens {
    const figure = (name: string): number => this.#usage.get(name) ?? 0;
    const cacheReadTokens = figure('cache_read_input_tokens');
    const cacheWriteTokens = figure('cache_creation_input_tokens');
    const inputTokens = figure('input_tokens') + cacheReadTokens + cacheWriteTokens;
    return { inputTokens, outputTokens: figure('output_tokens'), cacheReadTokens, cacheWriteTokens };
  }
}

function partOf({ start, text, signature, json }: Block): ReplyPart[] {
  switch (start.type) {
    case 'text':
      return [{ type: 'text', text }];
    case 'thinking':
      return [{ type: 'reasoning', text, ...(signature && { native: { signature } }) }];
    case 'redacted_thinking':
      return [{ type: 'reasoning', text: '', native: { redacted: asText(start.data) } }];
    case 'tool_use': {
      const id = asText(start.id);
      return [
        { type: 'call', name: asText(start.name), json: json || initialInput(start), ...(id && { providerId: id }) },
      ];
    }
    default:
      return [];
  }
}

/** The usual `{}` at a call's start is a placeholder, not its arguments. */
function initialInput({ input }: Fields): string {
  const json = typeof input === 'string' ? input : JSON.stringify(input ?? {});
  return json === '{}' ? '' : json;
}
