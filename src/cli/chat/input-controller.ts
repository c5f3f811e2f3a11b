// Edits the message being typed in the chat, and routes keys to it or to a question.

import { setTimeout as sleep } from 'node:timers/promises';
import { SerialQueue } from '../../util/queue.ts';
import { head, tail } from '../../util/text.ts';
import { widthOf } from '../terminal/format.ts';
import { Display, type Panel } from './display.ts';
import type { InputHistory } from './history.ts';
import { listenToKeyboard } from './keyboard.ts';
import { type ActiveWork, type Completion, renderPanel } from './panel.ts';
import { marked, style, wrap } from './text.ts';

const FRAME_MS = 80;
/** Longer than a person takes to notice that the screen has changed. */
const NOTICE_MS = 500;
const EXIT = /^\/exit$/i;

export interface InputPrompt<Answer> {
  text: string;
  hint: string;
  /** The rows that the question is about. */
  about?: string[];
  /** Undefined for a line that is no answer. */
  read(line: string): { answer: Answer; echo?: string } | undefined;
  /** What becomes of such a line: it is queued as a message, also ending the question, or it is dropped. */
  otherwise: 'queue' | 'move on' | 'drop';
  hidden?: boolean;
}

/** A question on the screen. Only a line that was begun there `isHeard`. */
type Asked = InputPrompt<unknown> & { isHeard: boolean; settle(answer: unknown): void };

