// Formats text, numbers, tables and diffs for the terminal.

import { homedir } from 'node:os';
import { sep } from 'node:path';
import measure from 'fast-string-truncated-width';
import type { Usage } from '../../core/usage.ts';
import { escapeControls, oneLine } from '../../util/text.ts';
import { stripControls } from './sanitize.ts';
import type { Colour, Style } from './style.ts';

export const STATE_COLOURS: Record<string, Colour> = {
  completed: 'green',
  running: 'cyan',
  failed: 'red',
  lost: 'red',
};

/** ASCII words with one space between them, which need no sanitizing. */
const PLAIN_WORDS = /^[!-~]+(?: [!-~]+)*$/;

export const widthOf = (text: string): number => measure(text).width;

/** Cuts sanitized text to `columns` on screen, ending it with an ellipsis. */
export function truncateToWidth(text: string, columns: number): string {
  // The first measurement compiles Unicode tables. Skipping it for short Latin text keeps start-up fast.
  if (text.length <= columns && /^[ -~\xa0-\xff]*$/.test(text)) return text;
  const { index, ellipsed } = measure(text, { limit: Math.max(columns, 8), ellipsis: '…' });
  return text.slice(0, index) + (ellipsed ? '…' : '');
}

/** Turns untrusted text into one sanitized line of at most `columns`. */
export function line(text: string, columns = 200): string {
  if (text.length <= Math.min(columns, 1000) && PLAIN_WORDS.test(text)) return text;
  return truncateToWidth(oneLine(stripControls(text), 1000), columns);
}

export function indent(text: string, by: string): string[] {
  return text.split('\n').map((row) => (by + row).trimEnd());
}

/** A count in short form, as in `950`, `1.9k` or `2.0M`. */
export function amount(n: number): string {
  if (n < 1000) return `${n}`;
  return n < 999_950 ? `${(n / 1e3).toFixed(1)}k` : `${(n / 1e6).toFixed(1)}M`;
}

export function dollars(usd: number | null): string {
  if (usd === null) return 'unknown';
  if (usd > 0 && usd < 0.0001) return '<$0.0001';
  return `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}

/** Tokens and cost, as two phrases for a summary line. */
export function usageFacts({ inputTokens, outputTokens, cacheReadTokens, costUsd }: Usage): string[] {
  const cached = cacheReadTokens > 0 ? ` (${amount(cacheReadTokens)} cached)` : '';
  const cost = costUsd === null ? 'cost unknown' : dollars(costUsd);
  // An outside agent reports no tokens.
  if (inputTokens + outputTokens === 0 && costUsd !== 0) return [cost];
  return [`${amount(inputTokens)} tokens in${cached}, ${amount(outputTokens)} out`, cost];
}

/** Shortens a path under the home folder to `~/…`. */
export function abbreviateHome(dir: string): string {
  return `${dir}${sep}`.startsWith(`${homedir()}${sep}`) ? `~${dir.slice(homedir().length)}` : dir;
}

const twoDigits = (n: number): string => (n < 10 ? `0${n}` : `${n}`);

/** Local time, as in `2027-01-05 10:00:00`. */
export function timestamp(ms: number): string {
  const date = new Date(ms);
  const day = `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;
  return `${day} ${twoDigits(date.getHours())}:${twoDigits(date.getMinutes())}:${twoDigits(date.getSeconds())}`;
}

/** Aligns sanitized cells in columns. The last column is cut to the room that is left. */
export function table(rows: string[][], columns: number): string[] {
  const widths: number[] = [];
  for (const row of rows) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell));
  const pad = (cell: string, at: number): string => cell + ' '.repeat((widths[at] ?? 0) - widthOf(cell) + 2);
  return rows.map((row) => {
    const start = row.slice(0, -1).map(pad).join('');
    return (start + truncateToWidth(row.at(-1) ?? '', columns - widthOf(start))).trimEnd();
  });
}

/** Splits a diff into lines, with control characters spelled out. */
export function diffLines(diff: string): string[] {
  return escapeControls(diff.replaceAll('\r\n', '\n').replace(/\n$/, '')).split('\n');
}

export function paintDiffLine(row: string, style: Style): string {
  if (/^(diff |--- (a\/|\/dev\/null|")|\+\+\+ (b\/|\/dev\/null|"))/.test(row)) return style.bold(row);
  if (row.startsWith('@@')) return style.cyan(row);
  if (row.startsWith('+')) return style.green(row);
  return row.startsWith('-') ? style.red(row) : row;
}
