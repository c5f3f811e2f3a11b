// Copies a workspace for a fork, and reverts in the copy what came after the fork's step. The original is only read.

import { constants, existsSync, readdirSync, statSync } from 'node:fs';
import { chmod, copyFile, lstat, mkdir, readdir, readFile, readlink, rm, symlink } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { BelayError, messageOf } from '../core/errors.ts';
import type { Change, CopyRequest, TargetCopy, UndoReport } from '../core/ports/target.ts';
import { isWithin, realPathOf } from '../system/paths.ts';
import { mapStrings, renamer } from '../util/rebase.ts';
import { changesSinceStep, leadingToCopy, unfinishedChanges, warnOfNewerFiles } from './changes/earlier-state.ts';
import type { Transition } from './changes/file-state.ts';
import type { GitChange } from './changes/git-changes.ts';
import { WatchedRepository } from './changes/git-state.ts';
import { createGuards } from './changes/guards.ts';
import { isMadeByTools } from './changes/snapshots/ignore-rules.ts';
import { readGitChanges } from './changes/stored.ts';
import { absolutePath } from './files/paths.ts';
import { addWorktree, removeWorktree, resetWorktree, topOfRepository, worktreeFolder } from './git/worktree.ts';
import type { WorkspaceScope } from './scope.ts';

type Conflicts = UndoReport['conflicts'];

export async function copyWorkspace(scope: WorkspaceScope, request: CopyRequest): Promise<TargetCopy> {
  const { name, dir, step } = request;
  const { root, host } = scope;
  // A `.git` file points at the original's `HEAD` and index, so such a workspace becomes a worktree wherever it goes.
  const isLinked = statSync(join(root, '.git'), { throwIfNoEntry: false })?.isFile() === true;
  const top = dir === undefined || isLinked ? await topOfRepository(root) : undefined;
  if (dir === undefined && !top) {
    throw new BelayError('usage', `${root} is in no git repository, so it has no worktrees. Name a folder with --dir.`);
  }
  const from = top ?? root;
  const to = realPathOf(dir === undefined ? worktreeFolder(host.home, name) : absolutePath(process.cwd(), dir));
  if (dir !== undefined && isWithin(from, to)) {
    throw new BelayError('usage', `Can't fork into "${dir}": it is inside ${from}. Choose a folder outside it.`);
  }
  const existed = checkIsEmpty(to);
  async function discard(): Promise<void> {
    await (top ? removeWorktree(top, to) : rm(to, { recursive: true, force: true }));
    if (existed) await mkdir(to);
  }

  try {
    await (top ? addWorktree(top, to) : mkdir(to, { recursive: true }));
    const skipped = [realPathOf(host.home), to, join(from, '.git', ...(top ? [] : ['worktrees']))];
    const without = [...request.without, ...(await unfinishedChanges(scope, request))];
    const copy: Copy = { from, to, skipped, stepMs: step.atMs, newer: [], relisted: [], environments: [] };
    const uncopied = await copyFolder(copy, from);
    const location = join(to, relative(from, root));
    // A worktree shares its branches with the original, so only its own `HEAD` may go back.
    const ofSharedGit = top ? readGitChanges(without).filter(({ path }) => path === join(top, '.git')) : [];
    const commit = ofSharedGit.length > 0 && (await commitBefore(scope, from, ofSharedGit));
    if (commit) await resetWorktree(to, commit);
    const files = await changesSinceStep(scope, without, request);
    const git = top ? [] : readGitChanges(without).filter(({ path }) => isWithin(from, path));
    const known = new Set(files.map(({ path }) => path));
    // A folder whose change nothing else explains has lost a file.
    const explained = new Set([...known, ...copy.newer, ...copy.relisted, ...skipped].map(dirname));
    const unknown = [...copy.newer, ...copy.relisted.filter((folder) => !explained.has(folder))];
    warnOfNewerFiles(
      scope,
      unknown.filter((path) => !known.has(path)),
    );
    for (const folder of copy.environments) {
      host.warn(
        `${folder} still names the original's Python, so an install there would change the original. Create it anew.`,
      );
    }
    const unreverted = await revertInCopy({ ...scope, root: location, extraRoots: [] }, copy, files, git);
    await warnOfLaterCommit(scope, to, step.atMs);
    const adopt = (change: Change): Change | undefined => adoptGitChange(change, to, top !== undefined);
    return { location, folders: [from, to], adopt, conflicts: [...uncopied, ...unreverted], discard };
  } catch (error) {
    await discard().catch(() => {});
    if (error instanceof BelayError) throw error;
    throw new BelayError('refused', `Can't copy ${from} to ${to}: ${messageOf(error)}.`, { cause: error });
  }
}

