// Checks a file's syntax with a command that the user configured.

import { randomUUID } from 'node:crypto';
import { mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join, relative } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { codeOf } from '../../core/errors.ts';
import type { CommandResult } from '../../core/ports/process.ts';
import { runShell, SHELL_NAME } from '../../exec/shell.ts';
import { oneLine } from '../../util/text.ts';
import type { CheckedFile, CheckOptions, SyntaxVerdict } from './language.ts';

const TIMEOUT_MS = 30_000;
const MAX_ERRORS = 20;

/** The path travels in the environment, so the shell never reads a file's name as code, however `{}` is quoted. */
const VARIABLE = 'BELAY_CHECKED_FILE';
const REFERENCE = SHELL_NAME === 'bash' ? `"$${VARIABLE}"` : `"$env:${VARIABLE}"`;
const PATH_PLACEHOLDER = /'\{\}'|"\{\}"|\{\}/g;

/** How launchers say that the checker itself is missing, where they exit with a plain 1 or 2. */
const NOT_INSTALLED =
  /CommandNotFoundException|is not recognized as a name of|: command not found|: No module named|can't open file|Cannot find module|^npm (?:error|ERR!)|^bash: -c: /m;

function commandLine(command: string): string {
  return command.includes('{}')
    ? command.replace(PATH_PLACEHOLDER, () => REFERENCE)
    : `${command.trimEnd()} ${REFERENCE}`;
}

/** A line of output that names the file and a line number is one error. Failing that, the whole output is. */
function errorsIn(output: string, name: string, exitCode: number): { line?: number; message: string }[] {
  const located = output.split('\n').flatMap((text) => {
    const at = text.lastIndexOf(name);
    const [, line, message] =
      /^"?(?::|\(|[:,] line )(\d+)(?:[:,]\d+)?\)?[:\s-]+(\S.*)/.exec(text.slice(at + name.length)) ?? [];
    return at >= 0 && message ? [{ line: Number(line), message: oneLine(message, 160) }] : [];
  });
  if (located.length > 0) return located.slice(0, MAX_ERRORS);
  const line = /(?:\bline |\.\w+:)(\d+)/i.exec(output)?.[1];
  const message = oneLine(output, 300) || `The checker exited with ${exitCode}.`;
  return [line ? { line: Number(line), message } : { message }];
}

function verdictOf({ exitCode, output }: CommandResult, copy: string, file: CheckedFile, cwd: string): SyntaxVerdict {
  if (exitCode === 0) return { verdict: 'fine' };
  // From 124 up a code is that of `timeout`, of a shell that couldn't run the program, or of a signal.
  const unchecked = `Its checker failed to run: ${oneLine(output, 200) || 'it was killed, or timed out.'}`;
  if (exitCode === null || exitCode >= 124) return { verdict: 'unknown', unchecked };
  const name = basename(copy);
  if (NOT_INSTALLED.test(output) && !output.includes(name)) return { verdict: 'unknown', unchecked };
  // The copy's folder differs each time, and would make an old error look new.
  const text = [relative(cwd, copy), copy].reduce(
    (rest, path) => rest.replaceAll(path, () => file.relativePath),
    stripVTControlCharacters(output),
  );
  return { verdict: 'broken', errors: errorsIn(text, name, exitCode) };
}

/** Runs a user's command on a copy of the same name, since the bytes may be those that the file used to hold. */
export async function checkWithCommand(
  command: string,
  file: CheckedFile,
  options: CheckOptions,
): Promise<SyntaxVerdict> {
  const { cwd, env, redactor } = options;
  // Without a command, the copy itself would be run.
  if (!command.trim()) return { verdict: 'unknown' };
  let folder: string | undefined;
  try {
    folder = await mkdtemp(join(await realpath(tmpdir()), 'belay-check-'));
    const copy = join(folder, basename(file.path));
    await writeFile(copy, file.bytes);
    const executor = (await options.sandboxFor?.(command, copy)) ?? options.executor;
    const result = await runShell(
      {
        line: commandLine(command),
        timeoutMs: TIMEOUT_MS,
        signal: new AbortController().signal,
        processes: { marker: randomUUID(), started: async () => {} },
      },
      { executor, cwd, env: { ...env, [VARIABLE]: copy }, redactor },
    );
    return verdictOf(result, copy, file, cwd);
  } catch (error) {
    if (codeOf(error))
      return { verdict: 'unknown', unchecked: 'There was no room for the copy that its checker reads.' };
    throw error;
  } finally {
    if (folder) await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
