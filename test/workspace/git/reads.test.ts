import { existsSync, readFileSync, rmSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { scratch } from '../../support/scratch.ts';
import { gitIn, repository, writeScript } from './support.ts';

const UNAPPROVED = { allow: [] };

test('status, diff and log need no approval', async () => {
  const { ask, write, git } = repository();
  const read = async (args: object) => (await ask(args, UNAPPROVED)).text;
  expect(await read({ action: 'status' })).toBe('## main...origin/main\nNo changes.');
  git('commit', '--allow-empty', '-m', 'Empty');
  write({ 'a.txt': 'two\n', 'é.txt': 'new\n' });
  git('add', 'é.txt');
  expect(await read({ action: 'status' })).toContain(' M a.txt\nA  é.txt');
  expect(await read({ action: 'diff' })).toContain('-one\n+two');
  expect(await read({ action: 'diff', staged: true })).toMatch(/^diff --git a\/é.txt.*\+new$/s);
  expect(await read({ action: 'log' })).toMatch(/Empty\n.*\n +First$/);
  expect(await read({ action: 'log', limit: 1 })).toMatch(/Empty$/);
  expect(await read({ action: 'log', ref: 'origin/main..HEAD' })).toMatch(/Empty$/);
  expect(await read({ action: 'log', paths: ['a.txt'] })).toMatch(/^.*\n +First$/);
});

test('a workspace inside a repository sees only itself, and a path is no glob', async () => {
  const { ask, write, dir } = repository();
  write({ 'a.txt': 'outside\n', 'sub/b.txt': 'inside\n' });
  const { text } = await ask({ action: 'diff' }, { dir: join(dir, 'sub') });
  expect(text).toContain('+inside');
  expect(text).not.toContain('outside');
  expect((await ask({ action: 'diff', paths: ['*.txt'] })).text).toContain('No differences');
});

test.each([
  [{ action: 'diff', ref: '--output=out.txt' }, 'not a revision'],
  [{ action: 'diff', ref: 'HEAD:a.txt' }, 'not a revision'],
  [{ action: 'log', paths: [':(top)a.txt'] }, 'pathspec magic'],
  [{ action: 'status', paths: ['../gitconfig'] }, 'outside the workspace'],
  [{ action: 'push', remote: '--mirror' }, "not a remote's name"],
  [{ action: 'push', remote: 'origin.git' }, 'Give one of: origin'],
  [{ action: 'push', ref: ':main' }, 'current branch'],
  [{ action: 'push', force: true }, 'Invalid arguments'],
  [{ action: 'commit', message: ' ' }, 'needs a message'],
])('%j is refused', async (args, why) => {
  expect((await repository().ask(args)).text).toContain(why);
});

test('a folder without a repository, or without commits, gets a plain answer', async () => {
  const { ask, dir: other } = repository();
  const dir = scratch();
  vi.stubEnv('GIT_DIR', join(other, '.git'));
  expect((await ask({ action: 'status' }, { dir })).text).toContain("isn't a usable git repository");
  vi.stubEnv('GIT_DIR', undefined);
  gitIn(dir)('init');
  expect((await ask({ action: 'log' }, { dir })).text).toBe('No commits yet.');
  gitIn(dir)('config', 'core.worktree', other);
  expect((await ask({ action: 'status' }, { dir })).text).toContain('core.worktree');
});

test.skipIf(process.platform === 'win32')(
  "reads run none of a repository's programs, and leave its index alone",
  async () => {
    const { ask, write, git, dir, root, bare } = repository();
    const ran = join(root, 'ran');
    const program = writeScript(join(root, 'program'), `echo "$0" >> '${ran}'`);
    git('-c', 'protocol.file.allow=always', 'submodule', 'add', bare, 'module');
    git('commit', '-m', 'Module');
    const signed = git('cat-file', 'commit', 'HEAD').replace('\n\n', '\ngpgsig -----BEGIN PGP SIGNATURE-----\n x\n\n');
    write({ '.git/signed': `${signed}\n` });
    git('update-ref', 'HEAD', git('hash-object', '-w', '-t', 'commit', '.git/signed'));

    write({
      'a.txt': 'two\n',
      '.gitattributes': '*.txt diff=x filter=x.Y\n',
      'module/.gitattributes': '* filter=inner\n',
    });
    for (const touched of ['sub/b.txt', 'module/a.txt']) utimesSync(join(dir, touched), 1, 1);
    gitIn(join(dir, 'module'))('config', 'filter.inner.clean', program);
    writeScript(join(dir, '.git/hooks/post-index-change'), program);
    const keys = 'diff.external diff.x.textconv diff.x.command core.fsmonitor core.pager gpg.program filter.x.Y.clean';
    for (const key of keys.split(' ')) git('config', key, program);
    for (const key of ['log.showSignature', 'filter.x.Y.required']) git('config', key, 'true');
    const index = readFileSync(join(dir, '.git/index'));

    expect((await ask({ action: 'status' }, UNAPPROVED)).text).toContain(' M a.txt');
    expect((await ask({ action: 'diff' }, UNAPPROVED)).text).toMatch(/-one\n\+two$/);
    expect((await ask({ action: 'log' }, UNAPPROVED)).text).toContain('Module');
    expect(existsSync(ran)).toBe(false);
    expect(readFileSync(join(dir, '.git/index'))).toEqual(index);
    git('status');
    expect(existsSync(ran), 'plain git runs them').toBe(true);
  },
);

test.skipIf(process.platform === 'win32')('a read in a partial clone fetches nothing', async () => {
  const { ask, write, git, dir, root } = repository();
  const ran = join(root, 'ran');
  const blob = git('rev-parse', 'HEAD:a.txt');
  git('config', 'remote.origin.promisor', 'true');
  git('config', 'remote.origin.uploadpack', writeScript(join(root, 'program'), `touch '${ran}'`));
  rmSync(join(dir, '.git/objects', blob.slice(0, 2), blob.slice(2)));
  write({ 'a.txt': 'two\n' });
  expect((await ask({ action: 'diff' }, UNAPPROVED)).text).toContain('git failed');
  expect(existsSync(ran)).toBe(false);
});
