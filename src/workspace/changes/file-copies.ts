import type { TargetHost } from '../../core/ports/target.ts';
import { type FileState, type PathState, readPathState } from './file-state.ts';

export const HOLDS_KEY = 'holds a provider key';

export function holdsKey(bytes: Uint8Array, keys: readonly string[]): boolean {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  // Without its last byte, a key in UTF-16 is found in either byte order.
  return keys.some((key) => buffer.includes(key) || buffer.includes(Buffer.from(key, 'utf16le').subarray(0, -1)));
}

/** Copies of files, for the length of one batch or undo. They are blobs, but for those that must not be stored. */
export class FileCopies {
  readonly #host: TargetHost;
  readonly #unstored = new Map<string, Uint8Array>();
  readonly #stored = new Set<string>();

  constructor(host: TargetHost) {
    this.#host = host;
  }

  /** What is at `path`, with a copy kept. */
  async take(path: string): Promise<PathState> {
    const { state, bytes } = readPathState(path);
    return state?.kind === 'file' && bytes ? this.keep(state, bytes) : state;
  }

  /** Gives the state as it may be journaled: with its gap, where the bytes weren't stored. */
  async keep(state: FileState, bytes: Uint8Array): Promise<FileState> {
    if (this.#stored.has(state.hash)) return state;
    if (holdsKey(bytes, this.#host.redactor.keys)) {
      this.#unstored.set(state.hash, bytes);
      return { ...state, gap: HOLDS_KEY };
    }
    await this.#host.blobs.put(bytes);
    this.#stored.add(state.hash);
    return state;
  }

  async bytesOf(state: FileState): Promise<Uint8Array | undefined> {
    return this.#unstored.get(state.hash) ?? (state.gap ? undefined : this.#host.blobs.get(state.hash));
  }
}
