// Commits a merge's changes in the user's repository, without the uncommitted work that lies beside them.

import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { BelayError } from '../../core/errors.ts';
import { git, gitLine, gitList, runGit } from './run.ts';
import {
  changesBetween,
  commitSides,
  type FileChange,
  type FileVersion,
  indexInfo,
  LINK_MODE,
  mergeCommits,
  reversed,
  type TreeStore,
  treeOfIndex,
} from './trees.ts';

/** A commit that exists, and how to put it on its branch. */
export interface PreparedCommit {
  /** A full name, or `HEAD` where that is detached. */
  ref: string;
  /** Where the ref points before. Missing for a new branch. */
  from?: string;
  to: string;
  /** What the commit changes in the user's index. */
  index: FileChange[];
}

export interface CommitRequest {
  top: string;
  /** A folder for temporary files. */
  scratch: string;
  trees: TreeStore;
  changes: readonly FileChange[];
  message: string;
  /** A new branch to make, in place of moving the current one. */
  branch?: string;
}

/** Throws if no commit can be made. It is quick, and so comes before a check that may take long. */
export async function checkCanCommit(top: string, branch: string | undefined): Promise<void> {
  await git(top, ['var', 'GIT_COMMITTER_IDENT']).catch(() => {
    throw new BelayError('refused', "Git doesn't know who you are. Set user.name and user.email with git config.");
  });
  if (branch === undefined) {
    for (const name of ['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD', 'rebase-merge', 'rebase-apply']) {
      if (!existsSync(resolve(top, await gitLine(top, ['rev-parse', '--git-path', name])))) continue;
      throw new BelayError('refused', `Git is in the middle of a merge or a rebase in ${top}. Finish that first.`);
    }
    return;
  }
  if ((await gitLine(top, ['check-ref-format', '--branch', branch]).catch(() => undefined)) !== branch) {
    throw new BelayError('usage', `"${branch}" can't be the name of a branch.`);
  }
  const names = await gitLine(top, ['for-each-ref', '--format=%(refname:lstrip=2)', 'refs/heads']);
  const taken = names.split('\n').find((name) => `${branch}/`.startsWith(`${name}/`) || name.startsWith(`${branch}/`));
  if (taken) throw new BelayError('refused', `There is already a branch ${taken}. Name another: --branch NAME`);
}

/** Moves no ref. Undefined if the changes leave `HEAD`'s files as they are. */
export async function prepareCommit(request: CommitRequest): Promise<PreparedCommit | undefined> {
  const { top, scratch, message, branch } = request;
  const head = await gitLine(top, ['rev-parse', 'HEAD']);
  const changes = await asCommitted(request, head);
  const treeWith = (start: string, side: 'before' | 'after'): Promise<string> =>
    treeOfIndex(top, scratch, async (env) => {
      const wanted = changes.map((change) => ({
        ...change,
        before: change.before ?? change.after,
        after: change[side],
      }));
      await git(top, ['read-tree', start], { env });
      await git(top, ['update-index', '-z', '--index-info'], { env, stdin: indexInfo(wanted) });
    });
  async function mergedInto(tree: string): Promise<string> {
    const sides = await commitSides(top, await treeWith(tree, 'before'), [tree, await treeWith(tree, 'after')]);
    const merged = await mergeCommits(top, sides);
    if (merged.conflicts.length === 0) return merged.tree;
    throw new BelayError(
      'refused',
      `The work builds on your uncommitted changes to ${merged.conflicts.join(', ')}, so it can't be committed alone. ` +
        `Commit those first, or leave out ${branch ? '--branch' : '--commit'}. Nothing was changed.`,
    );
  }

  const headTree = await gitLine(top, ['rev-parse', `${head}^{tree}`]);
  const tree = await mergedInto(headTree);
  if (tree === headTree) return undefined;
  const signs = (await gitLine(top, ['config', '--type=bool', '--default=false', 'commit.gpgSign'])) === 'true';
  const to = await gitLine(top, ['commit-tree', ...(signs ? ['-S'] : []), '-p', head, tree], { stdin: message });
  if (branch) return { ref: `refs/heads/${branch}`, to, index: [] };

  // The index gets the same changes, so that what the user has staged stays staged, and nothing else is.
  const stdin = await git(top, ['ls-files', '--stage', '-z']);
  const staged = await treeOfIndex(top, scratch, async (env) => {
    await git(top, ['update-index', '-z', '--index-info'], { env, stdin });
  });
  const index = await changesBetween(top, staged, staged === headTree ? tree : await mergedInto(staged));
  return { ref: await currentRef(top), from: head, to, index };
}

