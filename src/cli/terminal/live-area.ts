// The live output of a run outside the chat: streamed text, progress lines and a spinner.

import { SerialQueue } from '../../util/queue.ts';
import { truncateToWidth } from './format.ts';
import { columnsOf, isTerminal, styleFor } from './style.ts';

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 100;
const ERASE_LINE = '\r\x1b[2K';
const UP = '\x1b[A';

const eraseRows = (count: number): string => ERASE_LINE + (UP + ERASE_LINE).repeat(Math.max(0, count - 1));

export const spinnerFrame = (): string => FRAMES.charAt(Math.floor(performance.now() / FRAME_MS) % FRAMES.length);

/**
 * Shares the terminal between streamed text (stdout), lines of progress (stderr), a spinner below them, and prompts.
 * Callers must sanitize the text. The cursor is never hidden, so a kill leaves the terminal as it was.
 */
export class Screen {
  readonly #status: () => string[];
  readonly #style = styleFor(process.stderr);
  readonly #timer: NodeJS.Timeout | undefined;
  /** How many rows the spinner takes up now. */
  #spinnerRows = 0;
  #midLine = false;
  /** Progress lines that are held back until the streamed text reaches the end of a line. */
  #waitingLines: string[] = [];
  /** Set while a prompt has the terminal: the writes that must wait until it is answered. */
  #held: (() => void)[] | undefined;
  readonly #prompts = new SerialQueue();

  /** `status` gives the text beside the spinner, and then any rows below it, which must fit the terminal's width. */
  constructor(status: () => string[]) {
    this.#status = status;
    if (isTerminal(process.stderr) && process.env.TERM !== 'dumb') {
      this.#timer = setInterval(() => this.#spin(), FRAME_MS).unref();
    }
  }

  /** Prints progress lines to stderr. */
  lines(...lines: string[]): void {
    if (this.#midLine) this.#waitingLines.push(...lines);
    else if (lines.length > 0) this.#write(process.stderr, `${lines.join('\n')}\n`);
  }

  /** Prints a piece of streamed text to stdout. */
  text(piece: string): void {
    const lineEnd = piece.lastIndexOf('\n') + 1;
    if (lineEnd > 0) {
      this.#write(process.stdout, piece.slice(0, lineEnd));
      this.#midLine = false;
      this.lines(...this.#waitingLines.splice(0));
    }
    if (lineEnd < piece.length) {
      this.#write(process.stdout, piece.slice(lineEnd));
      this.#midLine = true;
    }
  }

  endText(): void {
    if (this.#midLine) this.text('\n');
  }

  /** Lends the terminal to one prompt at a time. Other agents go on meanwhile, and their output waits. */
  lend<Answer>(prompt: () => Promise<Answer>): Promise<Answer> {
    return this.#prompts.run(async () => {
      // Lets the events that led to the prompt be printed first.
      await new Promise(setImmediate);
      this.endText();
      this.#eraseSpinner();
      const held: (() => void)[] = [];
      this.#held = held;
      try {
        return await prompt();
      } finally {
        this.#held = undefined;
        for (const write of held) write();
      }
    });
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#prompts.drained();
    this.endText();
    this.#eraseSpinner();
  }

  #write(stream: NodeJS.WriteStream, text: string): void {
    this.#eraseSpinner();
    if (this.#held) this.#held.push(() => stream.write(text));
    else stream.write(text);
  }

  #spin(): void {
    if (this.#midLine || this.#held) return;
    const frame = this.#style.cyan(spinnerFrame());
    const [text = '', ...below] = this.#status();
    const status = this.#style.dim(truncateToWidth(text, columnsOf(process.stderr) - 3));
    process.stderr.write(eraseRows(this.#spinnerRows) + [`${frame} ${status}`, ...below].join('\n'));
    this.#spinnerRows = 1 + below.length;
  }

  #eraseSpinner(): void {
    if (this.#spinnerRows > 0) process.stderr.write(eraseRows(this.#spinnerRows));
    this.#spinnerRows = 0;
  }
}
