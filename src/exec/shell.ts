// Starts a shell command or a program, supervises it and collects its output.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { constants, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { messageOf } from '../core/errors.ts';
import { LIMITS, MB } from '../core/limits.ts';
import type { Command, CommandResult, ProcessLog } from '../core/ports/process.ts';
import type { Redactor } from '../core/redaction.ts';
import { identifyProcess } from '../system/identity.ts';
import { startTimeout } from '../system/suspension.ts';
import { head, tail } from '../util/text.ts';
import { findProgram } from './environment.ts';
import { endTree, newCommandMark, tagOf, withMark } from './processes.ts';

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

/** How long output is still read after the exit, where a background process keeps the pipes open. */
const DRAIN_MS = 400;
/** How long a tree has between SIGTERM and SIGKILL. A person is waiting for an abort. */
const GRACE_MS = { timed_out: 1000, aborted: 150 };

interface ChildOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  signal: AbortSignal;
  stdin?: string;
  processes?: ProcessLog;
  /** Where the caller needs to know it. Default: a new one. */
  mark?: string;
  onStdout(text: string): void;
  onStderr(text: string): void;
}

type Ending = Omit<CommandResult, 'output'>;

/** Runs a program with no terminal until it exits, or until it is ended along with all that it started. */
export async function superviseChild(file: string, args: readonly string[], options: ChildOptions): Promise<Ending> {
  const { cwd, signal, processes } = options;
  if (signal.aborted) return { ended: 'aborted', exitCode: null };
  const mark = options.mark ?? newCommandMark(processes?.marker ?? '');
  let child: ChildProcessWithoutNullStreams;
  try {
    child = spawn(file, args, {
      cwd,
      env: withMark(options.env, mark),
      stdio: [options.stdin === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'],
      // A session of its own has no controlling terminal to prompt on, and tells its processes from ours.
      detached: process.platform !== 'win32',
      windowsHide: true,
    }) as ChildProcessWithoutNullStreams;
    if (child.pid === undefined) await once(child, 'spawn');
  } catch (error) {
    options.onStderr(`Can't start ${file}: ${existsSync(cwd) ? messageOf(error) : `the folder ${cwd} is gone`}.`);
    return { ended: 'unstartable', exitCode: null };
  }

  const closed = new Promise((resolve) => child.once('close', resolve));
  child.stdout.setEncoding('utf8').on('data', options.onStdout);
  child.stderr.setEncoding('utf8').on('data', options.onStderr);
  // A program is free not to read its input.
  if (options.stdin !== undefined) child.stdin.on('error', () => {}).end(options.stdin);

  const identity = identifyProcess(child.pid as number);
  const end = (graceMs: number): Promise<number> => endTree(mark, identity ? [identity] : [], graceMs);
  const ending = endingOf(child, options);
  try {
    if (identity) await processes?.started(identity);
    const { ended } = await ending;
    if (ended === 'timed_out' || ended === 'aborted') await end(GRACE_MS[ended]);
    await drain(closed);
    return await ending;
  } catch (error) {
    // It couldn't be put on record, so it mustn't go on.
    await end(0);
    throw error;
  } finally {
    for (const pipe of child.stdio) pipe?.destroy();
    child.unref();
  }
}

function endingOf(child: ChildProcessWithoutNullStreams, { timeoutMs, signal }: ChildOptions): Promise<Ending> {
  return new Promise((resolve) => {
    const settle = (ended: Ending['ended'], exitCode: number | null = null): void => {
      timeout.cancel();
      signal.removeEventListener('abort', onAbort);
      resolve({ ended, exitCode });
    };
    const onAbort = (): void => settle('aborted');
    const timeout = startTimeout(timeoutMs, () => settle('timed_out'));
    signal.addEventListener('abort', onAbort);
    child.once('exit', (code, killer) => settle('exited', killer ? 128 + constants.signals[killer] : code));
  });
}

function drain(closed: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timeout = startTimeout(DRAIN_MS, resolve);
    closed.then(() => resolve(timeout.cancel()));
  });
}

