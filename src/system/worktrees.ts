// Where Belay keeps the worktrees of sessions, and which project each of them stands for.

import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { isRecord, tryParseJson } from '../util/json.ts';
import { isWithin } from './paths.ts';

export const worktreesFolder = (home: string): string => join(home, 'worktrees');

/** Holds a folder for each session that was started with `--worktree`. No tool can write there. */
export const mergesFolder = (home: string): string => join(home, 'merges');

export const worktreeRecordFile = (home: string, session: string): string =>
  join(mergesFolder(home), session, 'record.json');

/**
 * The user's own folder for a folder in a session's worktree, and any other folder as it is. Settings, saved rules and
 * memory belong to the project, and so are looked up under this name.
 */
export function projectFolder(home: string, dir: string): string {
  if (!existsSync(home)) return dir;
  const worktrees = worktreesFolder(realpathSync.native(home));
  if (!isWithin(worktrees, dir)) return dir;
  const [session = '', ...inside] = relative(worktrees, dir).split(sep);
  const file = worktreeRecordFile(home, session);
  const record = existsSync(file) && tryParseJson(readFileSync(file, 'utf8'));
  return isRecord(record) && typeof record.top === 'string' ? join(record.top, ...inside) : dir;
}
