// Lists the sessions of the chat's folder, and reopens one.

import { existsSync, realpathSync } from 'node:fs';
import { storedSettings } from '../../app/launch.ts';
import { firstForkedFrom } from '../../app/launcher.ts';
import { listSessions, type SessionRow } from '../../app/session-list.ts';
import { readLog, type StoreLocation } from '../../app/sessions.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { textOf } from '../../core/messages.ts';
import { isWithin } from '../../system/paths.ts';
import { projectFolder, worktreesFolder } from '../../system/worktrees.ts';
import { ownWords } from '../../tools/words.ts';
import { pluralize } from '../../util/text.ts';
import { storeLocations } from '../locations.ts';
import { dollars, line, table, timestamp } from '../terminal/format.ts';
import { warn } from '../terminal/streams.ts';
import type { ChatSession } from './conversation.ts';
import { yesOrNo } from './questions.ts';
import { printReply } from './reply.ts';
import { style, wrap } from './text.ts';
import { printMessage } from './typed.ts';

const MAX_LISTED = 15;
const REPRINTED_RUNS = 3;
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
    if (settings?.model && (await isHere(chat, found.place, found.session, settings.dir))) here.push(found);
    if (here.length === MAX_LISTED) break;
  }
  return here;
}

/** A worktree of the chat's folder counts, and so does a copy that /fork made in Belay's home. */
async function isHere(
  chat: ChatSession,
  place: StoreLocation,
  session: string,
  dir: string | undefined,
): Promise<boolean> {
  const isOwn = (folder: string | undefined): boolean => {
    const own = folder && projectFolder(place.home, folder);
    return !!own && existsSync(own) && realpathSync(own) === realpathSync(chat.settings.dir ?? '.');
  };
  if (!dir || isOwn(dir)) return dir !== undefined;
  const isInHome = existsSync(dir) && isWithin(worktreesFolder(realpathSync(place.home)), realpathSync(dir));
  return isInHome && isOwn(await firstForkedFrom({ place, session }));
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
  if (!(await isHere(chat, place, session, dir)))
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
      runs.push({ task: ownWords(entry.input.text).trimEnd(), answer: '' });
    const run = runs.at(-1);
    if (entry.type === 'model_replied' && run) run.answer = textOf(entry.parts);
  }
  const settings = await storedSettings(place, session);
  chat.inheritModel(settings);
  chat.isPlanning ||= settings.plan === true;
  await chat.enter(session, place);
  const hidden =
    runs.length > REPRINTED_RUNS ? `, after ${pluralize(runs.length - REPRINTED_RUNS, 'earlier message')}` : '';
  controller.say(style.dim(`Session ${session}${hidden}`));
  if (chat.dir !== chat.launcher.overview().dir)
    controller.display.print([style.dim(`It works in ${line(chat.dir, 1000)}`)]);
  for (const run of runs.slice(-REPRINTED_RUNS)) {
    printMessage(controller.display, run.task);
    // A run that is still going on is about to be shown from its start.
    if (run !== runs.at(-1) || chat.stored?.state !== 'running') printReply(controller.display, run.answer);
  }
}

/** Follows the session's run if another process has it, or else says how to go on with an unfinished one. */
export async function joinOpenRun(chat: ChatSession): Promise<void> {
  const { controller, stored } = chat;
  if (stored?.state === 'running') return chat.follow();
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
