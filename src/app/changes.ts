// Diff, undo, rewind and fork for the front ends. They need the run's target, but no model.

import { join } from 'node:path';
import { openWithoutModel, type StoreLocation, withInvocation } from '../api/services.ts';
import type { Change, Target, TargetSource } from '../core/ports/target.ts';
import type { Invocation } from '../runtime/config.ts';
import { type ForkOptions, type ForkReport, forkSession } from '../runtime/fork.ts';
import { shownPath } from '../runtime/result.ts';
import { diffSession, rewindSession, undoSession } from '../runtime/undo.ts';
import type { Range } from '../session/history.ts';
import { projectFolder, worktreesFolder } from '../system/worktrees.ts';
import { topOfRepository } from '../workspace/git/worktree.ts';
import { workspace } from '../workspace/workspace.ts';
import { readRunOwnership } from './sessions.ts';
import { worktreeSummary } from './worktree-record.ts';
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

/** A fork that needs no folder named: a git worktree in Belay's home, or outside a repository a plain copy there. */
export const forkIntoHome: Operation<Omit<ForkOptions, 'dir'>, ForkReport> = async (
  place,
  session,
  source,
  options,
) => {
  await prepareWorktree(place, session, { warn: (message) => options.warn?.(message) });
  const { target } = await readRunOwnership(place, session);
  const isPlain = target?.name === 'workspace' && !(await topOfRepository(target.location));
  const dir = isPlain ? join(worktreesFolder(place.home), options.session) : undefined;
  return forkRun(place, session, source, { ...options, dir });
};

/** Returns a function that spells the paths which `confirm` is given as the report of an undo does. */
export async function nameOfPath(place: StoreLocation, session: string): Promise<(path: string) => string> {
  const location = (await readRunOwnership(place, session)).target?.location ?? '';
  return (path) => shownPath(location, path);
}

/** The diff of changes that the session's journals report. */
export function diffChanges(
  place: StoreLocation,
  session: string,
  source: TargetSource,
  changes: readonly Change[],
): Promise<string> {
  return examineChanges(place, session, source, changes, async (target, found) => target?.diff(found) ?? '');
}

/**
 * Calls `examine` with the target that holds these changes. After a merge or a discard the worktree is gone. The stored
 * copies remain, and stand for the user's own files.
 */
export function examineChanges<Result>(
  place: StoreLocation,
  session: string,
  source: TargetSource,
  changes: readonly Change[],
  examine: (target: Target | undefined, changes: readonly Change[]) => Promise<Result>,
): Promise<Result> {
  const worktree = worktreeSummary(place, session);
  const isGone = worktree !== undefined && worktree.state !== 'open';
  const found = isGone ? changes.map((each) => ({ ...each, path: projectFolder(place.home, each.path) })) : changes;
  const opening = openWithoutModel(place, { target: isGone ? workspace({ dir: worktree.dir }) : source }, undefined);
  return withInvocation(opening, async (invocation) => examine((await invocation.sharedResources()).target, found));
}
