// A file's recorded state, and how it is read from disk.

import {
  closeSync,
  constants,
  type Dirent,
  existsSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  type Stats,
} from 'node:fs';
import { dirname } from 'node:path';
import { LIMITS, MB } from '../../core/limits.ts';
import type { Change } from '../../core/ports/target.ts';
import { sha256 } from '../../util/hash.ts';
import type { Span } from './other-sessions.ts';

export type FileState = {
  kind: 'file';
  /** The SHA-256 of its bytes. For a file that wasn't read, its size, times and inode instead. */
  hash: string;
  mode: number;
  /** It has other hard links. */
  linked?: true;
  /** Why Belay has no copy of it, as the rest of a sentence that begins "It": "is no regular file". */
  gap?: string;
  /** It seems to have been moved from a path that undo doesn't cover, so it may be the only copy. */
  movedIn?: true;
};
export type LinkState = { kind: 'link'; target: string };
export type FolderState = {
  kind: 'folder';
  mode: number;
  gap?: string;
  /** For a build folder: the files that a command, begun at `sinceMs`, deleted or overwrote. The paths are relative. */
  replaced?: { paths: string[]; sinceMs: number };
};

/**
 * What is at a path; null if nothing is. `folders` has the modes of the parent folders that were created or deleted
 * with it, innermost first.
 */
export type PathState = ((FileState | LinkState | FolderState) & { folders?: number[] }) | null;

export type Transition = { path: string; before: PathState; after: PathState; overtaken?: boolean };
export type FileChange = Transition & Pick<Change, 'by' | 'allowErrors' | 'stray' | 'duringCheck'> & { span?: Span };

export function isSame(a: PathState, b: PathState): boolean {
  if (a?.kind === 'file' && b?.kind === 'file') return a.hash === b.hash && a.mode === b.mode;
  if (a?.kind === 'link' && b?.kind === 'link') return a.target === b.target;
  if (a?.kind === 'folder' && b?.kind === 'folder') return a.mode === b.mode;
  return a === b;
}

export const gapOf = (state: PathState): string | undefined => (state && state.kind !== 'link' ? state.gap : undefined);

/** Whether a change is about a folder alone, with no file or link on either side. */
export const isOfFolder = ({ before, after }: Transition): boolean =>
  (before?.kind ?? 'folder') === 'folder' && (after?.kind ?? 'folder') === 'folder';

/** The fingerprint that the file tools keep, as a memo, of the content that the agent last saw. */
export const memoOf = (state: PathState): string | null => (state?.kind === 'file' ? state.hash.slice(0, 16) : null);

// Reads are synchronous, so that no other agent of this process can change a file between a read and its use.

export const LARGEST_COPY_BYTES = LIMITS.editedFileBytes;
const TOO_LARGE = `is larger than ${LARGEST_COPY_BYTES / MB} MB`;
export const UNREADABLE = "can't be read";

/** The file may just have been replaced by a link or a pipe. Don't follow the one, or wait on the other. */
const READ_FLAGS = constants.O_RDONLY | (constants.O_NOFOLLOW ?? 0) | (constants.O_NONBLOCK ?? 0);

export const modeOf = (stats: Stats): number => stats.mode & 0o7777;

/** Undefined if nothing is there, and null if the path can't be examined. */
export function statOf(path: string): Stats | undefined | null {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return null;
  }
}

/** When the file last changed. For a deleted file, when its nearest remaining folder did. */
export function changeTimeOf(path: string): number {
  return statOf(path)?.ctimeMs ?? (path === dirname(path) ? 0 : changeTimeOf(dirname(path)));
}

export function listNames(folder: string): string[] {
  try {
    // Many of the folders that are asked for don't exist, and an exception costs far more than a look.
    return existsSync(folder) ? readdirSync(folder) : [];
  } catch {
    return [];
  }
}

/** Undefined where the folder can't be read. */
export function direntsIn(folder: string): Dirent[] | undefined {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return undefined;
  }
}

/** Empty where no regular file can be read there. */
export function readTextOrEmpty(path: string): string {
  try {
    return statOf(path)?.isFile() ? readWhole(path).toString() : '';
  } catch {
    return '';
  }
}

/** The file or link that stands where one of the folders around `path` should be. */
export function obstacleTo(path: string): string | undefined {
  for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) {
    if (statOf(folder)?.isDirectory() === false) return folder;
  }
  return undefined;
}

/** Reads `path` without following links. A path under a linked folder counts as absent. */
export function readPathState(path: string): { state: PathState; bytes?: Buffer } {
  if (obstacleTo(path)) return { state: null };
  const stats = statOf(path);
  if (stats === undefined) return { state: null };
  if (stats === null) return { state: { kind: 'file', hash: 'unknown', mode: 0, gap: UNREADABLE } };
  return stats.isDirectory() ? { state: { kind: 'folder', mode: modeOf(stats) } } : readLeaf(path, stats);
}

export function readLeaf(path: string, stats: Stats): { state: FileState | LinkState; bytes?: Buffer } {
  try {
    if (stats.isSymbolicLink()) return { state: { kind: 'link', target: readlinkSync(path) } };
    if (!stats.isFile()) return { state: unreadFileState(stats, 'is no regular file') };
    if (stats.size > LARGEST_COPY_BYTES) return { state: unreadFileState(stats, TOO_LARGE) };
    const bytes = readWhole(path);
    const state: FileState = { kind: 'file', hash: sha256(bytes), mode: modeOf(stats) };
    if (stats.nlink > 1) state.linked = true;
    return { state, bytes };
  } catch {
    return { state: unreadFileState(stats, UNREADABLE) };
  }
}

/** The state of a file whose content wasn't read. `gap` says why. */
export function unreadFileState(stats: Stats, gap: string): FileState {
  const hash = [stats.size, stats.mtimeMs, stats.ctimeMs, stats.ino].join(':');
  return { kind: 'file', hash, mode: modeOf(stats), gap };
}

function readWhole(path: string): Buffer {
  const file = openSync(path, READ_FLAGS);
  try {
    return readFileSync(file);
  } finally {
    closeSync(file);
  }
}
