// Tells a reply that has fallen into a loop from one that is long and regular, as tables and generated data are.
// Text is read in segments, mostly sentences and lines. A loop is a long stretch in which no segment is new.

/** Prose counts as a loop after this many repeated characters, even if its sentences recur in a changing order. */
const PROSE_CHARS = 12_000;
/** Data may well hold thousands of equal rows, so it must repeat exactly, and for far longer. */
const DATA_CHARS = 150_000;
/** The lower threshold for a reply that the token limit has already cut off. */
const CUT_OFF_CHARS = 4000;
/** Saying a long passage two or three times is no loop. */
const ROUNDS = 6;
/** Rows that are drawn from a few values still differ when this many are taken together. */
const CONTEXT_SEGMENTS = 24;
const BATCH_CHARS = 1024;
const LONGEST_SEGMENT_CHARS = 256;

const SEGMENT = /.{0,64}?(?:\n|[.!?] |[。！？])|.{64,255}?\s|.{256}/sy;
const FENCE = /^\s*(```|~~~)/;
const DATA_MARKS = /[|\t{}<>=]|\S,\S|":/;
/** A function, because a pattern with Unicode classes takes start-up time as soon as it is created. */
const wordsIn = (text: string) => text.match(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|\p{L}{2,}/gu);

/** The text since the last segment that had not been seen before. */
class Stretch {
  readonly #seen = new Set<number>();
  readonly #within = new Set<number>();
  #chars = 0;
  #distinctChars = 0;

  add(key: number, chars: number): void {
    if (!this.#seen.has(key)) {
      this.#seen.add(key);
      this.#within.clear();
      this.#chars = this.#distinctChars = 0;
    }
    this.#chars += chars;
    if (!this.#within.has(key)) this.#distinctChars += chars;
    this.#within.add(key);
  }

  isLoop(leastChars: number): boolean {
    return this.#chars >= Math.max(leastChars, this.#distinctChars * ROUNDS);
  }
}

export class RepetitionDetector {
  /** All that has been read. */
  chars = 0;
  readonly #isLenient: boolean;
  readonly #prose = new Stretch();
  readonly #exact = new Stretch();
  readonly #context: number[] = [];
  #pending = '';
  #isFenced = false;

  /** A lenient detector applies the higher threshold for data to prose too. */
  constructor({ isLenient }: { isLenient: boolean }) {
    this.#isLenient = isLenient;
  }

  /** Says whether the text has become a loop. */
  push(piece: string): boolean {
    this.chars += piece.length;
    const text = this.#pending + piece;
    let at = 0;
    // The last segment waits until it is surely whole, so that it doesn't matter how the stream was cut up.
    const end = text.length < BATCH_CHARS ? 0 : text.length - LONGEST_SEGMENT_CHARS;
    while (at < end) {
      SEGMENT.lastIndex = at;
      const segment = SEGMENT.exec(text)?.[0] ?? text.slice(at);
      at += segment.length;
      this.#read(segment);
      if (this.#exact.isLoop(DATA_CHARS) || (!this.#isLenient && this.#prose.isLoop(PROSE_CHARS))) return true;
    }
    this.#pending = text.slice(at);
    return false;
  }

  /** For a reply that ran into the token limit: asked to go on, the model would only go round again. */
  get endsInLoop(): boolean {
    const leastChars = Math.max(CUT_OFF_CHARS, this.chars / 2);
    return this.#prose.isLoop(leastChars) || this.#exact.isLoop(leastChars);
  }

  #read(segment: string): void {
    let key = 0;
    for (let index = 0; index < segment.length; index++) key = mix(key, segment.charCodeAt(index));
    if (this.#context.push(key) > CONTEXT_SEGMENTS) this.#context.shift();
    this.#exact.add(this.#context.reduce(mix, 0), segment.length);

    if (FENCE.test(segment)) this.#isFenced = !this.#isFenced;
    const isProse = !this.#isFenced && !DATA_MARKS.test(segment) && new Set(wordsIn(segment)).size >= 3;
    // Other segments count for nothing, but a new one still ends the stretch.
    this.#prose.add(key, isProse ? segment.length : 0);
  }
}

/** One round of the FNV-1a hash. */
function mix(hash: number, value: number): number {
  return Math.imul(hash ^ value, 0x01000193);
}
