// What an undo does to git: HEAD, branches and the index go back, and what can't is named.
import { utimesSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { scratch } from '../../support/scratch.ts';
import { after, batch, GIT, GOOD, gitWorld, onWindows } from './world.ts';

const shell = (command) => batch({ tool: 'shell', args: { command } });
const write = (path, content) => batch({ tool: 'write', args: { path, content } });

const FILES = { 'a.txt': 'a\n', 'b.txt': 'b\n' };
const git = (...commands) => shell(commands.map((each) => `${GIT} ${each}`).join(' && '));

describe.skipIf(onWindows)('undo in a repository', () => {
  it('moves HEAD, the branch and the index back, keeps the commit, and redoes it all', async () => {
    const w = gitWorld(FILES);
    w.save({ 'mine é.txt': 'staged\n' });
    w.git('add .');
    const before = w.gitState();
    await w.run([git('checkout -qb work', 'mv a.txt c.txt', 'commit -qm move'), git('rm -q b.txt', 'tag v1')]);
    const [left, commit] = [w.gitState(), w.git('rev-parse HEAD')];

    expect(await w.undo()).toMatchObject({ asked: ['.git', 'a.txt', 'b.txt', 'c.txt'], conflicts: {} });
    expect(w.gitState()).toEqual(before);
    expect(w.git('rev-list --all')).toContain(commit);
    expect((await w.undo({ redo: true })).conflicts).toEqual({});
    expect(w.gitState()).toEqual(left);
  });

  it.each([
    ['the first commit', false, ['add .', 'commit -qm first']],
    ['a detached HEAD', true, ['checkout -q --detach', 'commit -q --allow-empty -m more']],
    ['a deleted branch', true, ['checkout -qb other', 'branch -qD main', 'pack-refs --all']],
  ])('takes back %s', async (_, commits, commands) => {
    const w = gitWorld(FILES, { commits });
    const before = w.gitState();
    await w.run([git(...commands)]);
    expect(w.gitState()).not.toEqual(before);
    expect((await w.undo()).conflicts).toEqual({});
    expect(w.gitState()).toEqual(before);
  });

  it('leaves git alone once the user has committed on top, or has not confirmed', async () => {
    const w = gitWorld(FILES);
    await w.run([write('c.txt', 'c\n'), git('add c.txt')]);
    expect((await w.undo({ pick: () => [] })).conflicts['.git']).toContain('--yes');
    w.git('commit -qm mine');
    const mine = w.git('ls-files --stage') + w.git('rev-parse HEAD');
    expect((await w.undo()).conflicts['.git']).toContain('HEAD has moved');
    expect(w.git('ls-files --stage') + w.git('rev-parse HEAD')).toBe(mine);
  });

  it('keeps what the user staged between two steps', async () => {
    const w = gitWorld(FILES);
    const stage = () => {
      w.save({ 'mine.txt': 'mine\n' });
      w.git('add mine.txt');
    };
    await w.run([git('rm -q a.txt'), after(stage, git('rm -q b.txt'))]);
    expect((await w.undo()).conflicts).toEqual({});
    expect(w.git('status --porcelain')).toBe('A  mine.txt');
  });

  it('names what was pushed, a stash and a new repository', async () => {
    const w = gitWorld(FILES);
    const remote = scratch();
    w.git(`init -q --bare ${remote}`);
    w.git(`remote add origin ${remote}`);
    const head = w.git('rev-parse HEAD');
    await w.run([
      git('commit -q --allow-empty -m more', 'push -q origin main'),
      write('a.txt', 'stashed\n'),
      git('stash -q', 'init -q inner'),
    ]);
    const { conflicts } = await w.undo();
    expect(conflicts['.git']).toMatch(/pushed to origin\/main.*stash/);
    expect(conflicts['inner/.git']).toContain('created this repository');
    expect(w.git('rev-parse HEAD')).toBe(head);
    expect(w.git('rev-parse origin/main')).not.toBe(head);
  });

  it("doesn't move the branch of another worktree", async () => {
    const w = gitWorld(FILES);
    const other = `${scratch()}/other`;
    w.git(`worktree add -qb theirs ${other}`);
    await w.run([git(`-C ${other} commit -q --allow-empty -m theirs`, 'rm -q a.txt')]);
    expect((await w.undo()).conflicts).toEqual({});
    expect(w.git('log -1 --format=%s theirs')).toBe('theirs');
  });

  it("starts no program that the repository's settings name", async () => {
    const w = gitWorld({ ...FILES, '.gitattributes': '*.txt filter=x\n' });
    // Git compares the content of a file that is newer than the index, whenever it writes the index.
    utimesSync(w.path('b.txt'), 4e9, 4e9);
    w.git('add b.txt');
    await w.run([git('rm -q --cached a.txt')]);
    w.git("config filter.x.clean 'touch ran; cat'");
    w.git("config core.fsmonitor 'touch ran'");
    expect(await w.undo()).toMatchObject({ reverted: ['.git'], conflicts: {} });
    expect(w.has('ran')).toBe(false);
  });

  it('moves a nested repository back too', async () => {
    const w = gitWorld({ ...FILES, 'lib/c.txt': 'c\n' }, { commits: false });
    for (const command of ['init -q', 'add .', 'commit -qm first']) w.git(`-C lib ${command}`);
    const head = w.git('-C lib rev-parse HEAD');
    await w.run([git('-C lib rm -q c.txt', '-C lib commit -qm gone')]);
    expect((await w.undo()).conflicts).toEqual({});
    expect([w.git('-C lib rev-parse HEAD'), w.git('-C lib status --porcelain')]).toEqual([head, '']);
  });

  it('names an unmerged file, counts it as no regression, and ends the merge on undo', async () => {
    const w = gitWorld({ 'a.js': GOOD });
    for (const [checkout, answer] of [
      ['-b theirs', '1'],
      ['main', '2'],
    ]) {
      w.git(`checkout -q ${checkout}`);
      w.save({ 'a.js': GOOD.replace('42', answer) });
      w.git('commit -qam change');
    }
    const before = w.gitState();
    const result = await w.run([git('merge theirs')]);
    expect(result).toMatchObject({ outcome: 'completed', damage: [] });
    expect(result.told[0]).toMatch(/unmerged:\n- a\.js/);
    expect(result.warnings.join()).toContain('a.js as unmerged');

    expect((await w.undo()).conflicts).toEqual({});
    expect(w.gitState()).toEqual(before);
    expect(w.has('.git/MERGE_HEAD')).toBe(false);
  });
});
