import { suspendProcess } from '../../system/suspension.ts';
import { widthOf } from '../terminal/format.ts';
import { columnsOf } from '../terminal/style.ts';

const { stdin, stdout } = process;

const MARK_PASTES = ['\x1b[?2004h', '\x1b[?2004l'] as const;
/** While the panel is drawn: a glyph that is wider than we measure must not add a row. */
const NO_WRAPPING = ['\x1b[?7l', '\x1b[?7h'] as const;

/** The rows at the bottom, which are drawn again and again. Each fits the terminal's width. */
export interface Panel {
  rows: string[];
  cursor: { row: number; column: number };
}

/**
 * The terminal as a transcript that scrolls, with a panel below it. It takes text that has been made safe. There is no
 * alternate screen and the cursor is never hidden, so the transcript stays in the scrollback.
 */
export class Display {
  readonly #panel: () => Panel;
  #drawn: { widths: number[]; cursor: Panel['cursor'] } | undefined;
  #unwritten: string[] = [];
  #endsBlank = false;
  #isOpen = false;
  #isDue = false;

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

  open(): void {
    this.#isOpen = true;
    stdin.setRawMode(true);
    stdout.write(MARK_PASTES[0]);
    this.refresh();
  }

  close(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    stdout.write(this.#erase() + this.#transcript() + MARK_PASTES[1]);
    stdin.setRawMode(false);
  }

  print(rows: readonly string[]): void {
    for (const row of rows) this.#unwritten.push(row);
    if (rows.length > 0) this.#endsBlank = rows.at(-1) === '';
    this.refresh();
  }

  /** One blank row, however often it is asked for. */
  gap(): void {
    if (!this.#endsBlank) this.print(['']);
  }

  /** Ctrl-L. */
  clear(): void {
    this.#drawn = undefined;
    stdout.write('\x1b[H\x1b[2J');
  }

  /** Ctrl-Z, which a terminal in raw mode leaves to the program. The whole job stops, as `npm start` may be its head. */
  suspend(): void {
    if (process.platform === 'win32') return;
    this.close();
    suspendProcess(0);
    this.open();
  }

  /** Many changes in one turn of the event loop make one write. */
  refresh(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    setImmediate(() => {
      if (this.#isOpen) this.#draw();
      this.#isDue = false;
    });
  }

  #draw(): void {
    const whole = this.#panel();
    const all = this.#endsBlank ? whole.rows : ['', ...whole.rows];
    // A row that has scrolled off the top could never be erased.
    const underCursor = whole.rows.length - 1 - whole.cursor.row;
    const below = Math.min(underCursor, this.height >> 1);
    const rows = all.slice(0, all.length - underCursor + below).slice(-this.height);
    const { column } = whole.cursor;
    const panel = NO_WRAPPING[0] + rows.join('\n') + NO_WRAPPING[1];
    stdout.write(`${this.#erase()}${this.#transcript()}${panel}${up(below)}\x1b[${column + 1}G`);
    const widths = rows.map((row) => Math.min(widthOf(row), columnsOf(stdout)));
    this.#drawn = { widths, cursor: { row: rows.length - 1 - below, column } };
  }

  #transcript(): string {
    return this.#unwritten.splice(0).reduce((text, row) => `${text}${row}\n`, '');
  }

  #erase(): string {
    if (!this.#drawn) return '';
    const { widths, cursor } = this.#drawn;
    this.#drawn = undefined;
    // A window that has become narrower has folded the rows.
    const columns = columnsOf(stdout);
    const above = widths.slice(0, cursor.row).reduce((sum, width) => sum + (Math.ceil(width / columns) || 1), 0);
    // From the second column: erasing down from the top corner makes tmux push the screen into its scrollback.
    return `\r${up(above + Math.floor(cursor.column / columns))}\x1b[2K\x1b[C\x1b[J\r`;
  }
}

const up = (rows: number): string => (rows > 0 ? `\x1b[${rows}A` : '');
