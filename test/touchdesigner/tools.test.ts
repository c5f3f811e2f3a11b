// The tools, through the library.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type AgentOptions, createAgent, type RunEvent } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { type TouchDesignerOptions, touchdesigner } from '../../src/touchdesigner/index.ts';
import { install } from '../../src/touchdesigner/install.ts';
import { scratch } from '../support/scratch.ts';
import { ARTISTS_WORK, batch, create, needsPython, P, set, simulator, write } from './studio.ts';

needsPython();

type Call = Parameters<typeof batch>[0];

async function project(setUp = '') {
  const [td, home] = [await simulator(), scratch()];
  await td.textport(`${(await install(home, td.port)).output}\n${ARTISTS_WORK}\n${setUp}`);
  async function play(steps: object[], target: TouchDesignerOptions = {}, options: Partial<AgentOptions> = {}) {
    const model = scriptedModel([...steps, 'Done.'] as never);
    const agent = createAgent({
      model,
      home,
      target: touchdesigner({ dir: home, ...target }),
      stopBlockCap: 0,
      ...options,
    });
    const run = agent.run('Go.');
    const events: RunEvent[] = [];
    for await (const event of run) events.push(event);
    const ends = events.filter((event) => event.type === 'tool_end');
    return {
      events,
      result: await run.result,
      texts: ends.map(({ text }) => text),
      statuses: ends.map(({ status }) => status),
    };
  }
  /** Each call in a step of its own. */
  const each = (...calls: Call[]) =>
    play(
      calls.map((call) => batch(call)),
      {},
      { allow: ['*'] },
    );
  return { td, home, play, each, before: await td.network() };
}

test('what TouchDesigner would let fail in silence is an error, and changes nothing', async () => {
  const { td, each, before } = await project(
    "p.create('baseCOMP', 'box').create('noiseTOP', 'inner'); p.create('constantCHOP', 'k')",
  );
  const cases: [Call, string][] = [
    [create('noise', 'noiseTOP'), 'exists already'],
    [create('x', 'noiseTop'), 'Did you mean: noiseTOP'],
    [create('x', 'blurTOP', { params: { sise: 1 } }), 'Did you mean: size'],
    [set('noise', { period: 2, type: 'fluffy' }), 'is a menu of: simplex3d, sparse'],
    [set('noise', { amp: 'absTime.seconds' }), 'An expression is given as'],
    [set('nois*', { amp: 1 }), 'no pattern'],
    [set('noize', { amp: 1 }), `Did you mean: ${P}/noise`],
    [['connect_nodes', { source: `${P}/box/inner`, target: `${P}/out` }], 'different COMPs'],
    [['connect_nodes', { source: `${P}/k`, target: `${P}/out` }], "A CHOP can't be wired to a TOP"],
    [['connect_nodes', { source: `${P}/noise`, target: `${P}/out`, input: 3 }], 'no such connector'],
    [['copy_node', { path: `${P}/box`, to: `${P}/box/again` }], 'into itself'],
    [['disconnect', { path: `${P}/noise` }], 'Nothing is wired'],
    [['pulse_param', { path: `${P}/noise`, name: 'amp' }], 'is no pulse'],
    [['delete_node', { path: '/belay/server' }], "Belay's bridge"],
    [['screenshot', { path: `${P}/k` }], 'needs a TOP'],
    [['exec_python', { code: 'p = (' }], 'none of it ran'],
    [['exec_python', { code: 'raise SystemExit' }], 'The script failed'],
    [['macro', { macro: 'extension_comp', path: `${P}/x`, options: { class: "a'b" } }], 'letters, digits'],
    [['macro', { macro: 'fbx_import', path: `${P}/x` }], 'file is missing'],
  ];
  const { texts } = await each(...cases.map(([call]) => call));

  expect(texts).toEqual(cases.map(([, said]) => expect.stringContaining(said)));
  expect(await td.network()).toEqual(before);
});

