import type { Damage } from '../../../core/ports/target.ts';
import type { Scope } from '../scope.ts';
import { look } from './disk.ts';
import { byPath, stretches } from './history.ts';
import { Images } from './images.ts';
import { Judge } from './judge.ts';
import { Protection } from './protect.ts';
import { type FileChange, isSame } from './state.ts';

const BY_STRAY = 'That happened after a command had left a process running in the background.';
const BY_CHECK = 'That happened while the verify command ran.';

/** What the changes broke and is still broken now. */
export async function regressions(scope: Scope, changes: readonly FileChange[]): Promise<Damage[]> {
  const judge = new Judge(scope, new Protection(scope), new Images(scope.host), changes);
  const causes = new Map(
    changes
      .filter(({ stray, duringCheck }) => stray ?? duringCheck)
      .map(({ path, stray }) => [path, stray ? BY_STRAY : BY_CHECK]),
  );
  const damage = judge
    .paths()
    .flatMap((path) =>
      judge
        .tampering(path, () => look(path).state)
        .map((error) => (causes.has(path) ? { ...error, message: `${error.message} ${causes.get(path)}` } : error)),
    );
  if (scope.options.rollback === false) return damage;
  for (const [path, history] of byPath(changes)) {
    // Such as a report, about which the model can do nothing.
    if (history.every(({ duringCheck }) => duringCheck)) continue;
    if (await judge.culprit(path)) damage.push(...(await judge.errors(path, look(path).state)));
    else {
      const last = stretches(history).at(-1) as FileChange;
      const further = await judge.furtherErrors(last);
      if (further.length > 0 && isSame(look(path).state, last.after)) damage.push(...further);
    }
  }
  return damage;
}

export async function allowedErrors(scope: Scope, changes: readonly FileChange[]): Promise<Damage[]> {
  const judge = new Judge(scope, new Protection(scope), new Images(scope.host), changes);
  const damage: Damage[] = [];
  for (const path of new Set(changes.flatMap(({ path, allowErrors }) => (allowErrors ? path : [])))) {
    damage.push(...(await judge.errors(path, look(path).state)).slice(0, 1));
  }
  return damage;
}
