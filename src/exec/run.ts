// Runs a program to its end on an Executor, under a time-out and an abort signal.

import { messageOf } from '../core/errors.ts';
import type { CommandResult, Executor, ProcessLog, ProcessRequest, RunningProcess } from '../core/ports/process.ts';
import { startTimeout } from '../system/suspension.ts';
import { type CollectOptions, collectOutput, type OutputCollector } from './output.ts';
import { newCommandMark } from './processes.ts';

/** How long output is still read after the exit, in case a background process keeps the pipes open. */
const DRAIN_MS = 400;
/** How long processes get to exit before they are killed. It is short for an abort, since a person is waiting. */
const GRACE_MS = { timed_out: 1000, aborted: 150 };
const LIVE_INTERVAL_MS = 250;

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
  /** It doesn't keep Belay alive, and counts as running for as long as any of its processes can still print. */
  background?: true;
}

export interface OutputOptions extends CollectOptions {
  /** Takes the output in place of a new collector, for a caller that reads it before the end. */
  collector?: OutputCollector;
  /** Gets the last lines, a few times a second, while they change. */
  onLastLines?(text: string): void;
  /** Called before any output is handed on. Secrets that it teaches the redactor are hidden in that output too. */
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
  const output = options.collector ?? collectOutput(options);
  const live = reportLastLines(output, options);
  function onChunk(chunk: string): void {
    options.onOutput?.(chunk);
    output.add(chunk);
    live.changed();
  }
  try {
    const ending = await streamProgram(file, args, { ...options, onStdout: onChunk, onStderr: onChunk });
    options.onOutput?.('\n');
    options.findSecrets?.();
    return { ...ending, ...output.finish() };
  } catch (error) {
    output.finish();
    throw error;
  } finally {
    live.stop();
  }
}

function reportLastLines(
  output: OutputCollector,
  { onLastLines, findSecrets }: OutputOptions,
): { changed(): void; stop(): void } {
  let timer: NodeJS.Timeout | undefined;
  let intervalMs = LIVE_INTERVAL_MS;
  let shown = '';
  function report(): void {
    timer = undefined;
    const began = performance.now();
    findSecrets?.();
    // In a large workspace the search is slow, and must not take the command's share of the processor.
    intervalMs = Math.max(LIVE_INTERVAL_MS, 10 * (performance.now() - began));
    const lines = output.lastLines();
    if (lines !== shown) onLastLines?.(lines);
    shown = lines;
  }
  return {
    changed() {
      if (onLastLines) timer ??= setTimeout(report, intervalMs);
    },
    stop: () => clearTimeout(timer),
  };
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
  const { executor, cwd, env, stdin, onStdout, onStderr, processes, background } = options;
  if (options.signal.aborted) return { ended: 'aborted', exitCode: null };
  const mark = options.mark ?? newCommandMark(processes?.marker ?? '');
  let child: RunningProcess;
  try {
    child = await executor.start({ file, args, cwd, env, stdin, mark, background, onStdout, onStderr });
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
function waitForEnding(child: RunningProcess, { timeoutMs, signal, background }: RunOptions): Promise<Ending> {
  return new Promise((resolve) => {
    const finish = (ended: Ending['ended'], exitCode: number | null = null): void => {
      timeout.cancel();
      signal.removeEventListener('abort', onAbort);
      resolve({ ended, exitCode });
    };
    const onAbort = (): void => finish('aborted');
    const timeout = startTimeout(timeoutMs, () => finish('timed_out'), { keepsAlive: !background });
    signal.addEventListener('abort', onAbort);
    // The abort may have come while the process was starting.
    if (signal.aborted) onAbort();
    Promise.all([child.exited, background && child.closed]).then(([exitCode]) => finish('exited', exitCode));
  });
}

function drainOutput(child: RunningProcess): Promise<void> {
  return new Promise((resolve) => {
    const timeout = startTimeout(DRAIN_MS, resolve);
    child.closed.then(() => resolve(timeout.cancel()));
  });
}
