// What kind of file system a path is on.

import { statfsSync } from 'node:fs';

const OVERLAY_ON_LINUX = 0x794c7630;

/** A container's overlay gives a folder of the image a new time of birth when it is first written to. */
export function keepsBirthTimes(path: string): boolean {
  try {
    return process.platform !== 'linux' || statfsSync(path).type !== OVERLAY_ON_LINUX;
  } catch {
    return true;
  }
}
