// Runs git in the workspace's repository, with no prompts and with output in a fixed form.

import { realpath } from 'node:fs/promises';
import { ToolError } from '../../core/errors.ts';
import type { CallContext, ToolOutput } from '../../core/ports/tool.ts';
import { findProgram } from '../../exec/environment.ts';
import { type ProgramResult, type RunOptions, runProgram, streamProgram } from '../../exec/run.ts';
import { isWithin } from '../../system/paths.ts';
import { oneLine } from '../../util/text.ts';
import { secretFinder } from '../printed-secrets.ts';
import { DEFAULT_SHELL_TIMEOUT_SECONDS, type WorkspaceScope } from '../scope.ts';

/** These would point git at another repository, change what a path means, or give a prompt a place to appear. */
const UNWANTED_VARIABLE =
  /^(?:GIT_(?:DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|NAMESPACE|PREFIX|CONFIG|\w+_PATHSPECS)|(?:WAYLAND_)?DISPLAY|(?:GPG|SSH)_TTY|SSH_ASKPASS)$/;

/** An empty GIT_ASKPASS also overrides `core.askPass`. */
const NO_PROMPTS = {
  GIT_TERMINAL_PROMPT: '0',
  GIT_ASKPASS: '',
  GIT_EDITOR: 'true',
  GCM_INTERACTIVE: 'never',
  SSH_ASKPASS_REQUIRE: 'never',
  LC_ALL: undefined,
  LC_MESSAGES: 'C',
  LANGUAGE: undefined,
};

const PLAIN_OUTPUT = ['--no-pager', '-c', 'color.ui=false', '-c', 'core.quotePath=false'];

export function gitEnvironment(scope: WorkspaceScope): NodeJS.ProcessEnv {
  const inherited = Object.entries(scope.env).filter(([name]) => !UNWANTED_VARIABLE.test(name));
  return { ...Object.fromEntries(inherited), ...NO_PROMPTS };
}

export interface Repository {
  readonly root: string;
  readonly env: NodeJS.ProcessEnv;
  /** Runs git for output that the model reads. */
  run(args: readonly string[], options?: { env?: NodeJS.ProcessEnv; stdin?: string }): Promise<ProgramResult>;
  /** Runs git for output that Belay parses: its whole stdout, or undefined if it exits with an error. */
  query(args: readonly string[], env?: NodeJS.ProcessEnv): Promise<string | undefined>;
}

/** The repository that holds the workspace, as one call sees it. */
export async function openRepository(scope: WorkspaceScope, call: CallContext): Promise<Repository> {
  const git = findProgram('git');
  if (!git) throw new ToolError("git isn't installed, or isn't on the PATH.");
  const runOptions = (env?: NodeJS.ProcessEnv): RunOptions => ({
    executor: scope.executor,
    cwd: scope.root,
    env: { ...gitEnvironment(scope), ...env },
    timeoutMs: (scope.options.shellTimeout ?? DEFAULT_SHELL_TIMEOUT_SECONDS) * 1000,
    signal: call.signal,
    processes: call.processes,
  });

  let stderr = '';
  const repository: Repository = {
    root: scope.root,
    env: scope.env,
    run: (args, { env, ...input } = {}) =>
      runProgram(git, [...PLAIN_OUTPUT, ...args], {
        ...runOptions(env),
        ...input,
        redactor: scope.host.redactor,
        spillPath: call.outputPath,
        onOutput: secretFinder(scope.host.redactor, args.join(' ')),
      }),
    async query(args, env) {
      let stdout = '';
      stderr = '';
      const { ended, exitCode } = await streamProgram(git, [...PLAIN_OUTPUT, ...args], {
        ...runOptions(env),
        onStdout: (text) => (stdout += text),
        onStderr: (text) => (stderr ||= text),
      });
      // Undefined means that git said "no", so a git that didn't finish has to throw.
      if (ended !== 'exited') throw new ToolError(`git ${args[0]} didn't finish (${ended.replace('_', ' ')}).`);
      return exitCode === 0 ? stdout.replace(/\n$/, '') : undefined;
    },
  };

  const top = await repository.query(['rev-parse', '--show-toplevel']);
  if (!top) throw new ToolError(`The workspace isn't a usable git repository: ${oneLine(stderr, 400)}`);
  if (!isWithin(await realpath(top).catch(() => top), scope.root)) {
    throw new ToolError("The repository's working tree (core.worktree) doesn't hold the workspace, so it isn't used.");
  }
  return repository;
}

/** The commit that a full ref name or `HEAD` points at. Null on a branch without commits. */
export async function commitAt(repository: Repository, ref: string, env?: NodeJS.ProcessEnv): Promise<string | null> {
  return (await repository.query(['rev-parse', '--quiet', '--verify', `${ref}^{commit}`], env)) ?? null;
}

/** What git said, for the model. `ifSilent` stands in for the empty output of a success. */
export function gitOutput({ ended, exitCode, output, spilled }: ProgramResult, ifSilent = 'Done.'): ToolOutput {
  const text = output.trimEnd();
  if (exitCode === 0) return { text: text || ifSilent, spilled };
  const ending = {
    exited: `git failed with exit code ${exitCode}.`,
    timed_out: 'git timed out and was ended. Nobody can answer a prompt for a password or passphrase here.',
    aborted: 'git was stopped.',
    unstartable: "git couldn't be started.",
  }[ended];
  return { text: `${text}\n${ending}`.trimStart(), status: ended === 'timed_out' ? 'interrupted' : 'error', spilled };
}
