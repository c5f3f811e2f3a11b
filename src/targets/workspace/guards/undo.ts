import type { UndoReport } from '../../../core/ports/target.ts';
import type { WorkspaceScope } from '../scope.ts';
import { readPathState } from './disk.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';
import { FileCopies } from './images.ts';
import { isChangeIntact, restoreChanges } from './restore.ts';
import { type FileChange, gapOf, isSame } from './state.ts';

export async function undoFileChanges(
  scope: WorkspaceScope,
  changes: readonly FileChange[],
  confirm: (paths: string[]) => Promise<string[]>,
): Promise<UndoReport> {
  const doubtful = [...byPath(changes).values()]
    .flatMap((history) => mergeConsecutiveChanges(history).slice(-1))
    .filter((change) => change.by === 'command' && wouldRevert(change))
    .map(({ path }) => path);
  const confirmed = new Set(doubtful.length > 0 ? await confirm(doubtful) : []);
  const declined = new Set(doubtful.filter((path) => !confirmed.has(path)));

  const chosen = changes.filter(({ path }) => !declined.has(path));
  const report = await restoreChanges(chosen, new FileCopies(scope.host), true);
  for (const path of declined) {
    report.conflicts.push({ path, reason: 'It changed during a command, and reverting it was not confirmed.' });
  }
  return report;
}

function wouldRevert(change: FileChange): boolean {
  const { state } = readPathState(change.path);
  return !isSame(state, change.before) && !gapOf(change.before) && isChangeIntact(change, state);
}
