// The scratch folder: where a workspace's commands keep temporary files, which the file tools can then read.

import { existsSync, lstatSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { isWithin, realPathIfExists } from '../system/paths.ts';
import { fingerprint } from '../util/hash.ts';

/**
 * The same for every run in a workspace, so that its files outlast a resume.
 * It is short, as programs put sockets there, whose paths have a limit of about 100 bytes.
 */
export function scratchFolder(root: string): string {
  return join(realPathIfExists(tmpdir()), `belay-${process.getuid?.() ?? 'scratch'}`, fingerprint(root).slice(0, 8));
}

/** Creates the folder. False if that fails, or if it wouldn't be private. */
export function makeScratch(scratch: string): boolean {
  try {
    mkdirSync(dirname(scratch), { recursive: true, mode: 0o700 });
    if (!isOwnFolder(dirname(scratch))) return false;
    mkdirSync(scratch, { recursive: true, mode: 0o700 });
    return true;
  } catch {
    return false;
  }
}

/** Deletes what was last changed before `beforeMs`. What can't be deleted is left to the system's own cleaning. */
export function pruneScratch(root: string, beforeMs: number): void {
  const scratch = scratchFolder(root);
  if (!isOwnFolder(dirname(scratch)) || !isOwnFolder(scratch)) return;
  for (const name of readdirSync(scratch)) {
    const path = join(scratch, name);
    try {
      if (lstatSync(path).mtimeMs <= beforeMs) rmSync(path, { recursive: true });
    } catch {}
  }
}

/** `real` has its links resolved, so a link in the folder gives no access to what it points at. */
export function isInScratch(scratch: string, real: string): boolean {
  return isWithin(scratch, real) && (!existsSync(dirname(scratch)) || isOwnFolder(dirname(scratch)));
}

/** Expands a leading `$TMPDIR`. The `shell` tool calls the folder that, so that it stays the same on every machine. */
export function expandScratch(scratch: string, path: string): string {
  return path.replace(/^\$(TMPDIR|\{TMPDIR\}|env:TMPDIR)(?=$|[\\/])/, () => scratch);
}

/** The variables by which programs find the folder for temporary files. */
export function scratchVariables(scratch: string): NodeJS.ProcessEnv {
  return { TMPDIR: scratch, ...(process.platform === 'win32' && { TEMP: scratch, TMP: scratch }) };
}

/** All users share the system's temporary folder, so another may have taken the name first. */
function isOwnFolder(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats?.isDirectory() === true && stats.uid === (process.getuid?.() ?? stats.uid);
}
