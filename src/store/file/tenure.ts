// Appending to a journal file under its lease.
import fs from 'node:fs';
import { dirname } from 'node:path';
import type { Entry } from '../../core/events.ts';
import type { BackendLease } from '../backend.ts';
import { ifPresent, PRIVATE_FILE, replaceFile, syncFolder, withFile } from '../disk.ts';
import { checkAppend } from '../entries.ts';
import { leaseLostError } from '../errors.ts';
import type { LeaseHolder } from '../holder.ts';
import { encodeAppend, type JournalRead } from './journal.ts';
import { takeLeaseFile } from './lease.ts';

/** `readEnd` finds where the journal at `path` ends, and throws where it is damaged. */
export function acquireFileLease(
  session: string,
  path: string,
  holder: LeaseHolder,
  readEnd: () => JournalRead,
): BackendLease | undefined {
  const folder = dirname(path);
  // A copy takes the journal's place, so whatever the holder before still writes goes to a file with no name.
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
