import { tmpdir } from 'node:os';
import { runProgram } from '../../../system/shell.ts';
import { findProgram } from '../../../system/shell-environment.ts';
import type { Source } from './language.ts';

const TIMEOUT_MS = 10_000;

/** Feeds `stdin` to a language's own tool, away from the workspace. Undefined where it is absent, crashes or hangs. */
export async function askProgram(
  name: string,
  args: readonly string[],
  stdin: string,
  { env, redactor }: Source,
): Promise<{ passed: boolean; output: string } | undefined> {
  const program = findProgram(name);
  if (!program) return undefined;
  const { exitCode, output } = await runProgram(program, args, {
    cwd: tmpdir(),
    env: { ...env, LC_ALL: 'C', LANGUAGE: undefined, BASH_ENV: undefined, SHELLOPTS: undefined, GOTOOLCHAIN: 'local' },
    redactor,
    stdin,
    timeoutMs: TIMEOUT_MS,
    signal: new AbortController().signal,
  });
  return exitCode === null || exitCode > 125 ? undefined : { passed: exitCode === 0, output };
}
