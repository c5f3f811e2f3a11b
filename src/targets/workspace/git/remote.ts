import { ToolError } from '../../../core/errors.ts';
import { REMOTE_NAME } from './input.ts';
import type { Repository } from './repository.ts';

export async function currentBranch(repository: Repository): Promise<string> {
  const ref = await repository.ask(['symbolic-ref', '--quiet', 'HEAD']);
  if (!ref?.startsWith('refs/heads/')) throw new ToolError('HEAD is on no branch. Switch to one first.');
  return ref.slice('refs/heads/'.length);
}

export const gitConfigValue = (repository: Repository, key: string): Promise<string | undefined> =>
  repository.ask(['config', '--get', key]);

/** The remote that was asked for, or else that the first of these settings names. Always one that is configured. */
export async function chooseRemote(repository: Repository, asked: string | undefined, keys: string[]): Promise<string> {
  const remotes = (await repository.ask(['remote']))?.split('\n').filter((name) => REMOTE_NAME.test(name)) ?? [];
  let remote = asked;
  for (const key of keys) remote ||= await gitConfigValue(repository, key);
  remote ||= remotes.length === 1 ? remotes[0] : 'origin';
  if (remote && remotes.includes(remote)) return remote;
  const others = remotes.length > 0 ? `Give one of: ${remotes.join(', ')}.` : 'The user has to add one first.';
  throw new ToolError(`The repository has no remote named "${remote}". ${others}`);
}

/** Makes ssh fail where it would ask. A user's own ssh command is kept: it finds no terminal to ask on. */
export async function batchSsh(repository: Repository): Promise<NodeJS.ProcessEnv> {
  const { env } = repository;
  const isCustom = env.GIT_SSH_COMMAND || env.GIT_SSH || (await gitConfigValue(repository, 'core.sshCommand'));
  return isCustom ? {} : { GIT_SSH_COMMAND: 'ssh -o BatchMode=yes' };
}
