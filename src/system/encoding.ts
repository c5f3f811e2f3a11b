// Turns a file's bytes into text and back, such that whatever isn't changed in the text stays the same bytes.
// Node handles Unicode. The libraries for all other ("legacy") encodings load only when such a file turns up.

import { isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import { ToolError } from '../core/errors.ts';
import { oneLine } from '../util/text.ts';

export interface Encoding {
  /** `utf-8`, `utf-16le`, `utf-16be`, or the name of a legacy encoding, such as `shift_jis`. */
  name: string;
  /** The byte-order mark that the file starts with. Empty where it has none. */
  bom: Buffer;
  /** There is too little text to be sure. `name` keeps the file's bytes, but may be wrong for new characters. */
  isGuess?: boolean;
  /** Other encodings that fit about as well, and may store new characters differently. */
  alternatives?: string[];
}

const NO_BOM = Buffer.alloc(0);
export const UTF8: Encoding = { name: 'utf-8', bom: NO_BOM };
export const WINDOWS_1252: Encoding = { name: 'windows-1252', bom: NO_BOM };

const WITH_BOM: Encoding[] = [
  { name: 'utf-8', bom: Buffer.of(0xef, 0xbb, 0xbf) },
  { name: 'utf-16le', bom: Buffer.of(0xff, 0xfe) },
  { name: 'utf-16be', bom: Buffer.of(0xfe, 0xff) },
];
const SNIFFED_BYTES = 8000;

const require = createRequire(import.meta.url);
const iconv = (): typeof import('iconv-lite') => require('iconv-lite');
const jschardet = (): typeof import('jschardet') => require('jschardet');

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
  if (isUtf8(whole)) return UTF8;
  const legacy = declaredIn(whole) ?? detect(whole);
  // A few double-byte characters may well look like UTF-8 by chance.
  return isMostlyUtf8(bytes) && !DOUBLE_BYTE.includes(legacy.name) ? UTF8 : legacy;
}

