// The tree of files and folders that a scan found. Trees are immutable, and the next scan shares the unchanged nodes.
// The field names are a stored format.

import type { Stats } from 'node:fs';
import { sha256 } from '../../../util/hash.ts';
import type { FileState, FolderState, LinkState } from '../file-state.ts';
import type { Packs } from './packs.ts';

/** What `stat` says of a file. No program can change a file and keep its stamp, since it can't set the change time. */
type Stamp = [size: number, mtimeMs: number, ctimeMs: number, inode: number];

interface Stamped {
  stamp: Stamp;
  /** False if the file had only just changed, so that a further change could have left the same timestamps. */
  isSettled: boolean;
}

export interface LeafNode extends Stamped {
  type: 'leaf';
  state: FileState | LinkState;
}

export interface FolderNode extends Stamped {
  type: 'folder';
  state: FolderState;
  /** The id of the ignore rules that chose the entries. Empty if the entries deviate from them. */
  rules: string;
  entries: ReadonlyMap<string, TreeNode>;
}

/** A path that exists but wasn't examined. `gap` says why; without one, it is ignored. */
export interface SkippedNode {
  type: 'skipped';
  gap?: string;
  /** For a folder with too many entries: their number, so that the next scan needn't list it again. */
  crowd?: { stamp: Stamp; entries: number };
}

export type TreeNode = LeafNode | FolderNode | SkippedNode;

type Stored = Omit<FolderNode, 'entries'> & {
  entries: [name: string, entryOrFolderId: LeafNode | SkippedNode | string][];
};

export const IGNORED_NODE: SkippedNode = { type: 'skipped' };

export const stampOf = (stats: Stats): Stamp => [stats.size, stats.mtimeMs, stats.ctimeMs, stats.ino];

export const sizeOf = ({ stamp: [size] }: LeafNode): number => size;
export const inodeOf = ({ stamp: [, , , inode] }: LeafNode): number => inode;

export function hasStamp(stats: Stats, stamp: Stamp): boolean {
  return stats.ctimeMs === stamp[2] && stats.mtimeMs === stamp[1] && stats.size === stamp[0] && stats.ino === stamp[3];
}

/** Whether the file system's clock has ticked since the last change. Times in whole seconds suggest a coarse clock. */
export function hasSettled({ ctimeMs, mtimeMs }: Stats): boolean {
  const tickMs = ctimeMs % 1000 === 0 || ctimeMs < mtimeMs ? 2050 : 25;
  const nowMs = Date.now();
  return nowMs - ctimeMs > tickMs && Math.abs(nowMs - mtimeMs) > tickMs;
}

/** Stores a tree folder by folder, like git, so that only the folders around a change are written again. */
export class TreeStore {
  readonly #packs: Packs;
  readonly #ids = new WeakMap<FolderNode, string>();

  constructor(packs: Packs) {
    this.#packs = packs;
  }

  save(folder: FolderNode): string {
    const known = this.#ids.get(folder);
    if (known) return known;
    const stored: Stored = {
      ...folder,
      entries: [...folder.entries].map(([name, entry]) => [name, entry.type === 'folder' ? this.save(entry) : entry]),
    };
    const bytes = Buffer.from(JSON.stringify(stored));
    const id = sha256(bytes);
    this.#packs.put(id, bytes);
    this.#ids.set(folder, id);
    return id;
  }

  /** Undefined where any part of it is lost. */
  load(id: string): FolderNode | undefined {
    const bytes = this.#packs.get(id);
    if (!bytes) return undefined;
    const stored: Stored = JSON.parse(Buffer.from(bytes).toString());
    const entries = new Map<string, TreeNode>();
    for (const [name, item] of stored.entries) {
      const entry = typeof item === 'string' ? this.load(item) : item;
      if (!entry) return undefined;
      entries.set(name, entry);
    }
    const folder = { ...stored, entries };
    this.#ids.set(folder, id);
    return folder;
  }
}
