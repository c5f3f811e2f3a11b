import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { until } from '../support/cli.ts';
import { writeFiles } from '../support/scratch.ts';
import { RUN, shell, world, write } from './world.ts';

const STEPS = [write('a.txt', 'a'), shell('echo b > b.txt'), write('c.txt', 'c'), 'Done.'];

test('rewind and fork say what they did and what to type next, and a run of the fork goes to its folder', async () => {
  const t = await world([...STEPS, write('d.txt', 'd'), 'Done.']);
  await t.task('--yes');
  const folder = join(t.root, 'copy');
  const forked = await t.run('fork', 's1', '--to-step', '1', '--session', 's2', '--dir', folder);
  expect([forked.code, forked.stdout]).toEqual([0, expect.stringMatching(/shell: echo b.*belay resume s2/s)]);
  expect((await t.task('--session', 's2')).code).toBe(0);
  expect([readFileSync(join(folder, 'd.txt'), 'utf8'), t.read('d.txt')]).toEqual(['d', undefined]);

  const rewound = await t.run('rewind', 's1', '--to-step', '1');
  expect([rewound.code, rewound.stdout]).toEqual([1, expect.stringMatching(/c\.txt.*b\.txt.*--yes.*s1 --redo/s)]);
  expect((await t.run('rewind', 's1', '--redo')).code).toBe(0);
  expect(t.read('c.txt')).toBe('c');
});

test('a rewind that is killed between two files is finished by the next command', async () => {
  const t = await world([...STEPS, 'Again.']);
  await t.task('--yes');
  const dieOnSecondRemoval = `
    const fs = require('node:fs/promises');
    const { unlink } = fs;
    let removed = 0;
    fs.unlink = (path) => (path.endsWith('.txt') && removed++ ? process.kill(process.pid, 'SIGKILL') : unlink(path));
    require('node:module').syncBuiltinESMExports();`;
  writeFiles(t.root, { 'die.cjs': dieOnSecondRemoval });
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(join(t.root, 'die.cjs'))}` };
  await t.start(['rewind', 's1', '--to-step', '1', '--yes'], { env }).done;
  expect([t.read('b.txt'), t.read('c.txt')].filter(Boolean)).toHaveLength(1);

  const resumed = await t.run('resume', 's1');
  expect(resumed).toMatchObject({ code: 0, stdout: 'Again.\n', stderr: expect.stringContaining('now been finished') });
  expect(['a.txt', 'b.txt', 'c.txt'].map((name) => t.read(name))).toEqual(['a', undefined, undefined]);
});

test('a session that was killed in a command forks at an earlier step, and stays as it is', async () => {
  const t = await world([write('a.txt', 'a'), shell('rm a.txt; echo b > b.txt; sleep 600')]);
  const job = t.start([...RUN, '--yes']);
  await until('the command', () => t.read('b.txt'));
  job.child.kill('SIGKILL');
  await job.done;
  const journal = (await t.run('log', 's1', '--json')).stdout;

  const folder = join(t.root, 'copy');
  expect((await t.run('fork', 's1', '--to-step', '1', '--dir', folder)).code).toBe(0);
  expect([readdirSync(folder), readdirSync(t.dir)]).toEqual([['a.txt'], ['b.txt']]);
  expect((await t.run('log', 's1', '--json')).stdout).toBe(journal);
  expect((await t.run('undo', 's1', '--yes')).code).toBe(0);
});

test('a fork warns of a file that the user has deleted since, and of a virtual environment', async () => {
  const t = await world([write('a.txt', 'a'), 'Done.'], { 'docs/old.md': '', '.venv/pyvenv.cfg': '' });
  await t.task();
  rmSync(join(t.dir, 'docs/old.md'));
  const { stderr } = await t.run('fork', 's1', '--to-step', '1', '--dir', join(t.root, 'copy'));
  expect(stderr).toMatch(/as they are now: docs\n.*\.venv still names/s);
});
