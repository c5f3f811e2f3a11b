import { randomBytes } from 'node:crypto';
import { appendFileSync, closeSync, existsSync, mkdirSync, openSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { MB } from '../../../core/limits.ts';
import { sha256 } from '../../../util/hash.ts';
import { listNames, readTextOrEmpty, statOf } from '../file-state.ts';

const BUFFER_BYTES = 16 * MB;
const INDEX_LINE = /^([0-9a-f]{64}) (\d+) (\d+)\n/gm;

const newName = (): string => randomBytes(8).toString('hex');

/**
 * Contents by their SHA-256, packed into a few files. Each process appends to a pack of its own, so none needs a lock,
 * and a pack's index only ever names bytes that have been synced.
 */
export class Packs {
  readonly #folder: string;
  readonly #index = new Map<string, { pack: string; offset: number; length: number }>();
  readonly #waiting = new Map<string, Uint8Array>();
  readonly #indexBytesRead = new Map<string, number>();
  #waitingBytes = 0;
  #own = { name: newName(), bytes: 0 };
  /** The bytes that this process has added. */
  addedBytes = 0;

  constructor(folder: string) {
    this.#folder = folder;
    this.#readIndexes();
  }

  /** False once the folder has been pruned. */
  isIntact(): boolean {
    const [first] = this.#index.values();
    return !first || existsSync(join(this.#folder, `${first.pack}.pack`));
  }

  has(hash: string): boolean {
    return this.#index.has(hash) || this.#waiting.has(hash);
  }

  /** Throws if the disk write fails. The content can then still be read, from memory. */
  put(hash: string, bytes: Uint8Array): void {
    if (this.has(hash)) return;
    this.#waiting.set(hash, bytes);
    this.#waitingBytes += bytes.length;
    this.addedBytes += bytes.length;
    if (this.#waitingBytes > BUFFER_BYTES) this.flush();
  }

  /** Undefined where it is missing or damaged. */
  get(hash: string): Uint8Array | undefined {
    if (!this.has(hash)) this.#readIndexes();
    const place = this.#index.get(hash);
    if (!place) return this.#waiting.get(hash);
    try {
      const bytes = readPart(join(this.#folder, `${place.pack}.pack`), place.offset, place.length);
      if (sha256(bytes) === hash) return bytes;
    } catch {
      // The pack was pruned in the meantime.
    }
    this.#index.delete(hash);
    return undefined;
  }

  flush(): void {
    if (this.#waiting.size === 0) return;
    const pack = this.#own.name;
    let offset = this.#own.bytes;
    const places = [...this.#waiting].map(([hash, { length }]) => {
      offset += length;
      return { hash, pack, offset: offset - length, length };
    });
    // After a failed append the pack's length is unknown, so the next goes to a new one.
    this.#own = { name: newName(), bytes: 0 };
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const content = Buffer.concat([...this.#waiting.values()]);
    appendFileSync(join(this.#folder, `${pack}.pack`), content, { mode: 0o600, flush: true });
    const lines = places.map((place) => `${place.hash} ${place.offset} ${place.length}\n`);
    appendFileSync(join(this.#folder, `${pack}.index`), lines.join(''), { mode: 0o600, flush: true });

    this.#own = { name: pack, bytes: offset };
    for (const { hash, ...place } of places) this.#index.set(hash, place);
    this.#waiting.clear();
    this.#waitingBytes = 0;
  }

  #readIndexes(): void {
    for (const name of listNames(this.#folder).filter((file) => file.endsWith('.index'))) {
      const path = join(this.#folder, name);
      const size = statOf(path)?.size ?? 0;
      if (size === (this.#indexBytesRead.get(name) ?? 0)) continue;
      this.#indexBytesRead.set(name, size);
      const pack = name.slice(0, -'.index'.length);
      for (const [, hash = '', offset, length] of readTextOrEmpty(path).matchAll(INDEX_LINE)) {
        this.#index.set(hash, { pack, offset: Number(offset), length: Number(length) });
      }
    }
  }
}

function readPart(path: string, offset: number, length: number): Buffer {
  const file = openSync(path, 'r');
  try {
    const bytes = Buffer.alloc(length);
    readSync(file, bytes, 0, length, offset);
    return bytes;
  } finally {
    closeSync(file);
  }
}