/** Where the person sits: it has the keyboard for the whole chat, and sorts what is typed into messages and answers. */
export class InputController {
  readonly display = new Display(() => this.#panel());
  footer = '';
  /** What Tab offers for a draft. */
  completionsFor: (draft: string) => Completion[] = () => [];
  readonly #history: InputHistory;
  readonly #draft = new Draft();
  readonly #left = new AbortController();
  #queue: string[] = [];
  #work: ActiveWork | undefined;
  #asked: Asked | undefined;
  readonly #questions = new SerialQueue();
  /** Set while Tab goes round them. */
  #offers: Completion[] | undefined;
  #tip: string | undefined;
  #wake = (): void => {};

  constructor(history: InputHistory) {
    this.#history = history;
  }

  /** Aborts once the person leaves. */
  get left(): AbortSignal {
    return this.#left.signal;
  }

  open(): void {
    this.display.open();
    listenToKeyboard(process.stdin, {
      key: (chord, text) => this.#change(() => this.#press(chord, text)),
      paste: (text) => this.#change(() => this.#draft.insert(text)),
    });
    for (const event of ['end', 'error']) process.stdin.on(event, () => this.leave());
    setInterval(() => this.#work && !this.#asked && this.display.refresh(), FRAME_MS).unref();
  }

  /** Prints safe prose after a gap, broken between words. */
  say(...paragraphs: string[]): void {
    if (paragraphs.length === 0) return;
    this.display.gap();
    this.display.print(wrap(paragraphs.join('\n'), this.display.columns));
  }

  /** The next message, or undefined once the person has left. */
  async next(): Promise<string | undefined> {
    while (this.#queue.length === 0 && !this.left.aborted) {
      await new Promise<void>((wake) => {
        this.#wake = wake;
      });
    }
    return this.left.aborted ? undefined : this.#queue.shift();
  }

  async during<Result>(work: ActiveWork, task: () => Promise<Result>): Promise<Result> {
    const outer = this.#work;
    this.#work = work;
    try {
      return await task();
    } finally {
      this.#work = outer;
      this.display.refresh();
    }
  }

  /** For when what was queued may no longer be what the person wants: it goes back into the draft. */
  takeBack(...unsent: string[]): void {
    const held = [...unsent, ...this.#queue.filter((text) => !EXIT.test(text))];
    if (held.length === 0) return;
    this.#queue = this.#queue.filter((text) => EXIT.test(text));
    this.#draft.text = [...held, this.#draft.text].filter(Boolean).join('\n');
    this.#tip = 'Not sent yet. Enter sends it, and Ctrl-C clears it.';
    this.display.refresh();
  }

  /** One question at a time. Undefined where the person cancels it, or `signal` aborts. */
  ask<Answer>(question: InputPrompt<Answer>, signal?: AbortSignal): Promise<Answer | undefined> {
    const turn = this.#questions.run(() => this.#put(question, signal ? [signal, this.left] : [this.left]));
    return turn as Promise<Answer | undefined>;
  }

  interrupt(): void {
    if (this.#work?.stop) this.#work.stop();
    else if (this.#asked) this.#asked.settle(undefined);
    else if (this.#draft.text) this.#draft.text = '';
    else this.#tip = 'Ctrl-D or /exit leaves the chat.';
    this.display.refresh();
  }

  leave(): void {
    this.#left.abort();
    this.#work?.stop?.();
    this.#wake();
  }

  async #put(question: InputPrompt<unknown>, signals: AbortSignal[]): Promise<unknown> {
    const isCancelled = (): boolean => signals.some(({ aborted }) => aborted);
    // The events that led to the question come first.
    await new Promise(setImmediate);
    if (isCancelled()) return undefined;
    // The person has moved on already.
    if (question.otherwise === 'move on' && !question.hidden && this.#queue.length > 0) return undefined;
    if (question.about) {
      this.display.gap();
      this.display.print(question.about);
    }
    // A line that could pass for an answer may be on its way already.
    if (question.otherwise === 'queue') await sleep(NOTICE_MS);
    if (isCancelled()) return undefined;
    const setAside = question.hidden ? this.#draft.text : '';
    if (question.hidden) this.#draft.text = '';
    return new Promise((resolve) => {
      const cancel = (): void => settle(undefined);
      const settle = (answer: unknown): void => {
        for (const signal of signals) signal.removeEventListener('abort', cancel);
        if (question.hidden) this.#draft.text = setAside;
        this.#asked = undefined;
        this.display.refresh();
        resolve(answer);
      };
      for (const signal of signals) signal.addEventListener('abort', cancel);
      this.#change(() => {
        this.#asked = { ...question, isHeard: false, settle };
      });
    });
  }

  #change(change: () => void): void {
    this.#tip = undefined;
    change();
    if (this.#asked && !this.#draft.text) this.#asked.isHeard = true;
    if (!this.#offers?.some(({ text }) => text === this.#draft.text)) this.#offers = undefined;
    this.display.refresh();
  }

  #press(chord: string, text: string): void {
    const draft = this.#draft;
    if (text) draft.insert(text);
    else if (chord === 'ctrl-c') this.interrupt();
    else if (chord === 'ctrl-d' && !draft.text) this.leave();
    else if (draft.edit(chord)) return;
    else if (chord === 'return') this.#submit();
    else if (chord === 'ctrl-l') this.display.clear();
    else if (chord === 'ctrl-z') this.display.suspend();
    else if (this.#asked?.hidden) return;
    else if (chord === 'tab') this.#complete();
    else if (chord === 'up' && !draft.text && this.#queue.length > 0) draft.text = this.#queue.pop() ?? '';
    else if (chord === 'up' || chord === 'down') draft.text = this.#history.step(chord === 'up' ? -1 : 1, draft.text);
  }

  #complete(): void {
    this.#offers ??= this.completionsFor(this.#draft.text);
    const at = this.#offers.findIndex(({ text }) => text === this.#draft.text);
    this.#draft.text = this.#offers[(at + 1) % this.#offers.length]?.text ?? this.#draft.text;
  }

  /** The draft is empty afterwards, which is why a doubled Enter sends nothing twice, and answers nothing. */
  #submit(): void {
    const text = this.#draft.text.replace(/^\s*\n/, '').trimEnd();
    const asked = this.#asked;
    this.#draft.text = '';
    if (!text) return;
    if (asked && EXIT.test(text)) this.leave();
    else if (!asked?.isHeard || this.#isCommand(text) || !this.#answer(asked, text)) {
      this.#history.add(text);
      this.#queue.push(text);
      if (asked?.otherwise === 'move on') asked.settle(undefined);
      else if (asked) this.#tip = 'That was queued as a message, and Up takes it back. The question is still open.';
      this.#wake();
    }
  }

  #isCommand(text: string): boolean {
    const [name = ''] = text.toLowerCase().split(/\s/, 1);
    return name.startsWith('/') && this.completionsFor(name).some((offer) => offer.text.trim() === name);
  }

  /** False where the line is a message after all. */
  #answer(asked: Asked, text: string): boolean {
    const { answer, echo } = asked.read(text.trim()) ?? {};
    if (answer === undefined) {
      if (asked.otherwise === 'drop') this.#tip = `That is no answer. ${asked.hint}`;
      return asked.otherwise === 'drop';
    }
    if (echo) this.display.print(marked(style.yellow('? '), `${asked.text} ${style.cyan(echo)}`, this.display.columns));
    asked.settle(answer);
    return true;
  }

  #panel(): Panel {
    const offers = this.#asked ? [] : (this.#offers ?? this.completionsFor(this.#draft.text));
    const scene = { work: this.#work, question: this.#asked, queue: this.#queue, draft: this.#draft };
    return renderPanel({ ...scene, offers, footer: this.footer, tip: this.#tip }, this.display.columns);
  }
}

/** Only this much on either side of the cursor is ever looked at, so a huge paste stays quick to edit. */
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

  insert(text: string): void {
    this.#before += text;
  }

  /** Does what the key does in a shell. False where it means nothing here, as for Up on the first line. */
  edit(chord: string): boolean {
    const before = this.#before;
    const after = this.#after;
    const glyphBack = (): number => -(glyphsOf(tail(before, 32)).at(-1)?.length ?? 0);
    const glyphOn = (): number => glyphsOf(head(after, 32))[0]?.length ?? 0;
    const wordBack = (): number => -(/\S*\s*$/.exec(tail(before, 200))?.[0].length ?? 0);
    const wordOn = (): number => /^\s*\S*/.exec(after)?.[0].length ?? 0;
    const lineBack = (): number => before.lastIndexOf('\n') + 1 - before.length;
    const lineOn = (): number => after.search(/\n|$/);
    const among = (...chords: string[]): boolean => chords.includes(chord);

    if (among('left', 'ctrl-b')) this.#move(glyphBack());
    else if (among('right', 'ctrl-f')) this.#move(glyphOn());
    else if (among('ctrl-left', 'alt-left', 'alt-b')) this.#move(wordBack());
    else if (among('ctrl-right', 'alt-right', 'alt-f')) this.#move(wordOn());
    else if (among('home', 'ctrl-a')) this.#move(lineBack());
    else if (among('end', 'ctrl-e')) this.#move(lineOn());
    else if (among('backspace')) this.#delete(glyphBack());
    else if (among('delete', 'ctrl-d')) this.#delete(glyphOn());
    else if (among('ctrl-w', 'alt-backspace')) this.#delete(wordBack());
    else if (among('alt-d')) this.#delete(wordOn());
    else if (among('ctrl-u')) this.#delete(lineBack() || glyphBack());
    else if (among('ctrl-k')) this.#delete(lineOn() || glyphOn());
    else if (among('alt-return')) this.insert('\n');
    else if (among('return') && before.endsWith('\\')) this.#before = `${before.slice(0, -1)}\n`;
    else if (among('up') && before.includes('\n')) this.#toLine(before.length + lineBack() - 1, -lineBack());
    else if (among('down') && after.includes('\n')) this.#toLine(before.length + lineOn() + 1, -lineBack());
    else return false;
    return true;
  }

  /** At most `mostRows` around the cursor. */
  layOut(columns: number, mostRows: number): Panel {
    const before = glyphsOf(tail(this.#before, NEAR_CHARS));
    // The space at the end gives the cursor a place there.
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
    const first = Math.max(0, Math.min(cursor.row - (mostRows >> 1), rows.length - mostRows));
    return { rows: rows.slice(first, first + mostRows), cursor: { ...cursor, row: cursor.row - first } };
  }

  /** To the line that holds the offset `within`, as near to `column` as it goes. */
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