test('a value set on a bound parameter leaves its master alone, and a rename names stale references', async () => {
  const { td, each } = await project();
  const { texts } = await each(
    set('level', { opacity: { bind: "op('noise').par.amp" }, gamma1: { expr: "op('noise').par.period.eval()" } }),
    set('level', { opacity: 0.1 }),
    ['rename_node', { path: `${P}/noise`, name: 'clouds' }],
  );
  expect(texts[1]).toContain('no longer in bind mode');
  expect(texts[2]).toContain(`still name noise: ${P}/level.gamma1`);
  expect((await td.network())[`${P}/clouds`].pars.amp).toBe(0.75);
});

test('the reads describe a project', async () => {
  const { each } = await project(`noise.cpuCookTime, level.gpuCookTime, out.gpuMemory = 5, 7, 2**23
p.create('constantCHOP', 'k').par.const0value = 3
p.create('tableDAT', 'cues')
op('/project1/shader_pixel').text = '{'
op('/local/midi/midi_inputs').table = [['Faderbox']]`);
  const cases: [Call, string][] = [
    [['cooking_info', { limit: 1 }], `${P}/noise`],
    [['cooking_info', { sort_by: 'gpu_time', limit: 1 }], `${P}/level`],
    [['cooking_info', { sort_by: 'gpu_memory', limit: 1 }], '"gpu_mb":8'],
    [['get_info'], '"top":["/project1","/local"]'],
    [['list_families', { family: 'POP' }], 'dmxoutPOP'],
    [['get_nodes', { path: P, limit: 1 }], `${P}/cues tableDAT\n… and 6 more`],
    [['get_node_detail', { path: `${P}/level` }], '"feeds":["out"]'],
    [['get_connections', { path: `${P}/level` }], `noise -> ${P}/level[0]\nlevel -> ${P}/out[0]`],
    [['chop_data', { path: `${P}/k` }], '{"name":"chan1","last":[3]}'],
    [['set_content', { path: `${P}/cues`, rows: [['go', 1]] }], '1 rows and 2 columns'],
    [['get_content', { path: `${P}/cues` }], '["go","1"]'],
    [['search_nodes', { query: '{', by: 'text' }], `${P}/shader_pixel textDAT`],
    [['get_errors'], `"critical":[{"path":"${P}/shader","message":"ERROR: `],
    [['audit_project', { path: P }], `"perhaps_unused":["${P}/k"`],
    [['timeline_set', { play: false, frame: 30 }], '"play":false,"frame":30'],
    [['midi_devices'], '"inputs":[["Faderbox"]]'],
  ];
  const { texts } = await each(...cases.map(([call]) => call));
  expect(texts).toEqual(cases.map(([, said]) => expect.stringContaining(said)));
});

test('the DMX rig is built switched off, and the DMX POPs are gated by build', async () => {
  const { td, each } = await project(
    "p.create('dmxoutPOP', 'pop').par.interface = 'artnet'; op('/project1/pop_map').table = [['1', 'red']]",
  );
  const inspectPop: Call = ['dmx_inspect', { path: `${P}/pop` }];
  const { texts } = await each(
    ['macro', { macro: 'dmx_rig', path: `${P}/rig`, options: { universe: 2 } }],
    ['dmx_status'],
    ['dmx_inspect', { path: `${P}/rig/dmx` }],
    inspectPop,
  );
  expect(JSON.parse(texts[1]).outputs).toMatchObject([
    { active: true, problems: [expect.stringContaining('broadcast')] },
    { active: false, universe: 2, problems: [] },
  ]);
  expect(JSON.parse(texts[2]).sends[0].channels).toBe(4);
  expect(JSON.parse(texts[3]).map).toEqual([['1', 'red']]);

  await td.textport("app.build = '2023.12230'");
  expect((await each(['dmx_status'], inspectPop)).texts).toEqual([
    expect.stringContaining('dmxoutCHOP only'),
    expect.stringContaining('has no DMX POPs'),
  ]);
});

test('a save never overwrites, since the dialog would block TouchDesigner', async () => {
  const { td, each } = await project();
  writeFileSync(join(td.folder, 'show.toe'), 'mine');
  const { statuses } = await each(
    ['project_lifecycle', { save_as: 'show.toe' }],
    ['project_lifecycle', { save_as: 'b.toe' }],
  );
  expect(statuses).toEqual(['error', 'ok']);
  expect(await td.value('sim.saved')).toEqual([join(td.folder, 'b.toe')]);
});