/** The changes as git would commit them: with its line endings and filters, and without ignored files. */
async function asCommitted({ top, trees, changes }: CommitRequest, head: string): Promise<FileChange[]> {
  const entries = await gitList(top, ['ls-tree', '-r', '-z', head]);
  const modes = new Map(entries.map((entry) => [entry.slice(entry.indexOf('\t') + 1), entry.slice(0, 6)]));
  const submodules = [...modes].flatMap(([path, mode]) => (mode === '160000' ? path : []));
  const submodule = submodules.find((folder) => changes.some(({ path }) => path.startsWith(`${folder}/`)));
  if (submodule) {
    throw new BelayError('refused', `The work changes the submodule ${submodule}. Merge it, and then commit by hand.`);
  }
  const stdin = changes.map(({ path }) => `./${path}\0`).join('');
  const args = ['check-ignore', '-z', '--stdin', '--no-index'];
  const ignored = new Set(await gitList(top, args, { stdin, alsoAccepts: 1 }));
  async function stored(path: string, version?: FileVersion): Promise<FileVersion | undefined> {
    if (!version) return undefined;
    const filters = version.mode === LINK_MODE ? '--no-filters' : `--path=${path}`;
    const id = await gitLine(top, ['hash-object', '-w', '--stdin', filters], { stdin: await trees.read(version) });
    return { id, mode: version.mode };
  }
  const committed: FileChange[] = [];
  for (const { path, before, after } of changes.filter(({ path }) => modes.has(path) || !ignored.has(`./${path}`))) {
    committed.push({ path, before: await stored(path, before), after: await stored(path, after) });
  }
  return committed;
}

async function currentRef(top: string): Promise<string> {
  return (await gitLine(top, ['symbolic-ref', '--quiet', 'HEAD'], { alsoAccepts: 1 })) || 'HEAD';
}

/**
 * Moves the ref from one commit to another, where undefined means no ref, and updates the index. It can be repeated.
 * Says false, and changes nothing, if the ref has moved on or can't be moved without spoiling a working tree.
 */
export async function moveRef(
  top: string,
  { ref, from, to, index }: Omit<PreparedCommit, 'to'> & { to?: string },
): Promise<boolean> {
  const { stdout } = await runGit(top, ['rev-parse', '--quiet', '--verify', ref], { alsoAccepts: 1 });
  const now = stdout.toString().trim() || undefined;
  if (now !== from && now !== to) return false;
  if (from && to && (await currentRef(top)) !== ref) return false;
  if (!to && (await gitList(top, ['worktree', 'list', '--porcelain', '-z'])).includes(`branch ${ref}`)) return false;
  // The index goes first, since it is the one that another git command may have locked.
  await updateIndex(top, index);
  try {
    if (now !== to) await git(top, ['update-ref', '-m', 'belay merge', ...(to ? [ref, to] : ['-d', ref]), from ?? '']);
  } catch (error) {
    await updateIndex(top, reversed(index));
    throw error;
  }
  return true;
}

async function updateIndex(top: string, changes: readonly FileChange[]): Promise<void> {
  if (changes.length > 0) await git(top, ['update-index', '-z', '--index-info'], { stdin: indexInfo(changes) });
}
