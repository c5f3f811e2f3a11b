// A reply from Ollama's /api/chat. Text comes in pieces, and each call whole.
import type { ReplyPart } from '../../core/messages.ts';
import type { ModelReply } from '../../core/ports/model.ts';
import { malformedReplyError, truncatedReplyError } from '../faults.ts';
import { asCount, asFields, asList, asText, type Fields } from '../loose.ts';
import { type Decoder, finishedReply, type ReplyProgress } from '../reply.ts';

export class OllamaDecoder implements Decoder {
  state: Decoder['state'] = 'open';
  readonly #progress: ReplyProgress;
  readonly #calls: ReplyPart[] = [];
  #text = '';
  #reasoning = '';
  /** The frame that says `done`. */
  #last: Fields | undefined;

  constructor(progress: ReplyProgress) {
    this.#progress = progress;
  }

  read(frame: Fields): void {
    const { content, thinking, tool_calls } = asFields(frame.message);
    this.#reasoning += this.#progress.show('reasoning', asText(thinking));
    this.#text += this.#progress.show('text', asText(content));
    for (const call of asList(tool_calls)) {
      const { name, arguments: args } = asFields(call.function);
      const json = this.#progress.show('call', typeof args === 'string' ? args : JSON.stringify(args ?? {}));
      if (!asText(name)) throw malformedReplyError('A tool call came without a name.', json);
      this.#calls.push({ type: 'call', name: asText(name), json, providerId: asText(call.id) || undefined });
    }
    if (frame.done !== true) return;
    this.#last = frame;
    this.close();
  }

  close(): void {
    this.state = 'closed';
  }

  reply(): ModelReply {
    if (!this.#last) throw truncatedReplyError();
    const { done_reason, prompt_eval_count, eval_count } = this.#last;
    return finishedReply(
      [{ type: 'reasoning', text: this.#reasoning }, { type: 'text', text: this.#text }, ...this.#calls],
      done_reason === 'length' ? 'length' : 'stop',
      {
        inputTokens: asCount(prompt_eval_count),
        outputTokens: asCount(eval_count),
        cacheReadTokens: 0,
        cacheWriteTokens: 0,
      },
    );
  }
}
