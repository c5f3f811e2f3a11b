// The commands that review a session's tasks and go back in them: /tasks, /diff, /undo, /redo, /rewind and /fork.

import { newSessionName } from '../../api/session-name.ts';
import { forkIntoHome, rewindRun } from '../../app/changes.ts';
import { diffTask, listTasks, nextToUndo } from '../../app/review.ts';
import type { ListedTask } from '../../app/review-types.ts';
import { listSteps } from '../../app/steps.ts';
import { BelayError } from '../../core/errors.ts';
import { pluralize } from '../../util/text.ts';
import { describePaths, describeUndone, openRunChanges, revert, revertWith } from '../commands/changes.ts';
import { describeEffects } from '../commands/rewind.ts';
import { diffLines, line, paintDiffLine, table } from '../terminal/format.ts';
import { warn } from '../terminal/streams.ts';
import type { ChatSession } from './conversation.ts';
import { askWhichToRevert } from './questions.ts';
import { style } from './text.ts';

const MAX_LISTED_STEPS = 20;
const STATES = { none: '', made: '', partly_undone: ', partly undone', undone: ', undone' };

const usageError = (message: string): BelayError => new BelayError('usage', message);
const isInEffect = ({ state }: ListedTask): boolean => state === 'made' || state === 'partly_undone';

async function open(chat: ChatSession) {
  const { session } = await chat.storedRow();
  const changes = await openRunChanges({ store: chat.place.store }, session);
  return { session, ...changes, ...(await listTasks(changes.place, session)) };
}

/** Tasks are counted from 1. A task's `run` may be higher, as a subagent's report starts a run too. */
function taskNumbered(tasks: readonly ListedTask[], typed: string): ListedTask {
  const task = /^\d+$/.test(typed) ? tasks[Number(typed) - 1] : undefined;
  if (task) return task;
  throw usageError(
    `There is no task ${line(typed, 20)}. /tasks lists the ${pluralize(tasks.length, 'task')} of this session.`,
  );
}

function titleOf(chat: ChatSession, tasks: readonly ListedTask[], task: ListedTask): string {
  const title = `Task ${tasks.indexOf(task) + 1}${STATES[task.state]}: ${task.text}`;
  return style.bold(line(title, chat.controller.display.columns));
}

export async function showTasks(chat: ChatSession): Promise<void> {
  const { tasks, unit } = await open(chat);
  const rows = tasks.map(({ files, state, text }, at) => [
    `  ${at + 1}`,
    state === 'none' ? 'nothing' : pluralize(files.length, unit) + STATES[state],
    line(text),
  ]);
  const [titles = '', ...body] = table([['  #', 'CHANGED', 'TASK'], ...rows], chat.controller.display.columns);
  chat.controller.say(style.dim(titles), ...body);
  chat.controller.say(style.dim('/diff N shows a task. /undo N reverts it and all later ones.'));
}

export async function showDiff(chat: ChatSession, number: string): Promise<void> {
  const { controller } = chat;
  const { place, session, target, tasks } = await open(chat);
  const task = number ? taskNumbered(tasks, number) : tasks.findLast(({ state }) => state !== 'none');
  if (!task) return controller.say('No task of this session has changed anything.');
  const patch = await diffTask(place, session, target, task.run);
  controller.say(titleOf(chat, tasks, task));
  if (!patch) return controller.say('It has no changes to show.');
  controller.display.print(diffLines(patch).map((row) => paintDiffLine(row, style)));
  const unsure = task.files.filter(({ duringCommand }) => duringCommand).map(({ path }) => `  ${line(path, 1000)}`);
  if (unsure.length > 0) controller.say(style.yellow('Changed during a command, so perhaps by you:'), ...unsure);
}

/** With no number, each call goes one task further back. */
export async function undo(chat: ChatSession, number: string): Promise<void> {
  const { controller } = chat;
  const { place, session, tasks } = await open(chat);
  const first = number ? taskNumbered(tasks, number) : nextToUndo(tasks);
  const covered = tasks.filter((task) => task.run >= (first?.run ?? 0) && isInEffect(task));
  controller.say(...covered.map((task) => titleOf(chat, tasks, task)));
  const flags = { store: place.store, run: first?.run };
  const undone = await revert(flags, session, (paths) => askWhichToRevert(controller, paths));
  controller.say(...describeUndone(undone, false, '/redo'));
}

