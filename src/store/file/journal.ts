// A journal as a file, one entry a line. An append counts once its last line has its newline.
import fs from 'node:fs';
import type { Entry } from '../../core/events.ts';
import { ifPresent, withFile } from '../disk.ts';
import { NEWLINE, parseEntries } from '../entries.ts';

/** Ends each line of an append but its last, in place of the closing brace. */
const MORE = ',"more":true}';
const PEEK_BYTES = 16_384;
const PAGE_BYTES = 1_048_576;

/** A position just after a complete append. */
export interface JournalPosition {
  seq: number;
  offset: number;
  /** The line before the position. If it no longer matches, the file has been replaced. */
  lastLine: Buffer;
}

export interface JournalRead {
  entries: Entry[];
  end: JournalPosition;
  tornBytes: number;
}

const START: JournalPosition = { seq: 0, offset: 0, lastLine: Buffer.alloc(0) };

export function encodeAppend(entries: readonly Entry[]): string {
  const lines = entries.map((entry) => JSON.stringify(entry));
  return lines.map((line, index) => `${index < lines.length - 1 ? line.slice(0, -1) + MORE : line}\n`).join('');
}

/** The entries after `from`, or all of them where the file no longer has that position. */
export function readJournal(path: string, from = START, enough = Infinity): JournalRead {
  try {
    const isLong =
      enough < Infinity && (fs.statSync(path, { throwIfNoEntry: false })?.size ?? 0) > from.offset + PAGE_BYTES;
    const page = isLong ? readOnce(path, from, PAGE_BYTES) : undefined;
    // A page may end in the middle of an append, which doesn't mean that the append is unfinished.
    if (page && page.entries.length >= enough) return { ...page, tornBytes: 0 };
    return readOnce(path, from);
  } catch {
    // A read that overlaps the repair of a torn end may see old and new bytes mixed. Real damage fails again.
    return readOnce(path, from);
  }
}

/** Passes `visit` the first `seq` lines. Returns the position after them, or undefined if the file has fewer. */
export function scanJournal(path: string, seq: number, visit: (bytes: Buffer) => void): JournalPosition | undefined {
  let lines = 0;
  let lastStart = 0;
  for (let offset = 0; ; offset += PAGE_BYTES) {
    const bytes = bytesOf(path, offset, PAGE_BYTES);
    if (bytes.length === 0) return undefined;
    for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) {
      const end = offset + at + 1;
      if (++lines === seq) {
        visit(bytes.subarray(0, at + 1));
        return { seq, offset: end, lastLine: bytesOf(path, lastStart, end - lastStart) };
      }
      lastStart = end;
    }
    visit(bytes);
  }
}

export function hasEntries(path: string): boolean {
  return [PEEK_BYTES, Infinity].some((most) => wholeAppends(bytesOf(path, 0, most)) > 0);
}

function readOnce(path: string, from: JournalPosition, mostBytes = Infinity): JournalRead {
  const known = from.lastLine.length;
  const bytes = bytesOf(path, from.offset - known, known + mostBytes);
  if (!bytes.subarray(0, known).equals(from.lastLine)) return readOnce(path, START);

  // The complete lines of an unfinished append are validated too, so that damage is reported and not truncated.
  const lines = bytes.subarray(known, bytes.lastIndexOf(NEWLINE) + 1);
  const entries = parseEntries(lines, from.seq, { journal: `The journal ${path}`, unit: 'line' }, unwrap);
  const whole = wholeAppends(bytes);
  entries.length -= countLines(bytes.subarray(whole));

  const lastLine = Buffer.from(bytes.subarray(lineStart(bytes, whole), whole));
  const end = { seq: from.seq + entries.length, offset: from.offset - known + whole, lastLine };
  return { entries, end, tornBytes: bytes.length - whole };
}

function unwrap(line: string): string {
  return line.endsWith(MORE) ? `${line.slice(0, -MORE.length)}}` : line;
}

/** How many of `bytes` belong to appends that were finished. */
function wholeAppends(bytes: Buffer): number {
  let end = bytes.lastIndexOf(NEWLINE) + 1;
  while (end > 0 && bytes.toString('latin1', end - 1 - MORE.length, end - 1) === MORE) end = lineStart(bytes, end);
  return end;
}

/** Where the line begins whose newline is just before `end`. */
function lineStart(bytes: Buffer, end: number): number {
  return end < 2 ? 0 : bytes.lastIndexOf(NEWLINE, end - 2) + 1;
}

function countLines(bytes: Buffer): number {
  let count = 0;
  for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) count++;
  return count;
}

function bytesOf(path: string, offset: number, most = Infinity): Buffer {
  const read = (fd: number): Buffer => {
    const bytes = Buffer.allocUnsafe(Math.min(most, Math.max(0, fs.fstatSync(fd).size - offset)));
    let filled = 0;
    while (filled < bytes.length) {
      const got = fs.readSync(fd, bytes, filled, bytes.length - filled, offset + filled);
      if (got === 0) break;
      filled += got;
    }
    return bytes.subarray(0, filled);
  };
  return ifPresent(() => withFile(path, 'r', read)) ?? Buffer.alloc(0);
}
