// Reads are synchronous, so that no other agent of this process gets in between a look and what is concluded from it.
import {
  closeSync,
  constants,
  type Dirent,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  type Stats,
} from 'node:fs';
import { dirname } from 'node:path';
import { sha256 } from '../../../core/hash.ts';
import { LIMITS, MB } from '../../../core/limits.ts';
import type { FileState, LinkState, PathState } from './state.ts';

export const LARGEST_COPY_BYTES = LIMITS.editedFileBytes;
const TOO_LARGE = `is larger than ${LARGEST_COPY_BYTES / MB} MB`;
export const UNREADABLE = "can't be read";

/** Neither follows a link nor waits on a pipe that took the file's place a moment ago. */
const READ_FLAGS = constants.O_RDONLY | (constants.O_NOFOLLOW ?? 0) | (constants.O_NONBLOCK ?? 0);
const QUIETLY = { throwIfNoEntry: false };

export const modeOf = (stats: Stats): number => stats.mode & 0o7777;

/** Undefined where nothing is there, and null where that can't be told. */
export function statOf(path: string): Stats | undefined | null {
  try {
    return lstatSync(path, QUIETLY);
  } catch {
    return null;
  }
}

/** For a file that is gone, its folder's. */
export function changeTimeOf(path: string): number {
  return statOf(path)?.ctimeMs ?? (path === dirname(path) ? 0 : changeTimeOf(dirname(path)));
}

export function listNames(folder: string): string[] {
  try {
    return readdirSync(folder);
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

/** What is at `path` itself. What only a link leads to isn't. */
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

/** A file that is known only from outside. */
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
