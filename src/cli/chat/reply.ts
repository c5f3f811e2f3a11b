import type { Token } from 'marked';
import { head } from '../../core/text.ts';
import { plainStream } from '../terminal/sanitize.ts';
import type { Display } from './display.ts';
import { parseBlocks, renderBlocks } from './markdown.ts';

const MARGIN = '  ';
/** The open block is lexed for each frame, so one that grows past this is closed where it stands. */
const MOST_OPEN_CHARS = 8000;

/**
 * One attempt at a reply, as it streams. A block goes to the transcript once the next has begun. Until then it is in
 * the panel, where it can still change or be taken back.
 */
export class StreamingReply {
  readonly #display: Display;
  #columns = 0;
  readonly #clean = plainStream();
  #open = '';
  /** Rows of the open text that are in the transcript already, as the panel had no room for them. */
  #spilled = 0;
  #shown: string[] | undefined;
  #isMidBlock = false;
  hasPrinted = false;

  constructor(display: Display) {
    this.#display = display;
  }

  add(delta: string): void {
    let rest = this.#clean(delta);
    while (this.#open.length + rest.length > MOST_OPEN_CHARS) {
      const part = head(rest, MOST_OPEN_CHARS - this.#open.length);
      this.#open += part;
      rest = rest.slice(part.length);
      this.#settle();
      if (this.#open.length > MOST_OPEN_CHARS / 2) this.#cut();
    }
    this.#open += rest;
    this.#shown = undefined;
  }

  /** The rows for the panel. Asking for them moves what is settled to the transcript. */
  rows(): string[] {
    this.#shown ??= this.#settle();
    return this.#shown;
  }

  finish(): void {
    this.#close(parseBlocks(this.#open), this.#open.length);
    this.#shown = [];
  }

  #settle(): string[] {
    let blocks = parseBlocks(this.#open);
    // Only a whole line shows whether it begins a new block.
    const last = blocks.findLastIndex(({ type, raw }) => type !== 'space' && raw.includes('\n'));
    const settled = blocks.slice(0, Math.max(last, 0));
    const source = settled.map(({ raw }) => raw).join('');
    if (source.trim() && this.#open.startsWith(source)) {
      this.#close(settled, source.length);
      blocks = blocks.slice(last);
    }
    const rows = this.#rowsOf(blocks);
    // A table's rows change until its last one has come.
    const room = blocks.some(({ type }) => type === 'table') ? Infinity : Math.max(this.#display.height - 10, 3);
    const spilling = rows.slice(this.#spilled, Math.max(0, rows.length - room));
    this.#print(spilling);
    this.#spilled += spilling.length;
    return rows.slice(this.#spilled);
  }

  /** At the last line break, and a code block goes on behind it. */
  #cut(): void {
    const lineEnd = this.#open.lastIndexOf('\n') + 1;
    const end = lineEnd > MOST_OPEN_CHARS / 4 ? lineEnd : this.#open.length;
    const blocks = parseBlocks(this.#open.slice(0, end));
    const [, fence] = /^ *(`{3,20}|~{3,20})/.exec(blocks.at(-1)?.raw ?? '') ?? [];
    const isInCode = fence && !blocks.at(-1)?.raw.trimEnd().endsWith(fence);
    this.#close(blocks, end);
    this.#isMidBlock = true;
    if (isInCode) this.#open = `${fence}\n${this.#open}`;
  }

  #close(blocks: Token[], chars: number): void {
    const rows = this.#rowsOf(blocks);
    this.#print(rows.slice(this.#spilled));
    // The blank row before the next block is no row of that block.
    this.#spilled = Math.max(0, this.#spilled - rows.length - 1);
    this.#isMidBlock = this.#spilled > 0;
    this.#open = this.#open.slice(chars);
  }

  #print(rows: string[]): void {
    if (rows.length === 0) return;
    if (!this.#isMidBlock) this.#display.gap();
    this.#display.print(rows);
    this.#isMidBlock = true;
    this.hasPrinted = true;
  }

  /** The margin keeps a model's words apart from Belay's own, which start at the edge. */
  #rowsOf(blocks: Token[]): string[] {
    // Rows that are counted keep their width, even in a window that has changed.
    if (this.#spilled === 0) this.#columns = this.#display.columns - MARGIN.length;
    return renderBlocks(blocks, this.#columns).map((row) => row && MARGIN + row);
  }
}

export function printReply(display: Display, text: string): void {
  const reply = new StreamingReply(display);
  reply.add(text);
  reply.finish();
}
