// Tells when a file's times can be relied on to show its next change. File systems round them, so a file that has only
// just changed may change again without getting new ones.

import type { Stats } from 'node:fs';

/** Whether the file system's clock has ticked since the last change. Times in whole seconds suggest a coarse clock. */
export function hasSettled({ ctimeMs, mtimeMs }: Stats): boolean {
  const tickMs = ctimeMs % 1000 === 0 || ctimeMs < mtimeMs ? 2050 : 25;
  const nowMs = Date.now();
  return nowMs - ctimeMs > tickMs && Math.abs(nowMs - mtimeMs) > tickMs;
}
