// Turns a program's output into text. Most is UTF-8, but a compiler with a local code page, or `cat` of an old file,
// prints other encodings, often between lines of UTF-8.

import { isUtf8 } from 'node:buffer';
import { decode, type Encoding, encodingOf, isLegacy, UTF8 } from '../system/encoding.ts';

/** Detection is better with more text, so what isn't UTF-8 is held back for this long, or up to this size. */
const HOLD_MS = 200;
const HOLD_BYTES = 64 * 1024;
const NEWLINE = 0x0a;
const NOTHING: Buffer = Buffer.alloc(0);

export interface OutputDecoder {
  write(chunk: Buffer): void;
  /** Passes on whatever is still held back. */
  end(): void;
}

export function outputDecoder(onText: (text: string) => void): OutputDecoder {
  let held = NOTHING;
  let timer: NodeJS.Timeout | undefined;
  /** The latest lines that weren't UTF-8. They help to detect the encoding of the next. */
  let sample = NOTHING;
  /** Set while the output goes on in UTF-16. */
  let wide: Encoding | undefined;

  function take(length: number): Buffer {
    const taken = held.subarray(0, length);
    held = held.subarray(length);
    return taken;
  }

  function pass(text: string): void {
    if (text) onText(text.toWellFormed());
  }

  function passUtf16(): void {
    const declared = encodingOf(held.subarray(0, 2));
    if (declared?.name.startsWith('utf-16')) wide = declared;
    if (!wide) return;
    // UTF-16 has a NUL in each line end, so what follows the last one may come from the next program.
    const end = (held.lastIndexOf(0) + 2) & ~1;
    const isOver = held.length > end + 1 && isUtf8(held.subarray(end));
    pass(decode(take(isOver ? end : held.length & ~1), wide));
    wide = isOver ? undefined : { ...wide, bom: NOTHING };
  }

  function passLines(length: number): void {
    const lines = splitLines(take(length));
    const foreign = lines.filter((line) => !isUtf8(line));
    sample = Buffer.concat([...(sample.length < HOLD_BYTES ? [sample] : []), ...foreign]);
    const found = foreign.length > 0 ? encodingOf(sample) : undefined;
    const encoding = found && isLegacy(found) ? found : UTF8;
    pass(lines.map((line) => (isUtf8(line) ? line.toString() : decode(line, encoding))).join(''));
  }

  function flush(isWhole: boolean): void {
    clearTimeout(timer);
    timer = undefined;
    passUtf16();
    // An unfinished line may end in the middle of a character.
    if (!wide && held.length > 0) passLines((!isWhole && held.lastIndexOf(NEWLINE) + 1) || held.length);
  }

  return {
    write(chunk) {
      held = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
      if (!wide && !timer) {
        pass(take(utf8Length(held)).toString());
        if (held.length === 0 || isUnfinishedCharacter(held)) return;
      }
      if (held.length >= HOLD_BYTES) flush(false);
      if (held.length > 0) timer ??= setTimeout(() => flush(true), HOLD_MS).unref();
    },
    end: () => flush(true),
  };
}

function splitLines(bytes: Buffer): Buffer[] {
  const lines: Buffer[] = [];
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end = bytes.indexOf(NEWLINE, start) + 1 || bytes.length;
    lines.push(bytes.subarray(start, end));
  }
  return lines;
}

/** How much of the start is UTF-8: all but an unfinished last character, or else the lines before the first fault. */
function utf8Length(bytes: Buffer): number {
  const unfinished = [1, 2, 3].find((length) => isUnfinishedCharacter(bytes.subarray(-length))) ?? 0;
  if (isUtf8(bytes.subarray(0, bytes.length - unfinished))) return bytes.length - unfinished;
  const faulty = splitLines(bytes).find((line) => !isUtf8(line)) ?? bytes;
  return faulty.byteOffset - bytes.byteOffset;
}

function isUnfinishedCharacter(bytes: Buffer): boolean {
  const start = /^(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/;
  return bytes.length < 4 && start.test(bytes.toString('latin1'));
}
