import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { ServerStep } from '../../support/provider.ts';
import { writeFiles } from '../../support/scratch.ts';
import { world } from '../world.ts';

export const TEN = Array.from({ length: 10 }, (_, n) => `line ${n}\n`).join('');

/** A repository with one commit of `files`, and a model that takes the steps of each `work` in turn. */
export async function project(files: Record<string, string | Uint8Array> = { 'a.txt': TEN }) {
  const steps: ServerStep[] = [];
  const belay = await world((request) => {
    const step = steps.shift() ?? 'Done.';
    return typeof step === 'function' ? step(request) : step;
  }, files);
  const git = (...args: string[]) => execFileSync('git', args, { cwd: belay.dir, env: belay.env, encoding: 'utf8' });
  const change = (changed: Record<string, string | Uint8Array>) => writeFiles(belay.dir, changed);
  writeFiles(belay.root, {
    '.gitconfig': '[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n',
  });
  git('init', '-q');
  git('add', '-A');
  git('commit', '-qm', 'Start');

  async function exits(code: number, ...args: string[]) {
    const job = await belay.run(...args);
    expect(job.code, job.stdout + job.stderr).toBe(code);
    return job;
  }
  const runArgs = (session: string) => [
    'run',
    `Do ${session}.`,
    '--model',
    'openai/main',
    '--session',
    session,
    '--yes',
  ];

  return {
    ...belay,
    git,
    change,
    exits,
    steps,
    runArgs,
    work(session: string, script: ServerStep[], ...flags: string[]) {
      steps.push(...script);
      return exits(0, ...runArgs(session), '--worktree', ...flags);
    },
    worktree: (session: string, ...path: string[]) => join(belay.home, 'worktrees', session, ...path),
    /** All of git's state that the user would notice a change in. */
    gitState: () =>
      ['status --porcelain', 'ls-files --stage', 'stash list', 'for-each-ref', 'diff'].map((line) =>
        git(...line.split(' ')),
      ),
    expectNoWorktrees() {
      const folder = join(belay.home, 'worktrees');
      expect(existsSync(folder) ? readdirSync(folder) : []).toEqual([]);
      expect(git('worktree', 'list').trim().split('\n')).toHaveLength(1);
    },
  };
}
