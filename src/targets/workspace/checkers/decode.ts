import { encodingFromBom } from '../../../system/text-file.ts';

/** In Shift JIS, GBK and Big5 these can be the second half of a character, and would be mistaken for syntax. */
const AMBIGUOUS_BYTE = /[\x80-\xff][\\`{}[\]]/;

/** Which legacy encoding it is doesn't matter to the syntax: every other character can pass for a letter. */
function decodeLegacy(bytes: Uint8Array): string | undefined {
  const text = Buffer.from(bytes).toString('latin1');
  return AMBIGUOUS_BYTE.test(text) ? undefined : text.replace(/[\x80-\xff]/g, 'x');
}

/** A file's text as parsers want it, without a BOM and with LF line ends. Undefined where it isn't surely text. */
export function decodeSource(bytes: Uint8Array): string | undefined {
  const encoding = encodingFromBom(bytes);
  let text: string | undefined;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    if (encoding === 'utf-8') text = decodeLegacy(bytes[0] === 0xef && bytes[1] === 0xbb ? bytes.subarray(3) : bytes);
  }
  return text?.includes('\0') ? undefined : text?.replace(/\r\n?/g, '\n');
}
