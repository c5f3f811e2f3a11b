import { join } from 'node:path';
import { oneLine } from '../../../core/text.ts';
import type { WorkspaceScope } from '../scope.ts';
import { direntsIn } from './disk.ts';
import { Protection } from './protect.ts';

/** Past this, the search isn't worth a warning. */
const MOST_FOLDERS = 2000;

/** A glob with a slip in it protects nothing, and nothing else would show that. */
export function warnOfUnmatched(scope: WorkspaceScope): void {
  for (const glob of (scope.options.protect ?? []).filter(Boolean)) {
    if (mayMatch(new Protection({ ...scope, options: { protect: [glob] } }))) continue;
    scope.host.warn(
      `No file matches --protect ${oneLine(glob)}. A glob with a slash or no wildcard starts at ${scope.root}.`,
    );
  }
}

function mayMatch(protection: Protection): boolean {
  const folders = [...protection.roots];
  for (const folder of folders) {
    if (folders.length > MOST_FOLDERS) return true;
    for (const entry of direntsIn(folder) ?? []) {
      const path = join(folder, entry.name);
      if (protection.covers(path)) return true;
      if (entry.isDirectory() && protection.mayLieIn(path)) folders.push(path);
    }
  }
  return false;
}
