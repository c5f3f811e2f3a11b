// Finds what a Belay left behind that crashed while something ran in its sandbox. Every start looks, and nearly always
// finds nothing, so the code that sweeps is loaded only when there is a record.

import { rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathsIn, textOf } from './disk.ts';

export const recordsIn = (belayHome: string): string => resolve(belayHome, 'sandbox', 'watched');
export const unreportedIn = (belayHome: string): string => resolve(belayHome, 'sandbox', 'unreported');

/** Sweeps for each Belay on this machine that ended while something ran in its sandbox. */
export async function sweepAfterCrashes(belayHome: string): Promise<void> {
  for (const path of pathsIn(recordsIn(belayHome))) (await import('./sweep.ts')).sweepIfCrashed(path, belayHome);
}

/** Returns and deletes the warnings of sweeps after a crash. They wait on disk, since only a run can show them. */
export async function takeCrashNotes(belayHome: string): Promise<string[]> {
  await sweepAfterCrashes(belayHome);
  const notes = textOf(unreportedIn(belayHome)).split('\n').filter(Boolean);
  if (notes.length > 0) rmSync(unreportedIn(belayHome), { force: true });
  return notes;
}
