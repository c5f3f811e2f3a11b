// One request, under the stall timer and the watch for a reply that loops.
import { type Model, type ModelReply, type ModelRequest, ProviderError } from '../../core/ports/model.ts';
import { formatDuration } from '../../core/text.ts';
import { activeKey } from '../../policy/recovery/route.ts';
import { RepetitionDetector } from '../../policy/repetition.ts';
import { onAbort, withTimeout } from '../abort.ts';
import type { RunContext } from '../agent.ts';

export class LostImage extends Error {}

export class EndlessReply extends ProviderError {
  /** How much had come, all of which is paid for. */
  readonly chars: number;

  constructor(chars: number) {
    super(`The reply kept repeating itself, and was cut off after ${chars} characters.`, { kind: 'repetition' });
    this.chars = chars;
  }
}

const DELTAS = { text: 'text_delta', reasoning: 'reasoning_delta' } as const;

/** The timer covers the wait for headers and every gap in content. Deltas are emitted where `shown`. */
export async function attemptRequest(
  ctx: RunContext,
  { model, request, stallTimeoutMs }: { model: Model; request: ModelRequest; stallTimeoutMs: number },
  shown: boolean,
): Promise<ModelReply> {
  const { store, redactor } = ctx.services;
  const streams = { text: redactor.stream(), reasoning: redactor.stream() };
  const show = (kind: keyof typeof DELTAS, text: string): void => {
    if (shown && text) ctx.tree.invocation.emit({ type: DELTAS[kind], text });
  };
  const late = (): Error =>
    new ProviderError(`No content came for ${formatDuration(stallTimeoutMs)}.`, { kind: 'stall' });

  // A model that repeats itself again after being told may well have been asked to, so it then gets more room.
  const isLenient = ctx.run.streak.some(({ failure }) => failure.category === 'repetition');
  const detectors = {
    text: new RepetitionDetector({ isLenient }),
    reasoning: new RepetitionDetector({ isLenient }),
    call: new RepetitionDetector({ isLenient: true }),
  };
  const endless = (): Error => new EndlessReply(Object.values(detectors).reduce((sum, { chars }) => sum + chars, 0));
  const isGuarded = ctx.tree.settings.loopGuard !== false;
  const cut = new AbortController();

  await model.prepare?.({
    signal: ctx.signal,
    onDownload: (download) => ctx.emit({ type: 'download', ...download }),
  });
  const unlisten = onAbort(ctx.signal, () => cut.abort(ctx.signal.reason));
  const reply = await withTimeout({ parent: cut.signal, ms: stallTimeoutMs, late }, (signal, extend) =>
    model.complete(request, {
      signal,
      key: activeKey(ctx.state, model),
      async loadImage(blob) {
        const bytes = await store.blobs.get(blob);
        if (!bytes) throw new LostImage(`The stored image ${blob} is missing or damaged.`);
        return bytes;
      },
      onContent(kind, piece) {
        extend();
        if (kind !== 'call' && !signal.aborted) show(kind, streams[kind].push(piece));
        // With text tools, whatever follows something like a call's opening is passed on as a call.
        if (isGuarded && (kind !== 'call' || request.textTools) && detectors[kind].push(piece)) cut.abort(endless());
      },
      onWarning: (message) => ctx.warn(message),
    }),
  ).finally(unlisten);
  // A reply that came in one piece may be whole before the abort is heeded.
  if (cut.signal.reason instanceof EndlessReply) throw cut.signal.reason;
  const endsInLoop = reply.finish === 'length' && (detectors.text.endsInLoop || detectors.reasoning.endsInLoop);
  if (endsInLoop) throw endless();
  show('reasoning', streams.reasoning.flush());
  show('text', streams.text.flush());
  return reply;
}
