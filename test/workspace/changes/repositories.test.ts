// What an undo does to git: HEAD, branches and the index go back, and what can't is named.
import { utimesSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { createAgent, workspace } from '../../../src/index.ts';
import { scriptedModel } from '../../../src/testing/index.ts';
import { scratch } from '../../support/scratch.ts';
import { after, batch, GIT, GOOD, gitWorld, onWindows, world } from './world.ts';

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

describe.skipIf(onWindows)('undo in everyday git', () => {
  /** Runs the user's own commands first. */
  function prepared(commands) {
    const w = gitWorld({ ...FILES, 'app/x': 'x\n' });
    w.git(`status && git() { command ${GIT} "$@"; } && { ${commands}; true; } 2>&1`);
    return w;
  }
  const DIVERGED =
    'git checkout -b t; echo t > a.txt; git commit -am t; echo t > b.txt; git commit -am t2; git checkout main; ' +
    'echo m | tee a.txt b.txt; git commit -am m';
  const SETTLE = `echo r > a.txt; ${GIT} add a.txt`;

  it.each([
    ['echo 1 > a.txt; git stash; echo 2 > a.txt; git stash', `${GIT} stash drop 'stash@{1}'`, /stash.*were \w+, \w+/],
    [
      `${DIVERGED}; git checkout t; git rebase main`,
      `${SETTLE}; GIT_EDITOR=true ${GIT} rebase --continue`,
      /would commit it.*went on with a rebase/,
    ],
    [
      'git worktree add -b fix .wt',
      `${GIT} worktree remove .wt; ${GIT} branch -D fix`,
      /folder for it was deleted.*fix was deleted/,
    ],
    ['true', `${GIT} worktree add -b fix .wt`, /fix was made with a worktree/],
  ])('after %s, names what %s did', async (before, command, named) => {
    const w = prepared(before);
    await w.run([shell(command)]);
    expect(
      Object.values((await w.undo()).conflicts)
        .sort()
        .join(' '),
    ).toMatch(named);
  });

  it.each([
    [DIVERGED, `${GIT} cherry-pick main..t; ${SETTLE}; ${GIT} commit -m r`],
    [DIVERGED, `${GIT} format-patch -1 --stdout t | ${GIT} am`],
    ['git remote add origin .; git update-ref refs/remotes/origin/topic HEAD', `${GIT} switch topic`],
  ])('after %s, takes back all of %s', async (before, command) => {
    const w = prepared(before);
    const [state, status] = [w.gitState(), w.git('status')];
    await w.run([shell(command)]);
    expect(w.git('status')).not.toBe(status);
    expect([(await w.undo()).conflicts, w.gitState(), w.git('status')]).toEqual([{}, state, status]);
  });

  it('names the files outside the workspace that git rewrote, and none that it only committed', async () => {
    const repository = prepared('echo é > é.txt; git add .; git commit -m é');
    const conflictsOf = async (command) => {
      repository.save({ 'é.txt': 'mine', 'app/x': 'mine' });
      const w = world({}, { dir: repository.path('app') });
      await w.run([git(command)]);
      return Object.values((await w.undo()).conflicts);
    };
    expect(await conflictsOf('commit -qam all')).toEqual([]);
    expect(await conflictsOf('reset -q --hard')).toEqual([expect.stringMatching(/no copy of them: é\.txt\.$/)]);
  });

  it("in a fork, moves the fork's own repository back, and names what a worktree shares", async () => {
    const w = gitWorld(FILES);
    const before = w.git('rev-parse HEAD');
    await w.run([git('mv a.txt c.txt', 'commit -qm move')]);
    const left = w.gitState();
    const agentIn = (dir) =>
      createAgent({ model: scriptedModel([]), home: w.home, store: 'file', target: workspace({ dir }) });
    async function undoFork(options) {
      const { session, dir } = await agentIn(w.dir).fork('s', { toStep: 1, ...options });
      return { dir, ...(await agentIn(dir).undo(session, { commands: true })) };
    }
    const { dir, conflicts } = await undoFork({ dir: scratch() });
    expect([conflicts, w.git(`-C ${dir} rev-parse HEAD`), w.git(`-C ${dir} status --porcelain`)]).toEqual([
      [],
      before,
      '',
    ]);
    expect((await undoFork({})).conflicts).toMatchObject([{ reason: expect.stringContaining('before the fork stay') }]);
    expect(w.gitState()).toEqual(left);
  });
});
