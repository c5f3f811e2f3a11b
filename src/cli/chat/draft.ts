// The message that is being written: its editing keys, and its layout.

import { head, tail } from '../../util/text.ts';
import { widthOf } from '../terminal/format.ts';
import type { Panel } from './display.ts';

/** Only this many characters on either side of the cursor are laid out, so a huge paste stays quick to edit. */
const NEAR_CHARS = 1500;

const segmenter = new Intl.Segmenter();
const glyphsOf = (text: string): string[] => Array.from(segmenter.segment(text), ({ segment }) => segment);

/** The message that is being written, as the text before the cursor and the text after it. */
export class Draft {
  #before = '';
  #after = '';

  get text(): string {
    return this.#before + this.#after;
  }

  set text(text: string) {
    this.#before = text;
    this.#after = '';
  }

  /** The text before the cursor, which is what Tab completes. */
  get before(): string {
    return this.#before;
  }

  set before(text: string) {
    this.#before = text;
  }

  insert(text: string): void {
    this.#before += text;
  }

  /** Applies a shell-style editing key. Returns false if the key doesn't edit, as with Up on the first line. */
  edit(chord: string): boolean {
    const before = this.#before;
    const after = this.#after;
    const glyphBack = (): number => -(glyphsOf(tail(before, 32)).at(-1)?.length ?? 0);
    const glyphForward = (): number => glyphsOf(head(after, 32))[0]?.length ?? 0;
    const wordBack = (): number => -(/\S*\s*$/.exec(tail(before, 200))?.[0].length ?? 0);
    const wordForward = (): number => /^\s*\S*/.exec(after)?.[0].length ?? 0;
    const lineBack = (): number => before.lastIndexOf('\n') + 1 - before.length;
    const lineForward = (): number => after.search(/\n|$/);
    const isKey = (...chords: string[]): boolean => chords.includes(chord);

    if (isKey('left', 'ctrl-b')) this.#move(glyphBack());
    else if (isKey('right', 'ctrl-f')) this.#move(glyphForward());
    else if (isKey('ctrl-left', 'alt-left', 'alt-b')) this.#move(wordBack());
    else if (isKey('ctrl-right', 'alt-right', 'alt-f')) this.#move(wordForward());
    else if (isKey('home', 'ctrl-a')) this.#move(lineBack());
    else if (isKey('end', 'ctrl-e')) this.#move(lineForward());
    else if (isKey('backspace')) this.#delete(glyphBack());
    else if (isKey('delete', 'ctrl-d')) this.#delete(glyphForward());
    else if (isKey('ctrl-w', 'alt-backspace')) this.#delete(wordBack());
    else if (isKey('alt-d')) this.#delete(wordForward());
    else if (isKey('ctrl-u')) this.#delete(lineBack() || glyphBack());
    else if (isKey('ctrl-k')) this.#delete(lineForward() || glyphForward());
    else if (isKey('alt-return')) this.insert('\n');
    else if (isKey('return') && before.endsWith('\\')) this.#before = `${before.slice(0, -1)}\n`;
    else if (isKey('up') && before.includes('\n')) this.#toLine(before.length + lineBack() - 1, -lineBack());
    else if (isKey('down') && after.includes('\n')) this.#toLine(before.length + lineForward() + 1, -lineBack());
    else return false;
    return true;
  }

  /** Wraps the draft to `columns`, and returns at most `maxRows` rows around the cursor. */
  layOut(columns: number, maxRows: number): Panel {
    const before = glyphsOf(tail(this.#before, NEAR_CHARS));
    // The extra space gives the cursor a cell to sit in at the end of the text.
    const glyphs = [...before, ...glyphsOf(head(this.#after, NEAR_CHARS)), ' '];
    const rows = [''];
    let cursor = { row: 0, column: 0 };
    let used = 0;
    for (const [at, glyph] of glyphs.entries()) {
      const shown = glyph === '\t' ? '  ' : glyph;
      if (used + widthOf(shown) > columns) {
        rows.push('');
        used = 0;
      }
      if (at === before.length) cursor = { row: rows.length - 1, column: used };
      if (glyph === '\n') rows.push('');
      else rows[rows.length - 1] += shown;
      used = glyph === '\n' ? 0 : used + widthOf(shown);
    }
    const first = Math.max(0, Math.min(cursor.row - (maxRows >> 1), rows.length - maxRows));
    return { rows: rows.slice(first, first + maxRows), cursor: { ...cursor, row: cursor.row - first } };
  }

  /** Moves the cursor to the line that holds the offset `within`, as near to `column` as that line allows. */
  #toLine(within: number, column: number): void {
    const start = this.text.slice(0, within).lastIndexOf('\n') + 1;
    const [row = ''] = this.text.slice(start).split('\n', 1);
    this.#move(start + head(row, column).length - this.#before.length);
  }

  #move(by: number): void {
    const { text } = this;
    const at = this.#before.length + by;
    this.#before = text.slice(0, at);
    this.#after = text.slice(at);
  }

  #delete(by: number): void {
    if (by < 0) this.#before = this.#before.slice(0, by);
    else this.#after = this.#after.slice(by);
  }
}
