// Notes which spans have been delivered, so that a resume after a crash sends only the others. Failures are ignored:
// without a receipt, a span is merely sent again under the same id.

import { appendFileSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';

export function addReceipt(path: string, spanId: string): void {
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    appendFileSync(path, `${spanId}\n`, { mode: 0o600 });
  } catch {}
}

export function readReceipts(path: string): Set<string> {
  try {
    return new Set(readFileSync(path, 'utf8').split('\n'));
  } catch {
    return new Set();
  }
}
