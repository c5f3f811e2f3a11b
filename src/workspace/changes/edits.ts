// The files that a batch's edits name: locked, looked at before and after, and told from what others wrote.
import { dirname } from 'node:path';
import type { Batch } from '../../core/ports/target.ts';
import type { Assessment } from '../../core/ports/tool.ts';
import { announceEdit, lock } from './attribution.ts';
import { type FileChange, isOfFolder, memoOf, readPathState, statOf, type Transition } from './file-state.ts';

/** What a file tool notes before it writes: the fingerprints of what it found, and of what it will leave. */
type Write = { before: string | null; after: string };

/**
 * A change as it was seen, before it is known which calls began. It is the work of the batch's `edits`, of `others`
 * (a command, an agent, a person), or of `both`.
 */
export type ObservedChange = Transition & { source: 'edits' | 'others' | 'both' };

export interface PathLock {
  readonly paths: readonly string[];
  /** Lets other agents at the files, while their commands still leave them to this batch. */
  unlock(): void;
  /** Ends the hold. Unless it is `withdrawn`, the files as they are now are this batch's doing. */
  end(withdrawn?: 'withdrawn'): void;
}

export const editedPaths = (calls: readonly Assessment[]): string[] => [
  ...new Set(calls.flatMap((call) => call.edits?.paths ?? [])),
];

/** The paths, and the folders that writing them would make. */
export function withMissingFolders(paths: readonly string[]): string[] {
  const all = new Set(paths);
  for (const path of paths) {
    for (
      let folder = dirname(path);
      statOf(folder) === undefined && folder !== dirname(folder);
      folder = dirname(folder)
    ) {
      all.add(folder);
    }
  }
  return [...all];
}

/** Locks `paths()`, which may grow while it waits: a folder can be gone after another agent's rollback. */
export async function lockEditedPaths(
  owner: object,
  paths: () => readonly string[],
  signal: AbortSignal,
): Promise<PathLock> {
  const wanted = new Set(paths());
  const unlock = await lock([...wanted], signal);
  const held = paths();
  if (!held.every((path) => wanted.has(path))) {
    unlock();
    return lockEditedPaths(owner, paths, signal);
  }
  const endings = held.map((path) => ({ path, end: announceEdit(owner, path, readPathState(path).state) }));
  return {
    paths: held,
    unlock,
    end(withdrawn) {
      for (const { path, end } of endings) end(withdrawn ? undefined : () => readPathState(path).state);
      unlock();
    },
  };
}

/** The writes to `path` that the batch's edits have announced, in order. */
export function writesTo(path: string, batch: Pick<Batch, 'calls' | 'callNotes'>): Write[] {
  const notes = batch.callNotes();
  return batch.calls.flatMap((call, at) => (call.edits?.paths.includes(path) ? ((notes[at] ?? []) as Write[]) : []));
}

/** `hasCrashed`: whatever followed the writes came after the process died. */
export function observedChangeOf(seen: Transition, writes: readonly Write[], hasCrashed: boolean): ObservedChange {
  if (isOfFolder(seen)) return { ...seen, source: 'edits' };
  let content = memoOf(seen.before);
  for (const { before, after } of writes) {
    if (before !== content) continue;
    content = after;
    if (content === memoOf(seen.after)) return { ...seen, source: 'edits' };
  }
  const last = writes.at(-1);
  if (!last) return { ...seen, source: 'others' };
  if (!hasCrashed) return { ...seen, source: 'both' };
  const gap = 'was overwritten before Belay could keep a copy';
  return { ...seen, after: { kind: 'file', hash: last.after, mode: 0, gap }, source: 'edits' };
}

/** Those of the sightings that are the batch's doing, each with its cause. */
export function attributeChanges(sightings: readonly ObservedChange[], begun: readonly Assessment[]): FileChange[] {
  const ranCommand = begun.some((call) => !call.edits);
  const mayBreak = new Set(editedPaths(begun.filter((call) => call.edits?.allowErrors)));
  return sightings
    .filter(({ source }) => begun.length > 0 && (ranCommand || source !== 'others'))
    .map(({ source, ...seen }) => ({
      ...seen,
      by: source === 'edits' ? 'edit' : 'command',
      ...(mayBreak.has(seen.path) && { allowErrors: true }),
    }));
}
