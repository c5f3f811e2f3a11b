// The client, with workers in this process.
import { cpSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { assert, expect, inject, onTestFinished, test, vi } from 'vitest';
import { checkFolder, stampFolder } from '../../src/fleet/folder.ts';
import { connect, startWorker } from '../../src/fleet/index.ts';
import { createAgent, type RunEvent, workspace } from '../../src/index.ts';
import { openStore } from '../../src/store/open.ts';
import { scratch } from '../support/scratch.ts';
import { plan, use } from './agent.ts';
import { freePort } from './servers.ts';
import { newFleet, PATIENCE_MS } from './support.ts';

const PATIENTLY = { timeout: PATIENCE_MS, interval: 100 };
const spawn = (name: string, prompt: string) => use('agent', { name, prompt });

async function hire({ agent, options }: Awaited<ReturnType<typeof newFleet>>, name = 'worker', concurrency?: number) {
  const worker = await startWorker(agent, { ...options, concurrency, context: () => name });
  onTestFinished(worker.stop);
}

async function eventsOf(run: AsyncIterable<RunEvent>) {
  const events = [];
  // A busy machine may draw the warning that no worker has come yet.
  const counts = (warning: string) => !warning.startsWith('No worker has taken the run yet.');
  for await (const event of run) {
    if (event.type === 'result') events.push({ ...event, warnings: event.warnings.filter(counts) });
    else if (event.type !== 'warning' || counts(event.message)) events.push(event);
  }
  return events;
}

async function temporal() {
  const connection = await Connection.connect({ address: inject('temporal') });
  onTestFinished(() => connection.close());
  return new Client({ connection }).workflow;
}

test('a run waits for approval and for a back-off without a worker, and only ids pass through Temporal', async () => {
  const setting = await newFleet();
  const { fleet, options, names, log } = setting;
  const task = plan(use('refund', { name: 'order-17' }), 'Refunded, dear Ada.');
  const run = fleet.run(task, { session: 'refund' });
  await vi.waitFor(async () => expect(await fleet.inspect('refund')).toMatchObject({ state: 'running' }), PATIENTLY);
  await expect(fleet.run('Another', { session: 'refund' }).result).rejects.toThrow(/is running in/);
  // With one place, nothing below could run if a run that waits held it.
  await hire(setting, 'worker', 1);
  expect(await run.result).toMatchObject({ outcome: 'paused', reason: 'approval' });
  expect((await eventsOf(run))[0]).toMatchObject({ type: 'run_start', model: 'scripted/model', resumed: false });
  expect(await fleet.inspect('refund')).toMatchObject({ state: 'paused', next: { action: 'await_input' } });

  const busy = { error: { status: 429, headers: { 'retry-after': '50' } } };
  const backingOff = fleet.run(plan(busy));
  const decisions = async () => (await log(backingOff.session)).filter(({ type }) => type === 'recovery_decided');
  await vi.waitFor(async () => expect(await decisions()).not.toEqual([]), PATIENTLY);

  const { request } = await fleet.inspect('refund');
  expect(await fleet.approve('refund', ['1.0']).result).toMatchObject({ outcome: 'paused', request });
  const events = await eventsOf(fleet.approve('refund', [request.calls[0].id]));
  expect(events.map(({ type }) => type).join(' ')).toBe(
    'run_start tool_start tool_end step_start text_delta step_end result',
  );
  expect(events.at(-1)).toMatchObject({ outcome: 'completed', text: 'Refunded, dear Ada.', steps: 2 });
  expect(names()).toEqual(['order-17']);
  expect((await eventsOf(fleet.events('refund'))).filter(({ type }) => type === 'step_end')).toHaveLength(2);
  expect(await fleet.resume('refund').result).toEqual(events.at(-1));

  expect(await fleet.inspect(backingOff.session)).toMatchObject({ state: 'running' });
  await fleet.stop(backingOff.session);
  expect(await backingOff.result).toMatchObject({ outcome: 'stopped' });

  const history = await (await temporal()).getHandle(`${options.taskQueue}/refund`).fetchHistory();
  const payloads = (history.events ?? []).flatMap((event) =>
    Object.values(event).flatMap((attributes) => (attributes?.input ?? attributes?.result)?.payloads ?? []),
  );
  const passed = new Set(payloads.map(({ data }) => Buffer.from(data).toString()));
  expect([...passed].sort()).toEqual(['', 'null', '{"root":"refund","session":"refund"}']);
});

test('a run stops, resumes, and takes a message during a back-off', async () => {
  const setting = await newFleet();
  const { fleet, effect, names, open, log } = setting;
  await hire(setting);
  const run = fleet.run(
    plan(use('notify', { name: 'first', ms: 50 }), use('ship', { name: 'held', until: 'never' }), 'Unchanged.'),
  );
  await effect('held');
  await fleet.stop(run.session);
  expect(await run.result).toMatchObject({ outcome: 'stopped' });
  await fleet.send(run.session, plan('Heard late.'));
  expect(await fleet.sessions({ state: 'stopped' })).toMatchObject([{ session: run.session }]);
  expect(await fleet.resume(run.session).result).toMatchObject({ outcome: 'completed', text: 'Heard late.' });
  await expect(fleet.send(run.session, 'Too late')).rejects.toThrow(/has ended/);
  expect(names()).toEqual(['first', 'held']);

  // It would back off for ever, were it not for the message.
  const stuck = fleet.run(plan({ error: { status: 429, headers: { 'retry-after': '5' } } }));
  const types = async () => (await log(stuck.session)).map(({ type }) => type);
  await vi.waitFor(async () => expect(await types()).toContain('recovery_decided'), PATIENTLY);
  await fleet.send(stuck.session, plan('Heard.'));
  expect(await stuck.result).toMatchObject({ outcome: 'completed', text: 'Heard.' });
  expect((await types()).filter((type) => type === 'message_received')).toHaveLength(1);

  const controller = new AbortController();
  const aborted = fleet.run(plan(use('notify', { name: 'aborted', until: 'never' })), { signal: controller.signal });
  await effect('aborted');
  controller.abort();
  expect(await aborted.result).toMatchObject({ outcome: 'stopped' });
  open('never');
});

test("a stop doesn't overtake the start or the approval before it", async () => {
  const setting = await newFleet();
  const { fleet, names } = setting;
  await hire(setting);
  const task = plan(use('notify', { name: 'held', until: 'never' }));
  const run = fleet.run(task);
  await fleet.stop(run.session);
  expect(await run.result).toMatchObject({ outcome: 'stopped' });

  const { session } = await fleet.run(
    plan(use('refund', { name: 'slow', until: 'never' }), use('ship', { name: 'late' })),
  ).result;
  const approved = fleet.approve(session);
  await fleet.stop(session);
  expect([(await approved.result).outcome, names().includes('late')]).toEqual(['stopped', false]);
});

test("an agent's own send and stop reach a run on a worker, through the database alone", async () => {
  const setting = await newFleet();
  const { fleet, agent, effect, open } = setting;
  await hire(setting);
  const run = fleet.run(plan(use('notify', { name: 'first', until: 'sent' }), 'Unheard.'));
  await effect('first');
  await agent.send(run.session, plan(use('notify', { name: 'held', until: 'never' })));
  open('sent');
  await effect('held');
  await agent.stop(run.session);
  expect((await agent.inspect(run.session)).state).toBe('stopped');
  expect(await run.result).toMatchObject({ outcome: 'stopped' });
});

test('a run that is resumed locally is no longer bound by a stop on the fleet', async () => {
  const setting = await newFleet();
  const { fleet, agent, effect } = setting;
  await hire(setting);
  const first = fleet.run(plan(use('ship', { name: 'held', until: 'never' }), use('refund', { name: 'r' }), 'Done.'));
  await effect('held');
  await fleet.stop(first.session);
  expect(await agent.resume(first.session).result).toMatchObject({ reason: 'approval' });
  const store = await openStore(setting.site.store, scratch());
  onTestFinished(store.close);
  expect(await store.inbox.read(first.session)).toEqual([]);
  expect(await fleet.approve(first.session).result).toMatchObject({ outcome: 'completed' });
});

test("a worker whose context can't be made pauses the run, and says why", async () => {
  const { agent, options, fleet } = await newFleet();
  const worker = await startWorker(agent, { ...options, context: () => Promise.reject(new Error('no vault')) });
  onTestFinished(worker.stop);
  const result = await fleet.run(plan('Done.')).result;
  expect(result).toMatchObject({ reason: 'drift', message: expect.stringContaining('no vault') });
});

test('a deadline pauses a run on its worker', async () => {
  const setting = await newFleet({ deadline: 1 });
  await hire(setting);
  const { result } = setting.fleet.run(plan(use('notify', { name: 'slow', until: 'never' })));
  expect(await result).toMatchObject({ outcome: 'paused', reason: 'deadline' });
});

test('subagents spread over workers, report once, and are stopped and approved across them', async () => {
  const setting = await newFleet();
  const { fleet, effect, effects, open, log } = setting;
  await Promise.all([hire(setting, 'left', 1), hire(setting, 'right', 1)]);
  const child = (name: string) => spawn(name, plan(use('notify', { name, until: 'gate' }), `${name} is done.`));
  const run = fleet.run(plan(child('one'), child('two'), 'Over.'));
  await Promise.all([effect('one'), effect('two')]);
  expect(
    effects()
      .map(({ worker }) => worker)
      .sort(),
  ).toEqual(['left', 'right']);
  open('gate');
  const seqsOf = (events) => events.flatMap(({ seq }) => seq ?? []);
  const live = await eventsOf(run);
  const all = seqsOf(await eventsOf(fleet.events(run.session)));
  expect(all).toEqual([...new Set(all)].sort((a, b) => a - b));
  // `run_start` takes the place of the first entry that its reader meets.
  expect(seqsOf(live).slice(1)).toEqual(all.slice(1));
  for (const [n, after] of all.entries()) {
    expect(seqsOf(await eventsOf(fleet.events(run.session, { after })))).toEqual(all.slice(n + 1));
  }
  const ends = live.flatMap((event) => (event.type === 'run_end' ? `${event.agent} ${event.outcome}` : []));
  expect(ends.sort()).toEqual(['one completed', 'two completed']);
  const heard = async (session: string) =>
    (await log(session)).flatMap((entry) => {
      const message =
        entry.type === 'run_started' ? entry.input : entry.type === 'message_received' ? entry.message : undefined;
      return message?.report ? `${message.report.outcome}: ${message.text}` : [];
    });
  expect((await heard(run.session)).sort()).toEqual(['completed: one is done.', 'completed: two is done.']);

  const endless = spawn('endless', plan(use('notify', { name: 'endless', until: 'never' })));
  const stopper = fleet.run(
    plan(endless, use('notify', { name: 'wait', until: 'go' }), use('agent_stop', { target: 'endless' }), 'Over.'),
  );
  await effect('endless');
  open('go');
  expect(await stopper.result).toMatchObject({ outcome: 'completed' });
  expect(await heard(stopper.session)).toEqual([expect.stringMatching(/^stopped: It was stopped by root/)]);

  const asking = spawn('clerk', plan(use('refund', { name: 'refund' }), 'Refunded.'));
  const asker = fleet.run(plan(asking, 'Over.'));
  expect(await asker.result).toMatchObject({ outcome: 'paused', request: { calls: [{ agent: 'clerk' }] } });
  expect(await fleet.approve(asker.session).result).toMatchObject({ outcome: 'completed' });
  expect(await heard(asker.session)).toEqual(['completed: Refunded.']);

  // Both places are taken, so the failing root has to stop its second child itself.
  const waiting = (name: string) => spawn(name, plan(use('notify', { name, until: 'never' })));
  const failing = fleet.run(plan(waiting('x'), waiting('y'), { error: { status: 400, body: 'No.' } }));
  expect(await failing.result).toMatchObject({ outcome: 'failed' });
  expect(await fleet.inspect(failing.session)).toMatchObject({ state: 'failed', agents: [] });
});

test('a worker with another folder at the same path refuses, and the run goes on once that is mended', async () => {
  const dir = join(scratch(), 'work');
  cpSync(scratch(), dir, { recursive: true });
  const setting = await newFleet({ target: workspace({ dir }) });
  const { fleet, options } = setting;
  cpSync(dir, `${dir}-copy`, { recursive: true });
  // The subagent's worker checks the folder after the run has changed it.
  const task = plan(use('write', { path: 'a.txt', content: 'new' }), spawn('scout', plan('Seen.')), 'Written.');
  const run = fleet.run(task);
  const workflow = (await temporal()).getHandle(`${options.taskQueue}/${run.session}`);
  await vi.waitFor(() => workflow.describe(), PATIENTLY);
  expect(readdirSync(dir)).toEqual([]);
  renameSync(dir, `${dir}-own`);
  renameSync(`${dir}-copy`, dir);
  await hire(setting);
  expect(await run.result).toMatchObject({
    outcome: 'paused',
    reason: 'drift',
    message: expect.stringContaining('one shared folder'),
  });
  expect(readdirSync(dir)).toEqual([]);

  rmSync(dir, { recursive: true });
  renameSync(`${dir}-own`, dir);
  expect(await fleet.resume(run.session).result).toMatchObject({ outcome: 'completed', changed: ['a.txt'] });
  expect(readFileSync(join(dir, 'a.txt'), 'utf8')).toBe('new');
  expect(readdirSync(dir)).toEqual(['a.txt']);
});

test('a folder that missed the hand-over is refused though it has the same inode, as on a cloned disk', async () => {
  const stamp = await stampFolder({ name: 'workspace', location: scratch() });
  assert(stamp);
  await checkFolder({ ...stamp, inode: 'as another machine numbers it' });
  await expect(checkFolder({ ...stamp, changedAt: stamp.changedAt + 1 })).rejects.toThrow(/has another folder/);
  await expect(checkFolder({ ...stamp, path: join(stamp.path, 'none') })).rejects.toThrow(/can't open/);
});

test('says what is wrong with a store, an address or a session', async () => {
  const { agent, options, fleet } = await newFleet();
  await expect(connect(createAgent({ model: 'openai/m' }), options)).rejects.toThrow(/postgres:\/\/ URL/);
  await expect(connect(agent, { ...options, queue: 'q' })).rejects.toThrow(/connect: .*queue/);
  await expect(connect(agent, { address: 'nonsense' })).rejects.toThrow(/host:port/);
  await expect(connect(agent, { ...options, namespace: 'none' })).rejects.toThrow(
    /Check the address and the namespace/,
  );
  await expect(connect(agent, { address: `127.0.0.1:${await freePort()}` })).rejects.toThrow(/server is running/);
  await expect(startWorker(agent, { ...options, concurrency: 0 })).rejects.toThrow(/concurrency/);
  for (const asked of [
    () => fleet.stop('none'),
    () => fleet.events('none').result,
    () => fleet.approve('none').result,
  ]) {
    await expect(asked()).rejects.toThrow(/no session called none/);
  }
});

test("a worker's warning reaches the client and a replay, as does giving up", async () => {
  const afterTool = [() => Promise.reject(new Error('The audit log is down.'))];
  const setting = await newFleet({ giveUp: true, hooks: { afterTool } });
  await hire(setting);
  const events = await eventsOf(setting.fleet.run(plan(use('give_up', { reason: 'No.' })), { session: 's' }));
  const message = expect.stringContaining('The audit log is down.');
  expect(events.filter(({ type }) => type === 'warning')).toEqual([
    { type: 'warning', message, at: expect.any(Number), seq: expect.any(Number) },
  ]);
  expect(events.at(-1)).toMatchObject({ outcome: 'failed', reason: 'gave_up', warnings: [message] });
  expect(await setting.fleet.resume('s').result).toEqual(events.at(-1));
});
