// Reads text that the user wrote for Belay, such as settings. It must be Unicode: a wrong guess could change a command.

import { readFileSync, statSync } from 'node:fs';
import { BelayError, codeOf, messageOf } from '../core/errors.ts';
import { LIMITS, MB } from '../core/limits.ts';
import { decodeUnicode } from './encoding.ts';

/** Throws a usage error about `name` where the bytes aren't text. */
export function decodeText(bytes: Uint8Array, name: string): string {
  const text = decodeUnicode(bytes);
  if (text !== undefined && !text.includes('\0')) return text;
  throw new BelayError('usage', `${name} is not text in UTF-8, or in UTF-16 with a byte-order mark. Save it as UTF-8.`);
}

/** The text of a file of settings, or undefined where there is none. */
export function readSettingsText(path: string): string | undefined {
  const refuse = (problem: string): BelayError => new BelayError('usage', `${path} ${problem}.`);
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw refuse('is not a regular file');
    if (stats.size > LIMITS.settingsBytes) {
      throw refuse(`is larger than ${LIMITS.settingsBytes / MB} MB, the limit for such a file`);
    }
    return decodeText(readFileSync(path), path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    throw error instanceof BelayError ? error : refuse(`can't be read: ${messageOf(error)}`);
  }
}

/** The line, counted from 1, that holds `offset`. */
export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split(/\r\n?|\n/).length;
}
