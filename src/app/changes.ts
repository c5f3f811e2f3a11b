// Diff, undo, rewind and fork for the front ends. They need the run's target, but no model.

import { openWithoutModel, type StoreLocation, withInvocation } from '../api/services.ts';
import type { Change, TargetSource } from '../core/ports/target.ts';
import type { Invocation } from '../runtime/config.ts';
import { forkSession } from '../runtime/fork.ts';
import { diffSession, rewindSession, undoSession } from '../runtime/undo.ts';
import type { Range } from '../session/history.ts';
import { diffWorktree, prepareWorktree, worktreeOf } from './worktree-sessions.ts';

type Operation<Options, Result> = (
  place: StoreLocation,
  session: string,
  source: TargetSource,
  options: Options & { warn?(message: string): void },
) => Promise<Result>;

function withoutModel<Options, Result>(
  work: (invocation: Invocation, session: string, options: Options) => Promise<Result>,
): Operation<Options, Result> {
  return async (place, session, target, options) => {
    await prepareWorktree(place, session, { warn: (message) => options.warn?.(message) });
    return withInvocation(openWithoutModel(place, { target }, options.warn), (invocation) =>
      work(invocation, session, options),
    );
  };
}

/** For a session in a worktree, the default is all that a merge brings. That patch is bytes, in its files' encodings. */
export const diffRun: Operation<Range, string | Buffer> = (place, session, target, options) => {
  const isWhole = options.run === undefined && options.afterStep === undefined;
  const worktree = isWhole && worktreeOf(place, session, { warn: (message) => options.warn?.(message) });
  return worktree ? diffWorktree(worktree) : withoutModel(diffSession)(place, session, target, options);
};
export const undoRun = withoutModel(undoSession);
export const rewindRun = withoutModel(rewindSession);
export const forkRun = withoutModel(forkSession);

/** The diff of the changes that one journal entry reports. */
export function diffChanges(place: StoreLocation, source: TargetSource, changes: readonly Change[]): Promise<string> {
  const opening = openWithoutModel(place, { target: source }, undefined);
  return withInvocation(
    opening,
    async (invocation) => (await invocation.sharedResources()).target?.diff(changes) ?? '',
  );
}
