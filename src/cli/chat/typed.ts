// A line that the user has entered: which kind it is, and its echo in the transcript.

import { isOnlyKey, redactKeys } from '../../app/keys.ts';
import { parseSlashCommand } from '../../tools/commands.ts';
import { head, pluralize } from '../../util/text.ts';
import { stripControls } from '../terminal/sanitize.ts';
import type { Display } from './display.ts';
import { hangingIndent, style, wrap } from './text.ts';

const MAX_MESSAGE_ROWS = 12;

/** The command of a line such as `!git status`. A Markdown image or a run of exclamation marks is none. */
export function shellCommandOf(text: string): string | undefined {
  return /^![^![]/.test(text) ? text.slice(1).trim() : undefined;
}

/** Whether a line is plain words, which a running agent can be given at once. */
export function isForAgent(text: string): boolean {
  return !parseSlashCommand(text) && !shellCommandOf(text) && !isOnlyKey(text);
}

/** Whether a queued command changes where later messages go, or in which mode. They then wait behind it. */
export function redirectsLater(text: string): boolean {
  return ['new', 'sessions', 'fork', 'rewind', 'plan', 'model'].includes(parseSlashCommand(text)?.name ?? '');
}

/** Echoes a user's message to the transcript, with keys redacted and a long one cut short. */
export function printMessage(display: Display, message: string): void {
  const all = redactKeys(stripControls(message));
  const start = head(all, MAX_MESSAGE_ROWS * display.columns * 2);
  const rows = wrap(start, display.columns - 2);
  const shown = rows.slice(0, MAX_MESSAGE_ROWS).map(style.bold);
  const isCut = rows.length > shown.length || start.length < all.length;
  const rest = isCut ? [style.dim(`… ${pluralize(all.split('\n').length, 'line')} in all`)] : [];
  display.gap();
  display.print(hangingIndent(style.cyan('› '), [...shown, ...rest]));
}

/** Goes below a message, once a running agent is sure to get it. */
export function printSent(display: Display): void {
  display.print([...wrap('  Sent. The agent reads it at its next step.', display.columns).map(style.dim), '']);
}
