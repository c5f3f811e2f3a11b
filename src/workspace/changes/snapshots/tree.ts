// What a scan found. Trees are never changed: the next scan shares every node that is still true.
import type { Stats } from 'node:fs';
import { sha256 } from '../../../util/hash.ts';
import type { FileState, FolderState, LinkState } from '../file-state.ts';
import type { Packs } from './packs.ts';

/** No program can change a file and keep its stamp, as it has no say over the change time. */
type Stamp = [size: number, mtimeMs: number, ctimeMs: number, inode: number];

interface Stamped {
  stamp: Stamp;
  /** False where it was so new that a further change could have got the same times. */
  isSettled: boolean;
}

export interface LeafNode extends Stamped {
  type: 'leaf';
  state: FileState | LinkState;
}

export interface FolderNode extends Stamped {
  type: 'folder';
  state: FolderState;
  /** Names the rules that picked the entries. Empty where they weren't followed throughout. */
  rules: string;
  entries: ReadonlyMap<string, TreeNode>;
}

/** Something is there, and no more is known. Without a `gap`, the rules say to pass it over. */
export interface SkippedNode {
  type: 'skipped';
  gap?: string;
  /** Of a folder that was too full, so that it need not be listed again to find that out. */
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

/** Whether the file system's clock has moved on since the last change. Times in whole seconds mean a coarse one. */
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
