// Reads a structured answer while it streams, as far as it goes.

import { parse } from 'jsonc-parser';
import { LIMITS } from '../../core/limits.ts';
import { type Json, nestingOf } from '../../util/json.ts';

/** An object or a list, at the start of the answer or of a code fence. */
const OPENING = /(?:^|```(?:json)?)\s*(?=[[{])/i;
/** Left out until it is complete, or 30 would first be shown as 3. */
const UNFINISHED_NUMBER = /-?\d[\d.eE+-]{0,40}$/;
const HALF_A_CHARACTER = /[\ud800-\udbff]$/;
/** Each reading parses the whole text, so a long answer is read again only once it has grown by this share. */
const GROWTH = 0.02;

export class PartialOutput {
  readonly #emit: (output: Json) => void;
  #text: string;
  #readLength = 0;
  #last = '';

  /** `start` is what earlier replies gave of this answer, if the token limit cut them off. */
  constructor(start: string, emit: (output: Json) => void) {
    this.#text = start;
    this.#emit = emit;
  }

  push(piece: string): void {
    this.#text += piece;
    if (this.#text.length >= this.#readLength * (1 + GROWTH)) this.flush();
  }

  /** Emits the value so far, if it has changed. */
  flush(): void {
    this.#readLength = this.#text.length;
    const opening = OPENING.exec(this.#text);
    if (!opening) return;
    const source = this.#text.slice(opening.index + opening[0].length).replace(UNFINISHED_NUMBER, '');
    if (nestingOf(source) > LIMITS.jsonNesting) return;
    const json = JSON.stringify(parse(source), (_, value: unknown) =>
      typeof value === 'string' ? value.replace(HALF_A_CHARACTER, '') : value,
    );
    if (json === this.#last) return;
    this.#last = json;
    this.#emit(JSON.parse(json));
  }
}
