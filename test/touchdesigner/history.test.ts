import { expect, test } from 'vitest';
import { install } from '../../src/touchdesigner/install.ts';
import { serveIn } from '../server/support.ts';
import { filesHolding } from '../support/holding.ts';
import { batch, create, needsPython, P, RUN, set, studio, write } from './studio.ts';

needsPython();

test('diff shows a run, undo takes it back from the stored inverses, and --redo brings it back', async () => {
  const { td, task, run, before } = await studio([
    batch(
      set('noise', { period: 3 }),
      ['rename_node', { path: `${P}/noise`, name: 'clouds' }],
      ['macro', { macro: 'mouse_glsl', path: `${P}/glow` }],
    ),
    batch(
      set('clouds', { amp: { expr: 'absTime.seconds' } }),
      ['delete_node', { path: `${P}/level` }],
      ['delete_node', { path: `${P}/shader` }],
      [
        'custom_parameters',
        { path: `${P}/glow`, page: 'Look', params: [{ name: 'Mode', style: 'Menu', menu: ['a', 'b'], default: 'b' }] },
      ],
      ['rename_node', { path: `${P}/glow`, name: 'halo' }],
    ),
    'Done.',
  ]);
  await task();
  const built = await td.network();
  await td.textport('ui.undo.entries.clear()');

  const { stdout } = await run('diff', 's1');
  expect(stdout).toContain('--- a/project1/noise\n+++ b/project1/clouds\n');
  expect(stdout).toContain('-par amp = 0.75\n+noiseTOP /project1/clouds\n+par amp = expression absTime.seconds\n');
  expect(stdout).toContain('--- a/project1/level\n+++ /dev/null\n');
  expect(stdout).toContain('+| uniform vec2 uMouse;');

  expect((await run('undo', 's1', '--json')).json()[0].conflicts).toEqual([]);
  expect(await td.network()).toEqual(before);
  expect((await run('undo', 's1', '--redo', '--json')).json()[0].conflicts).toEqual([]);
  expect(await td.network()).toEqual(built);
});

test('undo leaves, and names, what the user has changed or built on since', async () => {
  const { td, task, run } = await studio([
    batch(
      set('noise', { amp: 2, period: 3 }),
      write('shader_pixel', 'void main() { }'),
      create('tuned', 'noiseTOP'),
      create('used', 'noiseTOP'),
      create('named', 'constantCHOP'),
      set('level', { opacity: { expr: "op('untouched').width" } }),
      create('untouched', 'noiseTOP'),
    ),
    'Done.',
  ]);
  await task();
  await td.textport(`noise.par.amp = 9
level.par.gamma1.expr = "op('named')[0]"
op('/project1/tuned').par.amp = 4
p.create('blurTOP', 'mine').inputConnectors[0].connect(op('/project1/used'))`);
  const job = await run('undo', 's1', '--json');

  expect(job.code).toBe(1);
  expect(job.json()[0].conflicts).toEqual([
    { path: 'project1/noise', reason: 'changed since: par amp' },
    { path: 'project1/tuned', reason: 'it was changed since' },
    { path: 'project1/used', reason: '/project1/mine needs it' },
    { path: 'project1/named', reason: '/project1/level names it' },
  ]);
  const network = await td.network();
  expect(network[`${P}/noise`].pars).toEqual({ amp: 9 });
  expect(network[`${P}/mine`].inputs).toEqual(['used']);
  expect(network[`${P}/shader_pixel`].text).toContain('TDOutputSwizzle');
  expect(network).not.toHaveProperty([`${P}/untouched`]);
});

test('undo keeps what the user changed between two batches', async () => {
  const world = await studio([
    batch(set('noise', { period: 3 }), create('made', 'noiseTOP')),
    async () => {
      await world.td.textport("noise.par.tz = 7; op('/project1/made').par.tz = 7");
      return batch(set('noise', { period: 4 }), set('made', { period: 4 }));
    },
    'Done.',
  ]);
  await world.task();
  await world.run('undo', 's1');

  const network = await world.td.network();
  expect(network[`${P}/noise`].pars).toEqual({ amp: 0.75, tz: 7 });
  expect(network[`${P}/made`].pars.tz).toBe(7);
});

test("changes are counted in operators, and an undo that may not revert a script's work names it", async () => {
  const script = batch(create('a', 'noiseTOP'), ['exec_python', { code: `op('${P}/noise').par.amp = 3` }]);
  const world = await studio([script, 'Done.']);
  expect((await world.run(...RUN, '--yes')).stderr).toContain('Changed 2 operators');

  const api = await serveIn(world, []);
  expect((await api.rest('s1')).target).toBe('touchdesigner');
  expect((await api.post('/sessions/s1/undo')).json).toEqual({
    reverted: ['project1/a'],
    conflicts: [{ path: 'project1/noise', reason: expect.stringContaining('not confirmed') }],
  });
  expect((await world.run('undo', 's1', '--yes')).stdout).toContain('Reverted 1 operator\n');
  expect(await world.td.network()).toEqual(world.before);
});

