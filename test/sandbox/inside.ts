// Runs the real `belay` with its default sandbox, and a model that gives commands.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { RUN, shell } from '../cli/world.ts';
import { cli } from '../support/cli.ts';
import { type ServerStep, startProvider } from '../support/provider.ts';
import { scratch, writeFiles } from '../support/scratch.ts';

export const has = (program: string) => spawnSync('sh', ['-c', `command -v ${program}`]).status === 0;

export function machine(files: Record<string, string> = {}, env: Record<string, string | undefined> = {}) {
  const home = scratch({ '.gitconfig': '[user]\n\tname = Test User\n\temail = user@example.com\n' });
  const belay = cli({ files, env: { BELAY_SANDBOX: undefined, HOME: home, TMPDIR: scratch(), ...env } });

  /** A string is a shell command. */
  async function start(steps: ServerStep[], flags: string[] = [], cwd = belay.dir) {
    const provider = await startProvider([
      ...steps.map((step) => (typeof step === 'string' ? shell(step) : step)),
      'Done.',
    ]);
    const job = belay.start([...RUN.slice(0, -2), ...flags], { cwd, env: provider.env });
    return { job, results: () => provider.requests.slice(1).map((request) => request.lastResult as string) };
  }

  return {
    ...belay,
    home,
    belayHome: belay.home,
    belay: belay.run,
    start,
    /** Runs the steps to the end, and returns what the model was told of each. */
    async run(...args: Parameters<typeof start>) {
      const { job, results } = await start(...args);
      expect((await job.done).code, job.stderr).toBe(0);
      return results();
    },
    atHome: (more: Record<string, string>) => writeFiles(home, more),
    /** Runs a command of the user's, outside. */
    sh: (line: string, cwd = belay.dir) =>
      execFileSync('bash', ['--norc', '-ec', line], { cwd, env: belay.env, encoding: 'utf8', stdio: 'pipe' }),
    read: (name: string) =>
      existsSync(join(belay.dir, name)) ? readFileSync(join(belay.dir, name), 'utf8') : undefined,
  };
}
