import { chmodSync, existsSync, readFileSync, realpathSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { KEY, until } from '../../support/cli.ts';
import { detachedRuns } from '../../support/detached.ts';
import { call, silence } from '../../support/provider.ts';
import { writeFiles } from '../../support/scratch.ts';
import { shell, world, write } from '../world.ts';
import { project, TEN } from './project.ts';

test("a run starts from uncommitted work, and leaves the user's folder, index and stash alone", async () => {
  const t = await project({ 'a.txt': TEN, 'b.txt': 'b\n', 'gone.txt': 'gone\n' });
  t.change({ 'b.txt': 'stashed\n' });
  t.git('stash', '-q');
  t.change({ 'b.txt': 'staged\n' });
  t.git('add', 'b.txt');
  t.git('rm', '-q', 'gone.txt');
  t.change({ 'b.txt': 'unstaged\n', 'draft.txt': 'draft\n' });
  const before = t.gitState();

  const { stderr } = await t.work('s1', [
    shell('cat b.txt draft.txt gone.txt > seen.txt; git add -A; git commit -qm x'),
  ]);
  expect(t.gitState()).toEqual(before);
  expect(stderr).toContain('belay merge s1');
  expect((await t.exits(0, 'diff', 's1')).stdout.match(/^\+.*/gm)).toEqual(['+++ b/seen.txt', '+unstaged', '+draft']);

  await t.exits(0, 'merge', 's1');
  expect(t.read('seen.txt')).toBe('unstaged\ndraft\n');
  expect(t.gitState().slice(1)).toEqual(before.slice(1));
  t.expectNoWorktrees();

  expect((await t.exits(0, 'merge', 's1')).stdout).toContain('already merged');
  for (const command of ['resume', 'attach']) expect((await t.exits(0, command, 's1')).stdout).toBe('Done.\n');
  await t.exits(0, 'inspect', 's1');
  t.expectNoWorktrees();
});

test("the agent can't take the user's stash", async () => {
  const t = await project();
  t.change({ 'a.txt': 'stashed\n' });
  t.git('stash', '-q');
  const before = t.gitState();
  const lines = ['git stash; true; git stash pop', 'echo $(git -C . stash drop)', 'git stash list; echo "git stash"'];
  await t.work('s1', lines.map(shell));
  expect(t.requests.slice(1).map(({ lastResult }) => lastResult)).toEqual([
    expect.stringContaining('was not run'),
    expect.stringContaining('was not run'),
    expect.stringContaining('stash@{0}'),
  ]);
  expect(t.gitState()).toEqual(before);
});

test("the server's further runs go on in the worktree", async () => {
  const t = await project();
  await t.work('s1', [write('one.txt', '1\n')]);
  const server = t.start(['serve', '--port', '0', '--auth', 'open', '--model', 'openai/main']);
  const address = () => /http:\/\/127[\d.]+:\d+/.exec(server.stdout + server.stderr)?.[0];
  await until('the server', address);
  t.steps.push(write('two.txt', '2\n'));
  const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"text": "More."}' };
  expect((await fetch(`${address()}/sessions/s1/runs`, post)).status).toBe(202);
  await t.exits(0, 'attach', 's1');
  const { diff } = await (await fetch(`${address()}/sessions/s1/diff`)).json();
  expect([diff.match(/^\+{3}.*/gm), t.git('status', '--porcelain')]).toEqual([['+++ b/one.txt', '+++ b/two.txt'], '']);
});

test('a run in a subfolder works there, and a further run goes on in the worktree from any folder', async () => {
  const t = await project({ 'app/a.txt': 'a\n', 'top.txt': 'top\n' });
  await t.work('s1', [shell('cat ../top.txt > one.txt')], '--dir', 'app');
  t.steps.push(shell('cat one.txt a.txt > two.txt'));
  await t.exits(0, ...t.runArgs('s1'));
  expect(t.git('status', '--porcelain')).toBe('');
  expect((await t.exits(2, ...t.runArgs('s1'), '--dir', '.')).stderr).toContain('Leave out --dir');

  expect((await t.exits(0, 'merge', 's1', '--json')).json()).toMatchObject([{ changed: ['one.txt', 'two.txt'] }]);
  expect(t.read('app/two.txt')).toBe('top\na\n');

  t.change({ 'app/a.txt': 'later\n' });
  t.steps.push(shell('cat a.txt > three.txt'));
  await t.exits(0, ...t.runArgs('s1'));
  expect(t.read('app/three.txt')).toBeUndefined();
  await t.exits(0, 'merge', 's1');
  expect(t.read('app/three.txt')).toBe('later\n');
});

