// The text of a PDF.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf, ToolError } from '../../core/errors.ts';

/** Readers allow a few stray bytes before the header. */
export function isPdf(path: string, bytes: Buffer): boolean {
  return (/\.pdf$/i.test(path) ? /%PDF-\d/ : /^%PDF-\d/).test(bytes.toString('latin1', 0, 1024));
}

/** Yields one page at a time, so that the start of a long document costs only those pages. */
export async function* pdfPages(bytes: Buffer, shown: string, signal: AbortSignal): AsyncIterable<string> {
  const { getDocumentProxy } = await import('unpdf');
  let pdf: Awaited<ReturnType<typeof getDocumentProxy>> | undefined;
  try {
    // It would print its warnings to standard output.
    pdf = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 0 });
    for (let number = 1; number <= pdf.numPages; number++) {
      const { items } = await (await pdf.getPage(number)).getTextContent();
      const text = items.map((item) => ('str' in item ? item.str + (item.hasEOL ? '\n' : '') : '')).join('');
      yield `[page ${number} of ${pdf.numPages}]\n${text.trim() || '[It has no text, and may be a scan.]'}\n`;
      await nextTurn(undefined, { signal });
    }
  } catch (cause) {
    signal.throwIfAborted();
    throw new ToolError(`${shown} is a PDF whose text can't be read: ${messageOf(cause)}`, { cause });
  } finally {
    await pdf?.loadingTask.destroy();
  }
}
