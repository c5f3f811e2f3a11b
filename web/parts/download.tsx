import type { Download } from '../../src/core/ports/model.ts';
import { formatSize } from '../../src/util/text.ts';

export function Downloading({ name, bytes, totalBytes }: Download) {
  const isFetched = bytes >= totalBytes;
  return (
    <section class="banner" aria-label="Download">
      <p>
        <b>{isFetched ? 'Loading the model.' : `Downloading ${name}, ${formatSize(totalBytes)}.`}</b> The run goes on
        once it is ready.
      </p>
      {bytes > 0 && !isFetched ? <progress max={totalBytes} value={bytes} /> : <span class="spinner" />}
    </section>
  );
}
