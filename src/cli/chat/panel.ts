// What the bottom of the terminal looks like.
import { pluralize } from '../../util/text.ts';
import { line, table, truncateToWidth } from '../terminal/format.ts';
import { spinnerFrame } from '../terminal/live-area.ts';
import type { Panel } from './display.ts';
import { withoutKeys } from './history.ts';
import type { Draft } from './input-controller.ts';
import { hangingIndent, marked, style } from './text.ts';

const MOST_DRAFT_ROWS = 8;
const MOST_QUEUE_ROWS = 3;
const MOST_MENU_ROWS = 6;

/** Something that Tab can put into the draft. */
export interface Completion {
  text: string;
  /** Set for a command. */
  description?: string;
}

export interface ActiveWork {
  status(): string;
  /** The part of a reply that may still change. */
  rows?(): string[];
  stop?(): void;
}

interface Scene {
  work?: ActiveWork;
  /** `isHeard` says whether the draft would be its answer. */
  question?: { text: string; hint: string; isHeard: boolean; hidden?: boolean };
  queue: readonly string[];
  draft: Draft;
  offers: readonly Completion[];
  footer: string;
  /** Takes the footer's place until the next key. */
  tip?: string;
}

export function renderPanel(scene: Scene, columns: number): Panel {
  const { work, question, queue, draft, offers, tip } = scene;
  const rule = (question ? style.yellow : style.dim)('─'.repeat(columns));
  const reply = work?.rows?.() ?? [];
  const above = [
    ...reply,
    ...(reply.length > 0 ? [''] : []),
    ...statusRows(scene, columns),
    ...queueRows(queue, columns),
    rule,
  ];
  const input = question?.hidden ? dots(draft.text, columns - 2) : draft.layOut(columns - 2, MOST_DRAFT_ROWS);
  const menu = menuRows(offers, draft.text, columns);
  const footer = tip ? marked('  ', style.yellow(tip), columns) : footerRows(scene, columns);
  const below = offers[0]?.description === undefined ? [...footer, ...menu] : menu;
  return {
    rows: [...above, ...hangingIndent(style.cyan('› '), input.rows), rule, ...below],
    cursor: { row: above.length + input.cursor.row, column: input.cursor.column + 2 },
  };
}

function statusRows({ work, question }: Scene, columns: number): string[] {
  if (question) return marked(style.yellow('? '), style.bold(question.text), columns);
  return work ? [`${style.cyan(spinnerFrame())} ${style.dim(truncateToWidth(work.status(), columns - 2))}`] : [];
}

function queueRows(queue: readonly string[], columns: number): string[] {
  const rows = queue
    .slice(0, MOST_QUEUE_ROWS)
    .map((text) => `${style.dim('  queued:')} ${line(withoutKeys(text), columns - 10)}`);
  return queue.length > rows.length ? [...rows, style.dim(`  and ${queue.length - rows.length} more`)] : rows;
}

function dots(secret: string, columns: number): Panel {
  const row = '•'.repeat(Math.min(secret.length, columns - 1));
  return { rows: [row], cursor: { row: 0, column: row.length } };
}

function footerRows({ work, question, queue, draft, footer }: Scene, columns: number): string[] {
  if (question) {
    const hint = question.isHeard ? question.hint : 'Send or clear (Ctrl-U) your message, then answer.';
    return marked('  ', style.dim(hint), columns);
  }
  const lines = draft.text.split('\n').length;
  const busy = queue.length > 0 ? 'Ctrl-C stops · Up edits the queue' : 'Ctrl-C stops · Enter queues a message';
  const text = lines > 1 ? `${pluralize(lines, 'line')} · Enter sends` : work?.stop ? busy : footer;
  return [style.dim(`  ${truncateToWidth(text, columns - 2)}`)];
}

function menuRows(offers: readonly Completion[], draft: string, columns: number): string[] {
  if (offers.length === 0) return [];
  const chosen = offers.findIndex(({ text }) => text === draft);
  const first = Math.max(0, chosen - MOST_MENU_ROWS + 1);
  const shown = offers.slice(first, first + MOST_MENU_ROWS);
  const cells = shown.map(({ text, description }) =>
    description === undefined ? [text] : [truncateToWidth(text.trim(), columns >> 1), description],
  );
  const rows = table(cells, columns - 2).map((row, at) => `  ${(first + at === chosen ? style.cyan : style.dim)(row)}`);
  if (offers[0]?.description === undefined) return ['', '  Try one, with Tab:', ...rows];
  return offers.length > shown.length
    ? [...rows, style.dim(`  and ${offers.length - shown.length} more, with Tab`)]
    : rows;
}
