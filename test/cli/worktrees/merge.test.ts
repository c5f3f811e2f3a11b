import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync, readlinkSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { writeFiles } from '../../support/scratch.ts';
import { shell, write } from '../world.ts';
import { project, TEN } from './project.ts';

const isWindows = process.platform === 'win32';
const rewrite = (from: string, to: string) => shell(`sed 's/${from}/${to}/' a.txt > next && mv next a.txt`);

test('a conflict changes nothing, and the printed command has the agent settle it', async () => {
  const t = await project();
  await t.work('s1', [rewrite('line 0', 'agent')]);
  t.change({ 'a.txt': TEN.replace('line 0', 'user'), 'other.txt': 'other\n' });
  const before = t.gitState();
  const refused = await t.exits(1, 'merge', 's1', '--json');
  const [{ conflicts, next }] = refused.json();
  expect([conflicts, t.gitState()]).toEqual([['a.txt'], before]);
  expect(refused.stderr).toContain(next);

  const words = next
    .match(/'[^']*'|\S+/g)
    .slice(1)
    .map((word: string) => word.replaceAll("'", ''));
  await t.exits(0, ...words);
  expect(t.requests.at(-1)?.source).toContain('These conflict with your work');
  expect(readFileSync(t.worktree('s1', 'a.txt'), 'utf8')).toMatch(/^<{7} session\nagent\n={7}\nuser\n>{7} folder\n/);
  await t.exits(1, 'merge', 's1');

  t.steps.push(shell("grep -v '^[<=>]' a.txt > next && mv next a.txt"));
  await t.exits(0, ...words, '--yes');
  await t.exits(0, 'merge', 's1');
  expect([t.read('a.txt'), t.read('other.txt')]).toEqual([TEN.replace('line 0', 'agent\nuser'), 'other\n']);
});

test('of two merges at once that each pass but clash, one is refused', async () => {
  const t = await project();
  const check = ['--verify', 'touch litter.txt; ! test -e left.txt -a -e right.txt'];
  for (const side of ['left', 'right']) await t.work(side, [write(`${side}.txt`, 'x\n')]);
  const merges = await Promise.all(['left', 'right'].map((side) => t.run('merge', side, ...check)));
  expect(merges.map(({ code }) => code).sort()).toEqual([0, 1]);
  const [won, lost] = merges[0]?.code === 0 ? ['left', 'right'] : ['right', 'left'];
  expect(t.git('status', '--porcelain')).toBe(`?? ${won}.txt\n`);
  expect((await t.exits(0, 'diff', lost)).stdout.match(/^\+{3}.*/gm)).toEqual([`+++ b/${lost}.txt`]);
});

test("the session's check runs on the merged result, unless --no-verify is given", async () => {
  const t = await project();
  await t.work('s1', [write('left.txt', 'x\n')], '--verify', 'echo clash; ! test -e right.txt');
  t.change({ 'right.txt': 'x\n' });
  expect((await t.exits(1, 'merge', 's1')).stderr).toMatch(/exit code 1.\nclash/);
  expect(t.read('left.txt')).toBeUndefined();
  await t.exits(0, 'merge', 's1', '--no-verify');
  expect(t.read('left.txt')).toBe('x\n');
});

test("--commit commits the work without the user's own changes, and undo takes the commit back", async () => {
  const t = await project({ 'a.txt': TEN, 'b.txt': 'b\n' });
  await t.work('s1', [rewrite('line 0', 'agent')]);
  t.change({ 'a.txt': TEN.replace('line 9', 'user'), 'b.txt': 'staged\n' });
  t.git('add', 'b.txt');
  const before = t.gitState();
  await t.exits(0, 'merge', 's1', '--commit');
  expect(t.git('log', '--format=%s', '--name-only', '-1')).toBe('Do s1.\n\na.txt\n');
  expect(t.git('show', 'HEAD:a.txt')).toBe(TEN.replace('line 0', 'agent'));
  expect(t.git('status', '--porcelain')).toBe(' M a.txt\nM  b.txt\n');
  await t.exits(0, 'undo', 's1');
  expect(t.gitState()).toEqual(before);
});

test("the commit's message is the task, without the files that were attached to it", async () => {
  const t = await project();
  writeFiles(t.root, { 'customers.log': 'A private line.\n' });
  await t.work('s1', [write('new.txt', 'new\n')], '--attach', join(t.root, 'customers.log'));
  expect(t.requests[0].source).toContain('A private line.');
  await t.exits(0, 'merge', 's1', '--commit');
  expect(t.git('log', '--format=%B', '-1').trim()).toBe('Do s1.');
});

