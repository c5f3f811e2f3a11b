// `diff` and `undo`, which need a target but no model. For Belay's own faces.
import { BelayError } from '../core/errors.ts';
import { changesToShow } from '../core/history.ts';
import type { Change, Target, TargetSource, UndoReport } from '../core/ports/target.ts';
import { runOf } from '../core/state.ts';
import { inMidStep, type UndoOptions, undo } from '../runtime/changes.ts';
import { checkIsKnownRoot } from '../runtime/family.ts';
import { owning } from '../runtime/lifecycle.ts';
import { targetDrift } from '../runtime/resume/drift.ts';
import { Tree } from '../runtime/tree.ts';
import { openWithoutModel, type Place, withSetup } from './world.ts';

interface Listening {
  warn?(message: string): void;
}

export function diffRun(
  place: Place,
  session: string,
  source: TargetSource,
  options: Listening & { afterStep?: number },
): Promise<string> {
  return withSetup(openWithoutModel(place, { target: source }, options.warn), async (setup) => {
    const tree = await Tree.read(setup, session);
    const target = await targetOf(tree);
    if (runOf(tree.root).swap) {
      options.warn?.(
        "The folder holds the old checks for now. A resume brings back the agent's, which are shown here.",
      );
    } else if (inMidStep(tree.family).length > 0) {
      options.warn?.('The latest step has not ended, so its changes are not shown. An undo would revert them too.');
    }
    return target.diff(changesToShow(tree.family, tree.root, options.afterStep));
  });
}

/** Of the changes that one entry reports. */
export function diffChanges(place: Place, source: TargetSource, changes: readonly Change[]): Promise<string> {
  const opening = openWithoutModel(place, { target: source }, undefined);
  return withSetup(opening, async (setup) => (await setup.equipment()).target?.diff(changes) ?? '');
}

export function undoRun(
  place: Place,
  session: string,
  source: TargetSource,
  options: Listening & UndoOptions,
): Promise<UndoReport> {
  return withSetup(openWithoutModel(place, { target: source }, options.warn), async (setup) => {
    await targetOf(await Tree.read(setup, session));
    return owning(setup, session, 'resume', async (tree) => undo(tree, await targetOf(tree), options));
  });
}

async function targetOf(tree: Tree): Promise<Target> {
  checkIsKnownRoot(tree.root);
  const kit = await tree.kitOf(tree.root);
  const [drift] = targetDrift(runOf(tree.root), kit);
  if (drift || !kit.target) throw new BelayError('refused', `${drift} Nothing was changed.`);
  return kit.target;
}