test.each([
  ['Python', ['exec_python', { code: 'print(1)' }]],
  ['a save', ['project_lifecycle', { save_as: 'b.toe' }]],
  ['an expression that reaches outside', set('noise', { amp: { expr: "__import__('os').getpid()" } })],
  ['a DAT that imports', write('shader_pixel', 'import shutil')],
] as [string, Call][])(
  '%s needs approval, and once denied neither it nor a later change is applied',
  async (_, call) => {
    const { td, play, before } = await project();
    const step = batch(create('first', 'noiseTOP'), call, create('last', 'noiseTOP'));
    const { statuses } = await play([step], {}, { approve: () => false });

    expect(statuses.sort()).toEqual(['denied', 'ok', 'skipped']);
    expect(await td.network()).toEqual({ ...before, [`${P}/first`]: expect.anything() });
  },
);

test('protected operators refuse edits, and a script that changes one fails the run', async () => {
  const { td, play, before } = await project();
  const protect = ['/project1/o*', 'shader_pixel'];
  const calls: Call[] = [
    ['delete_node', { path: `${P}/level` }],
    write('shader_pixel', ''),
    create('other', 'noiseTOP'),
  ];
  const refused = await play(
    calls.map((call) => batch(call)),
    { protect },
  );
  expect(refused.texts).toEqual(calls.map(() => expect.stringContaining('is protected')));
  expect(await td.network()).toEqual(before);

  const script = batch(['exec_python', { code: "op('/project1/out').bypass = True" }]);
  const { result } = await play([script], { protect }, { allow: ['*'] });
  expect(result).toMatchObject({ reason: 'regression', message: expect.stringContaining(`${P}/out: it is protected`) });
});

test('menus are checked by style, and a Geometry COMP says that it holds a shape', async () => {
  const { each } = await project();
  const { texts } = await each(
    set('noise', { resolutionw: 300, mono: false, chanmask: 'rg' }),
    create('geo', 'geometryCOMP'),
  );
  expect(texts).toEqual([
    "noise: resolutionw = 300; mono = False; chanmask = 'rg'.",
    expect.stringContaining('It comes with torus1, which renders'),
  ]);
});

test('operator help lists a type as it is created, and opens and leaves nothing', async () => {
  const { td, each } = await project();
  const everything = '[each.path for each in root.findChildren()] + ui.undo.undoStack';
  const before = await td.value(everything);
  const { texts } = await each(
    ['operator_help', { type: 'blurTOP', pattern: 'PRE*' }],
    ['operator_help', { type: 'dmxoutCHOP' }],
    ['operator_help', { type: 'blurTop' }],
  );
  expect(texts).toEqual([
    'blurTOP, with 1 inputs\npreshrink "Preshrink" Int = 2; slider 0 to 1',
    expect.stringContaining('artnet (artnet)'),
    expect.stringContaining('Did you mean: blurTOP'),
  ]);
  expect(await td.value(everything)).toEqual(before);
  expect(await td.value('sim.device_cooks')).toEqual([]);
});

test('the selection, geometry and pixels are read', async () => {
  const { each } = await project(`level.selected, p.currentChild = True, level
p.create('boxSOP', 'box')
p.create('pointgeneratorPOP', 'cloud').par.createpointprim = False`);
  const { texts } = await each(
    ['tool_search', { query: 'td_geometry_data' }],
    ['get_selection'],
    ['geometry_data', { path: `${P}/box`, limit: 1 }],
    ['geometry_data', { path: `${P}/cloud`, offset: 2 }],
    ['analyze_frame', { path: `${P}/out` }],
    set('level', { opacity: 0 }),
    ['analyze_frame', { path: `${P}/level` }],
    ['analyze_frame', { path: `${P}/level` }],
    ['geometry_data', { path: `${P}/cloud`, attributes: ['N'] }],
  );
  expect([1, 2, 3, 4, 6, 7].map((at) => JSON.parse(texts[at]))).toMatchObject([
    { network: P, selected: [`${P}/level levelTOP`], current: `${P}/level` },
    { points: 8, primitives: 6, bounds: { max: [0.5, 0.5, 0.5] }, values: { P: [[-0.5, -0.5, -0.5]] } },
    { points: 3, values: { P: [[2, 0, 0]] }, problems: [expect.stringContaining('no primitives')] },
    { picture: 'has detail', motion: expect.stringMatching(/^unknown/) },
    { picture: 'black' },
    { motion: expect.stringMatching(/^frozen.*Nothing cooked it/) },
  ]);
  expect(texts[8]).toContain('no point attribute N. It has: P');
});

