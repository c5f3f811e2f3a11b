// Shows and reverts a run's changes. Both need the run's target, but no model.

import { openWithoutModel, type StoreLocation, withInvocation } from '../api/services.ts';
import { BelayError } from '../core/errors.ts';
import type { Change, Target, TargetSource, UndoReport } from '../core/ports/target.ts';
import { runOf } from '../core/state.ts';
import { withLease } from '../runtime/lifecycle.ts';
import { targetDrift } from '../runtime/resume/drift.ts';
import { OpenTree } from '../runtime/tree.ts';
import { inMidStep, type UndoOptions, undoChanges } from '../runtime/undo.ts';
import { changesToShow } from '../session/history.ts';
import { checkIsKnownRoot } from '../session/read-tree.ts';

interface WarnOption {
  warn?(message: string): void;
}

export function diffRun(
  place: StoreLocation,
  session: string,
  source: TargetSource,
  options: WarnOption & { afterStep?: number },
): Promise<string> {
  return withInvocation(openWithoutModel(place, { target: source }, options.warn), async (invocation) => {
    const tree = await OpenTree.read(invocation, session);
    const target = await checkedTarget(tree);
    if (runOf(tree.root).swap) {
      options.warn?.(
        "The folder holds the old checks for now. A resume brings back the agent's, which are shown here.",
      );
    } else if (inMidStep(tree.sessions).length > 0) {
      options.warn?.('The latest step has not ended, so its changes are not shown. An undo would revert them too.');
    }
    return target.diff(changesToShow(tree.sessions, tree.root, options.afterStep));
  });
}

/** The diff of the changes that one journal entry reports. */
export function diffChanges(place: StoreLocation, source: TargetSource, changes: readonly Change[]): Promise<string> {
  const opening = openWithoutModel(place, { target: source }, undefined);
  return withInvocation(
    opening,
    async (invocation) => (await invocation.sharedResources()).target?.diff(changes) ?? '',
  );
}

export function undoRun(
  place: StoreLocation,
  session: string,
  source: TargetSource,
  options: WarnOption & UndoOptions,
): Promise<UndoReport> {
  return withInvocation(openWithoutModel(place, { target: source }, options.warn), async (invocation) => {
    await checkedTarget(await OpenTree.read(invocation, session));
    return withLease(invocation, session, 'resume', async (tree) =>
      undoChanges(tree, await checkedTarget(tree), options),
    );
  });
}

async function checkedTarget(tree: OpenTree): Promise<Target> {
  checkIsKnownRoot(tree.root);
  const resources = await tree.resourcesOf(tree.root);
  const [drift] = targetDrift(runOf(tree.root), resources);
  if (drift || !resources.target) throw new BelayError('refused', `${drift} Nothing was changed.`);
  return resources.target;
}
