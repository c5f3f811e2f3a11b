// What a person wants to know before keeping a session's work: what each task changed, and how far to trust it.

import { type StoreLocation, withServices } from '../api/services.ts';
import type { Change, TargetSource } from '../core/ports/target.ts';
import { deniedInTask, totalsOfTree, treeStateOf } from '../core/session-tree.ts';
import { runOf } from '../core/state.ts';
import { shownPath } from '../runtime/result.ts';
import { changesToUndo, isStillVerified, runNumbered } from '../session/history.ts';
import { checkIsKnownRoot, readTreeSummary, type StoredSessionTree } from '../session/read-tree.ts';
import { tasksOf } from '../session/tasks.ts';
import { ownWords } from '../tools/words.ts';
import { oneLine } from '../util/text.ts';
import { diffChanges, examineChanges } from './changes.ts';
import type { Evidence, ListedTask, TaskList } from './review-types.ts';

const TEXT_CHARS = 200;

async function readTree(place: StoreLocation, session: string): Promise<StoredSessionTree> {
  const tree = await withServices(place, ({ store }) => readTreeSummary(store, session));
  checkIsKnownRoot(tree.root);
  return tree;
}

export async function listTasks(place: StoreLocation, session: string): Promise<TaskList> {
  const { root, sessions } = await readTree(place, session);
  const tasks = tasksOf(sessions, root).map(({ changes, text, ...task }) => ({
    ...task,
    text: oneLine(ownWords(text), TEXT_CHARS),
    files: filesOf(changes, runNumbered(root, task.run).ownership.target?.location ?? ''),
  }));
  return { tasks, isRewound: root.rewinds.length > 0 };
}

function filesOf(changes: readonly Change[], location: string): ListedTask['files'] {
  const files = new Map<string, boolean>();
  for (const { path, by, internal } of changes) if (!internal) files.set(path, files.get(path) || by === 'command');
  return [...files].map(([path, duringCommand]) => ({ path: shownPath(location, path), duringCommand }));
}

/** The changes of the one task that this run belongs to, even if they have been undone. */
export async function diffTask(
  place: StoreLocation,
  session: string,
  source: TargetSource,
  run: number,
): Promise<string> {
  const { root, sessions } = await readTree(place, session);
  const { task } = runNumbered(root, run);
  return diffChanges(place, session, source, tasksOf(sessions, root).find((each) => each.run === task)?.changes ?? []);
}

/** The facts by which to judge the work of all the session's tasks together. */
export async function readEvidence(place: StoreLocation, session: string, source: TargetSource): Promise<Evidence> {
  const { root, sessions } = await readTree(place, session);
  const { verify } = runOf(root).ownership.settings;
  const tasks = tasksOf(sessions, root);
  const work = changesToUndo(sessions, root, { task: 1, afterStep: 0 });
  return {
    verify: verify ?? null,
    verified: treeStateOf(sessions, root) === 'completed' && isStillVerified(root),
    changedChecks: work.length > 0 ? await changedChecks(place, session, source, work, verify) : [],
    denied: tasks.flatMap((task) => deniedInTask(sessions, task.run)),
    ...totalsOfTree([...sessions.values()]),
  };
}

function changedChecks(
  place: StoreLocation,
  session: string,
  source: TargetSource,
  work: Change[],
  verify = '',
): Promise<string[]> {
  return examineChanges(place, session, source, work, async (target, changes) => {
    const originals = await target?.checks?.findOriginals(changes, verify);
    return originals?.changed.map(({ path }) => shownPath(target?.location ?? '', path)) ?? [];
  });
}

/** The task that a chat's bare `/undo` goes back to. One with a file that the user chose to keep doesn't hold it up. */
export function nextToUndo(tasks: readonly ListedTask[]): ListedTask | undefined {
  const lastIn = (wanted: ListedTask['state']): ListedTask | undefined =>
    tasks.findLast(({ state }) => state === wanted);
  return lastIn('made') ?? lastIn('partly_undone') ?? tasks.at(-1);
}
