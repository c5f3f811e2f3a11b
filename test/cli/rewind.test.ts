import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/scratch.ts';
import { shell, world, write } from './world.ts';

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
