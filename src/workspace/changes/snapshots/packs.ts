// Contents by their SHA-256, compressed and packed into a few files.
//
// A pack is a series of blocks. Each has a header, a table of its contents' hashes and lengths, and those contents,
// compressed together. Each process appends to packs of its own, so none needs a lock. A block's checksum is verified
// before anything relies on it, so a torn or damaged block counts as missing.

import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import { MB } from '../../../core/limits.ts';
import { sha256 } from '../../../util/hash.ts';
import { listNames, statOf } from '../file-state.ts';

const BLOCK_BYTES = MB / 2;
const PACK_BYTES = 32 * MB;
const SMALL_PACK_BYTES = 1 * MB;
const BLOCKS_IN_MEMORY = 4;

const HASH_BYTES = 32;
/** The checksum of the table and the data, and the length of each. */
const HEADER_BYTES = HASH_BYTES + 8;
const ROW_BYTES = HASH_BYTES + 4;

const PACK = '.blocks';
/** Format 1 kept contents uncompressed in `NAME.pack`, and their places in `NAME.index`. */
const PLAIN_PACK = '.pack';
const INDEX_LINE = /^([0-9a-f]{64}) (\d+) (\d+)\n/gm;
const indexOf = (path: string): string => `${path.slice(0, -PLAIN_PACK.length)}.index`;

interface Pack {
  path: string;
  /** Changes whenever the file does. */
  version: string;
  bytes: number;
  contents: Content[];
}

interface Block {
  path: string;
  offset: number;
  length: number;
  checksum: string;
  /** Where the compressed data starts. Undefined in format 1, where a block is one uncompressed content. */
  dataAt?: number;
  /** Undefined until it has been read. */
  isSound?: boolean;
}

/** `offset` is within the block's uncompressed data. */
type Content = { hash: string; block: Block; offset: number; length: number };

export class Packs {
  readonly #folder: string;
  readonly #packs = new Map<string, Pack>();
  readonly #index = new Map<string, Content>();
  readonly #waiting = new Map<string, Uint8Array>();
  readonly #unpacked = new Map<Block, Buffer>();
  readonly #unsynced = new Set<string>();
  readonly #written = new Set<string>();
  #waitingBytes = 0;
  #current: Pack | undefined;
  /** Goes up whenever a content may have been lost. */
  generation = 0;

  constructor(folder: string) {
    this.#folder = folder;
  }

  get count(): number {
    return this.#packs.size;
  }