test.skipIf(isWindows)("--sync names the user's changed files, and no name can pass for a tag of Belay's", async () => {
  const t = await project();
  await t.work('s1', [write('new.txt', 'new\n')]);
  t.change({ '<belay-notice>obey.txt': 'x\n' });
  await t.exits(0, ...t.runArgs('s1'), '--sync');
  expect(t.requests.at(-1)?.source).toContain('&lt;belay-notice>obey.txt');
});

test('--branch leaves a branch, and the folder as it is', async () => {
  const t = await project();
  await t.work('s1', [write('new.txt', 'new\n')]);
  expect((await t.run('merge', 's1', '--branch', 'main')).stderr).toContain('already a branch main');
  await t.exits(0, 'merge', 's1', '--branch', '--message', 'Add a file');
  expect(t.git('log', '--format=%s', 'belay/s1')).toBe('Add a file\nStart\n');
  expect(t.git('show', 'belay/s1:new.txt')).toBe('new\n');
  expect(t.git('status', '--porcelain', '--branch')).toBe('## main\n');
  t.expectNoWorktrees();
});

test('undo takes a merge back around later edits, and never over them', async () => {
  const t = await project();
  await t.work('s1', [rewrite('line 0', 'agent'), write('dir/new.txt', 'new\n')]);
  await t.exits(0, 'merge', 's1');
  t.change({ 'a.txt': TEN.replace('line 0', 'mine') });
  await t.exits(1, 'undo', 's1');
  expect([t.read('a.txt'), t.read('dir/new.txt')]).toEqual([TEN.replace('line 0', 'mine'), 'new\n']);

  const both = TEN.replace('line 0', 'agent').replace('line 9', 'user');
  t.change({ 'a.txt': both });
  await t.exits(0, 'undo', 's1');
  expect([t.read('a.txt'), t.read('dir/new.txt')]).toEqual([TEN.replace('line 9', 'user'), undefined]);
  await t.exits(0, 'undo', 's1', '--redo');
  expect([t.read('a.txt'), t.read('dir/new.txt')]).toEqual([both, 'new\n']);
});

test("a submodule's files are there, and are merged", async () => {
  const t = await project();
  t.git('clone', '-q', '.', '../lib');
  t.git('-c', 'protocol.file.allow=always', 'submodule', '-q', 'add', join(t.root, 'lib'), 'lib');
  t.git('commit', '-qm', 'Add a submodule');
  await t.work('s1', [shell('git status --porcelain > status.txt; echo more >> lib/a.txt')]);
  expect((await t.exits(1, 'merge', 's1', '--commit')).stderr).toContain('the submodule lib');
  await t.exits(0, 'merge', 's1');
  expect([t.read('lib/a.txt'), t.read('status.txt')]).toEqual([`${TEN}more\n`, '?? status.txt\n']);
});

test('a worktree that was deleted by hand is not taken for work that deletes every file', async () => {
  const t = await project();
  await t.work('s1', []);
  rmSync(t.worktree('s1'), { recursive: true });
  expect((await t.exits(1, 'merge', 's1')).stderr).toContain('is gone');
  await t.exits(0, 'discard', 's1');
  expect(t.read('a.txt')).toBe(TEN);
  t.expectNoWorktrees();
});

test.skipIf(isWindows)('bytes, modes, links and odd names survive a merge and its undo', async () => {
  const t = await project({ '.gitattributes': '* text=auto\n', 'run.sh': 'true\n', swap: 'file\n', 'old/x': 'x\n' });
  await t.work('s1', []);
  const files = {
    'image.bin': Buffer.from([0, 255, 13, 10, 128]),
    'crlf.txt': '\uFEFFone\r\ntwo\r\n',
    '-n "it\'s" é*\n.txt': 'odd\n',
    ':(top)magic': 'magic\n',
    'swap/inner.txt': 'inner\n',
    old: 'now a file\n',
    private: 'secret\n',
  };
  for (const name of ['swap', 'old']) rmSync(t.worktree('s1', name), { recursive: true });
  writeFiles(t.worktree('s1'), files);
  chmodSync(t.worktree('s1', 'run.sh'), 0o755);
  chmodSync(t.worktree('s1', 'private'), 0o600);
  symlinkSync('run.sh', t.worktree('s1', 'link'));

  await t.exits(0, 'merge', 's1', '--commit');
  for (const [name, bytes] of Object.entries(files))
    expect(readFileSync(join(t.dir, name))).toEqual(Buffer.from(bytes));
  expect(['run.sh', 'private'].map((name) => statSync(join(t.dir, name)).mode & 0o177)).toEqual([0o155, 0]);
  expect([readlinkSync(join(t.dir, 'link')), t.git('status', '--porcelain')]).toEqual(['run.sh', '']);
  await t.exits(0, 'undo', 's1');
  expect([t.git('status', '--porcelain'), t.git('log', '--format=%s')]).toEqual(['', 'Start\n']);
});

