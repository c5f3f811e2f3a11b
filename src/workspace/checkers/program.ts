import { tmpdir } from 'node:os';
import { findProgram, trustedPath } from '../../exec/environment.ts';
import { runProgram } from '../../exec/run.ts';
import { CheckerUnavailable, type SourceFile } from './language.ts';

const TIMEOUT_MS = 10_000;

/** Feeds `stdin` to a language's own tool, away from the workspace. Throws where it is absent, crashes or hangs. */
export async function runCheckerProgram(
  name: string,
  args: readonly string[],
  stdin: string,
  { executor, env, redactor }: SourceFile,
): Promise<{ passed: boolean; output: string }> {
  const program = findProgram(name);
  if (!program) throw new CheckerUnavailable(`Its checker, ${name}, is not installed.`);
  const { exitCode, output } = await runProgram(program, args, {
    executor,
    cwd: tmpdir(),
    env: {
      ...env,
      PATH: trustedPath(),
      LC_ALL: 'C',
      LANGUAGE: undefined,
      BASH_ENV: undefined,
      SHELLOPTS: undefined,
      GOTOOLCHAIN: 'local',
    },
    redactor,
    stdin,
    timeoutMs: TIMEOUT_MS,
    signal: new AbortController().signal,
  });
  if (exitCode === null || exitCode > 125) throw new CheckerUnavailable(`Its checker, ${name}, crashed or timed out.`);
  return { passed: exitCode === 0, output };
}
