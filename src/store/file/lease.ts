// The file store's lease, which lets one process write to a session.

import fs from 'node:fs';
import { dirname, join } from 'node:path';
import type { Entry } from '../../core/events.ts';
import type { BackendLease } from '../backend.ts';
import { createFile, ifPresent, namesIn, PRIVATE_FILE, replaceFile, syncFolder, withFile } from '../disk.ts';
import { checkAppend } from '../entries.ts';
import { leaseLostError } from '../errors.ts';
import { isLive, isRemote, type LeaseHolder, parseHolder } from '../holder.ts';
import { encodeAppend, type JournalRead } from './journal.ts';

// A lease is the file `lease-<fence>`, which only one process can create. It names its holder, its mtime is the
// heartbeat, and it is emptied on release, which works on a full disk too. The next holder deletes it.

interface LeaseFile {
  readonly fence: number;
  isHeld(): boolean;
  heartbeat(): void;
  release(): void;
  remove(): void;
}

interface FoundLease {
  fence: number;
  holder: LeaseHolder | undefined;
  isLive: boolean;
}

export function liveHolderIn(folder: string): LeaseHolder | undefined {
  return leasesIn(folder).findLast((lease) => lease.isLive)?.holder;
}

/** `fenceOutPrevious` runs if the previous holder's lease merely expired, as its process may still write. */
export function takeLeaseFile(
  folder: string,
  holder: LeaseHolder,
  fenceOutPrevious: () => void,
): LeaseFile | undefined {
  for (;;) {
    const before = leasesIn(folder);
    if (before.some((lease) => lease.isLive)) return undefined;
    const fence = (before.at(-1)?.fence ?? 0) + 1;
    // The folder goes missing if the session is being removed.
    const created = ifPresent(() => createLease(folder, fence, holder));
    if (!created) continue;
    try {
      // Old lease files are deleted, so a slow process may have just recreated a number that was already used.
      const others = leasesIn(folder).filter((lease) => lease.fence !== fence);
      if (others.every((lease) => lease.fence < fence && !lease.isLive)) {
        for (const lease of others) fs.rmSync(pathOf(folder, lease.fence), { force: true });
        if (others.some((lease) => lease.holder && isRemote(lease.holder))) fenceOutPrevious();
        return created;
      }
    } catch (error) {
      created.release();
      throw error;
    }
    created.release();
  }
}

function createLease(folder: string, fence: number, holder: LeaseHolder): LeaseFile | undefined {
  const path = pathOf(folder, fence);
  if (!createFile(path, JSON.stringify(holder), { durable: false })) return undefined;
  // Kept open, so that no later file of this name can have its inode.
  const fd = fs.openSync(path, 'r+');
  const { ino } = fs.fstatSync(fd);
  return {
    fence,
    isHeld: () => fs.statSync(path, { throwIfNoEntry: false })?.ino === ino,
    heartbeat: () => fs.futimesSync(fd, new Date(), new Date()),
    release() {
      try {
        fs.ftruncateSync(fd);
      } finally {
        fs.closeSync(fd);
      }
    },
    remove: () => fs.unlinkSync(path),
  };
}

/** Lowest fence first. */
function leasesIn(folder: string): FoundLease[] {
  const fences = namesIn(folder).flatMap((name) =>
    /^lease-\d+$/.test(name) ? Number(name.slice('lease-'.length)) : [],
  );
  return fences
    .sort((a, b) => a - b)
    .map((fence) => {
      const read = (fd: number): FoundLease => {
        const holder = parseHolder(fs.readFileSync(fd, 'utf8'));
        return { fence, holder, isLive: holder !== undefined && isLive(holder, fs.fstatSync(fd).mtimeMs) };
      };
      return ifPresent(() => withFile(pathOf(folder, fence), 'r', read)) ?? { fence, holder: undefined, isLive: false };
    });
}

function pathOf(folder: string, fence: number): string {
  return join(folder, `lease-${fence}`);
}

// Appending to a journal file under its lease.

/** `readEnd` finds where the journal at `path` ends, and throws where it is damaged. */
export function acquireFileLease(
  session: string,
  path: string,
  holder: LeaseHolder,
  readEnd: () => JournalRead,
): BackendLease | undefined {
  const folder = dirname(path);
  // The journal is replaced by a copy, so that any late write of the previous holder goes to an unlinked file.
  const lease = takeLeaseFile(folder, holder, () => ifPresent(() => replaceFile(path, fs.readFileSync(path))));
  if (!lease) return undefined;

  let fd: number | undefined;
  /** Unknown at first, and after a failed write. */
  let end: { seq: number; offset: number } | undefined;
  let isNameDurable = false;

  const checkLease = (): void => {
    if (!lease.isHeld()) throw leaseLostError(session);
  };

  function repairEnd(): { seq: number; offset: number } {
    const { end, tornBytes } = readEnd();
    if (tornBytes > 0) cutAt(end.offset);
    return end;
  }

  /** Through a descriptor of its own, as Windows won't shorten a file that is open for appending. */
  function cutAt(offset: number): void {
    withFile(path, 'r+', (writable) => {
      checkLease();
      fs.ftruncateSync(writable, offset);
    });
  }

  function append(entries: readonly Entry[], sync: boolean): void {
    fd ??= fs.openSync(path, 'a', PRIVATE_FILE);
    checkLease();
    end ??= repairEnd();
    checkAppend(session, entries, end.seq);
    const { seq, offset } = end;
    const bytes = Buffer.from(encodeAppend(entries));
    try {
      fs.writeFileSync(fd, bytes);
      if (sync) flush(fd);
    } catch (error) {
      end = undefined;
      cutAt(offset);
      throw error;
    }
    end = { seq: seq + entries.length, offset: offset + bytes.length };
    // This process may have slept between the first check and the write.
    checkLease();
  }

  function flush(fd: number): void {
    fs.fdatasyncSync(fd);
    if (!isNameDurable) syncFolder(folder);
    isNameDurable = true;
  }

  return {
    fence: lease.fence,
    append,
    heartbeat() {
      if (lease.isHeld()) lease.heartbeat();
    },
    release() {
      if (fd !== undefined) fs.closeSync(fd);
      lease.release();
    },
    erase() {
      checkLease();
      fs.rmSync(path, { force: true });
      lease.remove();
    },
  };
}
