// The git tool, with its read-only actions and commit.

import { lstatSync } from 'node:fs';
import { devNull } from 'node:os';
import { resolve } from 'node:path';
import * as z from 'zod';
import { parseStored, ToolError } from '../../core/errors.ts';
import type { Assessment, CallContext, ReadBack, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import type { Json } from '../../util/json.ts';
import { matchesWildcard, oneLine } from '../../util/text.ts';
import type { WorkspaceScope } from '../scope.ts';
import { type GitInput, gitInput, pathspecs, validateGitInput } from './input.ts';
import { pull, push, readBackPull, readBackPush } from './remote.ts';
import { commitAt, gitOutput, openRepository, type Repository } from './repository.ts';

// Reads need no approval, so nothing that a repository's settings name may run, and the index stays as it is.

const READ_ONLY_SETTINGS = [
  'core.fsmonitor=',
  `core.hooksPath=${devNull}`,
  'diff.autoRefreshIndex=false',
  'log.showSignature=false',
  'status.relativePaths=true',
  'color.status=false',
];

/** A partial clone would fetch what it lacks, through whatever program its remote names. */
const READ_ONLY_ENVIRONMENT = { GIT_OPTIONAL_LOCKS: '0', GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: 'none' };

/** Looking into a submodule would run git there, under the submodule's own settings. */
const NO_SUBMODULES = '--ignore-submodules=dirty';
const PLAIN_DIFF = ['--no-ext-diff', '--no-textconv', '--no-color', '--submodule=short', NO_SUBMODULES];

/** Git has no switch for filters as a whole, so each is turned off by name. */
async function withoutFilters(repository: Repository): Promise<string[]> {
  const keys = (await repository.query(['config', '--null', '--name-only', '--get-regexp', '^filter\\.'])) ?? '';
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
  const settings = [...READ_ONLY_SETTINGS, ...(await withoutFilters(repository))].flatMap((setting) => ['-c', setting]);
  const subject = [...(input.ref ? [input.ref] : []), '--', ...pathspecs(repository.root, input.paths)];
  return gitOutput(await repository.run([...settings, ...args, ...subject], { env: READ_ONLY_ENVIRONMENT }), ifSilent);
}

async function gitStatus(repository: Repository, input: GitInput): Promise<ToolOutput> {
  const args = ['status', '--short', '--branch', '--untracked-files=normal', NO_SUBMODULES];
  const output = await read(repository, args, input, '');
  return output.status || output.text.includes('\n') ? output : { text: `${output.text}\nNo changes.` };
}

function gitDiff(repository: Repository, input: GitInput): Promise<ToolOutput> {
  const args = ['diff', ...PLAIN_DIFF, '--relative', ...(input.staged ? ['--cached'] : [])];
  return read(repository, args, input, 'No differences. Untracked files show only in status.');
}

async function gitLog(repository: Repository, input: GitInput): Promise<ToolOutput> {
  if (!input.ref && !(await commitAt(repository, 'HEAD', READ_ONLY_ENVIRONMENT))) return { text: 'No commits yet.' };
  // Without paths, empty commits and merges belong to the history too.
  const whole =
    input.paths?.length || (await repository.query(['rev-parse', '--show-prefix']))
      ? []
      : ['--full-history', '--sparse'];
  const format = ['--format=%h %ad %an%d%n    %s', '--date=short', `--max-count=${input.limit ?? 20}`];
  return read(repository, ['log', ...PLAIN_DIFF, '--no-follow', ...whole, ...format], input, 'No commits match.');
}

const LIST_UNTRACKED = ['ls-files', '--others', '--exclude-standard', '-z', '--'];
const INTENT_TO_ADD = ['add', '--intent-to-add', '--ignore-removal', '--'];

/** Where the commit is about to go: the branch, or `HEAD` where there is none, and its commit so far. */
const commitIntent = z.lazy(() => z.object({ ref: z.string(), parent: z.string().nullable() }));
type CommitIntent = z.infer<typeof commitIntent>;

async function requireStaged(repository: Repository): Promise<void> {
  const list = ['diff', '--cached', '--name-only', '--no-renames', '--no-relative'];
  const all = await repository.query(list);
  if (all !== (await repository.query([...list, '--', '.']))) {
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

async function commit(repository: Repository, input: GitInput, call: CallContext): Promise<ToolOutput> {
  const { root } = repository;
  const { paths = [], message = '' } = input;
  if (paths.length === 0) await requireStaged(repository);
  const ref = (await repository.query(['symbolic-ref', '--quiet', 'HEAD'])) ?? 'HEAD';
  const parent = await commitAt(repository, ref);
  await call.note({ ref, parent } satisfies CommitIntent);

  const present = pathspecs(
    root,
    paths.filter((path) => isOnDisk(resolve(root, path))),
  );
  const untracked = present.length > 0 && (await repository.query([...LIST_UNTRACKED, ...present]));
  // New files get only `--intent-to-add`, so that a commit that fails leaves what the user had staged as it was.
  const added = present.length > 0 ? await repository.run([...INTENT_TO_ADD, ...present]) : undefined;
  const only = paths.length > 0 ? ['--only', '--', ...pathspecs(root, paths)] : [];
  const result =
    added && added.exitCode !== 0
      ? added
      : await repository.run(['commit', '--file=-', '--cleanup=whitespace', ...only], { stdin: message });
  // After a failure, take them out of the index again: such entries make `git stash` fail.
  if (untracked && result.exitCode !== 0 && !call.signal.aborted && (await commitAt(repository, ref)) === parent) {
    await repository.run(['update-index', '--force-remove', '-z', '--stdin'], { stdin: untracked });
  }
  return gitOutput(result);
}

const words = (text: string): string => text.trim().replace(/\s+/g, ' ');

async function readBackCommit(repository: Repository, input: GitInput, call: CallContext): Promise<ReadBack> {
  const { ref, parent } = parseStored(commitIntent, call.notes.at(-1), 'a commit');
  if ((await commitAt(repository, ref)) === parent) return { happened: false };
  const since = await repository.query(['rev-list', '--first-parent', parent ? `${parent}..${ref}` : ref, '--']);
  const next = since?.split('\n').at(-1);
  const body = next && (await repository.query(['log', '-1', '--no-show-signature', '--format=%B', next, '--']));
  // Hooks add to a message. If it isn't in there at all, someone else has committed, or rewritten ours.
  if (!next || !body || !words(body).includes(words(input.message ?? ''))) return undefined;
  return {
    happened: true,
    output: { text: `Committed ${next.slice(0, 12)}. git was cut off, but the commit was made.` },
  };
}

type Step<Result> = (repository: Repository, input: GitInput, call: CallContext) => Promise<Result>;

/** An action that changes something journals its intent first. After a crash, `readBack` finds out if it happened. */
const ACTIONS: Record<GitInput['action'], { run: Step<ToolOutput>; readBack?: Step<ReadBack> }> = {
  status: { run: gitStatus },
  diff: { run: gitDiff },
  log: { run: gitLog },
  commit: { run: commit, readBack: readBackCommit },
  pull: { run: pull, readBack: readBackPull },
  push: { run: push, readBack: readBackPush },
};

const DESCRIPTION = `Works with the workspace's git repository. status, diff and log only look. commit records the given \
paths, new files included; pull fast-forwards the current branch; push sends the current branch, and never forces.
Example: {"action":"commit","message":"Fix the parser","paths":["src/parse.ts"]}
The usual mistake is a commit without paths, which takes only what is already staged: give ["."] for every change. \
There are no flags; use the shell for other git commands.`;

function assess({ action, ref, remote, paths = [], message = '' }: GitInput): Assessment {
  const summary = oneLine([action, ref, remote, ...paths].filter(Boolean).join(' '));
  if (!ACTIONS[action].readBack) return { effect: 'read', summary, subjects: [action] };
  const change = { effect: 'once', summary, needsApproval: true, subjects: [action] } as const;
  if (action !== 'commit') return { ...change, needsOutside: true, summary: `${summary} (the current branch)` };
  return { ...change, preview: `${message.trim()}\n\nCommits: ${paths.join(', ') || 'what is staged'}` };
}

async function readBack(scope: WorkspaceScope, input: GitInput, call: CallContext): Promise<ReadBack> {
  if (call.notes.length === 0) return { happened: false };
  try {
    return await ACTIONS[input.action].readBack?.(await openRepository(scope, call), input, call);
  } catch (error) {
    call.signal.throwIfAborted();
    if (error instanceof ToolError) return undefined;
    throw error;
  }
}

export function gitTool(scope: WorkspaceScope): Tool {
  const tool: Tool<GitInput> = {
    name: 'git',
    description: DESCRIPTION,
    ...inputOf(gitInput),
    readOnly: false,
    checkPattern(pattern) {
      const actions = Object.keys(ACTIONS);
      if (actions.some((action) => matchesWildcard(pattern, action))) return undefined;
      return `A pattern for git matches the action alone: ${actions.join(', ')}`;
    },
    assess(input) {
      validateGitInput(scope.root, input);
      return assess(input);
    },
    async run(input, call) {
      const notes: Json[] = [];
      const noting: CallContext = {
        ...call,
        notes,
        note: (value) => call.note(value).then(() => void notes.push(value)),
      };
      const output = await ACTIONS[input.action].run(await openRepository(scope, call), input, noting);
      // A call that was stopped gets no result now, so that a resume checks whether it took effect.
      if (output.status) call.signal.throwIfAborted();
      if (output.status !== 'interrupted') return output;
      // It timed out, but what hung may have been a hook that runs once the work is done.
      const found = await readBack(scope, input, noting);
      if (!found) return output;
      return found.happened ? found.output : { ...output, status: 'error' };
    },
    readBack: (input, call) => readBack(scope, input, call),
  };
  return tool;
}
