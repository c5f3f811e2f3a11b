// The chat's input: edits the draft, and turns each submitted line into a queued message or an answer to a question.

import { setTimeout as sleep } from 'node:timers/promises';
import { SerialQueue } from '../../util/queue.ts';
import { head, tail } from '../../util/text.ts';
import { widthOf } from '../terminal/format.ts';
import { Display, type Panel } from './display.ts';
import type { InputHistory } from './history.ts';
import { listenToKeyboard } from './keyboard.ts';
import { type ActiveWork, type Completion, renderPanel } from './panel.ts';
import { style, wrap, wrapWithPrefix } from './text.ts';

const FRAME_MS = 80;
/** Longer than a person takes to notice that the screen has changed. */
const REACTION_MS = 500;
const EXIT = /^\/exit$/i;

/** A question for the user, answered with a typed line. */
export interface InputPrompt<Answer> {
  text: string;
  hint: string;
  /** Rows printed above the question, such as the command to approve. */
  about?: string[];
  /** Parses a line, or returns undefined if it isn't a valid answer. `echo` is what the transcript shows for it. */
  read(line: string): { answer: Answer; echo?: string } | undefined;
  /**
   * What to do with a line that isn't an answer: `queue` it as a message and keep asking, queue it and `dismiss` the
   * question, or `drop` it.
   */
  otherwise: 'queue' | 'dismiss' | 'drop';
  /** Shows the input as dots, for a secret. */
  hidden?: boolean;
}

/**
 * The question that is on screen. `acceptsAnswer` is false until the draft has been empty, so that a line begun before
 * the question appeared can't answer it by accident.
 */
type OpenQuestion = InputPrompt<unknown> & { acceptsAnswer: boolean; close(answer: unknown): void };

