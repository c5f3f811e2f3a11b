// Parses and validates journal entries, in the same way for every store.
import { isUtf8 } from 'node:buffer';
import { BelayError } from '../core/errors.ts';
import { type Entry, FORMAT } from '../core/events.ts';
import { isRecord, tryParseJson } from '../util/json.ts';
import { damagedError, tooNewError } from './errors.ts';

export const NEWLINE = 0x0a;

/** How an error message names the journal and a place in it. */
interface Source {
  journal: string;
  unit: 'line' | 'entry';
}

/**
 * The entries in `lines`, one to a line. They must count up from `afterSeq`. `unwrap` takes off what
 * a store has added to an entry's text.
 */
export function parseEntries(
  lines: Buffer,
  afterSeq: number,
  source: Source,
  unwrap = (line: string) => line,
): Entry[] {
  const entries: Entry[] = [];
  const isAllText = isUtf8(lines);
  for (let start = 0, seq = afterSeq + 1; start < lines.length; seq++) {
    const newline = lines.indexOf(NEWLINE, start);
    const end = newline < 0 ? lines.length : newline;
    const isText = isAllText || isUtf8(lines.subarray(start, end));
    const value = isText ? tryParseJson(unwrap(lines.toString('utf8', start, end))) : undefined;
    // A newer format may differ in any way, so it is never taken for damage.
    if (seq === 1 && isRecord(value) && Number(value.format) > FORMAT) {
      throw tooNewError(source.journal, Number(value.format), FORMAT);
    }
    const problem = problemOf(value, seq);
    if (problem) throw damagedError(source.journal, `${source.unit} ${seq} ${problem}`);
    entries.push(value as Entry);
    start = end + 1;
  }
  return entries;
}

function problemOf(value: unknown, seq: number): string | undefined {
  if (value === undefined) return 'is not JSON';
  if (!isRecord(value)) return 'is not an object';
  if (value.seq !== seq) return typeof value.seq === 'number' ? `has seq ${value.seq}, not ${seq}` : 'has no seq';
  if (typeof value.type !== 'string' || typeof value.at !== 'number') return 'lacks its type or its time';
  if (seq === 1 && (value.type !== 'session_started' || typeof value.format !== 'number')) {
    return 'is not session_started with a format';
  }
  return undefined;
}

/** Refuses to append what `parseEntries` would then refuse to read. */
export function checkAppend(session: string, entries: readonly Entry[], lastSeq: number): void {
  for (const [index, entry] of entries.entries()) {
    const problem = problemOf(entry, lastSeq + 1 + index);
    if (problem) throw new BelayError('store', `Can't add to session ${session}: the new entry ${problem}.`);
  }
}
