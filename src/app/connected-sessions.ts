// Marks the sessions that a live `belay mcp` is serving. It holds no lease between calls, so `prune` would otherwise
// take its session for an ended one.

import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { identifyProcess, isAlive } from '../system/identity.ts';
import { fingerprint } from '../util/hash.ts';
import { listNames, readTextOrEmpty } from '../workspace/changes/file-state.ts';

const folderOf = (home: string): string => join(home, 'connected');

/** Returns the function that removes the mark. */
export function markConnected(home: string, session: string): () => void {
  const path = join(folderOf(home), `${process.pid}-${fingerprint(session)}`);
  mkdirSync(folderOf(home), { recursive: true, mode: 0o700 });
  writeFileSync(path, identifyProcess(process.pid)?.birth ?? '', { mode: 0o600 });
  return () => rmSync(path, { force: true });
}

export function isConnected(home: string, session: string): boolean {
  return listNames(folderOf(home))
    .filter((name) => name.endsWith(`-${fingerprint(session)}`))
    .some((name) => isAlive({ pid: Number.parseInt(name, 10), birth: readTextOrEmpty(join(folderOf(home), name)) }));
}
