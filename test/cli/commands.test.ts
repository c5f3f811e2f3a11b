import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { until } from '../support/cli.ts';
import { refusal } from '../support/provider.ts';
import { scratch, writeFiles } from '../support/scratch.ts';
import { RUN, shell, world, write } from './world.ts';

test('sessions, log and prune cover both stores, and a session stays in its own', async () => {
  const t = await world(() => 'Done.');
  await t.task('--store', 'file');
  await t.task('--session', 's2');
  await t.task();
  const listed = async () =>
    (await t.run('sessions', '--json')).json().map(({ session, store, runs }) => [session, store, runs]);
  expect(await listed()).toEqual([
    ['s1', 'file', 2],
    ['s2', 'sqlite', 1],
  ]);
  expect((await t.run('sessions')).stdout).toMatch(/^s1 +completed .* Do the job\.$/m);
  expect((await t.run('log', 's1')).stdout).toMatch(/run_started +run 1: Do the job\..*model_replied +Done\./s);
  expect(await t.task('--store', 'sqlite')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('in the file store'),
  });

  expect((await t.run('prune', '--json')).json()[0].sessions).toEqual([]);
  expect((await t.run('prune', '--older-than', '0', '--dry-run')).stdout).toContain('Would delete 2 sessions');
  expect((await t.run('prune', '--older-than', '0', '--dry-run', '--json')).json()).toEqual([
    { dryRun: true, sessions: expect.arrayContaining(['s1', 's2']), kept: [] },
  ]);
  expect((await t.run('prune', '--older-than', '0')).stdout).toContain('Deleted 2 sessions');
  expect(await listed()).toEqual([]);
});

test('prune spares the snapshot that a run in mid-command needs, in whichever store, alive or dead', async () => {
  const t = await world([shell('echo gone > a.txt; touch began; for i in $(seq 300); do sleep 0.1; done')]);
  writeFiles(t.dir, { 'a.txt': 'precious' });
  const job = t.start([...RUN, '--yes', '--store', 'file']);
  await until('the command', () => t.read('began') !== undefined);
  expect((await t.run('prune', '--older-than', '0', '--store', 'sqlite')).code).toBe(0);
  await job.kill();
  expect((await t.run('prune', '--older-than', '0')).code).toBe(0);
  expect((await t.run('undo', 's1', '--yes')).code).toBe(0);
  expect(t.read('a.txt')).toBe('precious');
});

test('audit tells each decision, how it turned out, and the budget', async () => {
  const t = await world([refusal(503, 'Busy', {}, { 'retry-after-ms': '1' }), 'Done.']);
  await t.task();
  expect((await t.run('audit', 's1')).stdout).toMatch(/Busy.*retry.*worked.*attempts 12→11/s);
  expect((await t.run('audit', 's1', '--json')).json()).toMatchObject([{ action: 'retry', succeeded: true }]);
});

test('inspect follows a live run, and after a kill names the call in doubt and what to type', async () => {
  const t = await world([shell('touch began; for i in $(seq 300); do sleep 0.1; done'), 'Done.']);
  const job = t.start([...RUN, '--yes']);
  await until('the command', () => t.read('began') !== undefined);
  expect(await t.run('inspect', 's1')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('belay attach s1'),
  });
  const watch = t.start(['inspect', 's1', '--watch']);
  await until('the first report', () => watch.stdout.includes('running'));
  await job.kill();
  const { code, stdout } = await t.run('inspect', 's1');
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(/interrupted.*in doubt.*touch began.*not run it again.*may ask to repeat.*belay resume s1/s),
  ]);
  expect((await t.run('resume', 's1')).code).toBe(0);
  expect(await watch.done).toMatchObject({ code: 0, stdout: expect.stringContaining('completed') });
});

test('a piped diff applies, control characters and all', async () => {
  const after = 'one\r\n\x1b[31mtwo\r\n';
  const t = await world([write('a.txt', after), write('b.txt', 'b\n'), 'Done.'], { 'a.txt': 'one\r\n' });
  await t.task();
  const { stdout } = await t.start(['diff', 's1'], { cwd: scratch() }).done;
  expect(spawnSync('git', ['apply', '--reverse'], { cwd: t.dir, input: stdout }).status).toBe(0);
  expect([t.read('a.txt'), t.read('b.txt')]).toEqual(['one\r\n', undefined]);
  const [{ diff }] = (await t.run('diff', 's1', '--to-step', '1', '--json')).json();
  expect([diff.includes('a.txt'), diff.includes('b.txt')]).toEqual([false, true]);
});

test('undo goes back to a step, labels what a command changed, can be redone, and lists conflicts', async () => {
  const t = await world([write('a.txt', 'a'), shell('echo b > b.txt'), 'Done.']);
  await t.task('--yes');
  const unasked = await t.run('undo', 's1', '--to-step', '1');
  expect([unasked.code, unasked.stdout, t.read('b.txt')]).toEqual([1, expect.stringMatching(/b\.txt.*--yes/), 'b\n']);
  const undone = await t.run('undo', 's1', '--to-step', '1', '--yes');
  expect([undone.code, undone.stdout]).toEqual([0, expect.stringContaining('b.txt (changed during a command)')]);
  expect([t.read('a.txt'), t.read('b.txt')]).toEqual(['a', undefined]);
  await t.run('undo', 's1', '--redo');
  expect(t.read('b.txt')).toBe('b\n');

  writeFiles(t.dir, { 'a.txt': 'mine' });
  const job = await t.run('undo', 's1', '--json', '--yes');
  expect(job.json()).toMatchObject([{ reverted: [{ path: 'b.txt' }], conflicts: [{ path: 'a.txt' }] }]);
  expect([job.code, t.read('a.txt')]).toEqual([1, 'mine']);
});

test('a pause names the tool of each call that it asks about', async () => {
  const t = await world([write('.git/hooks/x', 'x')]);
  expect((await t.task()).stderr).toMatch(/needs approval.*\nwrite:\n +\.git\/hooks\/x/);
});
