import type { CallContext, ReadBack, ToolOutput } from '../../../core/ports/tool.ts';
import type { GitInput } from './input.ts';
import { batchSsh, chooseRemote, currentBranch, gitConfigValue } from './remote.ts';
import { commitAt, gitOutput, type Repository } from './repository.ts';

type Intent = { branch: string; commit: string | null };

/** The branch's upstream where it lies on this remote, else its namesake. */
async function sourceRef(repository: Repository, branch: string, remote: string): Promise<string> {
  const isUpstream = (await gitConfigValue(repository, `branch.${branch}.remote`)) === remote;
  const merge = isUpstream ? await gitConfigValue(repository, `branch.${branch}.merge`) : undefined;
  return merge && /^refs\/[^:*\s]+$/.test(merge) ? merge : `refs/heads/${branch}`;
}

/** Fetch and merge are run apart, because settings can make `git pull` rebase, stash, prune or overwrite branches. */
export async function pull(repository: Repository, input: GitInput, call: CallContext): Promise<ToolOutput> {
  const branch = await currentBranch(repository);
  const remote = await chooseRemote(repository, input.remote, [`branch.${branch}.remote`]);
  const source = await sourceRef(repository, branch, remote);
  const alone = [
    '--no-tags',
    '--no-prune',
    '--no-recurse-submodules',
    `--refmap=+refs/heads/*:refs/remotes/${remote}/*`,
  ];
  const fetched = await repository.run(['fetch', ...alone, '--', remote, source], { env: await batchSsh(repository) });
  if (fetched.exitCode !== 0) return gitOutput(fetched);

  const commit = await commitAt(repository, 'FETCH_HEAD');
  await call.note({ branch, commit } satisfies Intent);
  const forwardOnly = ['--ff-only', '--no-squash', '--no-autostash', '--no-overwrite-ignore'];
  const merged = await repository.run(['merge', ...forwardOnly, commit ?? 'FETCH_HEAD']);
  if (!merged.output.includes('Not possible to fast-forward')) return gitOutput(merged);
  return {
    status: 'error',
    text: `${branch} has diverged from ${remote}, and pull only fast-forwards. The branch is as it was: it needs a merge or a rebase.`,
  };
}

/** A fast-forward that didn't get there is safe to try again. */
export async function readBackPull(repository: Repository, _input: GitInput, call: CallContext): Promise<ReadBack> {
  const { branch, commit } = call.notes.at(-1) as Intent;
  if (!commit || (await commitAt(repository, `refs/heads/${branch}`)) !== commit) return { happened: false };
  return { happened: true, output: { text: `Pulled: ${branch} is at ${commit.slice(0, 12)}.` } };
}
