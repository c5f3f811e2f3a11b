import { expect, test } from 'vitest';
import { install } from '../../src/touchdesigner/install.ts';
import { batch, create, needsPython, P, RUN, simulator, studio } from './studio.ts';

needsPython();

const COUNT = "op('/project1/noise').par.period = op('/project1/noise').par.period.eval() + 1";
const COUNTING = batch(create('made', 'noiseTOP'), ['exec_python', { code: COUNT }]);
const TIMES_APPLIED = "op('/project1/noise').par.period.eval() - 1";

async function killedInMidBatch(when: 'before' | 'after') {
  const world = await studio([COUNTING, 'Done.']);
  await world.td.textport(`sim.holds['/batch'] = '${when}'`);
  const job = world.start([...RUN, '--yes']);
  await world.td.until('sim.held');
  await job.kill();
  return world;
}

test('after kill -9 in mid-batch, a resume gets the stored result and applies nothing twice', async () => {
  const { td, run, results, before } = await killedInMidBatch('after');
  expect((await run('inspect', 's1', '--json')).json()[0].inDoubt).toMatchObject([{ onResume: 'read_back' }, {}]);
  expect((await run('resume', 's1')).code).toBe(0);

  expect(await td.value(TIMES_APPLIED)).toBe(1);
  expect(results(1)[0]).toContain(`Created ${P}/made`);
  await run('undo', 's1', '--yes');
  expect(await td.network()).toEqual(before);
});

test('a request that was still on its way at kill -9 does nothing when it arrives after the resume', async () => {
  const { td, run } = await killedInMidBatch('before');
  expect((await run('resume', 's1')).code).toBe(0);
  await td.textport('thaw()');
  expect(await td.value(TIMES_APPLIED)).toBe(1);
});

test('undo straight after kill -9 finds out what the open batch did', async () => {
  const { td, run, before } = await killedInMidBatch('after');
  expect((await run('undo', 's1', '--yes')).code).toBe(0);
  expect(await td.network()).toEqual(before);
});

test('where TouchDesigner was restarted too, the batch is reported as unknown and not sent again', async () => {
  const { home, run, results } = await killedInMidBatch('after');
  const restarted = await simulator();
  await restarted.textport((await install(home, restarted.port)).output);
  await run('resume', 's1');

  expect(results(1)[1]).toContain('may or may not have been applied: TouchDesigner was restarted');
  expect(await restarted.network()).toEqual({});
});

test('a batch that times out pauses the run, and is applied once although it ran late', async () => {
  const { td, start, run } = await studio([COUNTING, 'Done.']);
  await td.textport("sim.holds['/batch'] = 'before'");
  const job = await start([...RUN, '--yes', '--json'], { env: { BELAY_TD_TIMEOUT: '3' } }).done;
  expect(job.json().at(-1)).toMatchObject({ outcome: 'paused', reason: 'target_unavailable' });

  await td.textport('thaw()');
  expect((await run('resume', 's1')).code).toBe(0);
  expect(await td.value(TIMES_APPLIED)).toBe(1);
});

test('ten batches to a frozen TouchDesigner cost one time-out, and the user is told what to check', async () => {
  const batches = Array.from({ length: 10 }, (_, n) => batch(create(`noise${n}`, 'noiseTOP')));
  const { td, start, run, before } = await studio([...batches, 'Done.']);
  await td.textport('sim.frozen = True');
  const job = await start([...RUN, '--json'], { env: { BELAY_TD_TIMEOUT: '1' } }).done;

  const [first, ...later] = job.json().flatMap(({ type, text }) => (type === 'tool_end' ? text : []));
  expect(first).toMatch(/^Error: TouchDesigner did not answer within 1 s/);
  expect(new Set(later.map((text) => text.split('.')[0]))).toEqual(new Set(['Error: This call was not sent']));
  expect(job.json().at(-1)).toMatchObject({ reason: 'target_unavailable', message: expect.stringContaining('dialog') });
  // The one that timed out, and three probes of half a second at most.
  expect(await td.value('len(sim.requests)')).toBeLessThanOrEqual(4);

  await td.textport('thaw()');
  expect(await td.network()).toEqual(before);
  expect((await run('resume', 's1')).code).toBe(0);
  expect(await td.network()).toHaveProperty([`${P}/noise9`]);
});

test('a bridge of another version pauses the run at once, and says how to upgrade it', async () => {
  const { td, task, before } = await studio([batch(create('made', 'noiseTOP'))]);
  await td.textport(`dat = op('/belay/settings'); dat.text = dat.text.replace('"version": "', '"version": "old')`);
  expect((await task()).result).toMatchObject({
    reason: 'target_unavailable',
    message: expect.stringMatching(/another version[\s\S]*belay td install/),
  });
  expect(await td.network()).toEqual(before);
});
