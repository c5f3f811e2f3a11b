// Works out how a workspace's files were at an earlier step, for a fork. An undo spares what others have changed since.
// A fork needn't, as the original folder keeps all of that.

import type { Change, CopyRequest } from '../../core/ports/target.ts';
import { oneLine } from '../../util/text.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { FileCopies, keepCopiesOf } from './file-copies.ts';
import { changeTimeOf, type FileChange, gapOf, isOfFolder, readPathState, type Transition } from './file-state.ts';
import { byPath, unfoldFolders } from './history.ts';
import { observeCheck } from './outside-batch.ts';
import { Protection } from './protect.ts';
import { Snapshot } from './snapshots/snapshot.ts';
import { readBaseline, readChanges, readTransactionNotes } from './stored.ts';

const NEVER_ABORTED = new AbortController().signal;

/** The changes of interrupted steps. Nothing is journaled, so a resume of the original goes on as it would have. */
export async function unfinishedChanges(scope: WorkspaceScope, { name, unfinished }: CopyRequest): Promise<Change[]> {
  const changes: Change[] = [];
  for (const { notes, check, swap } of unfinished) {
    changes.push(...readChanges(swap).map((change) => ({ ...change, before: change.after, after: change.before })));
    const read = readTransactionNotes(notes);
    for (const note of read) {
      if (note.kind === 'revert') changes.push(...note.changes, ...(note.kept?.files ?? []));
      if (note.kind === 'seen')
        changes.push(...note.sightings.map((seen) => ({ ...seen, by: 'command' as const })), ...(note.git ?? []));
    }
    const last = read.at(-1);
    const baseline = last?.kind === 'baseline' ? last.baseline : check && readBaseline(check);
    if (!baseline) continue;
    const work = { kind: 'interrupted_check', baseline, session: name, signal: NEVER_ABORTED } as const;
    changes.push(...(await observeCheck(scope, work)));
  }
  return changes;
}

/**
 * For each path that has changed since the step, by anyone, a change from how it was then. The session's `later` changes
 * say that for their own paths, and the snapshot nearest to the step for the rest.
 */
export async function changesSinceStep(
  scope: WorkspaceScope,
  later: readonly Change[],
  { step }: CopyRequest,
): Promise<Transition[]> {
  const first = [...byPath(unfoldFolders(readChanges(later))).values()].flatMap((history) => history.slice(0, 1));
  const recorded = new Set(first.map(({ path }) => path));
  const snapshotsIn = (notes: CopyRequest['step']['notesAfter']) =>
    readTransactionNotes(notes).flatMap((note) => (note.kind === 'baseline' && note.baseline.snapshot) || []);
  const [next, previous] = [snapshotsIn(step.notesAfter)[0], snapshotsIn(step.notesBefore).at(-1)];
  const found = new Map<string, Transition>();
  const isOthers = (path: string): boolean => !recorded.has(path) && changeTimeOf(path) > step.atMs;

  const ref = next ?? previous;
  if (ref) {
    const snapshot = Snapshot.load(
      scope,
      new Protection(scope),
      ref,
      'the fork may have what you saved since that step',
    );
    const changes = (await snapshot.compare(() => [], NEVER_ABORTED)).filter(({ path }) => isOthers(path));
    await keepCopiesOf(changes, snapshot, new FileCopies(scope.host), NEVER_ABORTED);
    for (const change of changes) found.set(change.path, change);
  }
  // A snapshot from before the step lacks what the session did in between.
  for (const { path, after } of next ? [] : unfoldFolders(readChanges(step.changes))) {
    if (isOthers(path)) found.set(path, { path, before: after, after });
  }
  const isRestorable = ({ before, after }: Transition): boolean =>
    !gapOf(before) && !(after?.kind === 'folder' && before?.kind === 'folder');
  return [...first, ...[...found.values()].filter(isRestorable)];
}

/** The change that leads from how a path was to whatever the copy holds. */
export function leadingToCopy(change: Transition): FileChange {
  const isUncovered = isOfFolder(change) && gapOf(change.before);
  const after = isUncovered ? change.after : readPathState(change.path).state;
  return { path: change.path, before: change.before, after, by: 'edit' };
}

/** `paths` changed after the step, and nothing says how they were. */
export function warnOfNewerFiles(scope: WorkspaceScope, paths: readonly string[]): void {
  if (paths.length === 0) return;
  const names = oneLine(paths.map((path) => displayPath(scope, path)).join(', '), 500);
  scope.host.warn(`Belay has no copy of these from that step, so the fork has them as they are now: ${names}`);
}
