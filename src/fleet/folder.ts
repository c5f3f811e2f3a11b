// Checks that a worker has the same workspace as the client, and not a copy at the same path. Belay keeps no state in
// a workspace, so a marker file won't do. The client instead bumps the folder's ctime, which can't be set or copied.
import { randomUUID } from 'node:crypto';
import { mkdir, opendir, rmdir, stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { BelayError, messageOf } from '../core/errors.ts';
import type { RunOwnership } from '../core/events.ts';
import type { FolderStamp } from '../core/ports/inbox.ts';

export async function stampFolder(target: RunOwnership['target']): Promise<FolderStamp | undefined> {
  if (target?.name !== 'workspace') return undefined;
  const probe = join(target.location, `.belay-${randomUUID()}.tmp`);
  try {
    await mkdir(probe);
    await rmdir(probe);
    return await stampOf(target.location);
  } catch (cause) {
    const problem = `Workers are checked for the same folder by a write to ${target.location}, which failed`;
    throw new BelayError('refused', `${problem}: ${messageOf(cause)}. Make it writable, and resume.`, { cause });
  }
}

/**
 * A copy from before the hand-over has an earlier time, even on a cloned disk. A later time is the run's own work, or
 * else a later copy, and the inode tells which.
 */
export async function checkFolder(stamp: FolderStamp | undefined): Promise<void> {
  if (!stamp) return;
  const seen = await stampOf(stamp.path).catch(() => undefined);
  if (seen?.changedAt === stamp.changedAt) return;
  if (seen?.inode === stamp.inode && seen.changedAt > stamp.changedAt) return;
  throw new BelayError(
    'refused',
    `The worker on ${hostname()} ${seen ? 'has another folder at' : "can't open"} ${stamp.path}, where the run was ` +
      'started. File tools need one shared folder at the same path on the client and on every worker.',
  );
}

async function stampOf(path: string): Promise<FolderStamp> {
  // Opening it makes a network file system ask its server, where a bare stat may answer from a cache.
  await (await opendir(path)).close();
  const { ino, ctimeMs } = await stat(path, { bigint: true });
  return { path, inode: String(ino), changedAt: Number(ctimeMs) };
}
