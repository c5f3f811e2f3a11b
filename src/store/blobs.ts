// Content by its SHA-256, a file each. A file's time is when it was last put.
import fs from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../util/hash.ts';
import { ifPresent, ignoringCodes, namesIn, replaceFile, syncFolder, TEMP_SUFFIX, tempFileIn } from './disk.ts';

const HASH_CHARS = 64;
const HASH = /^[0-9a-f]{64}$/;
/** No write takes this long, so an older draft was left by a crash. */
const DRAFT_LIFE_MS = 3_600_000;

export function getBlob(folder: string, hash: string): Uint8Array | undefined {
  if (!HASH.test(hash)) return undefined;
  const bytes = ignoringCodes(['ENOENT', 'EISDIR'], () => fs.readFileSync(join(folder, hash)));
  return bytes && sha256(bytes) === hash ? bytes : undefined;
}

export function putBlob(folder: string, bytes: Uint8Array): string {
  const hash = sha256(bytes);
  const path = join(folder, hash);
  if (getBlob(folder, hash) && touch(path)) {
    // Whoever wrote it may have died before its name was durable.
    syncFolder(folder);
  } else {
    replaceFile(path, bytes);
    // The file system's own clock may lag behind the one that a sweep goes by.
    touch(path);
  }
  return hash;
}

/** False where a sweep has just taken the file. */
function touch(path: string): boolean {
  const now = new Date();
  const touched = ifPresent(() => {
    fs.utimesSync(path, now, now);
    return true;
  });
  return touched ?? false;
}

export function listBlobs(folder: string): Set<string> {
  return new Set(namesIn(folder).filter((name) => HASH.test(name)));
}

/** Every hash that `text` may name, even one with no gap between it and other hex digits. */
export function* hashesIn(text: string): Generator<string> {
  for (const [digits] of text.matchAll(/[0-9a-f]+/g)) {
    for (let at = 0; at + HASH_CHARS <= digits.length; at++) yield digits.slice(at, at + HASH_CHARS);
  }
}

/** Frees those of `hashes` that weren't put since `sinceMs`, and the drafts that crashes have left. */
export function freeBlobs(folder: string, hashes: Iterable<string>, sinceMs: number): { blobs: number; bytes: number } {
  const freed = { blobs: 0, bytes: 0 };
  for (const hash of hashes) {
    const bytes = ifPresent(() => freeBlob(folder, hash, sinceMs));
    if (bytes === undefined) continue;
    freed.blobs++;
    freed.bytes += bytes;
  }
  for (const name of namesIn(folder).filter((name) => name.endsWith(TEMP_SUFFIX))) {
    const draft = join(folder, name);
    ifPresent(() => isOlder(draft, Date.now() - DRAFT_LIFE_MS) && fs.unlinkSync(draft));
  }
  return freed;
}

/** The file is set aside and looked at again, so a `put` at the same moment either saves it or writes it anew. */
function freeBlob(folder: string, hash: string, sinceMs: number): number | undefined {
  const [path, aside] = [join(folder, hash), tempFileIn(folder)];
  if (!isOlder(path, sinceMs)) return undefined;
  fs.renameSync(path, aside);
  if (!isOlder(aside, sinceMs)) {
    fs.renameSync(aside, path);
    return undefined;
  }
  const { size } = fs.lstatSync(aside);
  fs.unlinkSync(aside);
  return size;
}

function isOlder(path: string, thanMs: number): boolean {
  return Math.round(fs.lstatSync(path).mtimeMs) < thanMs;
}