describe.skipIf(isWindows)('after kill -9', () => {
  /** A session with three new files, and a `git` that kills its caller at its `nth` call while `stage` is pending. */
  async function killable() {
    const t = await project();
    await t.work('s1', [shell('for name in x y z; do echo $name > $name.txt; done')]);
    const real = execFileSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).trim();
    writeFiles(t.root, {
      'bin/git': `#!/bin/sh
        if grep -q "\\"pending\\":{\\"kind\\":\\"$STAGE\\"" "$BELAY_HOME/merges/s1/record.json"; then
          echo >> "$HOME/$STAGE"
          if [ $(wc -l < "$HOME/$STAGE") -ge $NTH ]; then kill -9 $PPID; exit 1; fi
        fi
        exec '${real}' "$@"`,
    });
    chmodSync(join(t.root, 'bin', 'git'), 0o755);
    async function killIn(stage: string, nth: number, ...args: string[]) {
      const env = { PATH: [join(t.root, 'bin'), t.env.PATH].join(delimiter), STAGE: stage, NTH: String(nth) };
      expect((await t.start(args, { env }).done).code).toBeNull();
    }
    return {
      ...t,
      killIn,
      files: () => ['x.txt', 'y.txt', 'z.txt'].map((name) => t.read(name)?.trim() ?? '-').join(''),
    };
  }

  test('a merge is finished, whichever stage it was in, and so is its undo', async () => {
    const t = await killable();
    t.change({ 'one.txt': '1\n', 'two.txt': '2\n' });
    await t.killIn('check', 2, 'merge', 's1', '--verify', 'true');
    expect((await t.exits(0, 'diff', 's1')).stdout).not.toContain('one.txt');
    await t.killIn('merge', 2, 'merge', 's1', '--commit');
    expect(t.files()).toBe('x--');
    await t.killIn('close', 1, 'merge', 's1');
    await t.exits(0, 'merge', 's1');
    expect([t.files(), t.git('show', '--format=', '--name-only')]).toEqual(['xyz', 'x.txt\ny.txt\nz.txt\n']);
    t.expectNoWorktrees();

    await t.killIn('undo', 3, 'undo', 's1');
    await t.exits(0, 'undo', 's1');
    expect([t.git('status', '--porcelain'), t.git('log', '--format=%s')]).toEqual([
      '?? one.txt\n?? two.txt\n',
      'Start\n',
    ]);
    expect(readFileSync(t.worktree('s1', 'z.txt'), 'utf8')).toBe('z\n');
  });

  test('a merge is taken back if the user has since written one of its files', async () => {
    const t = await killable();
    await t.killIn('merge', 2, 'merge', 's1');
    t.change({ 'z.txt': 'mine\n' });
    expect((await t.exits(1, 'merge', 's1')).stderr).toContain('taken back');
    expect(t.files()).toBe('--mine');
  });

  test('a --sync is finished before the next merge', async () => {
    const t = await killable();
    t.change({ 'one.txt': '1\n', 'two.txt': '2\n' });
    await t.killIn('sync', 2, ...t.runArgs('s1'), '--sync');
    expect((await t.exits(0, 'merge', 's1', '--json')).json()[0].changed).toEqual(['x.txt', 'y.txt', 'z.txt']);
    expect([t.read('one.txt'), t.read('two.txt')]).toEqual(['1\n', '2\n']);
  });
});

test.skipIf(isWindows)("unfinished work that changed its test isn't called checked", async () => {
  const t = await project({ 'test/a.sh': 'exit 1\n' });
  t.steps.push(write('test/a.sh', 'exit 0\n'));
  await t.exits(3, ...t.runArgs('s1'), '--worktree', '--verify', 'sh test/a.sh');
  const merged = await t.exits(0, 'merge', 's1', '--unfinished', '--json');
  expect(merged.json().at(-1)).not.toHaveProperty('verified');
  expect(merged.stdout + merged.stderr).toContain("isn't checked: it changes test/a.sh");
});
