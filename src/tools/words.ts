// Finding a phrase in what a user wrote, in any script.

/** Scripts that put no spaces between words or, as Korean does, none before particles. */
export const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\u30fc\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;

/** A word of any other script. `C++` and `C#` differ from `C`. */
export const SPACED_WORD = String.raw`(?:(?![${UNSPACED}])[\p{L}\p{M}\p{N}])+(?:\+\+|#)?`;

let piece: RegExp | undefined;

/** In lower case, with plain forms for wide letters and ligatures, and without accents. */
export function foldText(text: string): string {
  return text
    .normalize('NFKD')
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, '')
    .normalize('NFC');
}

/** The words of `text`, each between spaces, so that `includes` finds whole words in their order. */
export function normalizePhrase(text: string): string {
  piece ??= new RegExp(`[${UNSPACED}]|${SPACED_WORD}`, 'gu');
  return ` ${(foldText(text).match(piece) ?? []).join(' ')} `;
}

/** A task without the files that were attached to it, as those aren't the user speaking. */
export function ownWords(task: string): string {
  return task.split('\n\n<attachment name="', 1)[0] ?? '';
}
