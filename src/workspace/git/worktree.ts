// Git worktrees that Belay makes and removes. A new one has the original's commit and index, and no files yet.

import { existsSync, realpathSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { BelayError } from '../../core/errors.ts';
import { findProgram } from '../../exec/environment.ts';
import { streamProgram } from '../../exec/run.ts';
import { oneLine } from '../../util/text.ts';
import { worktreesFolder } from '../files/paths.ts';
import type { WorkspaceScope } from '../scope.ts';

type GitScope = Pick<WorkspaceScope, 'executor' | 'env'>;

const TIMEOUT_MS = 120_000;

/** Where the worktree of a session lives, unless the user names a folder. */
export const worktreeFolder = (home: string, session: string): string => join(worktreesFolder(home), session);

/** The top folder of the working tree that holds `folder`. Undefined outside a repository, or without git. */
export async function topOfRepository(scope: GitScope, folder: string): Promise<string | undefined> {
  const top = await git(scope, folder, ['rev-parse', '--show-toplevel']).catch(() => '');
  return top ? realpathSync.native(top.replace(/\n$/, '')) : undefined;
}

/** Its `HEAD` is detached, so that a commit in it moves none of the repository's branches. */
export async function addWorktree(scope: GitScope, top: string, folder: string): Promise<void> {
  await git(scope, top, ['rev-parse', '--verify', 'HEAD']).catch(() => {
    throw new BelayError('usage', `The repository in ${top} has no commit yet, and a worktree needs one.`);
  });
  await mkdir(dirname(folder), { recursive: true, mode: 0o700 });
  // With `--force`, git reuses the path of a worktree whose folder has been deleted.
  await git(scope, top, ['worktree', 'add', '--force', '--detach', '--no-checkout', folder, 'HEAD']);
  const index = await git(scope, top, ['ls-files', '--stage', '-z']);
  await git(scope, folder, ['update-index', '-z', '--index-info'], index);
}

/** Moves the worktree's `HEAD` and index to `commit`, and leaves its files. */
export async function resetWorktree(scope: GitScope, folder: string, commit: string): Promise<void> {
  await git(scope, folder, ['reset', '--quiet', commit, '--']);
}

/** Deletes the folder, whatever it holds, and git's record of it. */
export async function removeWorktree(scope: GitScope, top: string, folder: string): Promise<void> {
  if (existsSync(join(folder, '.git'))) await git(scope, top, ['worktree', 'remove', '--force', folder]);
  await rm(folder, { recursive: true, force: true });
}

async function git({ executor, env }: GitScope, cwd: string, args: string[], stdin?: string): Promise<string> {
  const program = findProgram('git');
  if (!program) throw new BelayError('usage', "git isn't installed, or isn't on the PATH.");
  let [stdout, stderr] = ['', ''];
  const { exitCode } = await streamProgram(program, ['-c', 'core.fsmonitor=false', ...args], {
    executor,
    cwd,
    // GIT_DIR and its like would point git at another repository.
    env: Object.fromEntries(Object.entries(env).filter(([name]) => !/^GIT_(?!CONFIG_|EXEC_PATH)/.test(name))),
    stdin,
    timeoutMs: TIMEOUT_MS,
    signal: new AbortController().signal,
    onStdout: (text) => (stdout += text),
    onStderr: (text) => (stderr += text),
  });
  if (exitCode !== 0) throw new BelayError('refused', `git ${args[0]} failed in ${cwd}: ${oneLine(stderr, 400)}`);
  return stdout;
}
