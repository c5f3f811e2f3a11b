import { wrapAnsi } from 'fast-wrap-ansi';
import { widthOf } from '../terminal/format.ts';
import { styleFor } from '../terminal/style.ts';

export const style = styleFor(process.stdout);

/** Breaks safe, painted text between words. */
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

/** Puts `mark` before the first row, and lines the others up with that row's text. */
export function hangingIndent(mark: string, rows: string[]): string[] {
  const margin = ' '.repeat(widthOf(mark));
  return rows.map((row, at) => (at === 0 ? mark + row : row && margin + row));
}

export const marked = (mark: string, text: string, columns: number): string[] =>
  hangingIndent(mark, wrap(text, columns - widthOf(mark)));