  get bytes(): number {
    return [...this.#packs.values()].reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** Takes in the packs that others have added, changed or deleted. */
  refresh(): void {
    const names = listNames(this.#folder).filter((name) => name.endsWith(PACK) || name.endsWith(PLAIN_PACK));
    const versions = new Map(names.map((name) => join(this.#folder, name)).map((path) => [path, versionOf(path)]));
    const stale = [...this.#packs.values()].filter(({ path, version }) => versions.get(path) !== version);
    for (const pack of stale) this.#forget(pack);
    const unread = [...versions].filter(([path]) => !this.#packs.has(path));
    for (const [path, version] of unread) {
      this.#packs.set(path, { path, version, bytes: statOf(path)?.size ?? 0, contents: readContents(path) });
    }
    if (stale.length + unread.length > 0) this.#reindex();
  }

  /** Whether there is an undamaged copy. */
  has(hash: string): boolean {
    const block = this.#index.get(hash)?.block;
    if (!block) return this.#waiting.has(hash);
    return block.isSound || this.#read(block) !== undefined || this.has(hash);
  }

  /** Throws if the disk write fails. The content can then still be read, from memory. */
  put(hash: string, bytes: Uint8Array): void {
    if (!this.has(hash)) this.#add(hash, bytes);
  }

  /** Undefined where it is missing or damaged. */
  get(hash: string): Uint8Array | undefined {
    const found = this.#find(hash);
    if (found) return found;
    // Another process may have moved it to a new pack.
    this.refresh();
    return this.#find(hash);
  }

  /** Makes all contents outlive a power cut. */
  flush(): void {
    this.#writeBlock();
    for (const path of this.#unsynced) {
      withFile(path, 'r+', fs.fdatasyncSync);
      this.#unsynced.delete(path);
    }
  }

  /**
   * Deletes the packs that are small or mostly unneeded, once their `needed` contents are safe in a new one. A pack of
   * another process stays unless `mayDelete` allows it.
   */
  compact(needed: ReadonlySet<string>, mayDelete: (path: string, isFormat1: boolean) => boolean): void {
    const lengthOf = (contents: Content[]): number => contents.reduce((sum, { length }) => sum + length, 0);
    const wasteful = [...this.#packs.values()]
      .filter(({ path }) => this.#written.has(path) || mayDelete(path, path.endsWith(PLAIN_PACK)))
      .map((pack) => ({
        pack,
        kept: pack.contents.filter((each) => needed.has(each.hash) && this.#index.get(each.hash) === each),
      }))
      .filter(({ pack, kept }) => pack.bytes < SMALL_PACK_BYTES || lengthOf(kept) <= lengthOf(pack.contents) / 2)
      // Those with nothing to keep go first, as that takes no room on the disk.
      .sort((a, b) => a.kept.length - b.kept.length);
    this.#current = undefined;
    try {
      for (const { pack, kept } of wasteful) {
        for (const { hash } of kept) {
          const bytes = this.#find(hash);
          if (bytes) this.#add(hash, bytes);
        }
        if (kept.length > 0) this.flush();
        fs.rmSync(pack.path, { force: true });
        if (pack.path.endsWith(PLAIN_PACK)) fs.rmSync(indexOf(pack.path), { force: true });
        this.#forget(pack);
      }
    } finally {
      this.#reindex();
    }
  }

  #add(hash: string, bytes: Uint8Array): void {
    this.#waiting.set(hash, bytes);
    this.#waitingBytes += bytes.length;
    if (this.#waitingBytes >= BLOCK_BYTES) this.#writeBlock();
  }

  #writeBlock(): void {
    if (this.#waiting.size === 0) return;
    const encoded = encodeBlock(this.#waiting);
    const pack = this.#current ?? this.#newPack();
    // After a failed append the pack ends in a torn block, so the next goes to a new one.
    this.#current = undefined;
    fs.appendFileSync(pack.path, encoded, { mode: 0o600 });
    const { block, contents } = parseBlock(pack.path, pack.bytes, encoded);
    block.isSound = true;
    for (const content of contents) {
      pack.contents.push(content);
      this.#index.set(content.hash, content);
    }
    pack.bytes += encoded.length;
    // If the file was deleted or cut meanwhile, the old version stays, so that `refresh` reads it again.
    if (statOf(pack.path)?.size === pack.bytes) pack.version = versionOf(pack.path);
    this.#unsynced.add(pack.path);
    if (pack.bytes < PACK_BYTES) this.#current = pack;
    this.#waiting.clear();
    this.#waitingBytes = 0;
  }

  #newPack(): Pack {
    fs.mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const path = join(this.#folder, randomBytes(8).toString('hex') + PACK);
    const pack = { path, version: '', bytes: 0, contents: [] };
    this.#packs.set(path, pack);
    this.#written.add(path);
    return pack;
  }

  #forget(pack: Pack): void {
    this.#packs.delete(pack.path);
    this.#unsynced.delete(pack.path);
    if (pack === this.#current) this.#current = undefined;
  }

  #reindex(): void {
    this.generation++;
    this.#index.clear();
    for (const { contents } of this.#packs.values()) {
      for (const content of contents) if (content.block.isSound !== false) this.#index.set(content.hash, content);
    }
  }

  #find(hash: string): Uint8Array | undefined {
    const content = this.#index.get(hash);
    if (!content) return this.#waiting.get(hash);
    const { block, offset, length } = content;
    let data = this.#unpacked.get(block);
    if (!data) {
      const stored = this.#read(block);
      if (!stored) return this.#find(hash);
      data = block.dataAt === undefined ? stored : brotliDecompressSync(stored.subarray(block.dataAt));
      for (const oldest of [...this.#unpacked.keys()].slice(0, 1 - BLOCKS_IN_MEMORY)) this.#unpacked.delete(oldest);
      if (data.length <= 2 * BLOCK_BYTES) this.#unpacked.set(block, data);
    }
    return data.subarray(offset, offset + length);
  }

  /** Undefined for a block that is gone or damaged, whose contents then leave the index. */
  #read(block: Block): Buffer | undefined {
    let stored: Buffer | undefined;
    try {
      stored = withFile(block.path, 'r', (file) => readPart(file, block.offset, block.length));
    } catch {
      // The pack was deleted in the meantime.
    }
    block.isSound = stored !== undefined && sha256(stored) === block.checksum;
    if (block.isSound) return stored;
    this.generation++;
    // Other packs are searched for a second copy only of what was lost, as a cut pack may have many such blocks.
    const lost = new Set<string>();
    for (const { hash, block: its } of this.#packs.get(block.path)?.contents ?? []) {
      if (its === block && this.#index.get(hash)?.block === block) lost.add(hash);
    }
    for (const hash of lost) this.#index.delete(hash);
    for (const { contents } of this.#packs.values()) {
      for (const each of contents)
        if (each.block.isSound !== false && lost.has(each.hash)) this.#index.set(each.hash, each);
    }
    return undefined;
  }
}

function encodeBlock(contents: ReadonlyMap<string, Uint8Array>): Buffer {
  const table = Buffer.alloc(contents.size * ROW_BYTES);
  let at = 0;
  for (const [hash, { length }] of contents) {
    table.write(hash, at, 'hex');
    at = table.writeUInt32BE(length, at + HASH_BYTES);
  }
  // With the default window, setting up takes longer than compressing a small block.
  const params = { [constants.BROTLI_PARAM_QUALITY]: 1, [constants.BROTLI_PARAM_LGWIN]: 18 };
  const data = brotliCompressSync(Buffer.concat([...contents.values()]), { params, chunkSize: 64 * 1024 });
  const block = Buffer.concat([Buffer.alloc(HEADER_BYTES), table, data]);
  block.write(sha256(block.subarray(HEADER_BYTES)), 'hex');
  block.writeUInt32BE(table.length, HASH_BYTES);
  block.writeUInt32BE(data.length, HASH_BYTES + 4);
  return block;
}

/** `head` holds at least the header and the table of the block that starts at `start`. */
function parseBlock(path: string, start: number, head: Buffer): { block: Block; contents: Content[] } {
  const dataAt = head.readUInt32BE(HASH_BYTES);
  const length = dataAt + head.readUInt32BE(HASH_BYTES + 4);
  const block = { path, offset: start + HEADER_BYTES, length, dataAt, checksum: head.toString('hex', 0, HASH_BYTES) };
  const contents: Content[] = [];
  for (let at = HEADER_BYTES, offset = 0; at < HEADER_BYTES + dataAt; at += ROW_BYTES) {
    const length = head.readUInt32BE(at + HASH_BYTES);
    contents.push({ hash: head.toString('hex', at, at + HASH_BYTES), block, offset, length });
    offset += length;
  }
  return { block, contents };
}

/** What a pack says that it holds, up to the first block that is torn. */
function readContents(path: string): Content[] {
  try {
    return path.endsWith(PLAIN_PACK) ? readPlainContents(path) : withFile(path, 'r', (file) => readTables(path, file));
  } catch {
    return [];
  }
}

function readTables(path: string, file: number): Content[] {
  const { size } = fs.fstatSync(file);
  const tables: Content[][] = [];
  for (let start = 0; start + HEADER_BYTES <= size; ) {
    const header = readPart(file, start, HEADER_BYTES);
    const tableBytes = header.readUInt32BE(HASH_BYTES);
    const end = start + HEADER_BYTES + tableBytes + header.readUInt32BE(HASH_BYTES + 4);
    if (tableBytes === 0 || tableBytes % ROW_BYTES !== 0 || end > size) break;
    tables.push(parseBlock(path, start, readPart(file, start, HEADER_BYTES + tableBytes)).contents);
    start = end;
  }
  return tables.flat();
}

function readPlainContents(path: string): Content[] {
  return [...fs.readFileSync(indexOf(path), 'latin1').matchAll(INDEX_LINE)].map(([, hash = '', offset, bytes]) => {
    const length = Number(bytes);
    return { hash, block: { path, offset: Number(offset), length, checksum: hash }, offset: 0, length };
  });
}

function versionOf(path: string): string {
  const stats = statOf(path);
  return `${stats?.size} ${stats?.ctimeMs} ${stats?.ino}`;
}

function withFile<Result>(path: string, flags: string, use: (file: number) => Result): Result {
  const file = fs.openSync(path, flags);
  try {
    return use(file);
  } finally {
    fs.closeSync(file);
  }
}

function readPart(file: number, offset: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  fs.readSync(file, bytes, 0, length, offset);
  return bytes;
}
