import { existsSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { cli, until } from '../../support/cli.ts';
import { call, startProvider } from '../../support/provider.ts';
import { repository, writeScript } from './support.ts';

/** Kills Belay while `hook` holds git up, and gives a function that resumes and says what the model was told. */
async function crash(
  { root, dir, env }: ReturnType<typeof repository>,
  hook: string,
  args: object,
  signal: NodeJS.Signals = 'SIGKILL',
) {
  const reached = join(root, 'reached');
  writeScript(hook, `touch '${reached}'; sleep 600`);
  const provider = await startProvider([call('git', args), 'Done.']);
  const belay = cli({ url: provider.url, env });
  const job = belay.start(['run', 'Use git.', '--model', 'openai/main', '--session', 's', '--dir', dir, '--yes']);
  await until('the hook', () => existsSync(reached) || job.code !== undefined);
  expect(job.code, job.stderr).toBeUndefined();
  await job.kill(signal);
  rmSync(hook);
  return async () => {
    const { code, stderr } = await belay.run('resume', 's');
    expect(code, stderr).toBe(0);
    return provider.requests[1].lastResult;
  };
}

describe.skipIf(process.platform === 'win32')('after a crash', () => {
  const COMMIT = { action: 'commit', message: 'Second', paths: ['a.txt'] };

  test.each([
    ['pre-commit', '1 file changed'],
    ['post-commit', 'the commit was made'],
  ])('a commit cut off in %s is made once', async (hook, told) => {
    const repo = repository();
    repo.write({ 'a.txt': 'two\n' });
    const resume = await crash(repo, join(repo.dir, '.git/hooks', hook), COMMIT);
    expect(await resume()).toContain(told);
    expect(repo.git('log', '--format=%s')).toBe('Second\nFirst');
  });

  test('a commit stopped by Ctrl-C is read back too', async () => {
    const repo = repository();
    repo.write({ 'a.txt': 'two\n' });
    const resume = await crash(repo, join(repo.dir, '.git/hooks/post-commit'), COMMIT, 'SIGINT');
    expect(await resume()).toContain('the commit was made');
  });

  test("someone else's commit is not taken for the agent's", async () => {
    const repo = repository();
    repo.write({ 'a.txt': 'two\n' });
    const resume = await crash(repo, join(repo.dir, '.git/hooks/post-commit'), COMMIT);
    repo.git('commit', '--amend', '-m', 'Theirs');
    expect(await resume()).toMatch(/interrupted/i);
  });

  test.each([
    ['pre-receive', 'main -> main'],
    ['post-receive', 'the remote has the commit'],
  ])('a push cut off in %s is settled by asking the remote', async (hook, told) => {
    const repo = repository();
    repo.commit('Second');
    const resume = await crash(repo, join(repo.bare, 'hooks', hook), { action: 'push' });
    expect(await resume()).toContain(told);
    expect(repo.origin('log', '--format=%s')).toBe('Second\nFirst');
  });

  test('a push to a remote that is now out of reach stays in doubt', async () => {
    const repo = repository();
    repo.commit('Second');
    const resume = await crash(repo, join(repo.bare, 'hooks/post-receive'), { action: 'push' });
    renameSync(repo.bare, `${repo.bare}.moved`);
    expect(await resume()).toMatch(/interrupted/i);
  });

  test('a pull that got there is reported as done', async () => {
    const repo = repository();
    repo.commit('Theirs');
    repo.git('push');
    repo.git('reset', '--hard', 'HEAD~');
    const resume = await crash(repo, join(repo.dir, '.git/hooks/post-merge'), { action: 'pull' });
    expect(await resume()).toContain('Pulled: main is at');
  });
});