/** The encoding that a tool's caller names, which `bytes` must be valid in. `found` is the one that was detected. */
export function namedEncoding(label: string, found: Encoding | undefined, bytes: Buffer = NO_BOM): Encoding {
  const name = usualName(label).replace(/^utf_?(?=\d)/, 'utf-');
  if (found && name === found.name) return { name, bom: found.bom };
  const isKnown = WITH_BOM.some((each) => each.name === name) || decodeLosslessly(Buffer.from('a\n'), name) === 'a\n';
  if (!isKnown || name.startsWith('utf-7')) {
    throw new ToolError(`"${oneLine(label, 40)}" is no text encoding. Give one such as utf-8, windows-1252 or gbk.`);
  }
  if (decodeLosslessly(bytes, name) !== undefined) return { name, bom: NO_BOM };
  throw new ToolError(`The file isn't valid ${name}.${found ? ` It looks like ${found.name}.` : ''}`);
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
export function requireStorable(oldText: string, text: string, { name, isGuess, alternatives = [] }: Encoding): void {
  if (!isGuess && alternatives.length === 0) return;
  // In a wrong reading a single character may look right by chance, so with a guess only whole runs count as known.
  const pieces = isGuess ? /(?:[^\0-\x7f][@[-`{-~]?)+/gu : /[^\0-\x7f]/gu;
  const known = new Set(oldText.match(pieces));
  const isSafe = (piece: string): boolean =>
    known.has(piece) ||
    (!isGuess && alternatives.every((other) => decodeLegacy(encodeLegacy(piece, name), other) === piece));
  const added = [...new Set(text.match(pieces))].find((piece) => !isSafe(piece));
  if (added === undefined) return;
  // Where even the likeliest encoding lacks a character, that is the more useful thing to say.
  encode(added, { name, bom: NO_BOM });
  throw new ToolError(
    `The file isn't UTF-8, and its encoding is uncertain, so "${oneLine(added, 40)}" can't be stored in it yet. ` +
      `Nothing was changed. If its text reads right as ${name}, repeat the call with "encoding": "${name}". ` +
      'If it looks garbled, read it with another encoding.',
  );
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

const DOUBLE_BYTE = ['gb18030', 'big5', 'shift_jis', 'euc-jp', 'euc-kr'];
const LATIN = 'windows-1250 windows-1252 windows-1254 windows-1257 iso-8859-2 iso-8859-15 macintosh cp850 cp852';
const OTHER_SCRIPTS =
  'windows-874 windows-1251 windows-1253 windows-1255 windows-1256 iso-8859-5 iso-8859-7 koi8-r koi8-u ibm866';

/** jschardet and Python have names of their own for these. */
const USUAL_NAMES = new Map([
  ['cp874', 'windows-874'],
  ['cp932', 'shift_jis'],
  ['cp936', 'gbk'],
  ['cp949', 'euc-kr'],
  ['iso8859-15', 'iso-8859-15'],
  ['macroman', 'macintosh'],
]);
const usualName = (label: string): string => USUAL_NAMES.get(label.toLowerCase()) ?? label.toLowerCase();

/** Each stretch outside ASCII with a little of what surrounds it. The English of all the code would outvote them. */
const EXCERPT = /[ -~]{0,12}(?:[\x80-\xff][ -~]{0,12}){1,500}/g;
const SAMPLED_BYTES = 64_000;
/** Below this score, jschardet itself calls a result doubtful. */
const SURE_SCORE = 0.2;
/** Scattered signs and names, as in "© José", score below this in every encoding. Most such files are Western. */
const NOISE_SCORE = 0.075;
/** An encoding whose score is at least this share of the best one's isn't ruled out. */
const CLOSE_SCORE = 0.9;

function detect(bytes: Buffer): Encoding {
  const from = Math.max(0, bytes.findIndex((byte) => byte >= 0x80) - 12);
  const sample =
    bytes
      .toString('latin1', from, from + SAMPLED_BYTES)
      .match(EXCERPT)
      ?.join('\n') ?? '';
  // Only the Latin script writes its words partly in ASCII. A pair of Windows' curly quotes is no part of a word.
  const hasForeignWord = /([\x80-\xff])(?!\1)[\x80-\xff]{2}/.test(sample.replace(/\x93(.*?)\x94/g, '$1'));
  const names = (hasForeignWord ? `${LATIN} ${OTHER_SCRIPTS}` : LATIN).split(' ');
  const detectEncodings = [...DOUBLE_BYTE, 'cp932', 'cp949', ...names];
  const scored = jschardet()
    .detectAll(Buffer.from(sample, 'latin1'), { minimumThreshold: 0, detectEncodings })
    .map(({ encoding, confidence }) => ({ name: usualName(encoding ?? ''), score: confidence }));

  const best = scored.find(({ name }) => decodeLosslessly(bytes, name) !== undefined);
  if (!best || (best.score < NOISE_SCORE && !hasForeignWord)) return { ...WINDOWS_1252, isGuess: true };
  const alternatives = scored
    .filter(({ name, score }) => name !== best.name && score >= best.score * CLOSE_SCORE)
    .map(({ name }) => name);
  // GB18030 extends GBK, and the programs that write GBK can't read the extension.
  if (best.name === 'gb18030' && decodeLosslessly(bytes, 'gbk') !== undefined) alternatives.push('cp936');
  return { name: best.name, bom: NO_BOM, isGuess: best.score < SURE_SCORE, alternatives };
}

/** As Python, Ruby, XML, HTML and CSS files do it. */
const DECLARATION = /(?:^(?:.*\n)?#.*coding[:=]|<\?xml[^>]*encoding=|<meta[^>]*charset=|^@charset)\s*["']?([\w-]+)/i;

function declaredIn(bytes: Buffer): Encoding | undefined {
  const name = usualName(DECLARATION.exec(bytes.toString('latin1', 0, 1024))?.[1] ?? '');
  // Templates declare Latin-1 or UTF-8 whatever the editor then saves, so those prove nothing.
  if (!name || /^(?:utf|(?:us-)?ascii|latin-?1$|iso-?8859-1$)|1252/.test(name)) return undefined;
  return decodeLosslessly(bytes, name) === undefined ? undefined : { name, bom: NO_BOM };
}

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
