import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { createAgent, workspace } from '../../../src/index.ts';
import { scriptedModel } from '../../../src/testing/index.ts';
import { scratch, writeFiles } from '../../support/scratch.ts';

const SETTINGS = '[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n';

export const gitIn =
  (cwd: string) =>
  (...args: string[]) =>
    execFileSync('git', args, { cwd, encoding: 'utf8', stdio: 'pipe' }).trim();

export function writeScript(path: string, body: string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return path;
}

/** A repository with one commit, pushed to a bare `origin` beside it. None of the user's settings apply. */
export function repository() {
  const root = scratch({ gitconfig: SETTINGS, 'work/a.txt': 'one\n', 'work/sub/b.txt': 'b\n' });
  const env = { GIT_CONFIG_GLOBAL: join(root, 'gitconfig'), GIT_CONFIG_NOSYSTEM: '1' };
  for (const name of Object.keys(process.env)) if (name.startsWith('GIT_')) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());

  const [dir, bare] = [join(root, 'work'), join(root, 'origin.git')];
  const git = gitIn(dir);
  git('init');
  git('add', '.');
  git('commit', '-m', 'First');
  git('init', '--bare', bare);
  git('remote', 'add', 'origin', bare);
  git('push', '-u', 'origin', 'main');

  const write = (files: Record<string, string>) => writeFiles(dir, files);
  function commit(message: string) {
    write({ [`${message}.txt`]: message });
    git('add', '.');
    git('commit', '-m', message);
  }

  /** Has a model make one call. `text` is the result that it got. */
  async function ask(
    args: object,
    { allow = ['git'], ...options }: { allow?: string[]; dir?: string; shellTimeout?: number } = {},
  ) {
    const model = scriptedModel([{ calls: [{ tool: 'git', args }] }, 'Done.']);
    const agent = createAgent({ model, allow, home: scratch(), target: workspace({ dir, ...options }) });
    const { outcome, reason } = await agent.run('Use git.').result;
    return { outcome, reason, text: model.requests[1]?.lastResult };
  }

  return { root, dir, bare, env, git, origin: gitIn(bare), write, commit, ask };
}
