// Lays out the panel at the bottom of the chat: the reply in progress, the status, the queue, the input and the menu.

import { pluralize } from '../../util/text.ts';
import { line, table, truncateToWidth } from '../terminal/format.ts';
import { spinnerFrame } from '../terminal/live-area.ts';
import type { Panel } from './display.ts';
import { redactKeys } from './history.ts';
import type { Draft } from './input-controller.ts';
import { hangingIndent, style, wrapWithPrefix } from './text.ts';

const MAX_DRAFT_ROWS = 8;
const MAX_QUEUE_ROWS = 3;
const MAX_MENU_ROWS = 6;

/** Something that Tab can put into the draft. */
export interface Completion {
  text: string;
  /** Set for a slash command, and absent for an example prompt. */
  description?: string;
}

/** What the chat is busy with, such as a run. */
export interface ActiveWork {
  status(): string;
  /** The part of a reply that may still change. */
  rows?(): string[];
  /** The last lines of a running command. */
  outputRows?(columns: number): string[];
  /** Called on Ctrl-C. */
  stop?(): void;
}

interface PanelState {
  work?: ActiveWork;
  /** `acceptsAnswer` is false while the draft holds a message that was begun before the question appeared. */
  question?: { text: string; hint: string; acceptsAnswer: boolean; hidden?: boolean };
  queue: readonly string[];
  draft: Draft;
  completions: readonly Completion[];
  footer: string;
  /** A hint that replaces the footer until the next key is pressed. */
  tip?: string;
}

export function renderPanel(state: PanelState, columns: number): Panel {
  const { work, question, queue, draft, completions, tip } = state;
  const rule = (question ? style.yellow : style.dim)('─'.repeat(columns));
  const reply = work?.rows?.() ?? [];
  const above = [
    ...reply,
    ...(reply.length > 0 ? [''] : []),
    ...statusRows(state, columns),
    ...(work?.outputRows?.(columns) ?? []),
    ...queueRows(queue, columns),
    rule,
  ];
  const input = question?.hidden ? maskedInput(draft.text, columns - 2) : draft.layOut(columns - 2, MAX_DRAFT_ROWS);
  const menu = menuRows(completions, draft.text, columns);
  const footer = tip ? wrapWithPrefix('  ', style.yellow(tip), columns) : footerRows(state, columns);
  const below = completions[0]?.description === undefined ? [...footer, ...menu] : menu;
  return {
    rows: [...above, ...hangingIndent(style.cyan('› '), input.rows), rule, ...below],
    cursor: { row: above.length + input.cursor.row, column: input.cursor.column + 2 },
  };
}

function statusRows({ work, question }: PanelState, columns: number): string[] {
  if (question) return wrapWithPrefix(style.yellow('? '), style.bold(question.text), columns);
  return work ? [`${style.cyan(spinnerFrame())} ${style.dim(truncateToWidth(work.status(), columns - 2))}`] : [];
}

function queueRows(queue: readonly string[], columns: number): string[] {
  const rows = queue
    .slice(0, MAX_QUEUE_ROWS)
    .map((text) => `${style.dim('  queued:')} ${line(redactKeys(text), columns - 10)}`);
  return queue.length > rows.length ? [...rows, style.dim(`  and ${queue.length - rows.length} more`)] : rows;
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
  const busy = queue.length > 0 ? 'Ctrl-C stops · Up edits the queue' : 'Ctrl-C stops · Enter queues a message';
  const text = lines > 1 ? `${pluralize(lines, 'line')} · Enter sends` : work?.stop ? busy : footer;
  return [style.dim(`  ${truncateToWidth(text, columns - 2)}`)];
}

function menuRows(completions: readonly Completion[], draft: string, columns: number): string[] {
  if (completions.length === 0) return [];
  const chosen = completions.findIndex(({ text }) => text === draft);
  const first = Math.max(0, chosen - MAX_MENU_ROWS + 1);
  const shown = completions.slice(first, first + MAX_MENU_ROWS);
  const cells = shown.map(({ text, description }) =>
    description === undefined ? [text] : [truncateToWidth(text.trim(), columns >> 1), description],
  );
  const rows = table(cells, columns - 2).map((row, at) => `  ${(first + at === chosen ? style.cyan : style.dim)(row)}`);
  if (completions[0]?.description === undefined) return ['', '  Try one, with Tab:', ...rows];
  return completions.length > shown.length
    ? [...rows, style.dim(`  and ${completions.length - shown.length} more, with Tab`)]
    : rows;
}
