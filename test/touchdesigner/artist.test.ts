// What an artist sees and does around a run: builds that move, clicks that are no edits, recipes and the chat panel.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { batch, create, needsPython, P, set, studio } from './studio.ts';

needsPython();

const trails = batch(['macro', { macro: 'feedback_loop', path: `${P}/trails` }]);

test('a feedback loop shows on its tile, and its frames advance even while the artist looks elsewhere', async () => {
  const analyze = batch(['analyze_frame', { path: `${P}/trails/out` }]);
  const world = await studio([
    trails,
    analyze,
    async () => {
      await world.td.textport("ui.panes[0].owner = op('/local'); play(90)");
      return analyze;
    },
    'Done.',
  ]);
  await world.task();
  const [first, later] = [2, 3].map((step) => JSON.parse(world.results(step)[0]));

  expect(await world.td.value("[(c := op('/project1/trails')).viewer, c.par.opviewer.eval().name]")).toEqual([
    true,
    'out',
  ]);
  expect(later.motion).toMatch(/^changed in the 9\d frames since the last call\.$/);
  // The circle is as bright as before, so what has been added is its trail.
  expect(later.channels.r.mean).toBeGreaterThan(first.channels.r.mean);
});

test('clicking a tab, dragging a tile or closing a viewer neither blocks an approval nor an undo', async () => {
  const { td, task, run, before } = await studio([
    trails,
    batch(set('trails/fade', { opacity: { expr: "__import__('math').pi / 4" } })),
    'Done.',
  ]);
  const click = (tab: number) =>
    td.textport(`for each in p.findChildren(): each.par.pageindex, each.nodeX, each.viewer = ${tab}, ${tab}, False`);
  expect((await task()).result.reason).toBe('approval');
  await click(1);
  expect((await run('resume', 's1', '--approve', '--json')).json().at(-1).outcome).toBe('completed');
  await click(2);
  expect((await run('undo', 's1', '--json')).json()[0].conflicts).toEqual([]);
  expect(await td.network()).toEqual(before);
});

test('no read, and no edit beside it, cooks a live output or opens a device', async () => {
  const { td, task, results } = await studio([
    batch(
      ['get_errors'],
      ['audit_project'],
      ['dmx_status'],
      ['get_params', { path: `${P}/level` }],
      ['dmx_inspect', { path: `${P}/dmx` }],
      ['chop_data', { path: `${P}/dmx` }],
      ['chop_data', { path: `${P}/after` }],
      ['get_node_detail', { path: `${P}/mic` }],
      ['get_node_detail', { path: `${P}/recorder` }],
      ['screenshot', { path: `${P}/recorder` }],
      ['analyze_frame', { path: `${P}/recorder` }],
    ),
    batch(set('levels', { const0value: 255 }), set('dmx', { universe: 1 }), create('more', 'dmxoutCHOP')),
    'Done.',
  ]);
  await td.textport(`for type, name, source in [('constantCHOP', 'levels', None), ('dmxoutCHOP', 'dmx', 'levels'),
        ('nullCHOP', 'after', 'dmx'), ('moviefileoutTOP', 'recorder', 'out'),
        ('audiodeviceinCHOP', 'mic', None), ('nullCHOP', 'loud', 'mic')]:
    node = p.create(type, name)
    if source: node.inputConnectors[0].connect(p.op(source))
level.par.opacity.expr, level.par.gamma1.expr = "op('dmx')[0]", "op('loud')[0]"`);
  expect((await task()).result.outcome).toBe('completed');

  expect([...results(1), ...results(2)].filter((text) => text.startsWith('Error'))).toEqual([]);
  expect(JSON.parse(results(1)[0]).not_cooked_to_spare_devices).toContain(`${P}/dmx`);
  expect(await td.value('sim.device_cooks')).toEqual([]);
  await td.textport("p.op('after').cook(force=True)");
  expect(await td.value('sim.device_cooks')).toEqual([`${P}/dmx`]);
});

