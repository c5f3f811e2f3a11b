// Draws the chat with escape sequences: a scrolling transcript, and a panel below it.

import { suspendProcess } from '../../system/suspension.ts';
import { widthOf } from '../terminal/format.ts';
import { columnsOf } from '../terminal/style.ts';

const { stdin, stdout } = process;

/** The escape sequences that switch a terminal mode on and off. In this one, the terminal marks pasted text. */
const BRACKETED_PASTE = ['\x1b[?2004h', '\x1b[?2004l'] as const;
/** On while the panel is drawn, so that a glyph that is wider than we measured can't add a row. */
const NO_WRAPPING = ['\x1b[?7l', '\x1b[?7h'] as const;

/** The rows at the bottom of the screen, which are redrawn in place. Each fits the terminal's width. */
export interface Panel {
  rows: string[];
  cursor: { row: number; column: number };
}

/**
 * The terminal as a transcript that scrolls, with a panel below it. Callers must sanitize the text. There is no
 * alternate screen and the cursor is never hidden, so the transcript stays in the scrollback.
 */
export class Display {
  readonly #panel: () => Panel;
  #drawn: { widths: number[]; cursor: Panel['cursor'] } | undefined;
  #unwritten: string[] = [];
  #endsBlank = false;
  /** Set while the transcript stands still: the rows that wait, and whether those on screen end in a blank one. */
  #held: { rows: string[]; endsBlank: boolean } | undefined;
  #isOpen = false;
  #isDrawScheduled = false;

  constructor(panel: () => Panel) {
    this.#panel = panel;
    stdout.on('resize', () => this.refresh());
    process.on('exit', () => this.close());
  }

  /** The last column stays free, as terminals differ on what writing there does. */
  get columns(): number {
    return Math.max(columnsOf(stdout) - 1, 12);
  }

  get height(): number {
    return stdout.rows || 24;
  }

  get isHeld(): boolean {
    return this.#held !== undefined;
  }

  /** How many rows of the screen these take, once the terminal has wrapped them. */
  heightOf(rows: readonly string[]): number {
    return rows.reduce((sum, row) => sum + (Math.ceil(widthOf(row) / columnsOf(stdout)) || 1), 0);
  }

  /** Keeps new rows off the screen until the returned function is called, which prints its own rows ahead of them. */
  hold(): (first: readonly string[]) => void {
    const held = { rows: [], endsBlank: this.#endsBlank };
    this.#held = held;
    return (first) => {
      this.#held = undefined;
      this.print([...first, ...held.rows]);
    };
  }

  open(): void {
    this.#isOpen = true;
    stdin.setRawMode(true);
    stdout.write(BRACKETED_PASTE[0]);
    this.refresh();
  }

  close(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    stdout.write(this.#erase() + this.#takeUnwritten() + BRACKETED_PASTE[1]);
    stdin.setRawMode(false);
  }

  print(rows: readonly string[]): void {
    for (const row of rows) (this.#held?.rows ?? this.#unwritten).push(row);
    if (rows.length > 0) this.#endsBlank = rows.at(-1) === '';
    this.refresh();
  }

  /** Prints a blank row, unless the transcript already ends in one. */
  gap(): void {
    if (!this.#endsBlank) this.print(['']);
  }

  /** Clears the screen, for Ctrl-L. */
  clear(): void {
    this.#drawn = undefined;
    stdout.write('\x1b[H\x1b[2J');
  }

  /**
   * Handles Ctrl-Z, which a terminal in raw mode leaves to the program. The whole process group is suspended, since the
   * shell may be waiting on a parent such as `npm start`.
   */
  suspend(): void {
    if (process.platform === 'win32') return;
    this.close();
    suspendProcess(0);
    this.open();
  }

  /** Schedules a redraw. All the changes in one turn of the event loop share one write. */
  refresh(): void {
    if (this.#isDrawScheduled) return;
    this.#isDrawScheduled = true;
    setImmediate(() => {
      if (this.#isOpen) this.#draw();
      this.#isDrawScheduled = false;
    });
  }

  #draw(): void {
    const whole = this.#panel();
    const all = (this.#held?.endsBlank ?? this.#endsBlank) ? whole.rows : ['', ...whole.rows];
    // The panel is cut to the screen's height, since a row that scrolled off the top could never be erased.
    const underCursor = whole.rows.length - 1 - whole.cursor.row;
    const below = Math.min(underCursor, this.height >> 1);
    const rows = all.slice(0, all.length - underCursor + below).slice(-this.height);
    const { column } = whole.cursor;
    const panel = NO_WRAPPING[0] + rows.join('\n') + NO_WRAPPING[1];
    stdout.write(`${this.#erase()}${this.#takeUnwritten()}${panel}${cursorUp(below)}\x1b[${column + 1}G`);
    const widths = rows.map((row) => Math.min(widthOf(row), columnsOf(stdout)));
    this.#drawn = { widths, cursor: { row: rows.length - 1 - below, column } };
  }

  #takeUnwritten(): string {
    return this.#unwritten.splice(0).reduce((text, row) => `${text}${row}\n`, '');
  }

  #erase(): string {
    if (!this.#drawn) return '';
    const { widths, cursor } = this.#drawn;
    this.#drawn = undefined;
    // If the window has become narrower, the terminal has rewrapped the rows, and there are more to erase.
    const columns = columnsOf(stdout);
    const above = widths.slice(0, cursor.row).reduce((sum, width) => sum + (Math.ceil(width / columns) || 1), 0);
    // Erases down from the second column: from the top left corner, tmux would push the screen into its scrollback.
    return `\r${cursorUp(above + Math.floor(cursor.column / columns))}\x1b[2K\x1b[C\x1b[J\r`;
  }
}

const cursorUp = (rows: number): string => (rows > 0 ? `\x1b[${rows}A` : '');
