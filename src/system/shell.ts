import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Command, CommandResult } from '../core/ports/command.ts';
import type { Redactor } from '../core/redaction.ts';
import { newCommandMark, tagOf } from './processes-marks.ts';
import { type ChildOptions, superviseChild } from './shell-child.ts';
import { findProgram } from './shell-environment.ts';
import { collectOutput } from './shell-output.ts';

export const SHELL_NAME = process.platform === 'win32' ? 'PowerShell' : 'bash';

/** Linux takes 128 KB in one argument. A longer command goes in a file. */
const LONGEST_ARGUMENT_BYTES = 64 * 1024;

/**
 * Runs the arguments after the first, which is the tag, with both streams in one pipe that `cat` relays.
 * Node's own pipes are sockets, on which `> /dev/stderr` fails. And once we stop listening the relay throws the output
 * away, where a closed pipe would kill a background process at its next line.
 */
const BASH_WRAPPER = `
ulimit -S -x "$1" 2>/dev/null; shift
exec > >(exec 2>/dev/null; trap '' TERM; command -p cat || command -p cat >/dev/null)
exec 2>/dev/null
"$BASH" "$@" 2>&1
exit`;

const POWERSHELL_PROLOGUE =
  "$ProgressPreference = 'SilentlyContinue'; $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new();";
const POWERSHELL_EPILOGUE = 'if (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 } }';

interface Surroundings {
  cwd: string;
  env: NodeJS.ProcessEnv;
  redactor: Redactor;
  /** Gets the whole output where it is too long for the result. */
  spillPath?: string;
  /** Called once the program has ended. What it tells the redactor is hidden in the output too. */
  findSecrets?(): void;
  /** Sees the output before it is redacted, and a line end after the last of it. */
  onOutput?(piece: string): void;
}

type ProgramOptions = Surroundings & Omit<ChildOptions, 'onStdout' | 'onStderr'>;
type ProgramResult = CommandResult & { spilled: boolean };

/** Runs a program with no shell between, so that its arguments stay text. */
export async function runProgram(
  file: string,
  args: readonly string[],
  options: ProgramOptions,
): Promise<ProgramResult> {
  const { add, finish } = collectOutput(options.redactor, options.spillPath);
  function take(piece: string): void {
    options.onOutput?.(piece);
    add(piece);
  }
  try {
    const ending = await superviseChild(file, args, { ...options, onStdout: take, onStderr: take });
    options.onOutput?.('\n');
    options.findSecrets?.();
    return { ...ending, ...finish() };
  } catch (error) {
    finish();
    throw error;
  }
}

export async function runShell({ line, ...command }: Command, surroundings: Surroundings): Promise<ProgramResult> {
  if (line.includes('\0')) return unstartable('The command holds a NUL character, which no shell takes.');
  const options = { ...surroundings, ...command, mark: newCommandMark(command.processes.marker) };
  return SHELL_NAME === 'bash' ? runBash(line, options) : runPowerShell(line, options);
}

async function runBash(line: string, options: ProgramOptions & { mark: string }): Promise<ProgramResult> {
  const bash = findProgram('bash') ?? '/bin/bash';
  // Without --norc, bash takes a socket on stdin for a remote login and reads ~/.bashrc.
  const run = (...args: string[]): Promise<ProgramResult> =>
    runProgram(bash, ['--norc', '-c', BASH_WRAPPER, 'bash', tagOf(options.mark), '--norc', ...args], options);
  if (Buffer.byteLength(line) <= LONGEST_ARGUMENT_BYTES) return run('-c', '--', line, 'bash');
  return withScript('command.sh', line, run);
}

/** Always from a file: PowerShell mangles quotes in arguments, and reads a script as UTF-8 only after a BOM. */
function runPowerShell(line: string, options: ProgramOptions): Promise<ProgramResult> {
  const system = process.env.SystemRoot ?? 'C:\\Windows';
  const shell = findProgram('pwsh') ?? join(system, 'System32', 'WindowsPowerShell', 'v1.0', 'powershell.exe');
  const flags = ['-NoLogo', '-NoProfile', '-NonInteractive', '-ExecutionPolicy', 'Bypass', '-File'];
  const script = `\ufeff${POWERSHELL_PROLOGUE} ${line}\n${POWERSHELL_EPILOGUE}\n`;
  return withScript('command.ps1', script, (path) => runProgram(shell, [...flags, path], options));
}

async function withScript<Result>(name: string, text: string, use: (path: string) => Promise<Result>): Promise<Result> {
  const folder = await mkdtemp(join(tmpdir(), 'belay-'));
  try {
    await writeFile(join(folder, name), text);
    return await use(join(folder, name));
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

function unstartable(output: string): ProgramResult {
  return { ended: 'unstartable', exitCode: null, output, spilled: false };
}