test('a detached run works in its worktree', async () => {
  const t = await project();
  detachedRuns(t.home);
  await t.work('s1', [write('new.txt', 'new\n')], '--detach');
  expect((await t.exits(0, 'attach', 's1')).stderr).toContain('belay merge s1');
  expect(t.read('new.txt')).toBeUndefined();
  await t.exits(0, 'merge', 's1');
  expect(t.read('new.txt')).toBe('new\n');
});

test('worktreeCopy brings ignored files, worktreeSetup needs trust, and neither is merged', async () => {
  const settings = { worktreeCopy: ['local.cfg'], worktreeSetup: 'echo built > built.txt' };
  const t = await project({ '.gitignore': '*.cfg\n', 'belay.json': JSON.stringify(settings) });
  t.change({ 'local.cfg': 'mine\n', 'other.cfg': 'other\n' });
  expect((await t.work('s0', [])).stderr).toMatch(/not trusted.*worktreeSetup/);
  expect(existsSync(t.worktree('s0', 'built.txt'))).toBe(false);

  await t.work('s1', [shell('cat *.cfg built.txt > seen.txt; echo changed > local.cfg')], '--trust');
  await t.exits(0, 'merge', 's1');
  expect(['seen.txt', 'local.cfg', 'built.txt'].map(t.read)).toEqual(['mine\nbuilt\n', 'mine\n', undefined]);
});

test('diff hides secrets, and the merge keeps them', async () => {
  const [old, ignored] = ['old-Zq81xk29Lm40vb', 'own-Hh72ps91Wd35tc'];
  const t = await project({ '.gitignore': '.env\n', '.env.test': `API_TOKEN=${old}\n` });
  t.change({ '.env.test': `API_TOKEN=${old}-2\n`, '.env': `DB_PASSWORD=${ignored}\n` });
  await t.work('s1', [shell('rm .env.test')]);
  writeFiles(t.worktree('s1'), { 'copied.txt': `${ignored} ${KEY}\n` });
  for (const command of ['diff', 'merge', 'diff']) {
    const { stdout } = await t.exits(0, command, 's1');
    expect(stdout).toMatch(/\.env\.test.*copied\.txt/s);
    expect([old, ignored, KEY].filter((secret) => stdout.includes(secret))).toEqual([]);
  }
  expect(t.read('copied.txt')).toBe(`${ignored} ${KEY}\n`);
});

test('a start that fails leaves no worktree', async () => {
  const t = await project({ 'belay.json': '{"worktreeSetup": "echo no network; exit 3"}' });
  const { stderr } = await t.run(...t.runArgs('s1'), '--worktree', '--trust');
  expect(stderr).toMatch(/worktreeSetup failed with exit code 3.\nno network/);
  t.change({ 'belay.json': '{}' });
  await t.exits(2, ...t.runArgs('s1'), '--worktree', '--attach', 'missing.png');
  t.expectNoWorktrees();
});

test('outside a repository, --worktree says what to do', async () => {
  const t = await world(['Done.']);
  expect(await t.task('--worktree')).toMatchObject({ code: 2, stderr: expect.stringContaining('git init') });
  await t.task();
  expect(await t.run('merge', 's1')).toMatchObject({ code: 2, stderr: expect.stringContaining('with --worktree') });
});

test('a rule that is saved in a worktree belongs to the project, and a paused run merges only on request', async () => {
  const t = await project();
  t.steps.push(write('first.txt', 'first\n'), shell('touch made.txt'));
  await t.exits(3, 'run', 'Do it.', '--model', 'openai/main', '--session', 's1', '--worktree');
  expect((await t.run('merge', 's1')).stderr).toContain('--unfinished');
  await t.exits(0, 'merge', 's1', '--unfinished');
  expect(t.read('first.txt')).toBe('first\n');

  await t.exits(0, 'resume', 's1', '--always');
  expect([existsSync(t.worktree('s1', 'made.txt')), t.read('made.txt')]).toEqual([true, undefined]);
  const { projects } = JSON.parse(readFileSync(join(t.home, 'config.json'), 'utf8'));
  expect(Object.keys(projects)).toEqual([realpathSync.native(t.dir)]);
});

test("a worktree shares the project's memory", async () => {
  const t = await project();
  await t.work('s1', [call('memory_save', { name: 'build', text: 'Use gradle.' })]);
  t.steps.push(call('memory_recall', { query: 'build' }));
  await t.exits(0, ...t.runArgs('s2'));
  expect(t.requests.at(-1)?.lastResult).toContain('Use gradle.');
});

