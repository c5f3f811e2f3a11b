// Collapses progress bars and spinners in a command's output, so that they don't push its real messages out of a result.
//
// A terminal would show only the last text of a redrawn line. That isn't copied here: a warning that a bar overwrites
// is worth keeping, and so is a file whose lines end in a lone CR. Only long runs of updates are collapsed.

/** A run of up to this many updates is left as it is. */
const SHORT_RUN = 8;
/** So is one of whole lines up to this size, since it may be a table or a list of results. */
const SHORT_LIST_CHARS = 3000;
/** How many different bars a run keeps the last state of. */
const MAX_BARS = 10;
/** Longer text is no progress bar. */
const MAX_FRAME_CHARS = 1000;

const ESC = '\x1b';
/** What takes the cursor back: CR, backspaces, and the codes for "to column", "up" and "restore". */
const REDRAW = String.raw`(?:\r(?!\r*\n)|\x08|${ESC}\[\d*[AFG]|${ESC}8)+`;
const FRAME_END = new RegExp(String.raw`(\r*\n|${REDRAW})`);
const CURSOR_UP = new RegExp(String.raw`${ESC}\[(\d*)[AF]`, 'g');
const ERASE_OR_HIDE = new RegExp(String.raw`${ESC}\[(?:\d*[BDJK]|\?25[hl])|${ESC}7`, 'g');
const MAY_HOLD_PROGRESS = new RegExp(String.raw`[\r\x08${ESC}%]|\d ?/ ?\d`);