test('a recipe is saved, rolled back with a broken batch, built again with its outputs off, and undone', async () => {
  const save = batch(['recipe', { action: 'save', name: 'Rig', path: `${P}/rig`, description: 'Stage left' }]);
  const build = ['recipe', { action: 'build', name: 'rig', path: `${P}/again` }] as [string, object];
  let afterRollback: unknown;
  const world = await studio([
    batch(['tool_search', { query: 'recipe' }]),
    save,
    save,
    batch(['recipe', { action: 'list' }], ['recipe', { action: 'build', name: 'other', path: `${P}/x` }]),
    batch(build, set('again/levels', { const0value: { expr: '1 +' } })),
    async () => {
      afterRollback = await world.td.network();
      return batch(build);
    },
    'Done.',
  ]);
  const { td, task, run, results } = world;
  await td.textport(`rig = p.create('baseCOMP', 'rig')
rig.create('dmxoutCHOP', 'dmx').inputConnectors[0].connect(rig.create('constantCHOP', 'levels'))
rig.op('levels').par.const0value = 80`);
  const before = await td.network();
  const job = await task();

  expect(results(3)[0]).toContain('exists already');
  expect(results(4)).toEqual(['rig (3 operators) Stage left', expect.stringContaining('Saved so far: rig')]);
  expect(job.json().filter(({ type }) => type === 'damage')).toMatchObject([{ rollback: 'reverted' }]);
  expect(afterRollback).toEqual(before);
  expect(results(6)[0]).toContain('switched off: dmx.active');
  expect(await td.network()).toMatchObject({
    ...before,
    [`${P}/again/levels`]: before[`${P}/rig/levels`],
    [`${P}/again/dmx`]: { inputs: ['levels'], pars: { active: false } },
  });
  expect(await td.value('[ui.undo.undoStack, sim.device_cooks]')).toEqual([[expect.any(String), 'Change amp'], []]);
  await run('undo', 's1');
  expect(await td.network()).toEqual(before);
});

test('a recipe whose code reaches outside needs approval, and one that does not parse is reverted', async () => {
  const recipe = (action: string, name: string, comp: string) =>
    batch(['recipe', { action, name, path: `${P}/${comp}` }]);
  const { td, task, results } = await studio([
    batch(['tool_search', { query: 'recipe' }]),
    ...['broken', 'risky'].flatMap((name) => [recipe('save', name, name), recipe('build', name, 'again')]),
  ]);
  await td.textport(`p.create('baseCOMP', 'broken').create('executeDAT', 'start').text = 'def f(:'
p.create('baseCOMP', 'risky').create('executeDAT', 'start').text = 'import shutil'`);
  const before = await td.network();

  expect((await task()).result.reason).toBe('approval');
  expect(results(3)[0]).toContain('SyntaxError');
  expect(await td.network()).toEqual(before);
});

test('Start Chat starts the server and opens its page in a panel that neither the project nor a tool holds', async () => {
  const { td, run, task, results, env, home } = await studio([
    batch(['get_params', { path: '/sys/belay_chat/webBrowser/webBrowser' }]),
    'Done.',
  ]);
  await td.textport(`import os; os.environ.update(${JSON.stringify(env)})`);
  await td.textport((await run('td', 'install')).stdout);
  const stop = () => td.textport("op('/belay').par.Stopchat.pulse()");
  onTestFinished(async () => void (await stop()));

  await td.textport("op('/belay').par.Startchat.pulse()");
  await td.until("(panel := op('/sys/belay_chat/webBrowser/webBrowser')) and panel.is_open");
  const link = new URL(await td.value('panel.par.Address.eval()'));
  const token = link.hash.replace('#token=', '');
  const ask = () => fetch(`${link.origin}/prompts`, { headers: { authorization: `Bearer ${token}` } });
  expect(await (await ask()).text()).toContain('Build a feedback loop');

  await task();
  expect(results(1)[0]).toContain("chat panel, which tools can't read");
  const saved = "str([(n.text, [par.val for par in n.pars()]) for n in root.findChildren() if n.path[:4] != '/sys'])";
  expect(await td.value(saved)).not.toContain(token);

  await td.textport("process = op('/belay/chat').module.start.__globals__['_server'].process");
  await stop();
  await td.until("process.poll() is not None and op('/sys/belay_chat') is None");
  rmSync(join(home, 'touchdesigner', 'launch.json'));
  expect((await td.textport("op('/belay').par.Startchat.pulse()")).printed).toContain('Run `belay td install`');
});