/** An undo in the fork may move the repositories that were copied. A worktree's branches are the original's too. */
function adoptGitChange(change: Change, to: string, isWorktree: boolean): Change | undefined {
  if (change.internal !== 'git' || !isWithin(to, change.path)) return undefined;
  if (!isWorktree || change.path !== join(to, '.git')) return change;
  const [git] = readGitChanges([change]);
  if (!git || !Object.keys(git.after).some((key) => key === 'HEAD' || key.startsWith('refs/heads/'))) return undefined;
  const stays = "The commits and checkouts from before the fork stay, since it shares the original's repository.";
  const named: GitChange = { ...git, before: {}, after: {}, head: undefined, stays };
  return named;
}

async function warnOfLaterCommit(scope: WorkspaceScope, top: string, stepMs: number): Promise<void> {
  const seconds = await WatchedRepository.at(scope, top)
    .git(['log', '-1', '--no-show-signature', '--format=%ct'])
    .catch(() => '');
  if (Number(seconds) * 1000 > stepMs)
    scope.host.warn("The fork's HEAD is a commit that was made after that step, and not by the session.");
}

/** The commit that was checked out before these changes, as a name that git can resolve. */
async function commitBefore(scope: WorkspaceScope, top: string, changes: GitChange[]): Promise<string | undefined> {
  const first = (key: string): string | undefined => changes.find(({ before }) => before?.[key])?.before?.[key];
  const head = first('HEAD') ?? (await WatchedRepository.at(scope, top).state())?.HEAD;
  return head && (first(head) ?? head);
}

/** Says whether the folder exists. */
function checkIsEmpty(folder: string): boolean {
  if (!existsSync(folder)) return false;
  if (statSync(folder).isDirectory() && readdirSync(folder).length === 0) return true;
  throw new BelayError('usage', `Can't fork into ${folder}: it isn't an empty folder. Choose another with --dir.`);
}

interface Copy {
  from: string;
  to: string;
  skipped: readonly string[];
  stepMs: number;
  /** Collects the files that were written after the step. */
  newer: string[];
  /** Collects the folders that have gained or lost a name since. */
  relisted: string[];
  /** Collects the copies of Python's virtual environments. */
  environments: string[];
}

/** Returns what couldn't be read. A failure to write, as on a full disk, throws. */
async function copyFolder(copy: Copy, folder: string): Promise<Conflicts> {
  const conflicts: Conflicts = [];
  const moved = (path: string): string => join(copy.to, relative(copy.from, path));
  if ((await lstat(folder)).mtimeMs > copy.stepMs + 1 && !isMadeByTools(relative(copy.from, folder)))
    copy.relisted.push(folder);
  for (const name of await readdir(folder)) {
    if (name === 'pyvenv.cfg') copy.environments.push(moved(folder));
    const path = join(folder, name);
    if (copy.skipped.includes(path)) continue;
    try {
      const stats = await lstat(path);
      if (stats.isDirectory()) {
        await mkdir(moved(path));
        conflicts.push(...(await copyFolder(copy, path)));
        await chmod(moved(path), stats.mode);
      } else if (stats.isSymbolicLink()) {
        // An absolute link into the original would let the fork write there.
        const target = await readlink(path);
        await symlink(isAbsolute(target) && isWithin(copy.from, target) ? moved(target) : target, moved(path));
      } else if (name === '.git' && !(await isCopiedGitLink(copy, path))) {
        conflicts.push({ path: moved(path), reason: "It would point at the original's repository, and is left out." });
      } else if (stats.isFile()) {
        await copyFile(path, moved(path), constants.COPYFILE_FICLONE);
        if (stats.ctimeMs > copy.stepMs + 1 && !isMadeByTools(relative(copy.from, path))) copy.newer.push(path);
      }
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code !== 'EACCES' && code !== 'EPERM' && code !== 'ENOENT') throw error;
      conflicts.push({ path: moved(path), reason: `It could not be copied: ${messageOf(error)}` });
    }
  }
  return conflicts;
}

/** Whether a `.git` file, such as a submodule's, leads to a repository that is copied along with it. */
async function isCopiedGitLink({ from, skipped }: Copy, path: string): Promise<boolean> {
  const gitDir = (await readFile(path, 'utf8')).replace(/^gitdir:/, '').trim();
  const real = resolve(dirname(path), gitDir);
  return !isAbsolute(gitDir) && isWithin(from, real) && !skipped.some((folder) => isWithin(folder, real));
}

async function revertInCopy(
  scope: WorkspaceScope,
  { from, to }: Copy,
  files: readonly Transition[],
  git: readonly GitChange[],
): Promise<Conflicts> {
  const rename = renamer(new Map([[from, to]]));
  const inside = mapStrings(
    files.filter(({ path }) => isWithin(from, path)),
    rename,
  ).map(leadingToCopy);
  // The original keeps every file, so nothing in the copy needs the user's confirmation.
  const { conflicts } = await createGuards(scope).undo([...inside, ...mapStrings(git, rename)], async (paths) => paths);
  const outside = new Set(files.flatMap(({ path }) => (isWithin(from, path) ? [] : path)));
  const reason = 'It lies outside the workspace, so the fork shares it with the original.';
  return [...conflicts, ...[...outside].map((path) => ({ path, reason }))];
}
