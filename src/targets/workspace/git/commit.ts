import { lstatSync } from 'node:fs';
import { resolve } from 'node:path';
import { ToolError } from '../../../core/errors.ts';
import type { CallContext, ReadBack, ToolOutput } from '../../../core/ports/tool.ts';
import { type GitInput, pathspecs } from './input.ts';
import { commitAt, gitOutput, type Repository } from './repository.ts';

const LIST_UNTRACKED = ['ls-files', '--others', '--exclude-standard', '-z', '--'];
const ANNOUNCE = ['add', '--intent-to-add', '--ignore-removal', '--'];

/** Where the commit is about to go: the branch, or `HEAD` where there is none, and its commit so far. */
type Intent = { ref: string; parent: string | null };

async function requireStaged(repository: Repository): Promise<void> {
  const list = ['diff', '--cached', '--name-only', '--no-renames', '--no-relative'];
  const all = await repository.ask(list);
  if (all !== (await repository.ask([...list, '--', '.']))) {
    throw new ToolError('Changes outside the workspace are staged too. Give paths, to commit only those.');
  }
  // A merge may be concluded with nothing staged.
  if (!all && !(await commitAt(repository, 'MERGE_HEAD'))) {
    throw new ToolError('Nothing is staged. Give the paths to commit, or ["."] for every change in the workspace.');
  }
}

function isOnDisk(path: string): boolean {
  try {
    return Boolean(lstatSync(path));
  } catch {
    return false;
  }
}

export async function commit(repository: Repository, input: GitInput, call: CallContext): Promise<ToolOutput> {
  const { root } = repository;
  const { paths = [], message = '' } = input;
  if (paths.length === 0) await requireStaged(repository);
  const ref = (await repository.ask(['symbolic-ref', '--quiet', 'HEAD'])) ?? 'HEAD';
  const parent = await commitAt(repository, ref);
  await call.note({ ref, parent } satisfies Intent);

  const present = pathspecs(
    root,
    paths.filter((path) => isOnDisk(resolve(root, path))),
  );
  const untracked = present.length > 0 && (await repository.ask([...LIST_UNTRACKED, ...present]));
  // New files are only announced, so that a commit that fails leaves what the user had staged as it was.
  const added = present.length > 0 ? await repository.run([...ANNOUNCE, ...present]) : undefined;
  const only = paths.length > 0 ? ['--only', '--', ...pathspecs(root, paths)] : [];
  const result =
    added && added.exitCode !== 0
      ? added
      : await repository.run(['commit', '--file=-', '--cleanup=whitespace', ...only], { stdin: message });
  // An announcement that stays is in the way of `git stash`.
  if (untracked && result.exitCode !== 0 && !call.signal.aborted && (await commitAt(repository, ref)) === parent) {
    await repository.run(['update-index', '--force-remove', '-z', '--stdin'], { stdin: untracked });
  }
  return gitOutput(result);
}

const words = (text: string): string => text.trim().replace(/\s+/g, ' ');

export async function readBackCommit(repository: Repository, input: GitInput, call: CallContext): Promise<ReadBack> {
  const { ref, parent } = call.notes.at(-1) as Intent;
  if ((await commitAt(repository, ref)) === parent) return { happened: false };
  const since = await repository.ask(['rev-list', '--first-parent', parent ? `${parent}..${ref}` : ref, '--']);
  const next = since?.split('\n').at(-1);
  const body = next && (await repository.ask(['log', '-1', '--no-show-signature', '--format=%B', next, '--']));
  // Hooks add to a message. If it isn't in there at all, someone else has committed, or rewritten ours.
  if (!next || !body || !words(body).includes(words(input.message ?? ''))) return undefined;
  return {
    happened: true,
    output: { text: `Committed ${next.slice(0, 12)}. git was cut off, but the commit was made.` },
  };
}
