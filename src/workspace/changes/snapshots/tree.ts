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

/** An `ignored` folder is copied after the others. A `generated` one, of dependencies or a build, is only listed. */
export type Coverage = 'ignored' | 'generated';

export interface FolderNode extends Stamped {
  type: 'folder';
  state: FolderState;
  /** The id of the ignore rules that chose the entries. Empty if the entries deviate from them. */
  rules: string;
  coverage?: Coverage;
  entries: ReadonlyMap<string, TreeNode>;
}

/** A path that exists but wasn't examined. `gap` says why; without one, it is of no concern, as a cache or a socket. */
export interface SkippedNode {
  type: 'skipped';
  gap?: string;
  /** For a folder with a gap. It changes when an entry comes or goes. */
  stamp?: Stamp;
  /** For a folder with too many entries: their number, so that the next scan needn't list it again. */
  size?: number;
  /** For a `.git` folder: what tells it from another in its place. `bornMs` is 0 if unknown. */
  identity?: [inode: number, bornMs: number];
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

/** Stores a tree folder by folder, like git, so that only the folders around a change are written again. */
export class TreeStore {
  readonly #packs: Packs;
  #ids = new WeakMap<FolderNode, string>();
  #generation = 0;

  constructor(packs: Packs) {
    this.#packs = packs;
  }

  save(folder: FolderNode): string {
    this.#forgetIfLost();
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
    const stored = this.#read(id);
    if (!stored) return undefined;
    const entries = new Map<string, TreeNode>();
    for (const [name, item] of stored.entries) {
      const entry = typeof item === 'string' ? this.load(item) : item;
      if (!entry) return undefined;
      entries.set(name, entry);
    }
    const folder = { ...stored, entries };
    this.#forgetIfLost();
    this.#ids.set(folder, id);
    return folder;
  }

  /** Adds to `hashes` those of a stored tree's folders and files. */
  collect(id: string, hashes: Set<string>, visited: Set<string>): void {
    if (visited.has(id)) return;
    visited.add(id);
    hashes.add(id);
    for (const [, item] of this.#read(id)?.entries ?? []) {
      if (typeof item === 'string') this.collect(item, hashes, visited);
      else if (item.type === 'leaf' && item.state.kind === 'file') hashes.add(item.state.hash);
    }
  }

  /** Any folder that was saved may be among the contents that the packs have lost. */
  #forgetIfLost(): void {
    if (this.#generation !== this.#packs.generation) this.#ids = new WeakMap();
    this.#generation = this.#packs.generation;
  }

  #read(id: string): Stored | undefined {
    const bytes = this.#packs.get(id);
    return bytes && JSON.parse(Buffer.from(bytes).toString());
  }
}
