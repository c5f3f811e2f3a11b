import { ToolError } from '../../../core/errors.ts';
import type { CallContext, ReadBack, ToolOutput } from '../../../core/ports/tool.ts';
import type { GitInput } from './input.ts';
import { batchSsh, chooseRemote, currentBranch, gitConfigValue } from './remote.ts';
import { commitAt, gitOutput, type Repository } from './repository.ts';

type Intent = { remote: string; branch: string; commit: string };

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
  await call.note({ remote, branch, commit } satisfies Intent);

  // A refspec with both sides overrides `push.default` and `remote.*.push`, which could force or go elsewhere.
  const alone = ['--no-follow-tags', '--recurse-submodules=no', ...track, '--', remote, `${ref}:${ref}`];
  return gitOutput(await repository.run(['-c', `remote.${remote}.mirror=false`, 'push', ...alone], { env }));
}

/** Whether the branch at `url` holds the commit. Undefined where it can't be reached, or holds commits unknown here. */
async function hasArrived(repository: Repository, url: string, intent: Intent): Promise<boolean | undefined> {
  const ref = `refs/heads/${intent.branch}`;
  const listing = await repository.ask(['ls-remote', '--', url, ref], await batchSsh(repository));
  if (listing === undefined) return undefined;
  const [tip] =
    listing
      .split('\n')
      .find((line) => line.endsWith(`\t${ref}`))
      ?.split('\t') ?? [];
  if (!tip) return false;
  if (!(await commitAt(repository, tip))) return undefined;
  return (await repository.ask(['merge-base', '--is-ancestor', intent.commit, tip])) !== undefined;
}

export async function readBackPush(repository: Repository, _input: GitInput, call: CallContext): Promise<ReadBack> {
  const intent = call.notes.at(-1) as Intent;
  const { remote, branch, commit } = intent;
  // A remote may be pushed to at other addresses than it is fetched from.
  const urls = await repository.ask(['remote', 'get-url', '--push', '--all', '--', remote]);
  if (!urls) return undefined;
  for (const url of urls.split('\n')) {
    const arrived = await hasArrived(repository, url, intent);
    if (!arrived) return arrived === false ? { happened: false } : undefined;
  }
  const text = `Pushed ${commit.slice(0, 12)} to ${remote}/${branch}. git was cut off, but the remote has the commit.`;
  return { happened: true, output: { text } };
}
