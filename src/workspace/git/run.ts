// Runs git for Belay's own work on worktrees. The output is kept as bytes, since it may be a file's content.

import { execFile } from 'node:child_process';
import { devNull } from 'node:os';
import { BelayError } from '../../core/errors.ts';
import { findProgram, keylessEnvironment, trustedPath } from '../../exec/environment.ts';
import { oneLine } from '../../util/text.ts';

export interface GitOptions {
  stdin?: string | Buffer;
  /** Added to the environment. */
  env?: NodeJS.ProcessEnv;
  /** An exit code that is an answer, and no failure. */
  alsoAccepts?: number;
}

/** GIT_DIR and its like would point git at another repository. */
const UNWANTED_VARIABLE = /^GIT_(?!CONFIG_|EXEC_PATH|AUTHOR_|COMMITTER_)/;

/** A hook may be a script that the agent has changed, and this runs outside the sandbox. */
const NO_HOOKS = ['-c', 'core.fsmonitor=false', '-c', `core.hooksPath=${devNull}`];

export function runGit(
  cwd: string,
  args: readonly string[],
  { stdin, env, alsoAccepts }: GitOptions = {},
): Promise<{ stdout: Buffer; exitCode: number }> {
  const program = findProgram('git');
  if (!program) return Promise.reject(new BelayError('usage', "git isn't installed, or isn't on the PATH."));
  const inherited = Object.fromEntries(
    Object.entries(keylessEnvironment()).filter(([name]) => !UNWANTED_VARIABLE.test(name)),
  );
  const options = { cwd, env: { ...inherited, PATH: trustedPath(), ...env }, maxBuffer: Infinity, windowsHide: true };
  return new Promise((resolve, reject) => {
    const child = execFile(
      program,
      [...NO_HOOKS, ...args],
      { ...options, encoding: 'buffer' },
      (error, stdout, stderr) => {
        if (!error || error.code === alsoAccepts) return resolve({ stdout, exitCode: error ? Number(error.code) : 0 });
        const command = args.find((arg) => /^[a-z][a-z-]+$/.test(arg));
        reject(
          new BelayError('refused', `git ${command} failed in ${cwd}: ${oneLine(`${stderr}` || error.message, 400)}`),
        );
      },
    );
    // Git may exit without reading its input, and its exit code then says why.
    child.stdin?.on('error', () => {}).end(stdin);
  });
}

export async function git(cwd: string, args: readonly string[], options?: GitOptions): Promise<Buffer> {
  return (await runGit(cwd, args, options)).stdout;
}

export async function gitLine(cwd: string, args: readonly string[], options?: GitOptions): Promise<string> {
  return (await git(cwd, args, options)).toString().replace(/\n$/, '');
}

/** For a command with `-z`. */
export async function gitList(cwd: string, args: readonly string[], options?: GitOptions): Promise<string[]> {
  return (await git(cwd, args, options)).toString().split('\0').filter(Boolean);
}
