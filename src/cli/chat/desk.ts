import { setTimeout as sleep } from 'node:timers/promises';
import { SerialQueue } from '../../core/queue.ts';
import { Display, type Panel } from './display.ts';
import { Draft } from './draft.ts';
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
