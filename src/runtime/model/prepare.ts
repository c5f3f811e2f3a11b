// A model that runs in this process must first be fetched and loaded. No stall timer runs meanwhile.
import { BelayError, messageOf } from '../../core/errors.ts';
import type { Model } from '../../core/ports/model.ts';
import type { Invocation } from '../setup.ts';

/** Before a new run stores anything, so that a model that can't be had is a usage error like a missing key. */
export async function prepareFirst(
  model: Model,
  { emit, signal = new AbortController().signal }: Invocation,
): Promise<void> {
  try {
    await model.prepare?.({ signal, onDownload: (download) => emit({ type: 'download', ...download }) });
  } catch (cause) {
    const stopped = `Stopped before ${model.name} was ready. Whatever was downloaded is kept for the next time.`;
    throw new BelayError('usage', signal.aborted ? stopped : messageOf(cause), { cause });
  }
}
