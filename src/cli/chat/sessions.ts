// Finding this folder's sessions, and going back into one.
import { existsSync, realpathSync } from 'node:fs';
import { listSessions, type Place, readLog, type SessionRow } from '../../api/sessions.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { textOf } from '../../core/messages.ts';
import { count, head } from '../../core/text.ts';
import { storedSettings } from '../launch.ts';
import { places } from '../places.ts';
import { dollars, line, table, timestamp } from '../terminal/format.ts';
import { plain } from '../terminal/sanitize.ts';
import { warn } from '../terminal/streams.ts';
import type { Conversation } from './conversation.ts';
import type { Display } from './display.ts';
import { withoutKeys } from './history.ts';
import { yesOrNo } from './questions.ts';
import { printReply } from './reply.ts';
import { hang, style, wrap } from './text.ts';

const MOST_LISTED = 15;
const RECALLED_RUNS = 3;
const MOST_MESSAGE_ROWS = 12;
const NARROW = 80;

const LEFT_OPEN: Partial<Record<SessionRow['state'], string>> = {
  interrupted: 'was cut off',
  stopped: 'was stopped',
  paused: 'is paused',
  failed: 'failed',
};

export type Found = SessionRow & { place: Place };

/** The newest that work in the chat's folder. */
export async function sessionsHere(chat: Conversation): Promise<Found[]> {
  const all: Found[] = [];
  for (const place of places(chat.database)) {
    const rows = await listSessions(place).catch((error) => void warn(messageOf(error)));
    for (const row of rows ?? []) if (row.state !== 'unreadable') all.push({ ...row, place });
  }
  const here: Found[] = [];
  for (const found of all.sort((a, b) => b.updatedAt - a.updatedAt)) {
    const settings = await storedSettings(found.place, found.session).catch(() => undefined);
    if (settings?.model && isHere(chat, settings.dir)) here.push(found);
    if (here.length === MOST_LISTED) break;
  }
  return here;
}

function isHere(chat: Conversation, dir: string | undefined): boolean {
  return dir !== undefined && existsSync(dir) && realpathSync(dir) === realpathSync(chat.settings.dir ?? '.');
}

export function sessionTable(found: Found[], current: string, columns: number): string[] {
  const rows = found.map(({ session, state, updatedAt, usage, task }, at) => {
    const wide = columns < NARROW ? [] : [session, timestamp(updatedAt).slice(5, 16), dollars(usage.costUsd)];
    return [`${session === current ? '›' : ' '} ${at + 1}`, state, ...wide, line(task)];
  });
  const titles = ['  #', 'STATE', ...(columns < NARROW ? [] : ['SESSION', 'UPDATED', 'COST']), 'TASK'];
  return table([titles, ...rows], columns).map((row, at) => (at === 0 ? style.dim(row) : row));
}

/** Refuses a session that the chat's tools and settings are not meant for. */
export async function checkIsHere(chat: Conversation, place: Place, session: string): Promise<void> {
  const { dir, model } = await storedSettings(place, session);
  if (!model) throw new BelayError('usage', `A program started ${session}, and only it has the session's tools.`);
  if (!isHere(chat, dir)) throw new BelayError('usage', `The session ${session} works in ${dir}. Open the chat there.`);
}

/** Enters a stored session, and shows how it ended. */
export async function reopen(chat: Conversation, place: Place, session: string): Promise<void> {
  const { desk } = chat;
  const runs: { task: string; answer: string }[] = [];
  for (const entry of await readLog(place, session)) {
    if (entry.type === 'run_started' && entry.input.from.kind === 'user')
      runs.push({ task: entry.input.text, answer: '' });
    const run = runs.at(-1);
    if (entry.type === 'model_replied' && run) run.answer = textOf(entry.parts);
  }
  chat.inheritModel(await storedSettings(place, session));
  await chat.enter(session, place);
  const hidden = runs.length > RECALLED_RUNS ? `, after ${count(runs.length - RECALLED_RUNS, 'earlier message')}` : '';
  desk.say(style.dim(`Session ${session}${hidden}`));
  for (const { task, answer } of runs.slice(-RECALLED_RUNS)) {
    printMessage(desk.display, task);
    printReply(desk.display, answer);
  }
}

export function mentionOpenRun({ desk, stored }: Conversation): void {
  const how = stored && LEFT_OPEN[stored.state];
  if (how) desk.say(`Its last run ${how}. ${style.cyan('/resume')} goes on with it.`);
}

/** Asks only about the folder's latest session, so that a run that was passed over doesn't ask at every start. */
export async function offerToResume(chat: Conversation): Promise<void> {
  const { desk } = chat;
  const here = await sessionsHere(chat);
  const open = here.find(
    ({ state }, at) => state === 'interrupted' || (at === 0 && state !== 'failed' && LEFT_OPEN[state]),
  );
  if (!open) return;
  const { place, session, state, runs, steps, task } = open;
  const when = runs === 1 ? ` after ${count(steps, 'step')}` : '';
  desk.say(style.yellow(`A run in this folder ${LEFT_OPEN[state]}${when}:`), `  ${line(task)}`);
  const question = yesOrNo('Resume it?', { otherwise: 'move on' });
  if (open === here[0] && (await desk.ask(question))) {
    await reopen(chat, place, session);
    await chat.resume();
  } else desk.display.print(wrap(style.dim(`/sessions ${session} opens it.`), desk.display.columns));
}

export function printMessage(display: Display, message: string): void {
  const all = withoutKeys(plain(message));
  const start = head(all, MOST_MESSAGE_ROWS * display.columns * 2);
  const rows = wrap(start, display.columns - 2);
  const shown = rows.slice(0, MOST_MESSAGE_ROWS).map(style.bold);
  const isCut = rows.length > shown.length || start.length < all.length;
  const rest = isCut ? [style.dim(`… ${count(all.split('\n').length, 'line')} in all`)] : [];
  display.gap();
  display.print(hang(style.cyan('› '), [...shown, ...rest]));
}
