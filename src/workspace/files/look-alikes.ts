// Characters that look the same and aren't, such as curly quotes and no-break spaces. A model can't see the difference,
// so a miss has to name it.

import { existsSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { listNames } from '../changes/file-state.ts';

const CYRILLIC_AND_GREEK = 'аеорсухіјѕАВЕКМНОРСТХІοΑΒΕΗΙΚΜΝΟΡΤΧ';
const THEIR_LATIN_TWINS = 'aeopcyxijsABEKMHOPCTXIoABEHIKMNOPTX';
const MOST_NAMED = 5;

/** Gives texts that look alike the same spelling. Line breaks stay. */
function fold(text: string): string {
  return text.replace(/[^\0-\x7f]+/g, (run) =>
    run
      .replace(/[‘’‚‛′´ʼ]/g, "'")
      .replace(/[“”„‟″«»]/g, '"')
      .replace(/[\p{Pd}−]/gu, '-')
      .normalize('NFKD')
      .replace(/[\p{Cf}\p{M}]/gu, '')
      .replace(/[Ͱ-ѿ]/g, (letter) => THEIR_LATIN_TWINS[CYRILLIC_AND_GREEK.indexOf(letter)] ?? letter),
  );
}

export function codePointOf(char: string): string {
  return `U+${char.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
}

/** Names the look-alike characters that only one of the two texts has. Empty where there are none. */
function difference(actual: string, given: string): string {
  const onlyIn = (text: string, other: string): string =>
    [...new Set(text)]
      .filter((char) => fold(char) !== char && !other.includes(char))
      .slice(0, MOST_NAMED)
      .map((char) => `${char} (${codePointOf(char)})`)
      .join(', ');
  const [theirs, yours] = [onlyIn(actual, given), onlyIn(given, actual)];
  return [theirs && `It has ${theirs}, which yours lacks.`, yours && `Yours has ${yours}, which it lacks.`]
    .filter(Boolean)
    .join(' ');
}

/** Points to the lines of `text` that look like `wanted`, if there are any. Both have LF line ends. */
export function lookAlikeText(text: string, wanted: string): string | undefined {
  const folded = fold(text);
  const at = fold(wanted) ? folded.indexOf(fold(wanted)) : -1;
  if (at < 0) return undefined;
  const line = folded.slice(0, at).split('\n').length;
  const lines = text.split('\n', line - 1 + wanted.split('\n').length).slice(line - 1);
  return `The text at line ${line} only looks the same. ${difference(lines.join('\n'), wanted)}`.trim();
}

/** For a path that doesn't exist: points to a name that looks like its first missing part, if there is one. */
export function lookAlikeName(path: string): string | undefined {
  const folder = dirname(path);
  if (folder === path || existsSync(path)) return undefined;
  if (!existsSync(folder)) return lookAlikeName(folder);
  const given = basename(path);
  const key = (name: string): string => fold(name).trim().toLowerCase();
  const actual = listNames(folder).find((name) => name !== given && key(name) === key(given));
  if (actual === undefined) return undefined;
  const escaped = JSON.stringify(actual).replace(/[^\0-\x7f]/g, (char) =>
    fold(char) === char ? char : codePointOf(char).replace('U+', '\\u'),
  );
  return `There is a name that looks like it: ${escaped}. ${difference(actual, given)}`.trim();
}
