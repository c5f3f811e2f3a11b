// Private, durable files. The calls are synchronous: each takes less time than a trip through the thread pool.

import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { codeOf } from '../core/errors.ts';
import { retryWhileHeldSync } from '../system/held-files.ts';

export const PRIVATE_FILE = 0o600;
export const TEMP_SUFFIX = '.tmp';

const fsync = promisify(fs.fsync);

/** The result of `action`, or undefined if it fails with one of `codes`. */
export function ignoringCodes<T>(codes: readonly string[], action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (codes.includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}

export function ifPresent<T>(action: () => T): T | undefined {
  return ignoringCodes(['ENOENT'], action);
}

export function namesIn(folder: string): string[] {
  return ifPresent(() => fs.readdirSync(folder)) ?? [];
}

export function withFile<T>(path: string, flags: string | number, use: (fd: number) => T): T {
  const fd = fs.openSync(path, flags, PRIVATE_FILE);
  try {
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

/** Makes the names in a folder durable. Windows and some network file systems have no such call, and need none. */
export function syncFolder(folder: string): void {
  if (process.platform !== 'win32')
    ignoringCodes(['EINVAL', 'ENOTSUP', 'EACCES'], () => withFile(folder, 'r', fs.fsyncSync));
}

/** Makes a file and its name durable. Windows syncs only a file that is open for writing. */
export function syncFile(path: string): void {
  ifPresent(() => withFile(path, 'r+', fs.fsyncSync));
  syncFolder(dirname(path));
}

/** The same, while this thread goes on. */
export async function syncFileInBackground(path: string): Promise<void> {
  const fd = ifPresent(() => fs.openSync(path, 'r+'));
  if (fd !== undefined) await fsync(fd).finally(() => fs.closeSync(fd));
  syncFolder(dirname(path));
}

export function makeFolder(folder: string): void {
  if (fs.existsSync(folder)) return;
  const parent = dirname(folder);
  if (parent !== folder) makeFolder(parent);
  ignoringCodes(['EEXIST'], () => fs.mkdirSync(folder, 0o700));
  syncFolder(parent);
}

/** Writes a file atomically, replacing any that is there. */
export function replaceFile(path: string, content: Uint8Array, { durable } = { durable: true }): void {
  publish(path, content, durable, fs.renameSync);
}

/** Creates a file atomically, or returns false if it exists. Of several concurrent callers, exactly one succeeds. */
export function createFile(path: string, content: string, { durable }: { durable: boolean }): boolean {
  const created = ignoringCodes(['EEXIST'], () => {
    publish(path, content, durable, fs.linkSync);
    return true;
  });
  return created ?? false;
}

function publish(
  path: string,
  content: string | Uint8Array,
  durable: boolean,
  moveIntoPlace: (tempFile: string, path: string) => void,
): void {
  const folder = dirname(path);
  const tempFile = join(folder, randomUUID() + TEMP_SUFFIX);
  makeFolder(folder);
  try {
    withFile(tempFile, 'wx', (fd) => {
      fs.writeFileSync(fd, content);
      if (durable) fs.fsyncSync(fd);
    });
    retryWhileHeldSync(() => moveIntoPlace(tempFile, path));
  } finally {
    if (fs.existsSync(tempFile)) ifPresent(() => retryWhileHeldSync(() => fs.unlinkSync(tempFile)));
  }
  if (durable) syncFolder(folder);
}