/** Owns the keyboard for the whole chat, and sorts what is typed into messages and answers. */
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
  #question: OpenQuestion | undefined;
  readonly #questionQueue = new SerialQueue();
  /** The completions that Tab is cycling through. They stay fixed, although each one changes the draft. */
  #completions: Completion[] | undefined;
  #tip: string | undefined;
  #wake = (): void => {};

  constructor(history: InputHistory) {
    this.#history = history;
  }

  /** Aborts once the user leaves the chat. */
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
    setInterval(() => this.#work && !this.#question && this.display.refresh(), FRAME_MS).unref();
  }

  /** Prints sanitized text after a blank row, wrapped to the terminal's width. */
  say(...paragraphs: string[]): void {
    if (paragraphs.length === 0) return;
    this.display.gap();
    this.display.print(wrap(paragraphs.join('\n'), this.display.columns));
  }

  /** The next message, or undefined once the user has left. */
  async next(): Promise<string | undefined> {
    while (this.#queue.length === 0 && !this.left.aborted) {
      await new Promise<void>((wake) => {
        this.#wake = wake;
      });
    }
    return this.left.aborted ? undefined : this.#queue.shift();
  }

  /** Runs `task` while the panel shows `work`. */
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

  /** Moves queued messages back into the draft. After a failure or a stop, the user may no longer want them sent. */
  restoreDraft(...unsent: string[]): void {
    const held = [...unsent, ...this.#queue.filter((text) => !EXIT.test(text))];
    if (held.length === 0) return;
    this.#queue = this.#queue.filter((text) => EXIT.test(text));
    this.#draft.text = [...held, this.#draft.text].filter(Boolean).join('\n');
    this.#tip = 'Not sent yet. Enter sends it, and Ctrl-C clears it.';
    this.display.refresh();
  }

  /** Asks a question, after any that is already open. Resolves to undefined if the user cancels or `signal` aborts. */
  ask<Answer>(question: InputPrompt<Answer>, signal?: AbortSignal): Promise<Answer | undefined> {
    const turn = this.#questionQueue.run(() =>
      this.#showQuestion(question, signal ? [signal, this.left] : [this.left]),
    );
    return turn as Promise<Answer | undefined>;
  }

  /** Handles Ctrl-C. */
  interrupt(): void {
    if (this.#work?.stop) this.#work.stop();
    else if (this.#question) this.#question.close(undefined);
    else if (this.#draft.text) this.#draft.text = '';
    else this.#tip = 'Ctrl-D or /exit leaves the chat.';
    this.display.refresh();
  }

  leave(): void {
    this.#left.abort();
    this.#work?.stop?.();
    this.#wake();
  }

  async #showQuestion(question: InputPrompt<unknown>, signals: AbortSignal[]): Promise<unknown> {
    const isCancelled = (): boolean => signals.some(({ aborted }) => aborted);
    // Lets the events that led to the question be printed first.
    await new Promise(setImmediate);
    if (isCancelled()) return undefined;
    // A message is already queued, which would dismiss the question at once.
    if (question.otherwise === 'dismiss' && !question.hidden && this.#queue.length > 0) return undefined;
    if (question.about) {
      this.display.gap();
      this.display.print(question.about);
    }
    // The user may be typing a message such as "yes" right now. The delay keeps that from counting as the answer.
    if (question.otherwise === 'queue') await sleep(REACTION_MS);
    if (isCancelled()) return undefined;
    const savedDraft = question.hidden ? this.#draft.text : '';
    if (question.hidden) this.#draft.text = '';
    return new Promise((resolve) => {
      const cancel = (): void => close(undefined);
      const close = (answer: unknown): void => {
        for (const signal of signals) signal.removeEventListener('abort', cancel);
        if (question.hidden) this.#draft.text = savedDraft;
        this.#question = undefined;
        this.display.refresh();
        resolve(answer);
      };
      for (const signal of signals) signal.addEventListener('abort', cancel);
      this.#change(() => {
        this.#question = { ...question, acceptsAnswer: false, close };
      });
    });
  }

  #change(change: () => void): void {
    this.#tip = undefined;
    change();
    if (this.#question && !this.#draft.text) this.#question.acceptsAnswer = true;
    if (!this.#completions?.some(({ text }) => text === this.#draft.text)) this.#completions = undefined;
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
    else if (this.#question?.hidden) return;
    else if (chord === 'tab') this.#complete();
    else if (chord === 'up' && !draft.text && this.#queue.length > 0) draft.text = this.#queue.pop() ?? '';
    else if (chord === 'up' || chord === 'down') draft.text = this.#history.step(chord === 'up' ? -1 : 1, draft.text);
  }

  #complete(): void {
    this.#completions ??= this.completionsFor(this.#draft.text);
    const at = this.#completions.findIndex(({ text }) => text === this.#draft.text);
    this.#draft.text = this.#completions[(at + 1) % this.#completions.length]?.text ?? this.#draft.text;
  }

  /** Handles Enter. It empties the draft, so a second Enter neither sends the message again nor answers a question. */
  #submit(): void {
    const text = this.#draft.text.replace(/^\s*\n/, '').trimEnd();
    const question = this.#question;
    this.#draft.text = '';
    if (!text) return;
    if (question && EXIT.test(text)) this.leave();
    else if (!question?.acceptsAnswer || this.#isCommand(text) || !this.#answer(question, text)) {
      this.#history.add(text);
      this.#queue.push(text);
      if (question?.otherwise === 'dismiss') question.close(undefined);
      else if (question) this.#tip = 'That was queued as a message, and Up takes it back. The question is still open.';
      this.#wake();
    }
  }

  #isCommand(text: string): boolean {
    const [name = ''] = text.toLowerCase().split(/\s/, 1);
    return name.startsWith('/') && this.completionsFor(name).some((completion) => completion.text.trim() === name);
  }

  /** Tries a line as the answer. Returns false if it should be queued as a message instead. */
  #answer(question: OpenQuestion, text: string): boolean {
    const { answer, echo } = question.read(text.trim()) ?? {};
    if (answer === undefined) {
      if (question.otherwise === 'drop') this.#tip = `That is no answer. ${question.hint}`;
      return question.otherwise === 'drop';
    }
    if (echo)
      this.display.print(
        wrapWithPrefix(style.yellow('? '), `${question.text} ${style.cyan(echo)}`, this.display.columns),
      );
    question.close(answer);
    return true;
  }

  #panel(): Panel {
    const completions = this.#question ? [] : (this.#completions ?? this.completionsFor(this.#draft.text));
    const state = { work: this.#work, question: this.#question, queue: this.#queue, draft: this.#draft };
    return renderPanel({ ...state, completions, footer: this.footer, tip: this.#tip }, this.display.columns);
  }
}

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
