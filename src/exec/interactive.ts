// Starts a command line that Belay talks to for as long as it runs, over its standard input and output.

import type { InteractiveCommand, RunningProcess } from '../core/ports/process.ts';
import { findProgram } from './environment.ts';
import { endWithBelay, newCommandMark, numericMark } from './processes.ts';
import type { Placement } from './run.ts';

/** The shell's exit code for a program that it can't find. */
export const NOT_FOUND = process.platform === 'win32' ? 9009 : 127;

export async function startInteractive(
  { line, processes, onStdout, onStderr }: InteractiveCommand,
  { executor, cwd, env }: Placement,
): Promise<RunningProcess> {
  const mark = newCommandMark(processes.marker);
  // Nobody would watch it once Belay has died, so it must not work on until the next resume.
  endWithBelay(mark);
  const child = await executor.start({ ...shellFor(line, mark, env), cwd, mark, keepsInput: true, onStdout, onStderr });
  try {
    if (child.identity) await processes.started(child.identity);
    return child;
  } catch (error) {
    await child.kill(0);
    child.release();
    throw error;
  }
}

function shellFor(line: string, mark: string, env: NodeJS.ProcessEnv) {
  if (process.platform === 'win32') {
    // PowerShell would hold the input back. The line goes in a variable, since cmd.exe and Node quote differently.
    return { file: env.ComSpec ?? 'cmd.exe', args: ['/d', '/c', '%BELAY_LINE%'], env: { ...env, BELAY_LINE: line } };
  }
  const script = `ulimit -S -x ${numericMark(mark)} 2>/dev/null; ${line}`;
  return { file: findProgram('bash') ?? '/bin/bash', args: ['--norc', '-c', script, 'bash'], env };
}
