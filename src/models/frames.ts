// From the text of a response to a decoder's frames, through all that servers and proxies do to event streams.
import { createParser } from 'eventsource-parser';
import { isRecord, nestingOf, tryParseJson } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import { ProviderError, type ProviderFault } from '../core/ports/model.ts';
import { malformedReplyError, replyTooLargeError, reportedError } from './faults.ts';
import { asFields } from './loose.ts';
import type { Decoder } from './reply.ts';

/** Room for the frame around a call's arguments. */
const FRAME_NESTING = LIMITS.jsonNesting + 10;

/** Server-sent events, or one JSON object a line. */
export type FrameFormat = 'events' | 'lines';

export class FrameReader {
  readonly #decoder: Decoder;
  readonly #response: Pick<ProviderFault, 'status' | 'headers'>;
  /** The body so far, kept until an event shows that it is a stream and not plain JSON. */
  #plain: string | undefined;

  readonly #parser = createParser({
    maxBufferSize: LIMITS.replyBytes,
    onEvent: ({ event, data }) => this.#onEvent(event, data.trim()),
    onError: ({ type, field, value = '', line = '' }) => {
      if (type === 'max-buffer-size-exceeded') throw replyTooLargeError();
      // Neither is an event stream's own: llama.cpp's `error:` field, and a bare line of JSON.
      if (field === 'error') this.#onEvent('error', value);
      else if (this.#plain === undefined && line.startsWith('{')) this.#onEvent(undefined, line);
    },
  });

  constructor(decoder: Decoder, response: Pick<ProviderFault, 'status' | 'headers'>, format: FrameFormat) {
    this.#plain = format === 'events' ? '' : undefined;
    this.#decoder = decoder;
    this.#response = response;
  }

  feed(text: string): void {
    const piece = this.#plain === '' ? text.replace(/^\ufeff/, '') : text;
    if (this.#plain !== undefined) {
      this.#plain += piece;
      if (this.#plain.length > LIMITS.replyBytes) throw replyTooLargeError();
    }
    this.#parser.feed(piece);
  }

  /** Reads what is left: a last frame that no blank line follows, or a body that was never a stream. */
  end(): void {
    try {
      this.#parser.feed('\n\n');
    } catch (error) {
      // Half a frame only shows that the stream was cut. The decoder knows whether the reply was whole by then.
      if (!(error instanceof ProviderError && error.fault.kind === 'garbled')) throw error;
    }
    const body = this.#plain?.replace(/^:.*/gm, '').trim();
    if (!body) return;
    const frame = this.#parse(body);
    if (!Array.isArray(frame.choices) && !Array.isArray(frame.content)) throw reportedError(body, this.#response);
    this.#decoder.read(frame);
    this.#decoder.close();
  }

  #onEvent(event: string | undefined, data: string): void {
    this.#plain = undefined;
    if (this.#decoder.state === 'closed') return;
    if (event === 'error') throw reportedError(data, this.#response);
    // Some proxies wrap a comment, or nothing at all, in a frame.
    if (event === 'ping' || data === '' || data.startsWith(':')) return;
    if (data === '[DONE]') this.#decoder.close();
    else this.#decoder.read(this.#parse(data));
  }

  #parse(text: string): Record<string, unknown> {
    if (text.length > FRAME_NESTING && nestingOf(text) > FRAME_NESTING) {
      throw replyTooLargeError(`The reply nests JSON deeper than the limit of ${LIMITS.jsonNesting}.`);
    }
    const frame = tryParseJson(text);
    if (isError(Array.isArray(frame) ? frame[0] : frame)) throw reportedError(text, this.#response);
    if (!isRecord(frame)) throw malformedReplyError('The server sent something that is not part of a reply.', text);
    return frame;
  }
}

function isError(frame: unknown): boolean {
  const { error, type, object } = asFields(frame);
  return type === 'error' || object === 'error' || (isRecord(error) ? Object.values(error).some(Boolean) : !!error);
}
