// Lays out the panel at the bottom of the chat: the reply in progress, the status, the queue, the input and the menu.

import { redactKeys } from '../../app/keys.ts';
import { pluralize } from '../../util/text.ts';
import { line, table, truncateToWidth, widthOf } from '../terminal/format.ts';
import { spinnerFrame } from '../terminal/live-area.ts';
import type { Panel } from './display.ts';
import type { Draft } from './draft.ts';
import { hangingIndent, style, wrapWithPrefix } from './text.ts';
import { shellCommandOf } from './typed.ts';

const MAX_DRAFT_ROWS = 8;
const MAX_QUEUE_ROWS = 3;
const MAX_MENU_ROWS = 6;

/** Something that Tab can put into the draft. */
export interface Completion {
  /** Replaces all the text before the cursor. */
  text: string;
  /** Set for a slash command. */
  description?: string;
  /** Set for a file. With neither, it is an example prompt. */
  path?: string;
}

/** What the chat is busy with, such as a run. */
export interface ActiveWork {
  status(): string;
  /** The part of a reply that may still change. */
  rows?(): string[];
  /** The last lines of a running command. */
  outputRows?(columns: number): string[];
  /** Called on Esc and, unless there is `detach`, on Ctrl-C and on leaving. */
  stop?(): void;
  /** For a run of another process: stops showing it, and lets it go on. */
  detach?(): void;
  /** Gives the running agent a message. False if the run has ended. */
  send?(text: string): Promise<boolean>;
}

interface PanelState {
  work?: ActiveWork;
  /** `acceptsAnswer` is false while the draft holds a message that was begun before the question appeared. */
  question?: { text: string; hint: string; acceptsAnswer: boolean; hidden?: boolean };
  /** How many more approvals and questions wait behind that one. */
  laterPrompts: number;
  /** The transcript stands still for a question. */
  isHeld: boolean;
  queue: readonly string[];
  sending: readonly string[];
  draft: Draft;
  completions: readonly Completion[];
  footer: string;
  mode?: string;
  /** A hint that replaces the footer until the next key is pressed. */
  tip?: string;
}

export function renderPanel(state: PanelState, columns: number): Panel {
  const { work, question, isHeld, draft, completions, mode, tip } = state;
  const paint = question ? style.yellow : mode ? style.cyan : style.dim;
  const rule = paint('─'.repeat(columns));
  const reply = (!isHeld && work?.rows?.()) || [];
  const above = [
    ...reply,
    ...(reply.length > 0 ? [''] : []),
    ...statusRows(state, columns),
    ...((!isHeld && work?.outputRows?.(columns)) || []),
    ...queueRows(state, columns),
    rule,
  ];
  const input = question?.hidden ? maskedInput(draft.text, columns - 2) : draft.layOut(columns - 2, MAX_DRAFT_ROWS);
  const menu = menuRows(completions, draft.before, columns);
  const footer = tip ? wrapWithPrefix('  ', style.yellow(tip), columns) : footerRows(state, columns);
  const below = completions.every(isExample) ? [...footer, ...menu] : menu;
  const label = mode && truncateToWidth(`── ${mode} `, columns);
  const bottom = label ? paint(label + '─'.repeat(columns - widthOf(label))) : rule;
  return {
    rows: [...above, ...hangingIndent(style.cyan('› '), input.rows), bottom, ...below],
    cursor: { row: above.length + input.cursor.row, column: input.cursor.column + 2 },
  };
}

function statusRows({ work, question, laterPrompts }: PanelState, columns: number): string[] {
  const later = laterPrompts > 0 ? style.dim(` (${laterPrompts} more after this)`) : '';
  if (question) return wrapWithPrefix(style.yellow('? '), style.bold(question.text) + later, columns);
  return work ? [`${style.cyan(spinnerFrame())} ${style.dim(truncateToWidth(work.status(), columns - 2))}`] : [];
}

function queueRows({ sending, queue }: PanelState, columns: number): string[] {
  const rowOf = (label: string) => (text: string) => `  ${style.dim(label)} ${line(redactKeys(text), columns - 11)}`;
  const rows = [
    ...sending.slice(0, MAX_QUEUE_ROWS).map(rowOf('sending:')),
    ...queue.slice(0, MAX_QUEUE_ROWS).map(rowOf('queued:')),
  ];
  const more = sending.length + queue.length - rows.length;
  return more > 0 ? [...rows, style.dim(`  and ${more} more`)] : rows;
}

function maskedInput(secret: string, columns: number): Panel {
  const row = '•'.repeat(Math.min(secret.length, columns - 1));
  return { rows: [row], cursor: { row: 0, column: row.length } };
}

function footerRows({ work, question, queue, draft, footer }: PanelState, columns: number): string[] {
  if (question) {
    const hint = question.acceptsAnswer ? question.hint : 'Send or clear (Ctrl-U) your message, then answer.';
    return wrapWithPrefix('  ', style.dim(hint), columns);
  }
  const lines = draft.text.split('\n').length;
  if (shellCommandOf(draft.text)) return wrapWithPrefix('  ', style.yellow('Enter runs this in your shell.'), columns);
  const keys = [
    'Esc stops',
    work?.detach ? 'Ctrl-C lets it go on' : [],
    queue.length > 0 ? 'Up edits the queue' : work?.send ? 'Enter sends a message' : [],
  ];
  const text = lines > 1 ? `${pluralize(lines, 'line')} · Enter sends` : work?.stop ? keys.flat().join(' · ') : footer;
  return [style.dim(`  ${truncateToWidth(text, columns - 2)}`)];
}

const isExample = ({ description, path }: Completion): boolean => description === undefined && path === undefined;

function menuRows(completions: readonly Completion[], draft: string, columns: number): string[] {
  if (completions.length === 0) return [];
  const chosen = completions.findIndex(({ text }) => text === draft);
  const first = Math.max(0, chosen - MAX_MENU_ROWS + 1);
  const shown = completions.slice(first, first + MAX_MENU_ROWS);
  const cells = shown.map(({ text, description, path }) => {
    if (path !== undefined) return [endOfPath(path, columns - 2)];
    return description === undefined ? [text] : [truncateToWidth(text.trim(), columns >> 1), description];
  });
  const rows = table(cells, columns - 2).map((row, at) => `  ${(first + at === chosen ? style.cyan : style.dim)(row)}`);
  if (completions.every(isExample)) return ['', '  Try one, with Tab:', ...rows];
  return completions.length > shown.length
    ? [...rows, style.dim(`  and ${completions.length - shown.length} more, with Tab`)]
    : rows;
}

/** Drops a long path's first folders, so that the file's name stays in view. */
function endOfPath(path: string, columns: number): string {
  let shown = path;
  while (widthOf(shown) > columns && /\/./.test(shown.slice(2))) shown = `…${shown.slice(shown.indexOf('/', 2))}`;
  return shown;
}
