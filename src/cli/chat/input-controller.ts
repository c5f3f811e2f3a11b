// The chat's input: edits the draft, and turns each submitted line into an answer to a question, a message to the
// running agent, or the next thing to do.

import { setTimeout as sleep } from 'node:timers/promises';
import { redactKeys } from '../../app/keys.ts';
import { messageOf } from '../../core/errors.ts';
import { SerialQueue } from '../../util/queue.ts';
import { REACTION_MS } from '../terminal/calls.ts';
import { line } from '../terminal/format.ts';
import { Display, type Panel } from './display.ts';
import { Draft } from './draft.ts';
import type { InputHistory } from './history.ts';
import { listenToKeyboard } from './keyboard.ts';
import { type ActiveWork, type Completion, renderPanel } from './panel.ts';
import { style, wrap, wrapWithPrefix } from './text.ts';
import { isForAgent, printMessage, printSent, redirectsLater, shellCommandOf } from './typed.ts';

const FRAME_MS = 80;
const EXIT = /^\/exit$/i;
const BARE_ANSWER = /^(y|yes|n|no|always|all|\d+)$/i;

/** A question for the user, answered with a typed line. */
export interface InputPrompt<Answer> {
  text: string;
  hint: string;
  /** Rows printed above the question, such as the command to approve. */
  about?: string[];
  /** Parses a line, or returns undefined if it isn't a valid answer. `echo` is what the transcript shows for it. */
  read(line: string): { answer: Answer; echo?: string } | undefined;
  /**
   * What to do with a line that isn't an answer: treat it as a `message` and keep asking, do so and `dismiss` the
   * question, or `drop` it.
   */
  otherwise: 'message' | 'dismiss' | 'drop';
  /** Shows the input as dots, for a secret. */
  hidden?: boolean;
}

/**
 * The question that is on screen. `acceptsAnswer` is false until the draft has been empty, so that a line begun before
 * the question appeared can't answer it by accident.
 */
type OpenQuestion = InputPrompt<unknown> & { acceptsAnswer: boolean; close(answer: unknown, echo?: string): void };

