// Runs the compiled parsers that ship with Belay in a helper process. This is the one checker that doesn't go through
// the Executor: it is part of Belay, gets its input as a message, and neither reads nor runs anything in the workspace.

import { type ChildProcess, spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { pathToFileURL } from 'node:url';
import { startTimeout } from '../../system/suspension.ts';
import { SerialQueue } from '../../util/queue.ts';
import { CheckerUnavailable } from './language.ts';

const TIMEOUT_MS = 10_000;

/** Dies with its parent, and by a signal because a plain exit would wait for a parser that is stuck. */
const helperScript = (url: string, setUp: string): string => `
  process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
  const ready = import(${JSON.stringify(url)}).then(${setUp});
  process.on('message', async (request) => process.send(await (await ready)(request)));`;

function exchange<Answer>(helper: ChildProcess, request: object): Promise<Answer | undefined> {
  return new Promise((resolve) => {
    const fail = (): void => settle(undefined);
    const timeout = startTimeout(TIMEOUT_MS, fail);
    function settle(answer: unknown): void {
      timeout.cancel();
      helper.off('message', settle).off('exit', fail).off('error', fail);
      resolve(answer as Answer | undefined);
    }
    helper.on('message', settle).on('exit', fail).on('error', fail);
    helper.send?.(request);
  });
}

interface IsolatedParser<Request, Answer> {
  /** Starts the process, if it isn't running, without waiting for it. */
  warmUp(env: NodeJS.ProcessEnv): void;
  ask(request: Request, env: NodeJS.ProcessEnv): Promise<Answer>;
}

/**
 * Runs a compiled parser in a process of its own, started on first use and kept warm. Such a parser overflows its stack
 * on deep nesting and takes exponential time on some input, and neither can be caught from inside: here both throw
 * `CheckerUnavailable`. `setUp` is the source of a function from the package's exports to the function that answers a request.
 */
export function isolatedParser<Request extends object, Answer>(
  packageName: string,
  setUp: string,
): IsolatedParser<Request, Answer> {
  let helper: ChildProcess | undefined;
  const queue = new SerialQueue();

  function start(env: NodeJS.ProcessEnv): ChildProcess {
    const url = pathToFileURL(createRequire(import.meta.url).resolve(packageName)).href;
    const child = spawn(process.execPath, ['--eval', helperScript(url, setUp)], {
      cwd: tmpdir(),
      // Extra certificates would double the time that it takes to start.
      env: { ...env, NODE_OPTIONS: undefined, NODE_EXTRA_CA_CERTS: undefined },
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      serialization: 'advanced',
      // Out of the terminal's reach, so that Ctrl-C doesn't cost a check its answer.
      detached: true,
      windowsHide: true,
    });
    // An idle helper never keeps Belay alive, and its errors are met by the next request.
    child.on('error', () => {}).unref();
    child.channel?.unref();
    return child;
  }

  function running(env: NodeJS.ProcessEnv): ChildProcess {
    if (!helper?.connected) helper = start(env);
    return helper;
  }

  async function ask(request: Request, env: NodeJS.ProcessEnv): Promise<Answer | undefined> {
    const child = running(env);
    const answer = await exchange<Answer>(child, request);
    if (answer === undefined) {
      child.kill('SIGKILL');
      if (helper === child) helper = undefined;
    }
    return answer;
  }

  return {
    warmUp: (env) => void running(env),
    async ask(request, env) {
      const answer = await queue.run(() => ask(request, env)).catch(() => undefined);
      if (answer === undefined) throw new CheckerUnavailable('Its parser crashed or timed out.');
      return answer;
    },
  };
}
