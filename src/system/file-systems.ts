// What kind of file system a path is on.

import { statfsSync } from 'node:fs';

/** Linux's numbers for them. */
const TYPES = {
  ext: 0xef53,
  xfs: 0x58465342,
  btrfs: 0x9123683e,
  f2fs: 0xf2f52010,
  zfs: 0x2fc12fc1,
  tmpfs: 0x01021994,
  overlay: 0x794c7630,
};

function typeOf(path: string): number | undefined {
  try {
    return process.platform === 'linux' ? statfsSync(path).type : undefined;
  } catch {
    return undefined;
  }
}

/** Whether a change is queued for `fs.watch` before the call that made it returns. On macOS or a network it isn't. */
export const reportsChangesAtOnce = (path: string): boolean => Object.values(TYPES).includes(typeOf(path) ?? 0);

/** A container's overlay gives a folder of the image a new time of birth when it is first written to. */
export const keepsBirthTimes = (path: string): boolean => typeOf(path) !== TYPES.overlay;