export async function redo(chat: ChatSession): Promise<void> {
  const { controller, place } = chat;
  const { session } = await chat.storedRow();
  const undone = await revert({ store: place.store, redo: true }, session, (paths) =>
    askWhichToRevert(controller, paths),
  );
  controller.say(...describeUndone(undone, true, '/redo'));
}

export async function rewind(chat: ChatSession, typed: string): Promise<void> {
  const { controller } = chat;
  const { place, session, target, tasks, ...where } = await open(chat);
  const isReturn = typed === 'back';
  const goal = isReturn ? { redo: true as const } : await stepOrList(chat, tasks, typed, 'rewind');
  if (!goal) return;
  const undone = await revertWith(
    where,
    (paths) => askWhichToRevert(controller, paths),
    (confirm) => rewindRun(place, session, target, { ...goal, confirm, warn }),
  );
  const { run, isOpen, effects } = undone.report;
  if (run === undefined) return controller.say('There is no rewind to return from.');
  const title = isReturn ? 'Returned to where the session was.' : `Rewound the files and the conversation to ${typed}.`;
  controller.say(title, ...describePaths(undone, isReturn), ...describeEffects(effects));
  controller.say(style.dim(howToContinue(isOpen) + (isReturn ? '' : ' /rewind back returns.')));
}

export async function fork(chat: ChatSession, typed: string): Promise<void> {
  const { controller } = chat;
  const { place, session: original, target, tasks, unit } = await open(chat);
  const step = await stepOrList(chat, tasks, typed, 'fork');
  if (!step) return;
  const session = newSessionName();
  const { isOpen, conflicts, effects } = await forkIntoHome(place, original, target, { ...step, session, warn });
  await chat.enter(session, place);
  controller.say(
    `Forked after ${typed}. You are now in ${style.bold(session)}, which has its own files:`,
    `  ${line(chat.dir, 1000)}`,
    ...describePaths({ unit, reverted: [], declined: [], conflicts }, false),
    ...describeEffects(effects),
  );
  controller.say(style.dim(`${howToContinue(isOpen)} /sessions ${original} goes back.`));
}

function howToContinue(isOpen: boolean): string {
  return isOpen ? 'Type a message, or /resume to let the model go on.' : 'Type a message to go on.';
}

/** Reads a step such as `2.3`. Given a task's number alone, or nothing, it lists the steps to choose from instead. */
async function stepOrList(
  chat: ChatSession,
  tasks: readonly ListedTask[],
  typed: string,
  command: string,
): Promise<{ run: number; toStep: number } | undefined> {
  const [matched, number = '', step] = /^(\d*)(?:\.(\d+))?$/.exec(typed) ?? [];
  if (matched === undefined) throw usageError(`/${command} takes a step, such as 2.3. Alone, it lists the steps.`);
  const { controller, place, session } = chat;
  const steps = await listSteps(place, session);
  if (step !== undefined) {
    const { run } = taskNumbered(tasks, number);
    if (Number(step) <= (steps.get(run)?.length ?? 0)) return { run, toStep: Number(step) };
    throw usageError(`There is no step ${line(typed, 20)}. /${command} ${number} lists that task's steps.`);
  }

  const all = (number ? [taskNumbered(tasks, number)] : tasks).flatMap((task) =>
    [`› ${task.text}`, ...(steps.get(task.run) ?? [])].map((text, at) => [
      `  ${tasks.indexOf(task) + 1}.${at}`,
      line(text),
    ]),
  );
  const rows = number ? all : all.slice(-MAX_LISTED_STEPS);
  const more = rows.length < all.length ? ` /${command} N lists the steps of task N.` : '';
  controller.say(...table(rows, controller.display.columns));
  controller.say(style.dim(`/${command} STEP keeps everything up to and including that step.${more}`));
  return undefined;
}
