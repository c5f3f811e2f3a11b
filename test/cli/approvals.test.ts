import { expect, test } from 'vitest';
import { shell, world } from './world.ts';

test('--approve and --deny answer one pause after another, and each pause shows its call', async () => {
  const t = await world([shell('echo 1 > a'), shell('echo 2 > b'), shell('echo 3 > c'), 'Done.']);
  expect((await t.task()).stderr).toContain('echo 1 > a');
  expect((await t.run('resume', 's1', '--approve')).stderr).toContain('echo 2 > b');
  expect((await t.run('resume', 's1', '--deny')).stderr).toContain('echo 3 > c');
  expect((await t.run('resume', 's1', '--approve')).code).toBe(0);
  expect(['a', 'b', 'c'].map(t.read)).toEqual(['1\n', undefined, '3\n']);
});
