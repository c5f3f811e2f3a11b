// Blobs as files named by their SHA-256. A file's modification time says when it was last put.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../util/hash.ts';
import { ifPresent, ignoringCodes, namesIn, replaceFile, syncFile, TEMP_SUFFIX } from './disk.ts';

const HASH_CHARS = 64;
const HASH = /^[0-9a-f]{64}$/;
/** No write takes this long, so an older temporary file was left by a crash. */
const TEMP_FILE_MAX_AGE_MS = 3_600_000;
/** Begins the name of a blob that a sweep is about to delete. */
const SET_ASIDE = 'freed-';

export function getBlob(folder: string, hash: string): Uint8Array | undefined {
  if (!HASH.test(hash)) return undefined;
  const bytes = ignoringCodes(['ENOENT', 'EISDIR'], () => fs.readFileSync(join(folder, hash)));
  return bytes && sha256(bytes) === hash ? bytes : undefined;
}

export function putBlob(folder: string, bytes: Uint8Array): string {
  const hash = writeBlob(folder, bytes);
  // One that was there already is synced too, as the process that wrote it may have died first.
  syncFile(join(folder, hash));
  return hash;
}

/** The caller syncs it. If a power cut comes first, its hash shows the damage, and it is written again. */
export function writeBlob(folder: string, bytes: Uint8Array): string {
  const hash = sha256(bytes);
  const path = join(folder, hash);
  if (fs.existsSync(path) && getBlob(folder, hash) && touch(path)) return hash;
  replaceFile(path, bytes, { durable: false });
  // A sweep compares this time with our clock, and the file system's may lag behind that.
  touch(path);
  return hash;
}

/** False if a sweep has just removed the file. */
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

/** Frees those of `hashes` that weren't put since `sinceMs`, and the temporary files that crashes have left. */
export function freeBlobs(folder: string, hashes: Iterable<string>, sinceMs: number): { blobs: number; bytes: number } {
  const freed = { blobs: 0, bytes: 0 };
  for (const hash of hashes) {
    const bytes = ifPresent(() => freeBlob(folder, hash, sinceMs));
    if (bytes === undefined) continue;
    freed.blobs++;
    freed.bytes += bytes;
  }
  for (const name of namesIn(folder).filter((name) => name.endsWith(TEMP_SUFFIX))) {
    const tempFile = join(folder, name);
    const beforeMs = name.startsWith(SET_ASIDE) ? sinceMs : Date.now() - TEMP_FILE_MAX_AGE_MS;
    ifPresent(() => isOlder(tempFile, beforeMs) && fs.unlinkSync(tempFile));
  }
  return freed;
}

/** Renames the file and checks its age again, so that a concurrent `put` either keeps it alive or rewrites it. */
function freeBlob(folder: string, hash: string, sinceMs: number): number | undefined {
  const [path, aside] = [join(folder, hash), join(folder, SET_ASIDE + randomUUID() + TEMP_SUFFIX)];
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
