// What a further run keeps of its session's guards.
import { describe, expect, test } from 'vitest';
import { workspace } from '../../../src/index.ts';
import { world as cliWorld } from '../../cli/world.ts';
import { MODEL, world as serverWorld } from '../../server/support.ts';
import { writeFiles } from '../../support/scratch.ts';
import { batch, shell, world, write } from './world.ts';

const GUARDS = ['--verify', 'echo v >> log', '--protect', 'a', '--deny-tool', 'git'];
const KEPT = { verify: 'echo v >> log', protect: ['a'], denyTool: ['git'] };

describe('on the command line', () => {
  test('the guards stay and what widens goes, until flags name them anew', async () => {
    const t = await cliWorld(() => 'Done.');
    const plain = { sandbox: 'off', dir: t.dir, model: 'openai/main', agents: {} };
    await t.task(...GUARDS, '--yes', '--allow', 'shell', '--add-dir', '..', '--no-rollback');
    await t.task();
    expect(await t.settings()).toEqual({ ...KEPT, ...plain });
    await t.task('--no-verify', '--protect', 'b', '--deny-tool', 'shell');
    await t.task();
    expect(await t.settings()).toEqual({ protect: ['b'], denyTool: ['shell'], ...plain });
    expect(t.read('log')).toBe('v\nv\n');
    expect(t.requests.map(({ tools }) => tools.includes('git'))).toEqual([false, false, true, true]);
  });

  test("a file names a guard anew by changing it, and --no-verify doesn't outlast its run", async () => {
    const t = await cliWorld(() => 'Done.');
    writeFiles(t.home, { 'config.json': '{"verify": "echo file >> log", "protect": "b"}' });
    await t.task(...GUARDS);
    await t.task();
    expect(await t.settings()).toMatchObject({ ...KEPT, protect: ['b', 'a'] });
    await t.task('--no-verify');
    writeFiles(t.home, { 'config.json': '{"verify": "echo file >> log", "protect": []}' });
    await t.task();
    expect([(await t.settings()).protect, t.read('log')]).toEqual([[], 'v\nv\nfile\n']);
  });

  test('a run through the server keeps them too', async () => {
    const { serve, run, provider } = await serverWorld(() => 'Done.');
    await run('run', 'Go.', '--session', 's1', ...MODEL, ...GUARDS);
    const api = await serve();
    await api.post('/sessions/s1/runs', { text: 'More.' });
    await (await api.follow('s1')).rest();
    const { launch } = (await run('log', 's1', '--json')).json().findLast((entry) => entry.launch);
    expect([launch.settings, provider.requests[1].tools.includes('git')]).toMatchObject([KEPT, false]);
  });
});

test('in the library, an agent that names none keeps them, across a pause too', async () => {
  const w = world({ 'a.txt': 'a' }, { protect: ['a.txt'] });
  await w.run([], { verify: 'echo v >> log', deny: ['git'] });
  const plain = { target: workspace({ dir: w.dir }), allow: [] };
  await w.run([batch(shell('true'))], plain);
  const git = batch({ tool: 'git', args: { action: 'status' } });
  const { told } = await w.resume([batch(write('a.txt', 'b')), git], { deny: true }, plain);
  expect(told.slice(1)).toEqual([expect.stringContaining('is protected'), expect.stringContaining('Unknown tool')]);
  await expect(w.run([], { target: undefined })).rejects.toThrow(/keeps its check.*verify: false/);

  const anew = { target: workspace({ dir: w.dir, protect: [] }), verify: false, deny: [] };
  const free = await w.run([batch(write('a.txt', 'b')), git], anew);
  expect([w.text('a.txt'), w.text('log'), free.told[1]]).toEqual([
    'b',
    'v\nv\n',
    expect.not.stringContaining('Unknown'),
  ]);
});
