import type { Damage } from '../../../core/ports/target.ts';
import type { WorkspaceScope } from '../scope.ts';
import { readPathState } from './disk.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';
import { FileCopies } from './images.ts';
import { RegressionChecker } from './judge.ts';
import { Protection } from './protect.ts';
import { type FileChange, isSame } from './state.ts';

const BY_STRAY = 'That happened after a command had left a process running in the background.';
const BY_CHECK = 'That happened while the verify command ran.';

/** What the changes broke and is still broken now. */
export async function regressions(scope: WorkspaceScope, changes: readonly FileChange[]): Promise<Damage[]> {
  const checker = new RegressionChecker(scope, new Protection(scope), new FileCopies(scope.host), changes);
  const causes = new Map(
    changes
      .filter(({ stray, duringCheck }) => stray ?? duringCheck)
      .map(({ path, stray }) => [path, stray ? BY_STRAY : BY_CHECK]),
  );
  const damage = checker
    .paths()
    .flatMap((path) =>
      checker
        .tampering(path, () => readPathState(path).state)
        .map((error) => (causes.has(path) ? { ...error, message: `${error.message} ${causes.get(path)}` } : error)),
    );
  if (scope.options.rollback === false) return damage;
  for (const [path, history] of byPath(changes)) {
    // Such as a report, about which the model can do nothing.
    if (history.every(({ duringCheck }) => duringCheck)) continue;
    if (await checker.culprit(path)) damage.push(...(await checker.errors(path, readPathState(path).state)));
    else {
      const last = mergeConsecutiveChanges(history).at(-1) as FileChange;
      const further = await checker.furtherErrors(last);
      if (further.length > 0 && isSame(readPathState(path).state, last.after)) damage.push(...further);
    }
  }
  return damage;
}

export async function allowedErrors(scope: WorkspaceScope, changes: readonly FileChange[]): Promise<Damage[]> {
  const checker = new RegressionChecker(scope, new Protection(scope), new FileCopies(scope.host), changes);
  const damage: Damage[] = [];
  for (const path of new Set(changes.flatMap(({ path, allowErrors }) => (allowErrors ? path : [])))) {
    damage.push(...(await checker.errors(path, readPathState(path).state)).slice(0, 1));
  }
  return damage;
}
