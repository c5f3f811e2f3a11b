// The Executor back end that runs programs directly on this machine, with the user's own rights.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { Socket } from 'node:net';
import { constants } from 'node:os';
import type { Executor, ProcessRequest } from '../core/ports/process.ts';
import { identifyChild } from '../system/identity.ts';
import { endWithThisProcess } from '../system/windows.ts';
import { outputDecoder } from './decode.ts';
import { endTree, withMark } from './processes.ts';

export const localExecutor: Executor = {
  async start(request) {
    const child = await spawnChild(request);
    if (request.background && process.platform === 'win32') endWithThisProcess(child.pid as number);
    const [stdout, stderr] = [outputDecoder(request.onStdout), outputDecoder(request.onStderr)];
    child.stdout.on('data', stdout.write).on('end', stdout.end);
    child.stderr.on('data', stderr.write).on('end', stderr.end);
    if (request.background)
      for (const handle of [child, child.stdout as Socket, child.stderr as Socket]) handle.unref();
    // A program is free not to read its input, so a broken pipe is no error.
    child.stdin?.on('error', () => {});
    if (request.stdin !== undefined) child.stdin.end(request.stdin);

    const identity = identifyChild(child.pid as number);
    return {
      identity,
      exited: new Promise((resolve) => {
        child.once('exit', (code, signal) => resolve(signal ? 128 + constants.signals[signal] : code));
      }),
      closed: new Promise((resolve) => child.once('close', () => resolve())),
      write: (text) => void (text === null ? child.stdin.end() : child.stdin.write(text)),
      async kill(graceMs) {
        await endTree(request.mark, [identity], graceMs);
      },
      release() {
        stdout.end();
        stderr.end();
        for (const pipe of child.stdio) pipe?.destroy();
        child.unref();
      },
    };
  },
};

async function spawnChild({
  file,
  args,
  cwd,
  env,
  stdin,
  keepsInput,
  mark,
}: ProcessRequest): Promise<ChildProcessWithoutNullStreams> {
  try {
    const child = spawn(file, args, {
      cwd,
      env: withMark(env, mark),
      stdio: [stdin === undefined && !keepsInput ? 'ignore' : 'pipe', 'pipe', 'pipe'],
      // In a session of its own, the child has no terminal to prompt on, and its processes can be told from Belay's.
      detached: process.platform !== 'win32',
      windowsHide: true,
    }) as ChildProcessWithoutNullStreams;
    // With no pid the spawn has failed, and waiting for the event throws the reason.
    if (child.pid === undefined) await once(child, 'spawn');
    return child;
  } catch (error) {
    // Node reports a missing folder as a missing program.
    throw existsSync(cwd) ? error : new Error(`the folder ${cwd} is gone`);
  }
}