/** Owns the keyboard for the whole chat, and sorts what is typed into messages and answers. */
export class InputController {
  readonly display = new Display(() => this.#panel());
  footer = '';
  /** Shown at all times, as for plan mode. */
  mode: string | undefined;
  /** What Tab offers for the text before the cursor. */
  completionsFor: (draft: string) => Completion[] = () => [];
  readonly #history: InputHistory;
  readonly #draft = new Draft();
  readonly #left = new AbortController();
  #queue: string[] = [];
  /** Messages on their way to the running agent, oldest first. */
  readonly #sending: string[] = [];
  readonly #sends = new SerialQueue();
  #work: ActiveWork | undefined;
  /** Set from when a question's subject is printed until the question itself appears. */
  #isAboutToAsk = false;
  #question: OpenQuestion | undefined;
  #promptsWaiting = 0;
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
      key: (chord, text) => {
        // A doubled Enter must not clear the tip that the first one left.
        if (chord !== 'return' || this.#draft.text) this.#change(() => this.#press(chord, text));
      },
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
      const running = task();
      // What was typed while the run was starting.
      while (work.send && this.#queue[0] && isForAgent(this.#queue[0])) this.#steer(work, this.#queue.shift() ?? '');
      return await running;
    } finally {
      this.#work = outer;
      this.#promptsWaiting = 0;
      await this.#sends.drained();
      this.display.refresh();
    }
  }

  /** Takes back all that is queued. After a failure or a stop, the user may no longer want it done. */
  restoreDraft(...unsent: string[]): void {
    const held = [...unsent, ...this.#queue.filter((text) => !EXIT.test(text))];
    if (held.length === 0) return;
    this.#queue = this.#queue.filter((text) => EXIT.test(text));
    // Joined with other lines, a command would take them for its arguments.
    const isAlone = held.length === 1 && !this.#draft.text;
    const commands = isAlone ? [] : held.filter((text) => !isForAgent(text));
    this.say(...commands.map((text) => style.dim(`Not run: ${line(redactKeys(text))}`)));
    const messages = held.filter((text) => !commands.includes(text));
    this.#draft.text = [...messages, this.#draft.text].filter(Boolean).join('\n');
    if (messages.length > 0) this.#tip = 'Not sent yet. Enter sends it, and Ctrl-C clears it.';
    this.display.refresh();
  }

  /** Asks a question, after any that is already open. Resolves to undefined if the user cancels or `signal` aborts. */
  ask<Answer>(question: InputPrompt<Answer>, signal?: AbortSignal): Promise<Answer | undefined> {
    const turn = this.#questionQueue.run(() =>
      this.#showQuestion(question, signal ? [signal, this.left] : [this.left]),
    );
    return turn as Promise<Answer | undefined>;
  }

  /** How many approvals and questions of the run wait, counting the one on screen. */
  setPromptsWaiting(count: number): void {
    if (count === this.#promptsWaiting) return;
    this.#promptsWaiting = count;
    this.display.refresh();
  }

  /** Handles Ctrl-C. */
  interrupt(): void {
    const end = this.#work?.detach ?? this.#work?.stop;
    if (end) end();
    else if (this.#question) this.#question.close(undefined);
    else if (this.#draft.text) this.#draft.text = '';
    else this.#tip = 'Ctrl-D or /exit leaves the chat.';
    this.display.refresh();
  }

  leave(): void {
    this.#left.abort();
    (this.#work?.detach ?? this.#work?.stop)?.();
    this.#wake();
  }

  async #showQuestion(question: InputPrompt<unknown>, signals: AbortSignal[]): Promise<unknown> {
    const isCancelled = (): boolean => signals.some(({ aborted }) => aborted);
    // Lets the events that led to the question be printed first.
    await new Promise(setImmediate);
    if (isCancelled()) return undefined;
    // A message is already queued, which would dismiss the question at once.
    if (question.otherwise === 'dismiss' && !question.hidden && this.#queue.length > 0) return undefined;
    const { display } = this;
    const about = (question.about ?? []).flatMap((row) => row.split('\n'));
    if (about.length > 0) display.gap();
    display.print(about);
    // Other agents go on meanwhile, and their output would push what is being decided off the screen.
    const release = display.hold();
    // The user may be typing a message such as "yes" right now. The delay keeps that from counting as the answer.
    this.#isAboutToAsk = true;
    if (question.otherwise === 'message') await sleep(REACTION_MS);
    this.#isAboutToAsk = false;
    const savedDraft = question.hidden ? this.#draft.text : '';
    if (question.hidden) this.#draft.text = '';
    return new Promise((resolve) => {
      const cancel = (): void => close(undefined, question.otherwise === 'message' ? 'not answered' : undefined);
      const close = (answer: unknown, echo?: string): void => {
        for (const signal of signals) signal.removeEventListener('abort', cancel);
        if (question.hidden) this.#draft.text = savedDraft;
        this.#question = undefined;
        release(
          echo ? wrapWithPrefix(style.yellow('? '), `${question.text} ${style.cyan(echo)}`, display.columns) : [],
        );
        resolve(answer);
      };
      if (isCancelled()) return cancel();
      for (const signal of signals) signal.addEventListener('abort', cancel);
      this.#question = { ...question, about, acceptsAnswer: !this.#draft.text, close };
      display.refresh();
    });
  }

  #change(change: () => void): void {
    this.#tip = undefined;
    change();
    if (this.#question && !this.#draft.text) this.#question.acceptsAnswer = true;
    if (!this.#completions?.some(({ text }) => text === this.#draft.before)) this.#completions = undefined;
    this.display.refresh();
  }

  #press(chord: string, text: string): void {
    const draft = this.#draft;
    if (text) draft.insert(text);
    else if (chord === 'ctrl-c') this.interrupt();
    else if (chord === 'escape') this.#escape();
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

  #escape(): void {
    if (this.#work?.stop) this.#work.stop();
    else this.#question?.close(undefined);
  }

  #complete(): void {
    const { before } = this.#draft;
    const offered = this.#completions ?? this.completionsFor(before);
    const at = offered.findIndex(({ text }) => text === before);
    this.#draft.before = offered[(at + 1) % offered.length]?.text ?? before;
    // With nothing to cycle through, the next Tab starts from the new text, as to go into a folder.
    this.#completions = offered.length > 1 ? offered : undefined;
  }

  /** Handles Enter. It empties the draft, so a second Enter neither sends the message again nor answers a question. */
  #submit(): void {
    const text = this.#draft.text.replace(/^\s*\n/, '').trimEnd();
    const question = this.#question;
    const isEarly = this.#isAboutToAsk || (question?.otherwise === 'message' && !question.acceptsAnswer);
    this.#draft.text = '';
    if (!text) return;
    if (question && EXIT.test(text)) this.leave();
    else if (isEarly && BARE_ANSWER.test(text.trim())) {
      this.#tip = 'That was typed before the question came, and is ignored. Read it, then answer.';
    } else if (!question?.acceptsAnswer || this.#isCommand(text) || !this.#answer(question, text)) {
      this.#history.add(text);
      const work = this.#work;
      if (work?.send && isForAgent(text) && !this.#queue.some(redirectsLater)) this.#steer(work, text);
      else this.#enqueue(text);
      if (question?.otherwise === 'dismiss') question.close(undefined);
      else if (question) this.#tip = `The question is still open. ${question.hint}`;
    }
  }

  #enqueue(text: string): void {
    this.#queue.push(text);
    this.#wake();
  }

  /** A message is called sent only once it is stored. One that comes too late for the run starts the next. */
  #steer(work: ActiveWork, text: string): void {
    this.#sending.push(text);
    void this.#sends.run(async () => {
      try {
        if (await work.send?.(text)) {
          printMessage(this.display, text);
          printSent(this.display);
          if (this.#question) this.#tip = `Sent as a message. The question is still open. ${this.#question.hint}`;
        } else this.#enqueue(text);
      } catch (error) {
        this.#draft.text = [text, this.#draft.text].filter(Boolean).join('\n');
        if (this.#question) this.#question.acceptsAnswer = false;
        this.#tip = `Not sent. ${line(messageOf(error), 500)}`;
      }
      this.#sending.shift();
      this.display.refresh();
    });
  }

  #isCommand(text: string): boolean {
    if (shellCommandOf(text)) return true;
    const [name = ''] = text.toLowerCase().split(/\s/, 1);
    return name.startsWith('/') && this.completionsFor(name).some((completion) => completion.text.trim() === name);
  }

  /** Tries a line as the answer. Returns false if it should be treated as a message instead. */
  #answer(question: OpenQuestion, text: string): boolean {
    const { answer, echo } = question.read(text.trim()) ?? {};
    const isMeantAsAnswer =
      question.otherwise === 'drop' || (question.otherwise === 'message' && BARE_ANSWER.test(text.trim()));
    if (answer !== undefined) question.close(answer, echo);
    else if (isMeantAsAnswer) this.#tip = `That is no answer. ${question.hint}`;
    return answer !== undefined || isMeantAsAnswer;
  }

  #panel(): Panel {
    const completions = this.#question ? [] : (this.#completions ?? this.completionsFor(this.#draft.before));
    const { footer, mode, display } = this;
    const lines = { queue: this.#queue, sending: this.#sending, draft: this.#draft };
    const state = { work: this.#work, question: this.#question, isHeld: display.isHeld, tip: this.#tip };
    const whole = { ...state, ...lines, completions, footer, mode, laterPrompts: this.#promptsWaiting - 1 };
    const panel = renderPanel(whole, display.columns);
    const about = display.heightOf(this.#question?.about ?? []);
    if (!this.#question?.about?.length || about + panel.rows.length < display.height) return panel;
    const text = `That is ${about} rows long, so scroll up to read all of it. ${this.#question.text}`;
    return renderPanel({ ...whole, question: { ...this.#question, text } }, display.columns);
  }
}
