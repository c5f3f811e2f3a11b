// Lists the sessions of the chat's folder, and reopens one.

import { existsSync, realpathSync } from 'node:fs';
import { storedSettings } from '../../app/launch.ts';
import { listSessions, type SessionRow } from '../../app/session-list.ts';
import { readLog, type StoreLocation } from '../../app/sessions.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { textOf } from '../../core/messages.ts';
import { projectFolder } from '../../system/worktrees.ts';
import { head, pluralize } from '../../util/text.ts';
import { storeLocations } from '../locations.ts';
import { dollars, line, table, timestamp } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { warn } from '../terminal/streams.ts';
import type { ChatSession } from './conversation.ts';
import type { Display } from './display.ts';
import { redactKeys } from './history.ts';
import { yesOrNo } from './questions.ts';
import { printReply } from './reply.ts';
import { hangingIndent, style, wrap } from './text.ts';

const MAX_LISTED = 15;
const REPRINTED_RUNS = 3;
const MAX_MESSAGE_ROWS = 12;
const WIDE_TABLE_COLUMNS = 80;

/** The states that /resume can continue from, each with the words that complete "Its last run …". */
const RESUMABLE: Partial<Record<SessionRow['state'], string>> = {
  interrupted: 'was cut off',
  stopped: 'was stopped',
  paused: 'is paused',
  failed: 'failed',
};

export type ChatSessionRow = SessionRow & { place: StoreLocation };

/** The latest sessions whose workspace is the chat's folder, newest first. */
export async function sessionsHere(chat: ChatSession): Promise<ChatSessionRow[]> {
  const all: ChatSessionRow[] = [];
  for (const place of storeLocations(chat.database)) {
    const rows = await listSessions(place).catch((error) => void warn(messageOf(error)));
    for (const row of rows ?? []) if (row.state !== 'unreadable') all.push({ ...row, place });
  }
  const here: ChatSessionRow[] = [];
  for (const found of all.sort((a, b) => b.updatedAt - a.updatedAt)) {
    const settings = await storedSettings(found.place, found.session).catch(() => undefined);
    if (settings?.model && isHere(chat, settings.dir)) here.push(found);
    if (here.length === MAX_LISTED) break;
  }
  return here;
}

function isHere(chat: ChatSession, dir: string | undefined): boolean {
  const own = dir && projectFolder(chat.place.home, dir);
  return own !== undefined && existsSync(own) && realpathSync(own) === realpathSync(chat.settings.dir ?? '.');
}

export function sessionTable(found: ChatSessionRow[], current: string, columns: number): string[] {
  const rows = found.map(({ session, state, updatedAt, usage, title }, at) => {
    const wide =
      columns < WIDE_TABLE_COLUMNS ? [] : [session, timestamp(updatedAt).slice(5, 16), dollars(usage.costUsd)];
    return [`${session === current ? '›' : ' '} ${at + 1}`, state, ...wide, line(title)];
  });
  const titles = ['  #', 'STATE', ...(columns < WIDE_TABLE_COLUMNS ? [] : ['SESSION', 'UPDATED', 'COST']), 'TASK'];
  return table([titles, ...rows], columns).map((row, at) => (at === 0 ? style.dim(row) : row));
}

/** Refuses a session of another folder, or one that a program started with its own tools. */
export async function checkIsHere(chat: ChatSession, place: StoreLocation, session: string): Promise<void> {
  const { dir, model } = await storedSettings(place, session);
  if (!model) throw new BelayError('usage', `A program started ${session}, and only it has the session's tools.`);
  if (!isHere(chat, dir))
    throw new BelayError(
      'usage',
      `The session ${session} works in ${projectFolder(place.home, dir ?? '')}. Open the chat there.`,
    );
}

/** Switches the chat to a stored session, and prints its last few exchanges. */
export async function reopen(chat: ChatSession, place: StoreLocation, session: string): Promise<void> {
  const { controller } = chat;
  const runs: { task: string; answer: string }[] = [];
  for (const entry of await readLog(place, session)) {
    if (entry.type === 'run_started' && entry.input.from.kind === 'user')
      runs.push({ task: entry.input.text, answer: '' });
    const run = runs.at(-1);
    if (entry.type === 'model_replied' && run) run.answer = textOf(entry.parts);
  }
  chat.inheritModel(await storedSettings(place, session));
  await chat.enter(session, place);
  const hidden =
    runs.length > REPRINTED_RUNS ? `, after ${pluralize(runs.length - REPRINTED_RUNS, 'earlier message')}` : '';
  controller.say(style.dim(`Session ${session}${hidden}`));
  for (const { task, answer } of runs.slice(-REPRINTED_RUNS)) {
    printMessage(controller.display, task);
    printReply(controller.display, answer);
  }
}

export function mentionOpenRun({ controller, stored }: ChatSession): void {
  const how = stored && RESUMABLE[stored.state];
  if (how) controller.say(`Its last run ${how}. ${style.cyan('/resume')} goes on with it.`);
}

/** Offers to resume an unfinished run. An older session is only mentioned, so the question doesn't come at every start. */
export async function offerToResume(chat: ChatSession): Promise<void> {
  const { controller } = chat;
  const here = await sessionsHere(chat);
  const open = here.find(
    ({ state }, at) => state === 'interrupted' || (at === 0 && state !== 'failed' && RESUMABLE[state]),
  );
  if (!open) return;
  const { place, session, state, runs, steps, task } = open;
  const when = runs === 1 ? ` after ${pluralize(steps, 'step')}` : '';
  controller.say(style.yellow(`A run in this folder ${RESUMABLE[state]}${when}:`), `  ${line(task)}`);
  const question = yesOrNo('Resume it?', { otherwise: 'dismiss' });
  if (open === here[0] && (await controller.ask(question))) {
    await reopen(chat, place, session);
    await chat.resume();
  } else controller.display.print(wrap(style.dim(`/sessions ${session} opens it.`), controller.display.columns));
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
