// From text to what is searched for. SQLite then stems the English words.
import { foldText, SPACED_WORD, UNSPACED } from '../wording.ts';
import { STOP_WORDS } from './stop-words.ts';

/** Runs are taken in parts, as the segmenter slows down on long text. */
const PIECE = new RegExp(`([${UNSPACED}]{1,400})|${SPACED_WORD}`, 'gu');
/** Japanese particles and endings. */
const GRAMMAR = /^\p{sc=Hiragana}{1,2}$/u;
const PAIRED = /^[\p{sc=Han}\p{sc=Katakana}ー\p{sc=Hangul}]/u;

let segmenter: Intl.Segmenter | undefined;

export function termsOf(text: string): string[] {
  return [...foldText(text).matchAll(PIECE)].flatMap(([piece, run]) =>
    STOP_WORDS.has(piece) ? [] : run ? termsOfRun(run) : piece,
  );
}

/** The dictionary may cut a question and a memory differently, so pairs of characters are searched beside its words. */
function termsOfRun(run: string): string[] {
  segmenter ??= new Intl.Segmenter('en', { granularity: 'word' });
  const terms: string[] = [];
  let previous = '';
  for (const { segment, isWordLike } of segmenter.segment(run)) {
    const counts = isWordLike && !STOP_WORDS.has(segment) && !GRAMMAR.test(segment);
    if (counts) terms.push(segment);
    if (!counts || !PAIRED.test(segment)) previous = '';
    else {
      for (const char of segment) {
        if (previous && previous + char !== segment) terms.push(previous + char);
        previous = char;
      }
    }
  }
  return terms;
}