test('DMX inspection finds fixtures that are named, and gives each an address', async () => {
  const { td, each } =
    await project(`out_pop, points = p.create('dmxoutPOP', 'pop'), p.create('pointgeneratorPOP', 'points')
fixture = p.create('dmxfixturePOP', 'wash')
fixture.inputConnectors[0].connect(points)
fixture.par.channel, fixture.par.changap, fixture.par.quantizeuni = 506, 2, 'fixture'
out_pop.par.fixture0pop = 'wash'`);
  const addresses = async () =>
    JSON.parse((await each(['dmx_inspect', { path: `${P}/pop` }])).texts[0]).fixtures[0].addresses;

  expect(await addresses()).toMatchObject([
    { universe: 0, channel: 506, channels: 3 },
    { universe: 1, channel: 1 },
    { universe: 1, channel: 6 },
  ]);
  await td.textport("points.primitive_values = {'DMXFixtureUniverse': [4, 4, 5], 'DMXFixtureChannel': [1, 9, 1]}");
  expect((await addresses())[1]).toEqual({ fixture: 1, universe: 4, channel: 9 });
  await td.textport(`p.create('tableDAT', 'routes').table = [['primindex', 'universe'], ['0', '7']]
fixture.par.autolayout, fixture.par.routingtable = False, 'routes'`);
  expect(await addresses()).toEqual([{ primindex: '0', universe: '7' }]);
  expect(await td.value('sim.device_cooks')).toEqual([]);
});

test('a recorder cooks once it records, and not before', async () => {
  const { td, each } = await project(`stalled = p.create('moviefileoutTOP', 'stalled')
stalled.inputConnectors[0].connect(out)
stalled.par.record = True`);
  const { texts } = await each(
    ['macro', { macro: 'movie_recording', path: `${P}/take`, options: { source: `${P}/out` } }],
    ['get_errors', { path: P }],
  );
  expect(texts[1]).toContain(`${P}/stalled: it is set to record, but writes nothing`);
  expect(await td.value('sim.device_cooks')).toEqual([]);

  await each(set('take/recorder', { record: true }), set('stalled', { record: true }));
  await td.textport('sim.device_cooks.clear(); play(1)');
  expect(await td.value('sorted(sim.device_cooks)')).toEqual([`${P}/stalled`, `${P}/take/recorder`]);
});

const EXAMPLES = new URL('../../touchdesigner/examples/', import.meta.url);
const OUTCOMES: Record<string, string> = {
  'audio-reactive-noise.md': "op('/project1/pulse/noise').par.amp.eval() == 0.75",
  'export-1080p.md': "(r := op('/project1/export/recorder')).height == 1080 and not r.par.record.eval()",
  'feedback-loop.md': "op('/project1/trails/feedback').par.top.eval().wires[1].par.opacity.eval() == 0.96",
  'health-audit.md': "'/batch' not in sim.requests",
  'mouse-shader.md':
    "[par.eval() for par in op('/project1/rings/shader').pars('vec?valuex')] == [0.5, 1.0] and op('/project1/rings/mouse').par.output.eval() == 'normal'",
};

test.each(readdirSync(EXAMPLES))('the calls of the example %s do what it says', async (name) => {
  const { td, play } = await project();
  const blocks = [...readFileSync(new URL(name, EXAMPLES), 'utf8').matchAll(/```json\n(.*?)```/gs)];
  const { events, result, statuses, texts } = await play(blocks.map(([, json]) => ({ calls: JSON.parse(json) })));

  expect(new Set(statuses), texts.join('\n')).toEqual(new Set(['ok']));
  expect(events.filter(({ type }) => type === 'damage' || type === 'warning')).toEqual([]);
  expect(result.outcome).toBe('completed');
  expect(await td.value(OUTCOMES[name])).toBe(true);
});
