// What a write or an edit would make of a file. Nothing here changes it.
import { accessSync, constants, statSync } from 'node:fs';
import { ToolError } from '../../../core/errors.ts';
import { fingerprint } from '../../../core/hash.ts';
import { LIMITS, MB } from '../../../core/limits.ts';
import { decode, type Encoding, encode, encodingOf, UTF8 } from './encoding.ts';
import { readBytes, requireFile } from './open.ts';

export interface ExistingFile {
  bytes: Buffer;
  fingerprint: string;
  /** Both undefined for a binary file. */
  encoding?: Encoding;
  text?: string;
}

/** The file at `path`, or undefined where there is none. Refuses one that mustn't or can't be changed. */
export function loadForChange(path: string, shown: string): ExistingFile | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  requireFile(stats, shown);
  requireWithinLimit(stats.size, `${shown} is`);
  // The mode counts for root too, and a rename would get round it.
  if ((stats.mode & 0o222) === 0) {
    throw new ToolError(`${shown} is read-only, so it wasn't changed. If it should be, make it writable first.`);
  }
  accessSync(path, constants.W_OK);
  const bytes = readBytes(path, stats.size);
  const encoding = encodingOf(bytes);
  return { bytes, fingerprint: fingerprint(bytes), encoding, text: encoding && decode(bytes, encoding) };
}

export function requireWithinLimit(bytes: number, subject: string): void {
  if (bytes <= LIMITS.editedFileBytes) return;
  const limit = `${LIMITS.editedFileBytes / MB} MB`;
  throw new ToolError(`${subject} over the limit of ${limit} for a file that is written or edited. Use shell for it.`);
}

/** `text` in the encoding of the file that it replaces. */
export function bytesFor(text: string, old: ExistingFile | undefined, shown: string): Buffer {
  const bytes = encode(text, old?.encoding ?? UTF8);
  requireWithinLimit(bytes.length, `${shown} would be`);
  return bytes;
}
