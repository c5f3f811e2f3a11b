// The git tool's pull and push.

import * as z from 'zod';
import { parseStored, ToolError } from '../../core/errors.ts';
import type { CallContext, ReadBack, ToolOutput } from '../../core/ports/tool.ts';
import { type GitInput, REMOTE_NAME } from './input.ts';
import { commitAt, gitOutput, type Repository } from './repository.ts';

async function currentBranch(repository: Repository): Promise<string> {
  const ref = await repository.query(['symbolic-ref', '--quiet', 'HEAD']);
  if (!ref?.startsWith('refs/heads/')) throw new ToolError('HEAD is on no branch. Switch to one first.');
  return ref.slice('refs/heads/'.length);
}

const gitConfigValue = (repository: Repository, key: string): Promise<string | undefined> =>
  repository.query(['config', '--get', key]);

/** The remote that was asked for, or else that the first of these settings names. Always one that is configured. */
async function chooseRemote(repository: Repository, asked: string | undefined, keys: string[]): Promise<string> {
  const remotes = (await repository.query(['remote']))?.split('\n').filter((name) => REMOTE_NAME.test(name)) ?? [];
  let remote = asked;
  for (const key of keys) remote ||= await gitConfigValue(repository, key);
  remote ||= remotes.length === 1 ? remotes[0] : 'origin';
  if (remote && remotes.includes(remote)) return remote;
  const others = remotes.length > 0 ? `Give one of: ${remotes.join(', ')}.` : 'The user has to add one first.';
  throw new ToolError(`The repository has no remote named "${remote}". ${others}`);
}

/** Makes ssh fail where it would ask. A user's own ssh command is kept: it finds no terminal to ask on. */
async function batchSsh(repository: Repository): Promise<NodeJS.ProcessEnv> {
  const { env } = repository;
  const isCustom = env.GIT_SSH_COMMAND || env.GIT_SSH || (await gitConfigValue(repository, 'core.sshCommand'));
  return isCustom ? {} : { GIT_SSH_COMMAND: 'ssh -o BatchMode=yes' };
}

const pullIntent = z.lazy(() => z.object({ branch: z.string(), commit: z.string().nullable() }));
type PullIntent = z.infer<typeof pullIntent>;

/** The branch's upstream if that is on this remote, or else the branch of the same name. */
async function sourceRef(repository: Repository, branch: string, remote: string): Promise<string> {
  const isUpstream = (await gitConfigValue(repository, `branch.${branch}.remote`)) === remote;
  const merge = isUpstream ? await gitConfigValue(repository, `branch.${branch}.merge`) : undefined;
  return merge && /^refs\/[^:*\s]+$/.test(merge) ? merge : `refs/heads/${branch}`;
}

/**
 * Fetch and merge are run separately, because settings can make `git pull` rebase, stash, prune or overwrite branches.
 */
export async function pull(repository: Repository, input: GitInput, call: CallContext): Promise<ToolOutput> {
  const branch = await currentBranch(repository);
  const remote = await chooseRemote(repository, input.remote, [`branch.${branch}.remote`]);
  const source = await sourceRef(repository, branch, remote);
  const branchOnly = [
    '--no-tags',
    '--no-prune',
    '--no-recurse-submodules',
    `--refmap=+refs/heads/*:refs/remotes/${remote}/*`,
  ];
  const fetched = await repository.run(['fetch', ...branchOnly, '--', remote, source], {
    env: await batchSsh(repository),
  });
  if (fetched.exitCode !== 0) return gitOutput(fetched);

  const commit = await commitAt(repository, 'FETCH_HEAD');
  await call.note({ branch, commit } satisfies PullIntent);
  const forwardOnly = ['--ff-only', '--no-squash', '--no-autostash', '--no-overwrite-ignore'];
  const merged = await repository.run(['merge', ...forwardOnly, commit ?? 'FETCH_HEAD']);
  if (!merged.output.includes('Not possible to fast-forward')) return gitOutput(merged);
  return {
    status: 'error',
    text: `${branch} has diverged from ${remote}, and pull only fast-forwards. The branch is as it was: it needs a merge or a rebase.`,
  };
}

/** After a crash, finds out whether the pull happened. An unfinished fast-forward is safe to repeat. */
export async function readBackPull(repository: Repository, _input: GitInput, call: CallContext): Promise<ReadBack> {
  const { branch, commit } = parseStored(pullIntent, call.notes.at(-1), 'a pull');
  if (!commit || (await commitAt(repository, `refs/heads/${branch}`)) !== commit) return { happened: false };
  return { happened: true, output: { text: `Pulled: ${branch} is at ${commit.slice(0, 12)}.` } };
}

const pushIntent = z.lazy(() => z.object({ remote: z.string(), branch: z.string(), commit: z.string() }));
type PushIntent = z.infer<typeof pushIntent>;

export async function push(repository: Repository, input: GitInput, call: CallContext): Promise<ToolOutput> {
  const branch = await currentBranch(repository);
  const upstream = `branch.${branch}.remote`;
  const remote = await chooseRemote(repository, input.remote, [
    `branch.${branch}.pushRemote`,
    'remote.pushDefault',
    upstream,
  ]);
  const ref = `refs/heads/${branch}`;
  const commit = await commitAt(repository, ref);
  if (!commit) throw new ToolError(`${branch} has no commits to push.`);
  const track = (await gitConfigValue(repository, upstream)) ? [] : ['--set-upstream'];
  const env = await batchSsh(repository);
  await call.note({ remote, branch, commit } satisfies PushIntent);

  // A refspec with both sides overrides `push.default` and `remote.*.push`, which could force or go elsewhere.
  const branchOnly = ['--no-follow-tags', '--recurse-submodules=no', ...track, '--', remote, `${ref}:${ref}`];
  return gitOutput(await repository.run(['-c', `remote.${remote}.mirror=false`, 'push', ...branchOnly], { env }));
}

/** Whether the branch at `url` holds the commit. Undefined where it can't be reached, or holds commits unknown here. */
async function remoteHasCommit(repository: Repository, url: string, intent: PushIntent): Promise<boolean | undefined> {
  const ref = `refs/heads/${intent.branch}`;
  const listing = await repository.query(['ls-remote', '--', url, ref], await batchSsh(repository));
  if (listing === undefined) return undefined;
  const [tip] =
    listing
      .split('\n')
      .find((line) => line.endsWith(`\t${ref}`))
      ?.split('\t') ?? [];
  if (!tip) return false;
  if (!(await commitAt(repository, tip))) return undefined;
  return (await repository.query(['merge-base', '--is-ancestor', intent.commit, tip])) !== undefined;
}

export async function readBackPush(repository: Repository, _input: GitInput, call: CallContext): Promise<ReadBack> {
  const intent = parseStored(pushIntent, call.notes.at(-1), 'a push');
  const { remote, branch, commit } = intent;
  // A remote may be pushed to at other addresses than it is fetched from.
  const urls = await repository.query(['remote', 'get-url', '--push', '--all', '--', remote]);
  if (!urls) return undefined;
  for (const url of urls.split('\n')) {
    const hasCommit = await remoteHasCommit(repository, url, intent);
    if (!hasCommit) return hasCommit === false ? { happened: false } : undefined;
  }
  const text = `Pushed ${commit.slice(0, 12)} to ${remote}/${branch}. git was cut off, but the remote has the commit.`;
  return { happened: true, output: { text } };
}