const ERASE_LINE = new RegExp(String.raw`${ESC}\[\d?K`);
/** A bar that only grows. The ellipsis is there if it was shortened before. */
const LONG_ROW = /(([.#█])\2{79})…?\2{400,}/g;

const AMOUNT = /\d ?%|(?<![\d/])\d+ ?\/ ?\d+(?![\d/])|\d ?[kMGT]i?B\b/;
const BAR = /[#=━─█▉▊▋▌▍▎▏▓▒░■]{5}|[[|][#=>.\-\s█]{8,}[\]|]|( \.{10}){2}/;
const SPINNER = /[⠀-⣿◐-◓]|^\s*[|/\\-](\s|$)/;
const ACTIVITY = /^\W*(progress|(down|up)load|fetch|receiv|resolv|extract|unpack|transferr)/i;
const ALARM = /warn|error|fail|fatal/i;

/** A line, or one drawing of a line. */
interface Frame {
  text: string;
  /** Its line end. Where the cursor went back instead, that is a newline too. */
  end: string;
  isRedrawn: boolean;
}

/** A frame without what changes from one update to the next. */
const shapeOf = (text: string): string => text.replace(/[kMGT]i?B|[^\p{L}]+/gu, '');

export class ProgressFilter {
  /** Whether any update was left out. */
  hasCollapsed = false;
  #unfinished = '';
  #previous: { shape: string; isRedrawn: boolean } | undefined;
  /** How many more lines overwrite earlier ones, after the cursor went up. */
  #linesToRedraw = 0;
  /** The shape of the latest warning, which a block of lines may draw again and again. */
  #alarm: string | undefined;
  /** The current run of updates: how many, all of them while it is short, and the latest of each shape. */
  #count = 0;
  #all: Frame[] | undefined = [];
  readonly #latest = new Map<string, Frame>();

  /** Returns the text that is settled. The rest comes with a later piece, or from `flush`. */
  push(piece: string): string {
    const whole = this.#unfinished + piece;
    const text = whole.replace(LONG_ROW, '$1…');
    this.hasCollapsed ||= text.length < whole.length;
    if (this.#count === 0 && this.#linesToRedraw === 0 && !MAY_HOLD_PROGRESS.test(text)) {
      this.#previous = undefined;
      return this.#hold(text, text.lastIndexOf('\n') + 1);
    }
    // A last CR may be the first half of a CRLF.
    const trailing = text.endsWith('\r') ? '\r' : '';
    const parts = text
      .slice(0, text.length - trailing.length)
      .replace(/\r{3,}/g, '\r')
      .split(FRAME_END);
    let settled = '';
    for (let at = 0; at + 1 < parts.length; at += 2) settled += this.#add(parts[at] ?? '', parts[at + 1] ?? '');
    return settled + this.#hold(`${parts.at(-1)}${trailing}`, 0);
  }

  flush(): string {
    const last = this.#unfinished.replace(/\r$/, '');
    this.#unfinished = '';
    return this.#add(last, '') + this.#endRun();
  }

  /** The latest state of the bars that are still being drawn. */
  get bars(): string {
    return print([...this.#latest.values()]);
  }

  /** Holds back the text from `from` on, unless it is too long to be a frame. */
  #hold(text: string, from: number): string {
    const isTooLong = text.length - from > MAX_FRAME_CHARS;
    this.#unfinished = isTooLong ? '' : text.slice(from);
    return isTooLong ? this.#endRun() + text : text.slice(0, from);
  }

  #add(raw: string, end: string): string {
    const text = raw.replace(ERASE_OR_HIDE, '');
    const isRedrawn = end !== '' && !end.endsWith('\n');
    const isInBlock = this.#linesToRedraw > 0;
    if (isInBlock && !isRedrawn) this.#linesToRedraw--;
    for (const [, lines] of end.matchAll(CURSOR_UP)) this.#linesToRedraw += Number(lines || 1);
    if (!text.trim() && (isRedrawn || isInBlock || (this.#count > 0 && this.#previous?.isRedrawn))) return '';
    const frame = { text, end: isRedrawn ? '\n' : end, isRedrawn: isRedrawn || isInBlock };
    const shape = shapeOf(text);
    // Only a program that draws a status line erases it, whatever its words are.
    const isErased = isRedrawn && ERASE_LINE.test(raw);
    const isUpdate = text.length <= MAX_FRAME_CHARS && this.#isUpdate(frame, shape, isInBlock || isErased);
    this.#previous = { shape, isRedrawn: frame.isRedrawn };
    if (!isUpdate) return this.#endRun() + print([frame]);

    // Whole lines that differ in their words are a table, such as a histogram, so none of them is dropped.
    const isFull = this.#latest.size === MAX_BARS && !this.#latest.has(shape);
    const [oldestShape = '', oldest] = this.#latest.entries().next().value ?? [];
    const settled = isFull && !oldest?.isRedrawn ? this.#endRun() : '';
    this.#latest.delete(isFull ? oldestShape : shape);
    this.#latest.set(shape, frame);
    this.#all?.push(frame);
    if (++this.#count > SHORT_RUN && this.#all && !isShortList(this.#all)) this.#all = undefined;
    return settled;
  }

  #isUpdate({ text, isRedrawn }: Frame, shape: string, isDrawnOver: boolean): boolean {
    const isKnown = this.#latest.has(shape) || shape === this.#previous?.shape;
    if (ALARM.test(text) && !isKnown && shape !== this.#alarm) {
      this.#alarm = shape;
      return false;
    }
    if (isDrawnOver) return true;
    if (!isRedrawn && !this.#previous?.isRedrawn)
      return AMOUNT.test(text) && (BAR.test(text) || (ACTIVITY.test(text) && !ALARM.test(text)));
    return isKnown || AMOUNT.test(text) || BAR.test(text) || SPINNER.test(text);
  }

  #endRun(): string {
    if (this.#count === 0) return '';
    const kept = this.#all ?? [...this.#latest.values()];
    const dropped = this.#count - kept.length;
    this.hasCollapsed ||= dropped > 0;
    [this.#count, this.#all] = [0, []];
    this.#latest.clear();
    return (dropped > 0 ? `[… ${dropped} progress updates left out …]\n` : '') + print(kept);
  }
}

const isShortList = (frames: readonly Frame[]): boolean =>
  !frames.some(({ isRedrawn }) => isRedrawn) && print(frames).length <= SHORT_LIST_CHARS;

function print(frames: readonly Frame[]): string {
  return frames.map(({ text, end }) => text + end).join('');
}