/** Leaves room in a result for the marker and for a line on how the command ended. */
const KEPT_CHARS = LIMITS.resultChars - 2000;
/** Kept beyond each cut until the end, so that a secret which is learnt late isn't cut in half. */
const MARGIN_CHARS = 4000;
const SPILL_BYTES = 32 * MB;

interface Output {
  add(text: string): void;
  finish(): { output: string; spilled: boolean };
}

/** Keeps the head and tail of any amount of text, without secrets. What doesn't fit goes to `spillPath`, from the start. */
function collectOutput(redactor: Redactor, spillPath?: string): Output {
  const safe = redactor.stream();
  const { learnt } = redactor;
  let start = '';
  let ending = '';
  let chars = 0;
  let spill: Spill | undefined;

  function keep(text: string): void {
    chars += text.length;
    ending += text;
    if (chars <= KEPT_CHARS) return;
    if (start) spill?.write(text);
    else {
      start = head(ending, KEPT_CHARS / 2 + MARGIN_CHARS);
      spill = spillPath ? openSpill(spillPath) : undefined;
      spill?.write(ending);
    }
    ending = tail(ending, KEPT_CHARS / 2 + MARGIN_CHARS);
  }

  return {
    add: (text) => keep(safe.push(text)),
    finish() {
      keep(safe.flush());
      // Some of the output has passed before the redactor knew all that it knows now.
      const again = redactor.learnt === learnt ? undefined : redactor.redact;
      if (!start) return { output: again?.(ending) ?? ending, spilled: false };
      start = again ? safeHead(start, redactor) : head(start, KEPT_CHARS / 2);
      ending = again ? safeTail(ending, redactor) : tail(ending, KEPT_CHARS / 2);
      const where = spill?.close(again);
      const cut = `${chars - start.length - ending.length} characters cut${where ? `; ${where}` : ''}`;
      return { output: `${start}\n[… ${cut} …]\n${ending}`, spilled: where !== undefined };
    },
  };
}

function safeHead(text: string, redactor: Redactor): string {
  return head(redactor.redact(head(text, cutNear(KEPT_CHARS / 2, text, redactor))), KEPT_CHARS / 2);
}

/** The whole is redacted, since a secret may be known by the name before it. */
function safeTail(text: string, redactor: Redactor): string {
  const dropped = redactor.redact(head(text, cutNear(text.length - KEPT_CHARS / 2, text, redactor)));
  return tail(redactor.redact(text).slice(dropped.length), KEPT_CHARS / 2);
}

/** The offset, or the end of the secret that it lies in. */
function cutNear(offset: number, text: string, redactor: Redactor): number {
  return redactor.find(text).find(([start, end]) => start < offset && offset < end)?.[1] ?? offset;
}

interface Spill {
  write(text: string): void;
  /** Says what the file holds, unless it couldn't be written. `revise` changes its text first. */
  close(revise?: (text: string) => string): string | undefined;
}

/** Writes synchronously, which holds back a command that prints faster than the disk takes it. */
function openSpill(path: string): Spill {
  let fd: number | undefined;
  let bytes = 0;
  let whole = true;
  return {
    write(text) {
      whole &&= bytes < SPILL_BYTES;
      if (!whole) return;
      try {
        if (fd === undefined) {
          mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
          fd = openSync(path, 'w', 0o600);
        }
        writeFileSync(fd, text);
        bytes += Buffer.byteLength(text);
      } catch {
        // A full disk costs the copy, not the command.
        whole = false;
      }
    },
    close(revise) {
      if (fd !== undefined) closeSync(fd);
      if (bytes === 0) return undefined;
      try {
        if (revise) writeFileSync(path, revise(readFileSync(path, 'utf8')));
      } catch {
        rmSync(path, { force: true });
        return undefined;
      }
      return `${whole ? 'the whole output is' : `the first ${Math.floor(bytes / MB)} MB are`} in ${path}`;
    },
  };
}
