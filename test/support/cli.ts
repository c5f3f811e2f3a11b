// Runs the real `belay` command in a folder and a BELAY_HOME of its own, with nothing of the caller's environment.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { built } from './build.ts';
import { scratch, writeFiles } from './scratch.ts';

export const BELAY = join(await built(), 'belay.js');
export const KEY = 'sk-test-0123456789abcdef';

type Environment = Record<string, string | undefined>;

export interface Job {
  child: ChildProcessWithoutNullStreams;
  stdout: string;
  stderr: string;
  /** Undefined while it runs, and null where a signal ended it. */
  code?: number | null;
  done: Promise<Job>;
  /** The whole lines of stdout so far, each read as JSON. */
  // biome-ignore lint/suspicious/noExplicitAny: tests look into these freely
  json(): any[];
  kill(signal?: NodeJS.Signals): Promise<Job>;
}

interface StartOptions {
  cwd?: string;
  env?: Environment;
  /** Null leaves stdin open. */
  stdin?: string | Uint8Array | null;
}

/** `url` is a scripted model server's, without `/v1`. Both `openai/…` and `anthropic/…` then lead to it. */
export function cli(options: { url?: string; files?: Record<string, string | Uint8Array>; env?: Environment } = {}) {
  const root = scratch();
  const dir = join(root, 'work');
  const home = join(root, 'belay-home');
  mkdirSync(dir);
  writeFiles(dir, options.files ?? {});
  const { PATH, PATHEXT, SystemRoot } = process.env;
  const env: Environment = {
    ...{ PATH, PATHEXT, SystemRoot, HOME: root, USERPROFILE: root, BELAY_HOME: home, LANG: 'C.UTF-8' },
    // So that a test does the same with and without bubblewrap.
    BELAY_SANDBOX: 'off',
    ...(options.url && {
      OPENAI_BASE_URL: `${options.url}/v1`,
      OPENAI_API_KEY: KEY,
      ANTHROPIC_BASE_URL: options.url,
      ANTHROPIC_API_KEY: KEY,
    }),
    ...options.env,
  };
  const start = (args: string[], more: StartOptions = {}) =>
    startProgram(process.execPath, [BELAY, ...args], { cwd: dir, ...more, env: { ...env, ...more.env } });
  return { root, dir, home, env, start, run: (...args: string[]) => start(args).done };
}

export function startProgram(file: string, args: string[], { cwd, env, stdin = '' }: StartOptions): Job {
  const child = spawn(file, args, { cwd, env });
  const job: Job = {
    child,
    stdout: '',
    stderr: '',
    done: new Promise((resolve, reject) => {
      child.on('error', reject).on('close', (code) => resolve(Object.assign(job, { code })));
    }),
    json: () =>
      job.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    kill(signal = 'SIGKILL') {
      child.kill(signal);
      return job.done;
    },
  };
  child.stdout.setEncoding('utf8').on('data', (text) => (job.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (job.stderr += text));
  // The program may end without reading its input.
  child.stdin.on('error', () => {});
  if (stdin !== null) child.stdin.end(stdin);
  onTestFinished(async () => void (await job.kill()));
  return job;
}

export async function until(what: string, holds: () => unknown, patienceMs = 40_000): Promise<void> {
  for (const end = Date.now() + patienceMs; !holds(); await sleep(15)) {
    if (Date.now() > end) throw new Error(`Waited in vain for ${what}.`);
  }
}