test('prune keeps unmerged work, and removes what was merged or discarded', async () => {
  const t = await project();
  for (const session of ['kept', 'merged', 'discarded']) await t.work(session, [write(`${session}.txt`, 'x\n')]);
  await t.exits(0, 'merge', 'merged');
  await t.exits(0, 'discard', 'discarded');
  expect((await t.run('merge', 'discarded')).stderr).toContain('was discarded');
  const [{ sessions, kept }] = (await t.exits(0, 'prune', '--older-than', '0', '--json')).json();
  expect([sessions.sort(), kept]).toEqual([['discarded', 'merged'], ['kept']]);
  expect(existsSync(join(t.home, 'merges', 'merged'))).toBe(false);
  await t.exits(0, 'merge', 'kept');
  expect(t.git('status', '--porcelain')).toBe('?? kept.txt\n?? merged.txt\n');
  t.expectNoWorktrees();
});

test('a second run that changes the folder is told of --worktree', async () => {
  const t = await project();
  const warns = async (session: string, step: ReturnType<typeof write>, ...flags: string[]) => {
    t.steps.push(step);
    return /Another run is changing.*--worktree/.test((await t.exits(0, ...t.runArgs(session), ...flags)).stderr);
  };
  t.steps.push(write('first.txt', 'x\n'), silence);
  const first = t.start(t.runArgs('first'));
  await until('the first run to change a file', () => t.requests.length === 2);
  expect(await warns('reads', call('read', { path: 'a.txt' }))).toBe(false);
  expect(await warns('apart', write('b.txt', 'x\n'), '--worktree')).toBe(false);
  expect(await warns('second', write('c.txt', 'x\n'))).toBe(true);
  detachedRuns(t.home);
  expect(await warns('detached', write('d.txt', 'x\n'), '--detach')).toBe(true);
  await t.exits(0, 'attach', 'detached');
  await first.kill();
  expect(await warns('alone', write('e.txt', 'x\n'))).toBe(false);
});

test.skipIf(process.platform === 'win32')(
  "Belay's git runs no hook, filter or program from the workspace",
  async () => {
    const t = await project();
    const trap = `#!/bin/sh\necho "$0" >> '${t.root}/ran'\ncat\n`;
    const hooks = ['post-checkout', 'post-index-change', 'reference-transaction', 'pre-commit'];
    const traps = ['bin/git', 'bin/trap', ...hooks.map((name) => `.git/hooks/${name}`)];
    for (const name of traps) {
      writeFiles(t.dir, { [name]: trap });
      chmodSync(join(t.dir, name), 0o755);
    }
    t.env.PATH = [join(t.dir, 'bin'), t.env.PATH].join(delimiter);
    await t.work('s1', [write('new.txt', 'new\n')]);

    const program = join(t.dir, 'bin', 'trap');
    writeFiles(t.worktree('s1', 'nested'), {
      '.git/HEAD': 'ref: refs/heads/main\n',
      '.git/objects/.keep': '',
      '.git/refs/.keep': '',
      '.git/config': `[core]\nfsmonitor = ${program}\n[filter "own"]\nclean = ${program}\n`,
      '.gitattributes': '* filter=own\n',
    });
    await t.exits(0, 'diff', 's1');
    await t.exits(0, 'merge', 's1', '--commit');
    expect([t.read('nested/.gitattributes'), t.read('nested/.git/config')]).toEqual(['* filter=own\n', undefined]);
    expect(t.read('../ran')).toBeUndefined();
  },
);

test.skipIf(process.platform === 'win32')("Belay's git gets no provider key", async () => {
  const t = await project();
  const providers = { own: { baseUrl: 'http://127.0.0.1:9/v1', keyVariable: 'OWN_PASS' } };
  writeFiles(t.home, { 'config.json': JSON.stringify({ providers }) });
  Object.assign(t.env, { OWN_PASS: 'own-Zq81kXw0PbN3vTf6', COPY: KEY, PLAIN: 'kept' });
  writeFiles(t.root, { 'bin/git': `#!/bin/sh\nenv >> '${t.root}/seen'\nPATH='${t.env.PATH}' exec git "$@"\n` });
  chmodSync(join(t.root, 'bin', 'git'), 0o755);
  t.env.PATH = [join(t.root, 'bin'), t.env.PATH].join(delimiter);
  t.change({ 'draft.txt': 'draft\n' });
  await t.work('s1', [write('new.txt', 'new\n')]);
  await t.exits(0, 'diff', 's1');
  await t.exits(0, 'merge', 's1');
  expect(t.read('../seen')).toContain('PLAIN=kept');
  expect(t.read('../seen')).not.toContain(KEY);
  expect(t.read('../seen')).not.toContain('OWN_PASS');
});
