import { randomBytes } from 'node:crypto';
import type { Stats } from 'node:fs';
import { lstat, mkdir, open, readdir, readFile, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf } from '../core/errors.ts';
import { identifyProcess } from './identity.ts';

const DRAFT_NAME = /^\.belay-(\d+)-[0-9a-f]{12}\.tmp$/;
/** The file may be written but not replaced: its folder is read-only, it is a mount point, or Windows holds it open. */
const IRREPLACEABLE = new Set<string | undefined>(['EACCES', 'EPERM', 'EBUSY', 'EXDEV', 'EROFS']);
/** A kill cuts a write between pages, never inside one. */
const PAGE_BYTES = 4096;
const OVERWRITE_LAG_MS = 5000;

const draftsInUse = new Set<string>();

/**
 * Gives `path` these bytes, all or none, and makes its folders. A file keeps its mode, its owner where that is allowed,
 * and its hard links. A symbolic link at `path` is replaced, not followed.
 *
 * A file with hard links, or one that can't be replaced, is overwritten in place. A crash can tear such a file, and
 * then leaves the whole draft beside it.
 */
export async function writeAtomically(
  path: string,
  bytes: Uint8Array | string,
  options: { mode?: number } = {},
): Promise<void> {
  const folder = dirname(path);
  const found = await lstat(path).catch(() => undefined);
  const old = found?.isFile() ? found : undefined;
  if (!found) await mkdir(folder, { recursive: true });

  const draft = join(folder, `.belay-${process.pid}-${randomBytes(6).toString('hex')}.tmp`);
  draftsInUse.add(draft);
  try {
    const replaced = await replace(path, draft, bytes, old, options.mode);
    if (replaced) await syncFolder(folder);
    else await overwrite(path, Buffer.from(bytes), options.mode);
  } finally {
    await rm(draft, { force: true });
    draftsInUse.delete(draft);
  }
}

/** The drafts in `folder` whose writer was killed. */
export async function abandonedTempFiles(folder: string): Promise<string[]> {
  const names = await readdir(folder).catch(() => []);
  return names.flatMap((name) => {
    const writer = Number(DRAFT_NAME.exec(name)?.[1]);
    if (!writer) return [];
    const draft = join(folder, name);
    const inUse = writer === process.pid ? draftsInUse.has(draft) : identifyProcess(writer) !== undefined;
    return inUse ? [] : [draft];
  });
}

/**
 * The draft's bytes, where `path` bears the signs of a write in place that was killed: it was last changed just after
 * the draft, and begins like it. Anything else may be a person's later work.
 */
export async function unfinishedOverwrite(path: string, draft: string): Promise<Buffer | undefined> {
  const [file, drafted] = await Promise.all([lstat(path).catch(() => undefined), lstat(draft)]);
  if (!file?.isFile() || !drafted.isFile()) return undefined;
  const lagMs = file.mtimeMs - drafted.mtimeMs;
  if (lagMs < 0 || lagMs > OVERWRITE_LAG_MS) return undefined;
  const [found, bytes] = await Promise.all([readFile(path), readFile(draft)]);
  const firstPage = bytes.subarray(0, PAGE_BYTES);
  return firstPage.equals(found.subarray(0, firstPage.length)) ? bytes : undefined;
}

async function replace(
  path: string,
  draft: string,
  bytes: Uint8Array | string,
  old: Stats | undefined,
  mode: number | undefined,
): Promise<boolean> {
  try {
    await writeDraft(draft, bytes, old, mode ?? old?.mode);
    if (old && old.nlink > 1) return false;
    await rename(draft, path);
    return true;
  } catch (error) {
    if (old && IRREPLACEABLE.has(codeOf(error))) return false;
    throw error;
  }
}

async function writeDraft(draft: string, bytes: Uint8Array | string, old?: Stats, mode?: number): Promise<void> {
  const file = await open(draft, 'wx', mode === undefined ? 0o666 : 0o600);
  try {
    await file.writeFile(bytes);
    // Some file systems have no owners or modes. The mode comes last, as a change of owner clears setuid.
    if (old) {
      await file
        .chown(old.uid, old.gid)
        .catch(() => file.chown(-1, old.gid))
        .catch(() => {});
    }
    if (mode !== undefined) await file.chmod(mode & 0o7777).catch(() => {});
    await file.sync();
  } finally {
    await file.close();
  }
}

async function overwrite(path: string, bytes: Buffer, mode?: number): Promise<void> {
  const file = await open(path, 'r+');
  try {
    await file.writeFile(bytes);
    await file.truncate(bytes.length);
    if (mode !== undefined) await file.chmod(mode & 0o7777).catch(() => {});
    await file.sync();
  } finally {
    await file.close();
  }
}

/** Makes a rename outlive a power cut, on the systems that let a folder be synced. */
async function syncFolder(folder: string): Promise<void> {
  const handle = await open(folder, 'r').catch(() => undefined);
  await handle?.sync().catch(() => {});
  await handle?.close();
}
