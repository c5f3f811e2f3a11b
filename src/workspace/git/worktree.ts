// Git worktrees that Belay makes and removes. A new one has the original's commit and index, and no files yet.

import { constants, existsSync, realpathSync } from 'node:fs';
import { chmod, copyFile, lstat, mkdir, readdir, readlink, rm, symlink } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative } from 'node:path';
import { BelayError, codeOf } from '../../core/errors.ts';
import { isWithin } from '../../system/paths.ts';
import { worktreesFolder } from '../../system/worktrees.ts';
import { git, gitLine, gitList } from './run.ts';

/** Where the worktree of a session lives, unless the user names a folder. */
export const worktreeFolder = (home: string, session: string): string => join(worktreesFolder(home), session);

/** The top folder of the working tree that holds `folder`. Undefined outside a repository, or without git. */
export async function topOfRepository(folder: string): Promise<string | undefined> {
  const top = await gitLine(folder, ['rev-parse', '--show-toplevel']).catch(() => '');
  return top ? realpathSync.native(top) : undefined;
}

/** Its `HEAD` is detached, so that a commit in it moves none of the repository's branches. */
export async function addWorktree(top: string, folder: string): Promise<void> {
  await git(top, ['rev-parse', '--verify', 'HEAD']).catch(() => {
    throw new BelayError('usage', `The repository in ${top} has no commit yet, and a worktree needs one.`);
  });
  await mkdir(dirname(folder), { recursive: true, mode: 0o700 });
  // With `--force`, git reuses the path of a worktree whose folder has been deleted.
  await git(top, ['worktree', 'add', '--force', '--force', '--detach', '--no-checkout', folder, 'HEAD']);
  await git(folder, ['update-index', '-z', '--index-info'], { stdin: await git(top, ['ls-files', '--stage', '-z']) });
}

/** Moves the worktree's `HEAD` and index to `commit`, and leaves its files. */
export async function resetWorktree(folder: string, commit: string): Promise<void> {
  // Not `git reset`, which reads the files, and so runs the filters that their attributes name.
  await git(folder, ['read-tree', commit]);
  await git(folder, ['update-ref', '--no-deref', 'HEAD', commit]);
}

/** Deletes the folder, whatever it holds, and git's record of it. Either may be gone already, as may the repository. */
export async function removeWorktree(top: string, folder: string): Promise<void> {
  await rm(folder, { recursive: true, force: true }).catch(async () => {
    await makeWritable(folder);
    await rm(folder, { recursive: true, force: true });
  });
  await git(top, ['worktree', 'remove', '--force', '--force', folder]).catch(() => {});
}

/** Some tools, such as Go's, leave read-only folders, from which nothing can be deleted. */
async function makeWritable(folder: string): Promise<void> {
  await chmod(folder, 0o700);
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await makeWritable(join(folder, entry.name));
  }
}

/** What git ignores. A folder that is ignored as a whole is one entry, which ends in a slash. */
export async function listIgnored(top: string): Promise<string[]> {
  const entries = await gitList(top, ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory']);
  // Git also names a folder that isn't ignored itself, if all of its files are.
  return entries.filter((entry, at) => !(entry.endsWith('/') && entries[at + 1]?.startsWith(entry)));
}

/** The untracked files that match these patterns, which are written as in `.gitignore`. */
export function listMatching(top: string, patterns: readonly string[]): Promise<string[]> {
  return gitList(top, ['ls-files', '-z', '--others', '--ignored', ...patterns.map((each) => `--exclude=${each}`)]);
}

/** Copies files and links from one working tree to another. Those that have gone in the meantime are skipped. */
export async function copyFiles(from: string, to: string, paths: readonly string[]): Promise<void> {
  for (const folder of new Set(paths.map(dirname))) await mkdir(join(to, folder), { recursive: true });
  async function copy(path: string): Promise<void> {
    const source = join(from, path);
    if (!(await lstat(source)).isSymbolicLink()) return copyFile(source, join(to, path), constants.COPYFILE_FICLONE);
    // An absolute link into the original would let the agent write there.
    const target = await readlink(source);
    const isInside = isAbsolute(target) && isWithin(from, target);
    await symlink(isInside ? join(to, relative(from, target)) : target, join(to, path));
  }
  const queue = paths.values();
  async function work(): Promise<void> {
    for (const path of queue) {
      await copy(path).catch((error) => {
        if (codeOf(error) !== 'ENOENT' || existsSync(join(from, path))) throw error;
      });
    }
  }
  const results = await Promise.allSettled(Array.from({ length: 8 }, work));
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}
