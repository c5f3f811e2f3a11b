// Undo after a run that builds, installs and serves. It must neither miss a loss nor report one that there wasn't.
import { mkdirSync, symlinkSync, truncateSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { world as cliWorld } from '../../cli/world.ts';
import { call } from '../../support/provider.ts';
import { writeFiles } from '../../support/scratch.ts';
import { batch, GIT, gitWorld, onWindows, shell, world } from './world.ts';

const steps = (commands) => commands.map((command) => batch(shell(command)));
const FILES = {
  '.gitignore': 'dist\n',
  'dist/app-3f9a1c2e.js': '1',
  'node_modules/.package-lock.json': '{}',
  'node_modules/a/index.js': '',
};

describe.skipIf(onWindows)('undo', () => {
  test.each([
    [['echo 2 > dist/app-3f9a1c2e.js']],
    [['rm -r dist; mkdir dist; echo 2 > dist/app-BqTtAzci.js']],
    [['rm -r dist', 'mkdir dist; echo 2 > dist/app-BqTtAzci.js']],
    [['mkdir node_modules/b; echo 2 > node_modules/.package-lock.json']],
  ])('has no conflict after %j', async (commands) => {
    const w = world(FILES);
    await w.run(steps(['echo new > lock.txt', ...commands]));
    expect(await w.undo()).toMatchObject({ reverted: ['lock.txt'], conflicts: {} });
  });

  test.each([
    [['rm -r dist; mkdir dist; echo 2 > dist/app-BqTtAzci.js']],
    [['rm -r dist', 'mkdir dist; echo 2 > dist/app-BqTtAzci.js']],
    [['rm -r dist/app-3f9a1c2e.js dist/keys', 'echo 2 > dist/app-BqTtAzci.js']],
  ])('names a file that no build made again, and keeps its copy, after %j', async (commands) => {
    const w = world({ ...FILES, 'dist/keys/signing.js': 'mine' });
    await w.run(steps(['cp dist/keys/signing.js saved', ...commands]));
    const { conflicts } = await w.undo();
    expect(Object.keys(conflicts).join()).toMatch(/^dist(\/keys\/signing\.js)?,saved$/);
    expect(w.text('saved')).toBe('mine');
  });

  test('names data in a build folder that was overwritten, or deleted beside a file like it', async () => {
    const data = ['dist/local.conf', 'dist/model.ckpt', 'dist/runs/results-2023.csv'];
    const w = world({ ...FILES, 'model.py': '', ...Object.fromEntries(data.map((name) => [name, 'mine'])) });
    await w.run(steps([`rm model.py ${data[1]} ${data[2]}; echo 2 | tee ${data[0]} dist/runs/results-2024.csv`]));
    expect(Object.keys((await w.undo()).conflicts).sort()).toEqual(data);
  });

  test('reverts edits and moves beside a reinstall', async () => {
    const w = world({ ...FILES, 'a.txt': 'a', 'b.txt': 'b' });
    await w.run(steps(['echo 2 > a.txt; mv b.txt c.txt', 'rm -r node_modules', 'mkdir -p node_modules/b']));
    const { reverted, conflicts } = await w.undo();
    expect([reverted, Object.keys(conflicts)]).toEqual([['a.txt', 'b.txt', 'c.txt'], ['node_modules']]);
  });

  test('keeps the archive of a log that was too large to copy, and was emptied', async () => {
    const w = world({ 'app.log': '' });
    truncateSync(w.path('app.log'), 21 * 2 ** 20);
    await w.run(steps(['gzip -c app.log > app.log.1.gz; : > app.log; echo new > other.txt']));
    await w.undo();
    expect(Object.keys(w.contents()).sort()).toEqual(['app.log', 'app.log.1.gz']);
  });

  test("covers what a stop hook wrote, and reaches past a check's report", async () => {
    const w = world({ 'a.txt': 'a' });
    await w.run(steps(['echo b > a.txt']), {
      hooks: { stop: [() => void w.save({ 'a.txt': 'formatted', 'b.txt': '' })] },
    });
    await w.run([], { verify: 'echo ok > report.xml' });
    expect(await w.undo()).toMatchObject({ reverted: ['a.txt', 'b.txt', 'report.xml'], conflicts: {} });
    expect(w.text('a.txt')).toBe('a');
  });

  test('misses no output of a source that the run deleted', async () => {
    const w = world({ ...FILES, 'old.ts': '', 'dist/old.js': '', 'dist/3f9a1c.css': '' });
    await w.run(steps(['rm -r old.ts dist; mkdir dist; touch dist/app-BqTtAzci.js dist/b81e07.css']));
    expect(await w.undo()).toMatchObject({ reverted: ['old.ts'], conflicts: {} });
  });

  test('keeps the backup of a build that was replaced', async () => {
    const w = world(FILES);
    await w.run(steps(['cp -r dist dist.bak', 'echo 2 > dist/app-3f9a1c2e.js']));
    expect(Object.keys((await w.undo()).conflicts)).toEqual(['dist.bak/app-3f9a1c2e.js']);
  });

  test('names a loss in dependencies too many to list, and no addition', async () => {
    const w = world({ 'node_modules/a/lib/x.js': '1', 'node_modules/a/lib/y.js': '1' });
    mkdirSync(w.path('node_modules/big'));
    for (let n = 0; n <= 10_000; n++) symlinkSync('x', w.path(`node_modules/big/${n}`));
    w.save({ 'node_modules/big/pkg/lib/x.js': '1', 'node_modules/big/pkg/lib/y.js': '1' });
    const named = async (session, command) => {
      await w.run(steps([command]), { session });
      return Object.keys((await w.undo({ session })).conflicts);
    };
    expect(await named('add', 'cd node_modules/big; mkdir new pkg/lib/__pycache__')).toEqual([]);
    expect(await named('write', 'echo 2 >> node_modules/big/pkg/lib/x.js')).toEqual(['node_modules']);
    expect(await named('delete', 'find . -path "*pkg*" -name y.js -delete')).toEqual(['node_modules']);
  });

  test('finishes a file that a killed undo left half overwritten', async () => {
    const w = world({ 'a.txt': 'short' });
    await w.run(steps(['echo much longer than that > a.txt']));
    w.save({ [`.belay-${process.pid}-0123456789ab.tmp`]: 'short', 'a.txt': 'shortlonger than that\n' });
    expect((await w.undo()).conflicts).toEqual({});
    expect([Object.keys(w.contents()), w.text('a.txt')]).toEqual([['a.txt'], 'short']);
  });

  test('brings back an intent to add as one', async () => {
    const w = gitWorld({ 'a.txt': 'a', 'empty.txt': '' });
    w.save({ 'new é*.txt': 'new' });
    w.git('add -N .');
    const before = w.gitState();
    await w.run(steps([`${GIT} commit -qam second`]));
    expect((await w.undo()).conflicts).toEqual({});
    expect(w.gitState()).toEqual(before);
  });

  test('says what was rebuilt, and nothing of what you save once the dev server has ended', async () => {
    const server = call('shell', { command: 'echo up; sleep 600', background: true });
    const script = [call('shell', { command: 'echo 2 | tee a.txt dist/app-3f9a1c2e.js' }), server, 'Done.'];
    const t = await cliWorld(({ index }) => script[index]);
    writeFiles(t.dir, FILES);
    await t.task('--yes');
    writeFiles(t.dir, { 'mine.txt': 'mine' });
    const undone = await t.run('undo', 's1', '--yes');
    expect(undone).toMatchObject({ code: 0, stderr: expect.stringContaining('rebuilt dist') });
    expect(undone.stdout).not.toContain('mine.txt');
  });
});

test.skipIf(onWindows)('a model whose check fails is told so long as it has changed nothing', async () => {
  const w = world({ a: 'wrong' });
  const told: boolean[] = [];
  const noting =
    (step) =>
    ({ messages }) => {
      told.push(messages.at(-1).text.includes('You have changed nothing'));
      return step;
    };
  const write = (text) => batch(shell(`echo ${text} > a`));
  const steps = ['It now says right.', noting(write('close')), 'Done.', noting(write('right')), 'Done.'];
  const run = await w.run(steps, { verify: 'date >> log; grep right a' });
  expect([run.outcome, told]).toEqual(['completed', [true, false]]);
});
