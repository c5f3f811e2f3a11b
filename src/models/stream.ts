import { LIMITS } from '../core/limits.ts';
import type { ModelReply } from '../core/ports/model.ts';
import { startTimeout, type Timeout } from '../system/suspension.ts';
import { replyTooLargeError } from './faults.ts';
import { type FrameFormat, FrameReader } from './frames.ts';
import { type HttpResponse, statusOf } from './http.ts';
import type { Decoder } from './reply.ts';

/** How long a server has to send the usage, and to end the response, after the reply is whole. */
const LINGER_MS = 1000;
/** Frames can outweigh their content many times over, so this only ends a flood that holds none. */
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