test("after a conflict, a further undo doesn't take the user's operator for one that was renamed and is gone", async () => {
  const { td, task, run } = await studio([
    batch(create('noise1', 'noiseTOP'), set('level', { opacity: 0.5 }), ['delete_node', { path: `${P}/out` }]),
    batch(['rename_node', { path: `${P}/noise1`, name: 'clouds' }]),
    'Done.',
  ]);
  await task();
  await td.textport('level.par.opacity = 0.1');
  await run('undo', 's1');
  await td.textport("p.create('noiseTOP', 'noise1')");
  const withTheirs = await td.network();
  expect((await run('undo', 's1', '--json')).json()).toMatchObject([
    { reverted: [], conflicts: [{ path: 'project1/level' }] },
  ]);
  expect(await td.network()).toEqual(withTheirs);
});

test('no undo is left waiting in a frozen TouchDesigner', async () => {
  const { td, task, start } = await studio([batch(create('made', 'noiseTOP')), 'Done.']);
  await task();
  const built = await td.network();
  await td.textport('sim.frozen = True');
  expect((await start(['undo', 's1'], { env: { BELAY_TD_TIMEOUT: '0.3' } }).done).code).toBe(1);
  await td.textport('thaw()');
  expect(await td.network()).toEqual(built);
});

test('undo shrinks a grown sequence, and redo gives an RGB parameter three members', async () => {
  const { td, task, run } = await studio([
    batch(set('shader', { vec2name: 'uTime' }), [
      'custom_parameters',
      { path: P, page: 'Look', params: [{ name: 'Tint', style: 'RGB', default: [1, 0, 0] }] },
    ]),
    'Done.',
  ]);
  const state = () => td.value("[op('/project1/shader').par.vec0name.sequence.numBlocks, len(p.pars('Tint*'))]");
  await task();
  expect(await state()).toEqual([3, 3]);
  expect((await run('undo', 's1')).code).toBe(0);
  expect(await state()).toEqual([1, 0]);
  expect((await run('undo', 's1', '--redo')).code).toBe(0);
  expect(await state()).toEqual([3, 3]);
});

test('a layout is shown by diff, undone and redone, with its annotation', async () => {
  const annotate = { name: 'note', title: 'Look', around: ['noise', 'level'] };
  const { td, task, run, before, results } = await studio([
    batch(['tool_search', { query: 'td_layout' }]),
    batch(
      ['layout', { path: P, tidy: true, move: { out: [900, 40] }, annotate }],
      ['get_node_detail', { path: `${P}/note` }],
    ),
    'Done.',
  ]);
  const tiles = () => td.value('{each.name: [each.nodeX, each.nodeY] for each in p.children}');
  const untidy = await tiles();
  await task();
  const tidy = await tiles();
  expect(results(2)[1]).toContain('Look');
  expect(tidy).toEqual({
    ...{ noise: [0, 0], level: [190, 0], out: [900, 40], note: [-30, -30] },
    ...{ shader: [0, -150], shader_pixel: [0, -300] },
  });
  expect((await run('diff', 's1')).stdout).toContain('+nodeX = 900');

  expect((await run('undo', 's1')).code).toBe(0);
  expect([await tiles(), await td.network()]).toEqual([untidy, before]);
  expect((await run('undo', 's1', '--redo')).code).toBe(0);
  expect(await tiles()).toEqual(tidy);
});

test('records in which an older bridge noted the open parameter tab are still undone whole', async () => {
  const world = await studio([
    batch(create('made', 'noiseTOP')),
    async () => {
      await world.td.textport("p.op('made').par.pageindex = 1");
      return batch(set('made', { period: 4 }));
    },
    'Done.',
  ]);
  const { td, task, run, home, before } = world;
  await td.textport("dat = op('/belay/pars'); dat.text = dat.text.replace('par.name == VISIBLE_TAB or ', '')");
  await task();
  expect(filesHolding(home, 'par pageindex')).not.toEqual([]);

  await td.textport((await install(home, td.port)).output);
  expect((await run('undo', 's1')).code).toBe(0);
  expect(await td.network()).toEqual(before);
});

test.each([
  ['nothing', 'pass', { outcome: 'completed' }],
  ['a parameter', "p.op('level').par.opacity = 0.5", { reason: 'drift' }],
])('an approval that an older bridge paused on a later tab, with %s changed since', async (_, change, result) => {
  const { td, task, run, home } = await studio([
    batch(set('level', { opacity: { expr: "__import__('math').pi / 4" } })),
    'Done.',
  ]);
  await td.textport("dat = op('/belay/pars'); dat.text = dat.text.replace('par.name == VISIBLE_TAB or ', '')");
  await td.textport("p.op('level').par.pageindex = 2");
  expect((await task()).result.reason).toBe('approval');

  await td.textport((await install(home, td.port)).output);
  await td.textport(change);
  expect((await run('resume', 's1', '--approve', '--json')).json().at(-1)).toMatchObject(result);
});
