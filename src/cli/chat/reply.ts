// Renders a streamed Markdown reply in the terminal.

import { Lexer, type MarkedToken, type Token, type Tokens } from 'marked';
import { head } from '../../util/text.ts';
import { widthOf } from '../terminal/format.ts';
import { plainStream } from '../terminal/sanitize.ts';
import type { Display } from './display.ts';
import { hangingIndent, style, wrap } from './text.ts';

const MARGIN = '  ';
/** The unfinished block is parsed again for every frame, so one that grows past this size is split. */
const MAX_OPEN_CHARS = 8000;

/**
 * One attempt at a reply, as it streams. A Markdown block is printed to the transcript once the next has begun.
 * Until then it is "open": drawn in the panel, where it can still change, or be discarded if the stream breaks.
 */
export class StreamingReply {
  readonly #display: Display;
  #columns = 0;
  readonly #sanitize = plainStream();
  #open = '';
  /** How many rows of the open text were already printed to the transcript, because the panel had no room for them. */
  #spilled = 0;
  #panelRows: string[] | undefined;
  #isMidBlock = false;
  hasPrinted = false;

  constructor(display: Display) {
    this.#display = display;
  }

  add(delta: string): void {
    let rest = this.#sanitize(delta);
    while (this.#open.length + rest.length > MAX_OPEN_CHARS) {
      const part = head(rest, MAX_OPEN_CHARS - this.#open.length);
      this.#open += part;
      rest = rest.slice(part.length);
      this.#flushFinished();
      if (this.#open.length > MAX_OPEN_CHARS / 2) this.#splitOpenBlock();
    }
    this.#open += rest;
    this.#panelRows = undefined;
  }

  /** Returns the rows for the panel, after printing any finished blocks to the transcript. */
  rows(): string[] {
    this.#panelRows ??= this.#flushFinished();
    return this.#panelRows;
  }

  finish(): void {
    this.#close(parseBlocks(this.#open), this.#open.length);
    this.#panelRows = [];
  }

  #flushFinished(): string[] {
    let blocks = parseBlocks(this.#open);
    // Only a whole line shows whether it begins a new block.
    const last = blocks.findLastIndex(({ type, raw }) => type !== 'space' && raw.includes('\n'));
    const finished = blocks.slice(0, Math.max(last, 0));
    const source = finished.map(({ raw }) => raw).join('');
    if (source.trim() && this.#open.startsWith(source)) {
      this.#close(finished, source.length);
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

  /** Closes an overlong block at its last line break. A code block is reopened, so that the rest still renders as code. */
  #splitOpenBlock(): void {
    const lineEnd = this.#open.lastIndexOf('\n') + 1;
    const end = lineEnd > MAX_OPEN_CHARS / 4 ? lineEnd : this.#open.length;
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
    // The 1 is the blank row between these blocks and the next.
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
    // Once rows have spilled, the width stays fixed: rewrapping after a resize would make their count wrong.
    if (this.#spilled === 0) this.#columns = this.#display.columns - MARGIN.length;
    return renderBlocks(blocks, this.#columns).map((row) => row && MARGIN + row);
  }
}

/** Prints a whole reply at once. */
export function printReply(display: Display, text: string): void {
  const reply = new StreamingReply(display);
  reply.add(text);
  reply.finish();
}

/** The only entities that are decoded. A numeric one could put a control character back into sanitized text. */
const ENTITIES: Record<string, string> = { '&amp;': '&', '&lt;': '<', '&gt;': '>', '&quot;': '"', '&nbsp;': ' ' };
const LONGEST_WORD = 300;
const CELL_GAP = '  ';
/** With fewer columns left than this, nested blocks are shown as raw text instead of being indented further. */
const MIN_COLUMNS = 10;

function parseBlocks(source: string): Token[] {
  try {
    return Lexer.lex(source);
  } catch {
    // Nested too deeply for the lexer.
    return [{ type: 'html', raw: source }];
  }
}

/** Renders Markdown blocks as terminal rows, with a blank row between blocks unless they are `tight`. */
function renderBlocks(blocks: Token[], columns: number, tight = false): string[] {
  return blocks
    .map((token) => renderBlock(token as MarkedToken, columns))
    .filter((rows) => rows.length > 0)
    .flatMap((rows, at) => (at === 0 || tight ? rows : ['', ...rows]));
}

function renderBlock(token: MarkedToken, columns: number): string[] {
  if (token.type === 'space' || token.type === 'checkbox') return [];
  if (columns < MIN_COLUMNS) return wrap(token.raw.trimEnd(), columns);
  switch (token.type) {
    case 'heading':
      return wrap(
        style.bold(token.depth <= 2 ? style.cyan(renderInline(token.tokens)) : renderInline(token.tokens)),
        columns,
      );
    case 'paragraph':
    case 'text':
      return wrap(renderInline(token.tokens ?? [token]), columns);
    case 'code':
      // No border, so that the code can be copied.
      return wrap(token.text, columns - 2).map((row) => row && `  ${style.cyan(row)}`);
    case 'blockquote':
      return renderBlocks(token.tokens, columns - 2).map((row) => `${style.dim('│')} ${row}`);
    case 'list':
      return token.items.flatMap((item, at) => {
        const bullet = token.ordered ? `${Number(token.start) + at}. ` : '• ';
        const mark = item.task ? `${bullet}[${item.checked ? 'x' : ' '}] ` : bullet;
        const rows = renderBlocks(item.tokens, columns - mark.length, true);
        return hangingIndent(style.dim(mark), rows.length > 0 ? rows : ['']);
      });
    case 'table':
      return losesCells(token) ? wrap(token.raw.trimEnd(), columns) : renderTable(token, columns);
    case 'hr':
      return [style.dim('─'.repeat(Math.min(columns, 24)))];
    default:
      return wrap(token.raw.trimEnd(), columns);
  }
}

function renderInline(tokens: Token[]): string {
  let word = '';
  return tokens
    .map((token, at) => {
      const isCode = isPartOfCode(token, word, tokens[at + 1]?.raw ?? '');
      word = (word + token.raw).slice(-LONGEST_WORD).split(/\s/).at(-1) ?? '';
      return isCode ? token.raw : renderSpan(token as MarkedToken);
    })
    .join('');
}

/** Whether a token only looks like markup, as in `__init__.py`, `2*3*4`, a glob or a Windows path outside backticks. */
function isPartOfCode({ type, raw }: Token, wordBefore: string, after: string): boolean {
  if (type === 'escape') return /\\\w/.test(wordBefore);
  if (type !== 'strong' && type !== 'em') return false;
  return /[\w/]$/.test(wordBefore) || /^(?:[\w/*]|\.\w)/.test(after) || /^__\w+__$/.test(raw);
}

/** Whether a row has more cells than the header, as when code holds a pipe. The parser would drop the extra ones. */
function losesCells({ raw, header }: Tokens.Table): boolean {
  const cellsIn = (row: string): number =>
    row
      .trim()
      .replace(/^\||\|$/g, '')
      .split(/(?<!\\)\|/).length;
  return raw.split('\n').some((row) => cellsIn(row) > header.length);
}

function renderSpan(token: MarkedToken): string {
  switch (token.type) {
    case 'strong':
      return style.bold(renderInline(token.tokens));
    case 'em':
      return style.italic(renderInline(token.tokens));
    case 'del': {
      // The tildes stay, since they often mean a range or "about", as in 5~10.
      const tildes = token.raw.startsWith('~~') ? '~~' : '~';
      return tildes + renderInline(token.tokens) + tildes;
    }
    case 'codespan':
      // Without colour, the backticks are all that marks it.
      return style.cyan(token.text) === token.text ? token.raw : style.cyan(token.text);
    case 'link':
    case 'image':
      // The address is always in view, so that a label can't disguise it.
      return token.raw === token.text || token.text === token.href
        ? token.text
        : `${renderInline(token.tokens)} ${style.dim(`(${token.href})`)}`;
    case 'br':
      return '\n';
    case 'checkbox':
      return '';
    case 'escape':
      return token.text;
    case 'text':
      return token.tokens ? renderInline(token.tokens) : token.text.replace(/&\w+;/g, (name) => ENTITIES[name] ?? name);
    default:
      return token.raw;
  }
}

/** A table that is too wide becomes a list of records. */
function renderTable({ header, rows, align }: Tokens.Table, columns: number): string[] {
  const titles = header.map(({ tokens }) => style.bold(renderInline(tokens)));
  const body = rows.map((cells) => cells.map(({ tokens }) => renderInline(tokens)));
  const widths = titles.map((title, at) =>
    body.reduce((most, cells) => Math.max(most, widthOf(cells[at] ?? '')), widthOf(title)),
  );
  if (body.length > 0 && widths.reduce((sum, width) => sum + width + CELL_GAP.length, -CELL_GAP.length) > columns) {
    const records = body.map((cells) => cells.map((cell, at) => `${titles[at]}: ${cell}`).join('\n'));
    return wrap(records.join('\n\n'), columns);
  }
  const pad = (cell: string, at: number): string => {
    const room = ' '.repeat((widths[at] ?? 0) - widthOf(cell));
    return align[at] === 'right' ? room + cell : cell + room;
  };
  const rule = widths.map((width) => style.dim('─'.repeat(width)));
  return [titles, rule, ...body].flatMap((cells) => wrap(cells.map(pad).join(CELL_GAP).trimEnd(), columns));
}
