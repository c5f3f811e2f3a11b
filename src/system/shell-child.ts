import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { constants } from 'node:os';
import { messageOf } from '../core/errors.ts';
import type { CommandResult } from '../core/ports/command.ts';
import type { ProcessLog } from '../core/ports/processes.ts';
import { identifyProcess } from './identity.ts';
import { endTree } from './processes.ts';
import { newCommandMark, withMark } from './processes-marks.ts';
import { startTimeout } from './suspension.ts';

/** How long output is still read after the exit, where a background process keeps the pipes open. */
const DRAIN_MS = 400;
/** How long a tree has between SIGTERM and SIGKILL. A person is waiting for an abort. */
const GRACE_MS = { timed_out: 1000, aborted: 150 };

export interface ChildOptions {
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
