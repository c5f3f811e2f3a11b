import { devNull } from 'node:os';
import { ToolError } from '../../../core/errors.ts';
import type { ToolOutput } from '../../../core/ports/tool.ts';
import { type GitInput, pathspecs } from './input.ts';
import { commitAt, gitOutput, type Repository } from './repository.ts';

// Reads need no approval, so nothing that a repository's settings name may run, and the index stays as it is.

const INERT_SETTINGS = [
  'core.fsmonitor=',
  `core.hooksPath=${devNull}`,
  'diff.autoRefreshIndex=false',
  'log.showSignature=false',
  'status.relativePaths=true',
  'color.status=false',
];

/** A partial clone would fetch what it lacks, through whatever program its remote names. */
const INERT_ENVIRONMENT = { GIT_OPTIONAL_LOCKS: '0', GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: 'none' };

/** Looking into a submodule would run git there, under the submodule's own settings. */
const NO_SUBMODULES = '--ignore-submodules=dirty';
const PLAIN_DIFF = ['--no-ext-diff', '--no-textconv', '--no-color', '--submodule=short', NO_SUBMODULES];

/** Git has no switch for filters as a whole, so each is turned off by name. */
async function withoutFilters(repository: Repository): Promise<string[]> {
  const keys = (await repository.ask(['config', '--null', '--name-only', '--get-regexp', '^filter\\.'])) ?? '';
  if (/[=\ufffd]/.test(keys)) {
    throw new ToolError("The repository names a filter that can't be turned off. Run git through the shell instead.");
  }
  const filters = new Set(keys.split('\0').map((key) => key.slice(0, key.lastIndexOf('.') + 1)));
  filters.delete('');
  return [...filters].flatMap((filter) =>
    ['clean=', 'smudge=', 'process=', 'required=false'].map((off) => filter + off),
  );
}

async function read(repository: Repository, args: string[], input: GitInput, ifSilent: string): Promise<ToolOutput> {
  const settings = [...INERT_SETTINGS, ...(await withoutFilters(repository))].flatMap((setting) => ['-c', setting]);
  const subject = [...(input.ref ? [input.ref] : []), '--', ...pathspecs(repository.root, input.paths)];
  return gitOutput(await repository.run([...settings, ...args, ...subject], { env: INERT_ENVIRONMENT }), ifSilent);
}

export async function gitStatus(repository: Repository, input: GitInput): Promise<ToolOutput> {
  const args = ['status', '--short', '--branch', '--untracked-files=normal', NO_SUBMODULES];
  const output = await read(repository, args, input, '');
  return output.status || output.text.includes('\n') ? output : { text: `${output.text}\nNo changes.` };
}

export function gitDiff(repository: Repository, input: GitInput): Promise<ToolOutput> {
  const args = ['diff', ...PLAIN_DIFF, '--relative', ...(input.staged ? ['--cached'] : [])];
  return read(repository, args, input, 'No differences. Untracked files show only in status.');
}

export async function gitLog(repository: Repository, input: GitInput): Promise<ToolOutput> {
  if (!input.ref && !(await commitAt(repository, 'HEAD', INERT_ENVIRONMENT))) return { text: 'No commits yet.' };
  // Without paths, empty commits and merges belong to the history too.
  const whole =
    input.paths?.length || (await repository.ask(['rev-parse', '--show-prefix'])) ? [] : ['--full-history', '--sparse'];
  const format = ['--format=%h %ad %an%d%n    %s', '--date=short', `--max-count=${input.limit ?? 20}`];
  return read(repository, ['log', ...PLAIN_DIFF, '--no-follow', ...whole, ...format], input, 'No commits match.');
}
