// Homes that last as long as the process, so that a test never meets the sessions and keys of an earlier test run.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const homes: string[] = [];

export function temporaryHome(): string {
  if (homes.length === 0) process.once('exit', removeHomes);
  const home = mkdtempSync(join(tmpdir(), 'belay-testing-'));
  homes.push(home);
  return home;
}

function removeHomes(): void {
  try {
    for (const home of homes) rmSync(home, { recursive: true, force: true });
  } catch {
    // Windows keeps a file that is still open. That is no reason to fail tests that have passed.
  }
}
