// Turns a file's bytes into text and back, such that whatever isn't changed in the text stays the same bytes.
// Node handles Unicode. The libraries for all other ("legacy") encodings load only when such a file turns up.

import { isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import { ToolError } from '../core/errors.ts';
import { oneLine } from '../util/text.ts';
import { detectLegacy, doubleByteEncodingOf, WESTERN } from './legacy-detection.ts';

export interface Encoding {
  /** `utf-8`, `utf-16le`, `utf-16be`, or the name of a legacy encoding, such as `Shift_JIS`. */
  name: string;
  /** The byte-order mark that the file starts with. Empty where it has none. */
  bom: Buffer;
  /** There is too little text to be sure. `name` keeps the file's bytes, but may be wrong for new characters. */
  isGuess?: true;
  /** Another encoding in which the file reads the same. It may store new characters differently. */
  twin?: string;
}

const NO_BOM = Buffer.alloc(0);
export const UTF8: Encoding = { name: 'utf-8', bom: NO_BOM };
export const WINDOWS_1252: Encoding = { name: WESTERN, bom: NO_BOM };

const WITH_BOM: Encoding[] = [
  { name: 'utf-8', bom: Buffer.of(0xef, 0xbb, 0xbf) },
  { name: 'utf-16le', bom: Buffer.of(0xff, 0xfe) },
  { name: 'utf-16be', bom: Buffer.of(0xfe, 0xff) },
];
const SNIFFED_BYTES = 8000;

const require = createRequire(import.meta.url);
const iconv = (): typeof import('iconv-lite') => require('iconv-lite');

export const isLegacy = ({ name }: Encoding): boolean => !name.startsWith('utf-');

/** Undefined for binary data. `isPartial` says that the bytes are a file's start, and may end inside a character. */
export function encodingOf(bytes: Buffer, { isPartial = false } = {}): Encoding | undefined {
  const declared = encodingFromBom(bytes);
  const start = bytes.subarray(0, SNIFFED_BYTES);
  if (declared && declared.name !== 'utf-8') return start.toString('utf16le').includes('\0') ? undefined : declared;
  if (start.includes(0)) return undefined;
  if (declared) return declared;
  if (isUtf8(bytes)) return UTF8;
  const whole = isPartial ? bytes.subarray(0, bytes.lastIndexOf('\n') + 1 || undefined) : bytes;
  // A few double-byte characters may well look like UTF-8 by chance.
  if (isUtf8(whole) || (isMostlyUtf8(bytes) && !doubleByteEncodingOf(whole))) return UTF8;
  return { ...detectLegacy(whole, decodeLosslessly), bom: NO_BOM };
}

export function decode(bytes: Buffer, { name, bom }: Encoding): string {
  const body = bytes.subarray(bom.length);
  if (name === 'utf-8') return decodeUtf8(body);
  if (name === 'utf-16le') return body.toString('utf16le');
  if (name === 'utf-16be') return swapBytes(body).toString('utf16le');
  return decodeLegacy(body, name);
}

/** Throws where the encoding lacks one of the text's characters. */
export function encode(text: string, { name, bom }: Encoding): Buffer {
  if (name === 'utf-8') return Buffer.concat([bom, encodeUtf8(text)]);
  if (name === 'utf-16le') return Buffer.concat([bom, Buffer.from(text, 'utf16le')]);
  if (name === 'utf-16be') return Buffer.concat([bom, swapBytes(Buffer.from(text, 'utf16le'))]);
  const bytes = encodeLegacy(text, name);
  if (decodeLegacy(bytes, name) === text) return bytes;
  // iconv-lite writes "?" for a character that the encoding lacks.
  const lost = [...new Set(text)].find((char) => decodeLegacy(encodeLegacy(char, name), name) !== char);
  throw new ToolError(
    `The file is in a legacy encoding, not UTF-8, so "${lost}" can't be stored in it. Nothing was changed. ` +
      'Do without that character, or convert the file first.',
  );
}

/** Throws if `text` has new characters that might be garbled, because the file may be in another encoding. */
export function requireStorable(oldText: string, text: string, encoding: Encoding): void {
  if (!isLegacy(encoding)) return;
  const added = encoding.isGuess ? newNonAscii(oldText, text, encoding) : ambiguousCharacter(oldText, text, encoding);
  if (added === undefined) return;
  throw new ToolError(
    `The file is in a legacy encoding that couldn't be identified, so "${oneLine(added, 40)}" can't be stored in it. ` +
      `Nothing was changed. ${encoding.isGuess ? 'Use only ASCII' : 'Do without it'}, or convert the file to UTF-8 first.`,
  );
}

function newNonAscii(oldText: string, text: string, { name }: Encoding): string | undefined {
  // Read byte by byte, the second half of a double-byte character may look like a bracket or a backslash.
  const runs = name === WESTERN ? /(?:[^\0-\x7f][@[-`{-~]?)+/g : /[^\0-\x7f]+/g;
  const known = new Set(oldText.match(runs));
  return text.match(runs)?.find((run) => !known.has(run));
}

function ambiguousCharacter(oldText: string, text: string, { name, twin }: Encoding): string | undefined {
  // These suggest Czech or Baltic text that only looked Western, and their bytes differ from one encoding to the next.
  if (name === WESTERN) return /[šž]/i.test(oldText) ? undefined : /[šž]/i.exec(text)?.[0];
  if (!twin) return undefined;
  return [...new Set(text)].find((char) => !encodeLegacy(char, name).equals(encodeLegacy(char, twin)));
}

/** The text of flawless UTF-8, or of flawless UTF-16 with a byte-order mark. Undefined for anything else. */
export function decodeUnicode(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder((encodingFromBom(bytes) ?? UTF8).name, { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** Decodes a file that is read in chunks, which may end in the middle of a character. */
export function chunkDecoder(encoding: Encoding): (chunk: Buffer) => string {
  if (encoding.name === WINDOWS_1252.name) return (chunk) => decode(chunk, encoding);
  if (isLegacy(encoding)) {
    const decoder = iconv().getDecoder(encoding.name);
    return (chunk) => decoder.write(chunk);
  }
  const decoder = new TextDecoder(encoding.name);
  return (chunk) => decoder.decode(chunk, { stream: true });
}

function encodingFromBom(bytes: Uint8Array): Encoding | undefined {
  return WITH_BOM.find(({ bom }) => bom.equals(bytes.subarray(0, bom.length)));
}

function swapBytes(bytes: Buffer): Buffer {
  return Buffer.from(bytes.subarray(0, bytes.length & ~1)).swap16();
}

// UTF-8 with a few invalid bytes is still UTF-8. As with Python's `surrogateescape`, each such byte is held in the text
// as a lone surrogate, which no real text contains, and is written back as it was.

/** Over bytes read as Latin-1: what has the shape of a UTF-8 character, or else one byte that isn't ASCII. */
const HIGH_BYTES = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
/** Two letters of a legacy encoding, such as Thai, often have the shape of one of these characters. */
const OFTEN_BY_CHANCE = /^[\xc6-\xcd\xd2-\xdf]/;
const ESCAPE_BASE = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/u;

function isMostlyUtf8(bytes: Buffer): boolean {
  let balance = 0;
  let seen = 0;
  for (const [sequence] of bytes.toString('latin1').matchAll(HIGH_BYTES)) {
    if (sequence.length === 1) balance--;
    else balance += OFTEN_BY_CHANCE.test(sequence) ? 0.2 : 1;
    if (++seen === SNIFFED_BYTES) break;
  }
  return balance >= 0;
}

function decodeUtf8(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes.toString('latin1').replace(HIGH_BYTES, (sequence) => {
    const unit = Buffer.from(sequence, 'latin1');
    return isUtf8(unit) ? unit.toString() : String.fromCharCode(...Array.from(unit, (byte) => ESCAPE_BASE + byte));
  });
}

function encodeUtf8(text: string): Buffer {
  if (text.isWellFormed()) return Buffer.from(text);
  const parts = text.split(ESCAPED_BYTE);
  return Buffer.concat(
    parts.map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) - ESCAPE_BASE) : Buffer.from(part))),
  );
}

// Legacy encodings.

function decodeLosslessly(bytes: Buffer, name: string): string | undefined {
  if (!iconv().encodingExists(name)) return undefined;
  const text = decodeLegacy(bytes, name);
  return !text.includes('\ufffd') && encodeLegacy(text, name).equals(bytes) ? text : undefined;
}

/** Windows-1252 leaves five bytes unassigned, which iconv-lite loses. As in browsers, each stands for its own code. */
const UNASSIGNED_IN_1252 = /[\x81\x8d\x8f\x90\x9d]/g;

function decodeLegacy(bytes: Buffer, name: string): string {
  const text = iconv().decode(bytes, name);
  if (name !== WINDOWS_1252.name) return text;
  return text.replace(/\ufffd/g, (_, at: number) => String.fromCharCode(bytes.readUInt8(at)));
}

function encodeLegacy(text: string, name: string): Buffer {
  const bytes = iconv().encode(text, name);
  if (name !== WINDOWS_1252.name) return bytes;
  for (const { index } of text.matchAll(UNASSIGNED_IN_1252)) bytes[index] = text.charCodeAt(index);
  return bytes;
}
