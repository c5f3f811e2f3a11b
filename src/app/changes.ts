// Diff, undo, rewind and fork for the front ends. They need the run's target, but no model.

import { openWithoutModel, type StoreLocation, withInvocation } from '../api/services.ts';
import type { Change, TargetSource } from '../core/ports/target.ts';
import type { Invocation } from '../runtime/config.ts';
import { forkSession } from '../runtime/fork.ts';
import { diffSession, rewindSession, undoSession } from '../runtime/undo.ts';

type Operation<Options, Result> = (
  place: StoreLocation,
  session: string,
  source: TargetSource,
  options: Options & { warn?(message: string): void },
) => Promise<Result>;

function withoutModel<Options, Result>(
  work: (invocation: Invocation, session: string, options: Options) => Promise<Result>,
): Operation<Options, Result> {
  return (place, session, target, options) =>
    withInvocation(openWithoutModel(place, { target }, options.warn), (invocation) =>
      work(invocation, session, options),
    );
}

export const diffRun = withoutModel(diffSession);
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
