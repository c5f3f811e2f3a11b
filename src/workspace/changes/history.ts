// Orders, merges and compacts lists of file changes. A path's *history* is its changes, oldest first.

import { dirname } from 'node:path';
import { type FileChange, isSame, type PathState, type Transition } from './file-state.ts';

/** Each path's changes in the order in which they happened. One that two agents both reported counts once. */
export function byPath(changes: readonly FileChange[]): Map<string, FileChange[]> {
  const histories = new Map<string, FileChange[]>();
  for (const change of changes) {
    const history = histories.get(change.path) ?? [];
    histories.set(change.path, history);
    const successor = change.overtaken ? history.findLastIndex(({ before }) => isSame(before, change.after)) : -1;
    const at = successor < 0 ? history.length : successor;
    const previous = history[at - 1];
    const isRepeat = previous && isSame(previous.before, change.before) && isSame(previous.after, change.after);
    if (!isRepeat) history.splice(at, 0, change);
  }
  return histories;
}

/** Merges each change into the one before it, unless someone else changed the path between the two. */
export function mergeConsecutiveChanges(history: readonly FileChange[]): FileChange[] {
  const joined: FileChange[] = [];
  for (const change of history) {
    const last = joined.at(-1);
    if (last && isSame(last.after, change.before)) joined[joined.length - 1] = join(last, change);
    // After a crash a command claims everything that changed since it began, even what another agent has reported.
    else if (last && change.by === 'command' && isSame(last.before, change.before) && isSame(last.after, change.after))
      continue;
    else joined.push(change);
  }
  return joined;
}

function join(first: FileChange, second: FileChange): FileChange {
  const movedIn = first.after?.kind === 'file' && first.after.movedIn;
  const after = movedIn && second.after?.kind === 'file' ? { ...second.after, movedIn } : second.after;
  return { ...first, ...second, before: first.before, after, by: first.by === 'command' ? 'command' : second.by };
}

/**
 * The changes that are missing from `history` for it to lead from `before` to `after`. `mayPredate` picks the entries
 * that another agent may have made before `before` was read, and only reported later.
 */
export function unrecordedChanges(
  { path, before, after }: Transition,
  history: readonly FileChange[],
  mayPredate: (change: FileChange) => boolean,
): FileChange[] {
  const lastEarlier = history.findLastIndex((change) => mayPredate(change) && isSame(change.after, before));
  const missing: FileChange[] = [];
  let known = before;
  for (const change of history.slice(lastEarlier + 1)) {
    if (!isSame(known, change.before)) {
      missing.push({ path, before: known, after: change.before, by: 'command', overtaken: true });
    }
    known = change.after;
  }
  return isSame(known, after) ? missing : [...missing, { path, before: known, after, by: 'command' }];
}

const presentSide = ({ before, after }: FileChange): 'before' | 'after' | undefined =>
  before === null ? 'after' : after === null ? 'before' : undefined;

/** Moves each created or deleted folder into the `folders` of the changes inside it, so that the list names files. */
export function foldFolders(changes: readonly FileChange[]): FileChange[] {
  const folders = new Map<string, { change: FileChange; mode: number }>();
  for (const change of changes) {
    const side = presentSide(change);
    const state = side && change[side];
    if (state?.kind === 'folder' && !state.gap) folders.set(`${side}:${change.path}`, { change, mode: state.mode });
  }
  const absorbed = new Set<FileChange>();
  const folded = changes.map((change) => {
    const side = presentSide(change);
    const modes: number[] = [];
    let folder = folders.get(`${side}:${dirname(change.path)}`);
    for (; folder; folder = folders.get(`${side}:${dirname(folder.change.path)}`)) {
      modes.push(folder.mode);
      absorbed.add(folder.change);
    }
    return side && modes.length > 0 ? { ...change, [side]: { ...change[side], folders: modes } } : change;
  });
  return folded.filter((_, index) => !absorbed.has(changes[index] as FileChange));
}

/** The reverse of `foldFolders`. */
export function unfoldFolders(changes: readonly FileChange[]): FileChange[] {
  return changes.flatMap((change) => {
    const side = presentSide(change);
    const { folders, ...state } = (side && change[side]) ?? {};
    if (!side || !folders) return [change];
    let path = change.path;
    const parents = folders.map((mode): FileChange => {
      path = dirname(path);
      return { path, before: null, after: null, [side]: { kind: 'folder', mode }, by: change.by };
    });
    return [...parents, { ...change, [side]: state as PathState }];
  });
}
