// Writes a file so that a crash leaves either its old or its new content: first to a temp file, then by a rename.
// Calls that don't wait for the disk are synchronous, as each takes less time than a trip through the thread pool.

import { randomBytes } from 'node:crypto';
import fs, { type Stats } from 'node:fs';
import { type FileHandle, lstat, mkdir, open, readFile, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { codeOf } from '../core/errors.ts';
import { retryWhileHeld } from './held-files.ts';
import { identifyProcess } from './identity.ts';

const TEMP_NAME = /^\.belay-(\d+)-[0-9a-f]{12}\.tmp$/;
/** The file may be written but not replaced: its folder is read-only, it is a mount point, or Windows holds it open. */
const IRREPLACEABLE = new Set<string | undefined>(['EACCES', 'EPERM', 'EBUSY', 'EXDEV', 'EROFS']);
/** A killed write stops between memory pages, so the first page is either all written or not at all. */
const PAGE_BYTES = 4096;
const OVERWRITE_LAG_MS = 5000;

interface WriteOptions {
  mode?: number;
  inPlace?: boolean;
}

const tempFilesInUse = new Set<string>();
const fsync = promisify(fs.fsync);

function orUndefined<Result>(attempt: () => Result): Result | undefined {
  try {
    return attempt();
  } catch {
    return undefined;
  }
}

/**
 * Writes all of `bytes` to `path` or nothing, and makes its folders. A file keeps its mode, its owner where that is
 * allowed, and its hard links. A symbolic link at `path` is replaced, not followed.
 *
 * With `inPlace`, and for a file that has hard links or can't be replaced, it overwrites the file. A crash can leave
 * that half written, but then the complete temp file is still beside it.
 */
export async function writeAtomically(
  path: string,
  bytes: Uint8Array | string,
  options: WriteOptions = {},
): Promise<void> {
  const folder = dirname(path);
  const found = orUndefined(() => fs.lstatSync(path));
  const old = found?.isFile() ? found : undefined;
  if (!found) await mkdir(folder, { recursive: true });

  const tempPath = join(folder, `.belay-${process.pid}-${randomBytes(6).toString('hex')}.tmp`);
  tempFilesInUse.add(tempPath);
  try {
    const replaced = await replace(path, tempPath, bytes, old, options);
    if (replaced) await syncFolder(folder);
    else await overwrite(path, Buffer.from(bytes), options.mode);
  } finally {
    if (fs.existsSync(tempPath)) await retryWhileHeld(() => rm(tempPath, { force: true }));
    tempFilesInUse.delete(tempPath);
  }
}

/** The temp files in `folder` whose writer was killed. */
export function abandonedTempFiles(folder: string): string[] {
  const names = orUndefined(() => fs.readdirSync(folder)) ?? [];
  return names.flatMap((name) => {
    const writer = Number(TEMP_NAME.exec(name)?.[1]);
    if (!writer) return [];
    const tempPath = join(folder, name);
    const inUse = writer === process.pid ? tempFilesInUse.has(tempPath) : identifyProcess(writer) !== undefined;
    return inUse ? [] : [tempPath];
  });
}

/**
 * The temp file's bytes, if `path` looks like an in-place write of them that was killed: it was last changed just after
 * the temp file, and begins with the same bytes. Otherwise undefined, since a person may have changed it since.
 */
export async function unfinishedOverwrite(path: string, tempPath: string): Promise<Buffer | undefined> {
  const [file, temp] = await Promise.all([lstat(path).catch(() => undefined), lstat(tempPath)]);
  if (!file?.isFile() || !temp.isFile()) return undefined;
  const lagMs = file.mtimeMs - temp.mtimeMs;
  if (lagMs < 0 || lagMs > OVERWRITE_LAG_MS) return undefined;
  const [found, bytes] = await Promise.all([readFile(path), readFile(tempPath)]);
  const firstPage = bytes.subarray(0, PAGE_BYTES);
  return firstPage.equals(found.subarray(0, firstPage.length)) ? bytes : undefined;
}

async function replace(
  path: string,
  tempPath: string,
  bytes: Uint8Array | string,
  old: Stats | undefined,
  { mode, inPlace }: WriteOptions,
): Promise<boolean> {
  try {
    await writeTempFile(tempPath, bytes, old, mode ?? old?.mode);
    if (old && (inPlace || old.nlink > 1)) return false;
    await retryWhileHeld(async () => fs.renameSync(tempPath, path));
    return true;
  } catch (error) {
    if (old && IRREPLACEABLE.has(codeOf(error))) return false;
    throw error;
  }
}

async function writeTempFile(tempPath: string, bytes: Uint8Array | string, old?: Stats, mode?: number): Promise<void> {
  const file = fs.openSync(tempPath, 'wx', mode === undefined ? 0o666 : 0o600);
  try {
    fs.writeFileSync(file, bytes);
    // Some file systems have no owners or modes, and a user may be allowed to set only the group. The mode comes last,
    // as a change of owner clears setuid.
    if (old) for (const owner of [-1, old.uid]) orUndefined(() => fs.fchownSync(file, owner, old.gid));
    if (mode !== undefined) orUndefined(() => fs.fchmodSync(file, mode & 0o7777));
    await fsync(file);
  } finally {
    fs.closeSync(file);
  }
}

async function overwrite(path: string, bytes: Buffer, mode?: number): Promise<void> {
  const file = await open(path, 'r+');
  try {
    const old = await file.readFile();
    await writeFromStart(file, bytes).catch(async (error: unknown) => {
      // On a full disk the new content may not fit, but the old one still has its blocks.
      await file.truncate(old.length);
      await writeFromStart(file, old);
      throw error;
    });
    await file.truncate(bytes.length);
    if (mode !== undefined) await file.chmod(mode & 0o7777).catch(() => {});
    await file.sync();
  } finally {
    await file.close();
  }
}

async function writeFromStart(file: FileHandle, bytes: Buffer): Promise<void> {
  for (let at = 0; at < bytes.length; ) at += (await file.write(bytes, at, bytes.length - at, at)).bytesWritten;
}

/** Makes a rename outlive a power cut, on the systems that let a folder be synced. */
async function syncFolder(folder: string): Promise<void> {
  const handle = orUndefined(() => fs.openSync(folder, 'r'));
  if (handle === undefined) return;
  await fsync(handle).catch(() => {});
  fs.closeSync(handle);
}
