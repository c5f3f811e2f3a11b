// Runs a program to its end on an Executor, under a time-out and an abort signal.

import { messageOf } from '../core/errors.ts';
import type { CommandResult, Executor, ProcessLog, ProcessRequest, RunningProcess } from '../core/ports/process.ts';
import type { Redactor } from '../core/redaction.ts';
import { startTimeout } from '../system/suspension.ts';
import { collectOutput } from './output.ts';
import { newCommandMark } from './processes.ts';

/** How long output is still read after the exit, in case a background process keeps the pipes open. */
const DRAIN_MS = 400;
/** How long processes get to exit before they are killed. It is short for an abort, since a person is waiting. */
const GRACE_MS = { timed_out: 1000, aborted: 150 };

/** Where a program runs. */
export interface Placement {
  executor: Executor;
  cwd: string;
  env: NodeJS.ProcessEnv;
}

export interface RunOptions extends Placement {
  timeoutMs: number;
  signal: AbortSignal;
  stdin?: string;
  /** Records the process, so that it can be ended after a crash. */
  processes?: ProcessLog;
  /** The mark that its processes inherit, for a caller that needs to know it. Default: a new one. */
  mark?: string;
}

export interface OutputOptions {
  redactor: Redactor;
  /** The file that gets the whole output, if that is too long for the result. */
  spillPath?: string;
  /** Called once the program has ended. Secrets that it teaches the redactor are hidden in this output too. */
  findSecrets?(): void;
  /** Sees the output before it is redacted, and then one final '\n'. */
  onOutput?(chunk: string): void;
}

export interface ProgramResult extends CommandResult {
  /** Whether the file at `spillPath` was written. */
  spilled: boolean;
}

type Ending = Omit<CommandResult, 'output'>;

/** Runs a program with no shell in between, so that its arguments stay text, and collects its redacted output. */
export async function runProgram(
  file: string,
  args: readonly string[],
  options: RunOptions & OutputOptions,
): Promise<ProgramResult> {
  const output = collectOutput(options.redactor, options.spillPath);
  function onChunk(chunk: string): void {
    options.onOutput?.(chunk);
    output.add(chunk);
  }
  try {
    const ending = await streamProgram(file, args, { ...options, onStdout: onChunk, onStderr: onChunk });
    options.onOutput?.('\n');
    options.findSecrets?.();
    return { ...ending, ...output.finish() };
  } catch (error) {
    output.finish();
    throw error;
  }
}

/**
 * Runs a program and passes on its raw output, for a caller that parses it. A time-out or an abort ends the program
 * with all that it started. After a normal exit, what it started in the background is left running.
 */
export async function streamProgram(
  file: string,
  args: readonly string[],
  options: RunOptions & Pick<ProcessRequest, 'onStdout' | 'onStderr'>,
): Promise<Ending> {
  const { executor, cwd, env, stdin, onStdout, onStderr, processes } = options;
  if (options.signal.aborted) return { ended: 'aborted', exitCode: null };
  const mark = options.mark ?? newCommandMark(processes?.marker ?? '');
  let child: RunningProcess;
  try {
    child = await executor.start({ file, args, cwd, env, stdin, mark, onStdout, onStderr });
  } catch (error) {
    onStderr(`Can't start ${file}: ${messageOf(error)}.`);
    return { ended: 'unstartable', exitCode: null };
  }

  const ending = waitForEnding(child, options);
  try {
    if (child.identity) await processes?.started(child.identity);
    const { ended } = await ending;
    if (ended === 'timed_out' || ended === 'aborted') await child.kill(GRACE_MS[ended]);
    await drainOutput(child);
    return await ending;
  } catch (error) {
    // The process couldn't be recorded in the journal, so it mustn't go on.
    await child.kill(0);
    throw error;
  } finally {
    child.release();
  }
}

/** Whichever comes first: the exit, the time-out or the abort. */
function waitForEnding(child: RunningProcess, { timeoutMs, signal }: RunOptions): Promise<Ending> {
  return new Promise((resolve) => {
    const finish = (ended: Ending['ended'], exitCode: number | null = null): void => {
      timeout.cancel();
      signal.removeEventListener('abort', onAbort);
      resolve({ ended, exitCode });
    };
    const onAbort = (): void => finish('aborted');
    const timeout = startTimeout(timeoutMs, () => finish('timed_out'));
    signal.addEventListener('abort', onAbort);
    // The abort may have come while the process was starting.
    if (signal.aborted) onAbort();
    child.exited.then((exitCode) => finish('exited', exitCode));
  });
}

function drainOutput(child: RunningProcess): Promise<void> {
  return new Promise((resolve) => {
    const timeout = startTimeout(DRAIN_MS, resolve);
    child.closed.then(() => resolve(timeout.cancel()));
  });
}
