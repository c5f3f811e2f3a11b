// Locks on paths, shared by all agents of the process, so that one agent's rollback never reverts another's edit.

import { dirname } from 'node:path';
import { announceEdit } from './attribution.ts';
import { readPathState, statOf } from './file-state.ts';

export interface PathLock {
  readonly paths: readonly string[];
  /** Lets other agents edit the files. Their commands still don't claim changes to them, until `end`. */
  unlock(): void;
  /** Unlocks the files, and tells other agents that the owner left them as they are now, unless it is `withdrawn`. */
  end(withdrawn?: 'withdrawn'): void;
}

/**
 * Locks `paths()` and announces that `owner` is editing them. The list is asked for again once the lock is held, as it
 * may have grown: another agent's rollback can remove a folder.
 */
export async function lockPaths(owner: object, paths: () => readonly string[], signal: AbortSignal): Promise<PathLock> {
  const wanted = new Set(paths());
  const unlock = await lock([...wanted], signal);
  const held = paths();
  if (!held.every((path) => wanted.has(path))) {
    unlock();
    return lockPaths(owner, paths, signal);
  }
  const edits = held.map((path) => ({ path, end: announceEdit(owner, path, readPathState(path).state) }));
  return {
    paths: held,
    unlock,
    end(withdrawn) {
      for (const { path, end } of edits) end(withdrawn ? undefined : () => readPathState(path).state);
      unlock();
    },
  };
}

/** The paths, and the folders that writing them would create. */
export function withMissingFolders(paths: readonly string[]): string[] {
  const all = new Set(paths);
  const isMissing = (folder: string): boolean => statOf(folder) === undefined && folder !== dirname(folder);
  for (const path of paths) {
    for (let folder = dirname(path); isMissing(folder); folder = dirname(folder)) all.add(folder);
  }
  return [...all];
}

/** For each name, a promise that resolves once its holder and everyone waiting for it have released it. */
const queues = new Map<string, Promise<unknown>>();

/**
 * Waits until all of `names` are free, and returns the function that releases them. A caller joins all of their queues
 * at once, so it only ever waits for earlier callers, and no deadlock can form.
 */
export async function lock(names: readonly string[], signal: AbortSignal): Promise<() => void> {
  signal.throwIfAborted();
  let release = (): void => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const acquired = Promise.all(names.map((name) => queues.get(name)));
  const finished = acquired.then(() => released);
  for (const name of names) queues.set(name, finished);
  void finished.then(() => {
    for (const name of names) if (queues.get(name) === finished) queues.delete(name);
  });

  await new Promise<void>((resolve, reject) => {
    const giveUp = (): void => {
      release();
      reject(signal.reason);
    };
    signal.addEventListener('abort', giveUp, { once: true });
    void acquired.then(() => {
      signal.removeEventListener('abort', giveUp);
      resolve();
    });
  });
  return release;
}
