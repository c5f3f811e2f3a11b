import { once } from 'node:events';
import { existsSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { repository, writeScript } from './support.ts';

const posix = test.skipIf(process.platform === 'win32');

test('commit, pull and push need approval, and a rule can allow one alone', async () => {
  const { ask, write, git, origin } = repository();
  const commit = { action: 'commit', message: 'Second', paths: ['.'] };
  const paused = { outcome: 'paused', reason: 'approval' };
  write({ 'a.txt': 'two\n' });
  expect(await ask(commit, { allow: [] })).toMatchObject(paused);
  expect(await ask(commit, { allow: ['git:commit'] })).toMatchObject({ outcome: 'completed' });
  for (const action of ['pull', 'push']) expect(await ask({ action }, { allow: ['git:commit'] })).toMatchObject(paused);
  expect([git('log', '--format=%s'), origin('log', '--format=%s')]).toEqual(['Second\nFirst', 'First']);
});

describe('commit', () => {
  test('takes the named paths, new or deleted, leaves the rest staged, and keeps the message as text', async () => {
    const { ask, write, git, dir } = repository();
    write({ '-n': 'new\n', 'mine.txt': 'mine\n' });
    git('add', 'mine.txt');
    git('rm', 'sub/b.txt');
    rmSync(join(dir, 'a.txt'));
    const message = '--amend $(date) "é"\n\n# kept';
    await ask({ action: 'commit', message, paths: ['-n', 'a.txt', 'sub/b.txt'] });
    expect(git('show', '--name-status', '--format=%B')).toBe(`${message}\n\n\nA\t-n\nD\ta.txt\nD\tsub/b.txt`);
    expect(git('status', '--short')).toBe('A  mine.txt');
  });

  test('without paths takes what is staged, and nothing from outside the workspace', async () => {
    const { ask, write, git, dir } = repository();
    const commit = { action: 'commit', message: 'Second' };
    write({ 'a.txt': 'two\n', 'sub/b.txt': 'two\n' });
    expect((await ask(commit)).text).toContain('Nothing is staged');
    git('add', 'a.txt');
    expect((await ask(commit, { dir: join(dir, 'sub') })).text).toContain('outside the workspace');
    await ask(commit);
    expect(git('show', '--name-only', '--format=%s')).toBe('Second\n\na.txt');
  });

  posix('leaves the index as it was where it fails', async () => {
    const { ask, write, git, dir } = repository();
    write({ 'new/n.txt': 'n\n', 'staged.txt': 's\n' });
    git('add', 'staged.txt');
    const before = git('status', '--short');
    writeScript(join(dir, '.git/hooks/pre-commit'), 'exit 1');
    expect((await ask({ action: 'commit', message: 'Second', paths: ['.'] })).text).toContain('exit code 1');
    expect(git('status', '--short')).toBe(before);
  });

  posix('reports a hook that refuses, and ends a signing program that waits', async () => {
    const { ask, write, git, dir, root } = repository();
    const commit = { action: 'commit', message: 'Second', paths: ['a.txt'] };
    write({ 'a.txt': 'two\n' });
    const hook = writeScript(join(dir, '.git/hooks/pre-commit'), 'read answer; echo lint failed; exit 1');
    expect((await ask(commit)).text).toContain('lint failed');
    rmSync(hook);
    git('config', 'commit.gpgSign', 'true');
    git('config', 'gpg.program', writeScript(join(root, 'gpg'), 'sleep 600'));
    expect((await ask(commit, { shellTimeout: 2 })).text).toContain('timed out');
    expect(git('log', '--format=%s')).toBe('First');
  });
});

describe('push', () => {
  test('sends the current branch alone, whatever the settings say', async () => {
    const { ask, commit, git, origin } = repository();
    origin('branch', 'theirs');
    const first = origin('rev-parse', 'main');
    commit('Local');
    git('switch', '-c', '+topic');
    git('tag', '-a', 'v1', '-m', 'v1');
    git('config', 'remote.origin.mirror', 'true');
    git('config', 'remote.origin.push', '+refs/heads/+topic:refs/heads/main');
    git('config', 'push.followTags', 'true');
    await ask({ action: 'push' });
    expect(origin('for-each-ref', '--format=%(refname:short) %(objectname)').split('\n')).toEqual([
      `+topic ${git('rev-parse', 'HEAD')}`,
      `main ${first}`,
      `theirs ${first}`,
    ]);
    expect(git('config', 'branch.+topic.remote')).toBe('origin');
  });

  test('never forces, and needs a branch', async () => {
    const { ask, git, origin } = repository();
    git('config', 'remote.origin.push', '+refs/heads/*:refs/heads/*');
    git('commit', '--amend', '-m', 'Rewritten');
    expect((await ask({ action: 'push' })).text).toContain('rejected');
    expect(origin('log', '--format=%s')).toBe('First');
    git('switch', '--detach');
    expect((await ask({ action: 'push' })).text).toContain('no branch');
  });

  posix('that times out after it arrived is reported as done', async () => {
    const { ask, commit, bare } = repository();
    commit('Second');
    writeScript(join(bare, 'hooks/post-receive'), 'sleep 600');
    expect((await ask({ action: 'push' }, { shellTimeout: 3 })).text).toContain('the remote has the commit');
  });

  posix('fails where a server wants a password, and asks nobody', async () => {
    const { ask, git, root } = repository();
    const server = createServer((_, response) => response.writeHead(401, { 'www-authenticate': 'Basic' }).end());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    git('remote', 'add', 'web', `http://127.0.0.1:${(server.address() as AddressInfo).port}/a.git`);
    git('config', 'http.proxy', '');
    git('config', 'core.askPass', writeScript(join(root, 'ask'), `touch '${root}/asked'`));
    expect((await ask({ action: 'push', remote: 'web' })).text).toContain('terminal prompts disabled');
    expect(existsSync(join(root, 'asked'))).toBe(false);
  });
});

describe('pull', () => {
  function behind() {
    const repo = repository();
    repo.commit('Theirs');
    repo.git('push');
    repo.git('reset', '--hard', 'HEAD~');
    repo.git('update-ref', 'refs/remotes/origin/main', 'HEAD');
    return repo;
  }

  test('fast-forwards, and moves no other branch, whatever the settings say', async () => {
    const { ask, git } = behind();
    git('branch', 'mine');
    git('config', '--add', 'remote.origin.fetch', '+refs/heads/main:refs/heads/mine');
    git('config', 'branch.main.mergeOptions', '--squash');
    git('config', 'merge.ff', 'false');
    expect((await ask({ action: 'pull' })).text).toContain('Fast-forward');
    const subjects = ['main', 'origin/main', 'mine'].map((ref) => git('log', '-1', '--format=%s', ref));
    expect(subjects).toEqual(['Theirs', 'Theirs', 'First']);
  });

  test('neither merges nor rebases a branch that has diverged', async () => {
    const { ask, commit, git } = behind();
    commit('Mine');
    git('config', 'pull.rebase', 'true');
    git('config', 'branch.main.mergeOptions', '--no-ff');
    expect((await ask({ action: 'pull' })).text).toContain('diverged');
    expect(git('log', '--format=%s')).toBe('Mine\nFirst');
  });
});
