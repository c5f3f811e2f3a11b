// Reads a streamed HTTP reply, frame by frame.

import { createParser } from 'eventsource-parser';
import { LIMITS } from '../core/limits.ts';
import { type ModelReply, ProviderError, type ProviderFault } from '../core/ports/model.ts';
import { startTimeout, type Timeout } from '../system/suspension.ts';
import { asFields, isRecord, nestingOf, tryParseJson } from '../util/json.ts';
import { malformedReplyError, replyTooLargeError, reportedError } from './errors.ts';
import { type HttpResponse, statusOf } from './http.ts';
import type { Decoder } from './reply.ts';

/** How long a server has to send the usage, and to end the response, after the reply is whole. */
const LINGER_MS = 1000;
/** A cap on the raw stream. Framing can be many times larger than content, so it only stops endless empty frames. */
const STREAM_CHARS = 16 * LIMITS.replyBytes;

/** Reads a response to the end of its reply, which may come well before the end of the response. */
export function readReply(
  response: HttpResponse,
  decoder: Decoder,
  signal: AbortSignal,
  format: FrameFormat = 'events',
): Promise<ModelReply> {
  const frames = new FrameReader(decoder, statusOf(response), format);
  let linger: Timeout | undefined;
  let chars = 0;

  return new Promise((resolve, reject) => {
    function settleBy(work: () => ModelReply | undefined): void {
      try {
        signal.throwIfAborted();
        const reply = work();
        if (!reply) return;
        resolve(reply);
        release(response);
      } catch (error) {
        reject(error);
        response.destroy();
      }
      linger?.cancel();
      response.off('data', onData).off('close', onEnd);
    }

    function onData(text: string): void {
      settleBy(() => {
        chars += text.length;
        if (chars > STREAM_CHARS) throw replyTooLargeError();
        frames.feed(text);
        if (decoder.state === 'closed') return decoder.reply();
        if (decoder.state === 'finished') linger ??= startTimeout(LINGER_MS, onEnd);
        else if (linger) {
          linger.cancel();
          linger = undefined;
        }
        return undefined;
      });
    }

    // A clean close and a broken connection are alike: only the reply's own ending says whether it is whole.
    function onEnd(): void {
      settleBy(() => {
        frames.end();
        return decoder.reply();
      });
    }

    response.on('data', onData).on('close', onEnd);
    if (response.destroyed) onEnd();
  });
}

/** Lets the response run out, so that its connection can be used again, without keeping the process alive for it. */
function release(response: HttpResponse): void {
  if (response.complete || response.destroyed) return;
  response.socket?.unref();
  const timer = setTimeout(() => response.destroy(), LINGER_MS).unref();
  response.once('close', () => clearTimeout(timer));
}

// Splits a response into frames for a decoder, allowing for the ways in which servers and proxies bend event streams.

/** Room for the frame around a call's arguments. */
const FRAME_NESTING = LIMITS.jsonNesting + 10;

/** Server-sent events, or one JSON object a line. */
type FrameFormat = 'events' | 'lines';

class FrameReader {
  readonly #decoder: Decoder;
  readonly #response: Pick<ProviderFault, 'status' | 'headers'>;
  /** The body so far, kept until an event shows that it is a stream and not plain JSON. */
  #plain: string | undefined;

  readonly #parser = createParser({
    maxBufferSize: LIMITS.replyBytes,
    onEvent: ({ event, data }) => this.#onEvent(event, data.trim()),
    onError: ({ type, field, value = '', line = '' }) => {
      if (type === 'max-buffer-size-exceeded') throw replyTooLargeError();
      // Two things that are not valid in an event stream: llama.cpp's `error:` field, and a bare line of JSON.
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
