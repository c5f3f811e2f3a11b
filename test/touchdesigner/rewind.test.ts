import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/scratch.ts';
import { batch, needsPython, P, set, studio } from './studio.ts';

needsPython();

test('rewind takes the network back to a step and returns, and fork is refused', async () => {
  const { td, task, run, before } = await studio([
    batch(set('noise', { period: 3 })),
    batch(['rename_node', { path: `${P}/noise`, name: 'clouds' }], ['delete_node', { path: `${P}/level` }]),
    'Done.',
  ]);
  await task();
  const built = await td.network();

  expect((await run('rewind', 's1', '--to-step', '1')).code).toBe(0);
  const afterFirstStep = await td.network();
  expect(JSON.stringify(afterFirstStep)).toMatch(/^(?!.*clouds).*level/);
  expect(afterFirstStep).not.toEqual(before);
  expect((await run('rewind', 's1', '--redo')).code).toBe(0);
  expect(await td.network()).toEqual(built);
  expect((await run('rewind', 's1', '--to-step', '0')).code).toBe(0);
  expect(await td.network()).toEqual(before);
  expect(await run('fork', 's1', '--to-step', '0')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('rewind'),
  });
});

test('a rewind that is killed just after the bridge has acted can still be taken back', async () => {
  const { td, task, run, start, root, before } = await studio([batch(set('noise', { period: 3 })), 'Done.']);
  await task();
  const built = await td.network();
  const dieOnAnswer = `
    const { parse } = JSON;
    JSON.parse = (text, ...more) => {
      if (/^\\{"changes": ?\\[.*"conflicts"/s.test(text)) process.kill(process.pid, 'SIGKILL');
      return parse(text, ...more);
    };`;
  writeFiles(root, { 'die.cjs': dieOnAnswer });
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(join(root, 'die.cjs'))}` };
  expect((await start(['rewind', 's1', '--to-step', '0'], { env }).done).code).not.toBe(0);
  expect(await td.network()).toEqual(before);

  expect((await run('rewind', 's1', '--redo')).code).toBe(0);
  expect(await td.network()).toEqual(built);
});
