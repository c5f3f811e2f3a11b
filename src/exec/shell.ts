// Runs a command line in the platform's shell: bash, or PowerShell on Windows.

import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Command, Executor } from '../core/ports/process.ts';
import { findProgram } from './environment.ts';
import { describePowerShell, POWERSHELL_FLAGS, powerShellProgram, powerShellScripts } from './powershell.ts';
import { newCommandMark, numericMark } from './processes.ts';
import { type OutputOptions, type Placement, type ProgramResult, type RunOptions, runProgram } from './run.ts';

export const SHELL_NAME = process.platform === 'win32' ? 'PowerShell' : 'bash';

/** The shell, as the model is told of it. */
export const describeShell = (): string => (SHELL_NAME === 'bash' ? SHELL_NAME : describePowerShell());

/** Linux takes 128 KB in one argument. A longer command goes in a file. */
const MAX_ARGUMENT_BYTES = 64 * 1024;

/**
 * Wraps every bash command. `$1` is the numeric mark, stored as a resource limit that all descendants inherit; the other
 * arguments are for the inner bash. Both output streams go through one real pipe, relayed by `cat`, for two reasons:
 * Node's own pipes are sockets, on which `> /dev/stderr` fails; and once Belay stops reading, the second `cat` discards
 * the output, whereas a closed pipe would kill a background process at its next line.
 */
const BASH_WRAPPER = `
ulimit -S -x "$1" 2>/dev/null; shift
exec > >(exec 2>/dev/null; trap '' TERM; command -p cat || command -p cat >/dev/null)
exec 2>/dev/null
"$BASH" "$@" 2>&1
exit`;

interface ShellHints {
  /** The line only runs programs that read. They start no daemon and don't write to `/dev/stderr`, so need no wrapper. */
  onlyReads?: boolean;
}

type ShellOptions = RunOptions & OutputOptions & ShellHints & { mark: string };

export async function runShell(
  { line, ...command }: Command,
  where: Placement & OutputOptions & ShellHints & Pick<RunOptions, 'mark' | 'background'>,
): Promise<ProgramResult> {
  if (line.includes('\0')) {
    const output = 'The command holds a NUL character, which no shell takes.';
    return { ended: 'unstartable', exitCode: null, output, spilled: false };
  }
  const options = { ...where, ...command, mark: where.mark ?? newCommandMark(command.processes.marker) };
  return SHELL_NAME === 'bash' ? runBash(line, options) : runPowerShell(line, options);
}

async function runBash(line: string, options: ShellOptions): Promise<ProgramResult> {
  const bash = findProgram('bash') ?? '/bin/bash';
  // Without --norc, bash takes a socket on stdin for a remote login and reads ~/.bashrc.
  const run = (executor: Executor, ...args: string[]): Promise<ProgramResult> =>
    runProgram(bash, ['--norc', '-c', BASH_WRAPPER, 'bash', numericMark(options.mark), '--norc', ...args], {
      ...options,
      executor,
    });
  if (Buffer.byteLength(line) <= MAX_ARGUMENT_BYTES) {
    // The wrapper's three processes would take longer than such a command does.
    if (options.onlyReads) return runProgram(bash, ['--norc', '-c', `exec 2>&1; ${line}`, 'bash'], options);
    return run(options.executor, '-c', '--', line, 'bash');
  }
  return withScripts({ 'command.sh': line }, (folder) => {
    const path = join(folder, 'command.sh');
    const executor: Executor = { start: (request) => options.executor.start({ ...request, files: [path] }) };
    return run(executor, path);
  });
}

export function runPowerShell(line: string, options: ShellOptions): Promise<ProgramResult> {
  return withScripts(powerShellScripts(line), (folder) =>
    runProgram(powerShellProgram(), [...POWERSHELL_FLAGS, join(folder, 'run.ps1')], options),
  );
}

async function withScripts<Result>(
  scripts: Record<string, string>,
  use: (folder: string) => Promise<Result>,
): Promise<Result> {
  const folder = await mkdtemp(join(tmpdir(), 'belay-'));
  try {
    for (const [name, text] of Object.entries(scripts)) await writeFile(join(folder, name), text);
    return await use(folder);
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
