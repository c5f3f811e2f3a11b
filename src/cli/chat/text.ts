// Colours and word wrapping for text on stdout, shared by the chat and the demo.

import { wrapAnsi } from 'fast-wrap-ansi';
import { widthOf } from '../terminal/format.ts';
import { styleFor } from '../terminal/style.ts';

export const style = styleFor(process.stdout);

/** Wraps sanitized text, which may have colours, between words. A wrapped line keeps its indentation. */
export function wrap(text: string, columns: number): string[] {
  return text
    .replaceAll('\t', '  ')
    .split('\n')
    .flatMap((row) => {
      if (widthOf(row) <= columns) return row;
      const margin = ' '.repeat(Math.min(row.search(/\S|$/), columns >> 1));
      return hangingIndent(margin, wrapAnsi(row, Math.max(columns - margin.length, 4), { hard: true }).split('\n'));
    });
}

/** Puts `prefix` before the first row, and lines the others up with that row's text. */
export function hangingIndent(prefix: string, rows: string[]): string[] {
  const margin = ' '.repeat(widthOf(prefix));
  return rows.map((row, at) => (at === 0 ? prefix + row : row && margin + row));
}

/** Wraps `text` to the right of `prefix`. */
export const wrapWithPrefix = (prefix: string, text: string, columns: number): string[] =>
  hangingIndent(prefix, wrap(text, columns - widthOf(prefix)));
