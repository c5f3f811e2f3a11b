// Keeps a file's encoding and line ends through a change.

import { isUtf8 } from 'node:buffer';
import { ToolError } from '../core/errors.ts';

// Bytes to text and back, such that whatever wasn't changed in the text is the same bytes again.

export interface Encoding {
  /** `legacy` is any encoding that isn't Unicode. It is shown as Windows-1252, which gives each byte a character. */
  name: 'utf-8' | 'utf-16le' | 'utf-16be' | 'legacy';
  bom: Buffer;
}

export const UTF8: Encoding = { name: 'utf-8', bom: Buffer.alloc(0) };

const MARKED: Encoding[] = [
  { name: 'utf-8', bom: Buffer.of(0xef, 0xbb, 0xbf) },
  { name: 'utf-16le', bom: Buffer.of(0xff, 0xfe) },
  { name: 'utf-16be', bom: Buffer.of(0xfe, 0xff) },
];
const SNIFFED_BYTES = 8000;
/** Bytes 0x80 to 0x9f. Some versions of Node decode these as Latin-1, and none can encode them. */
const WINDOWS_1252 = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ';
/** Over bytes read as Latin-1: what has the shape of a UTF-8 character, or else one byte that isn't ASCII. */
const HIGH_BYTES = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
/** A byte that strayed into UTF-8 is held as a lone surrogate, which no real text contains. */
const STRAY_BASE = 0xdc00;
const STRAY = /([\udc80-\udcff])/u;

/** Undefined for binary data. */
export function encodingOf(bytes: Buffer): Encoding | undefined {
  const marked = MARKED.find(({ bom }) => bom.equals(bytes.subarray(0, bom.length)));
  const start = bytes.subarray(0, SNIFFED_BYTES);
  if (marked && marked.name !== 'utf-8') return start.toString('utf16le').includes('\0') ? undefined : marked;
  if (start.includes(0)) return undefined;
  return marked ?? (isUtf8(bytes) || isMostlyUtf8(bytes) ? UTF8 : { ...UTF8, name: 'legacy' });
}

function isMostlyUtf8(bytes: Buffer): boolean {
  let lead = 0;
  let seen = 0;
  for (const [sequence] of bytes.toString('latin1').matchAll(HIGH_BYTES)) {
    lead += sequence.length > 1 ? 1 : -1;
    if (++seen === SNIFFED_BYTES) break;
  }
  return lead >= 0;
}

export function decode(bytes: Buffer, { name, bom }: Encoding): string {
  const body = bytes.subarray(bom.length);
  if (name === 'utf-16le') return body.toString('utf16le');
  if (name === 'utf-16be') return swapped(body).toString('utf16le');
  if (name === 'legacy') {
    return body.toString('latin1').replace(/[\x80-\x9f]/g, (char) => WINDOWS_1252.charAt(char.charCodeAt(0) - 0x80));
  }
  if (isUtf8(body)) return body.toString();
  return body.toString('latin1').replace(HIGH_BYTES, (sequence) => {
    const unit = Buffer.from(sequence, 'latin1');
    return isUtf8(unit) ? unit.toString() : String.fromCharCode(...Array.from(unit, (byte) => STRAY_BASE + byte));
  });
}

export function encode(text: string, { name, bom }: Encoding): Buffer {
  if (name === 'utf-16le') return Buffer.concat([bom, Buffer.from(text, 'utf16le')]);
  if (name === 'utf-16be') return Buffer.concat([bom, swapped(Buffer.from(text, 'utf16le'))]);
  if (name === 'legacy') return Buffer.from(text.replace(/[^\0-\x7f\xa0-\xff]/gu, legacyByte), 'latin1');
  if (text.isWellFormed()) return Buffer.concat([bom, Buffer.from(text)]);
  const pieces = text
    .split(STRAY)
    .map((piece, index) => (index % 2 ? Buffer.of(piece.charCodeAt(0) - STRAY_BASE) : Buffer.from(piece)));
  return Buffer.concat([bom, ...pieces]);
}

/** For a file that is read in pieces, which may end in the middle of a character. */
export function pieceDecoder(encoding: Encoding): (piece: Buffer) => string {
  if (encoding.name === 'legacy') return (piece) => decode(piece, encoding);
  const decoder = new TextDecoder(encoding.name);
  return (piece) => decoder.decode(piece, { stream: true });
}

function swapped(bytes: Buffer): Buffer {
  return Buffer.from(bytes.subarray(0, bytes.length & ~1)).swap16();
}

function legacyByte(char: string): string {
  const index = WINDOWS_1252.indexOf(char);
  if (index >= 0) return String.fromCharCode(0x80 + index);
  throw new ToolError(
    `The file is in a legacy encoding, not UTF-8, so "${char}" can't be stored in it. Nothing was changed. ` +
      'Do without that character, or convert the file first.',
  );
}

// Models see and write LF. These give their text the line ends of the file that it goes into.

/** A CR ends lines only in a text with no LF at all, as the old Mac OS saved it. */
function endsLinesWithCr(text: string): boolean {
  return !text.includes('\n') && text.includes('\r');
}

export function toLf(text: string): string {
  return text.replaceAll(endsLinesWithCr(text) ? '\r' : '\r\n', '\n');
}

/** The line end that all of `text` uses: undefined where it has none, and `mixed` where it has both LF and CRLF. */
export function lineEndOf(text: string): '\n' | '\r\n' | '\r' | 'mixed' | undefined {
  if (endsLinesWithCr(text)) return '\r';
  if (!text.includes('\n')) return undefined;
  if (!text.includes('\r\n')) return '\n';
  return /(?<!\r)\n/.test(text) ? 'mixed' : '\r\n';
}

/** `text` with the line ends of the text that it replaces. Where those are mixed, a line that stays keeps its own. */
export function withLineEndsOf(old: string, text: string): string {
  const end = lineEndOf(old);
  if (end === undefined || !text.includes('\n')) return text;
  const lines = text.split(/\r?\n/);
  if (end !== 'mixed') return lines.join(end);

  const oldLines = old.split(/\r?\n/);
  const oldEnds = old.match(/\r?\n/g) as string[];
  const origins = originsOf(lines, oldLines);
  let previous = oldEnds[0];
  const ended = lines.slice(0, -1).map((line, index) => {
    previous = oldEnds[origins[index] ?? -1] ?? previous;
    return line + previous;
  });
  return ended.join('') + lines.at(-1);
}

/** For each line, the old line that it is or stands in for. Takes linear time, which a real diff doesn't. */
function originsOf(lines: readonly string[], oldLines: readonly string[]): (number | undefined)[] {
  const shortest = Math.min(lines.length, oldLines.length);
  const growth = lines.length - oldLines.length;
  let same = 0;
  while (same < shortest && lines[same] === oldLines[same]) same++;
  let sameAtEnd = 0;
  while (same + sameAtEnd < shortest && lines.at(-1 - sameAtEnd) === oldLines.at(-1 - sameAtEnd)) sameAtEnd++;

  const unused = new Map<string | undefined, number[]>();
  for (let index = oldLines.length - sameAtEnd - 1; index >= same; index--) {
    const places = unused.get(oldLines[index]) ?? [];
    unused.set(oldLines[index], places);
    places.push(index);
  }
  return lines.map((line, index) => {
    if (index < same || (growth === 0 && line === oldLines[index])) return index;
    if (index >= lines.length - sameAtEnd) return index - growth;
    return unused.get(line)?.pop() ?? (index < oldLines.length - sameAtEnd ? index : undefined);
  });
}
