import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { workspace } from '../../src/index.ts';
import { call } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';
import { resultsOf, served, spy, together } from './harness.ts';

async function awaitingApproval(options = {}) {
  const pay = spy('pay');
  const batch = together(['write', { path: 'a.txt', content: 'agent' }], ['pay', { id: '1' }]);
  const t = await served([batch, 'Done.'], { files: { 'a.txt': 'old' }, tools: [pay], allow: [], ...options });
  expect(await t.run()).toMatchObject({
    outcome: 'paused',
    reason: 'approval',
    request: { kind: 'approval', calls: [{ tool: 'pay' }] },
  });
  return { ...t, pay };
}

test('a new run in another folder says so, and tells the model that the waiting calls never ran', async () => {
  const t = await awaitingApproval();
  const dir = scratch();
  const { only } = await t.run({ target: workspace({ dir }) });
  expect(only('warning')).toEqual([
    {
      type: 'warning',
      message: `Session s last worked on ${t.dir}. This run works on ${dir}.`,
      at: expect.any(Number),
    },
    { type: 'warning', message: expect.stringContaining('closed that one as lost'), at: expect.any(Number) },
  ]);
  expect(resultsOf(t.requests.at(-1))).toEqual(Array(2).fill(expect.stringContaining('was not run')));
});

test('a pause waits for a decision, and an approval holds for that call alone', async () => {
  const pay = spy('pay');
  const t = await served([call('pay', { id: '1' }), call('pay', { id: '2' })], { tools: [pay], allow: [] });
  await t.run();
  expect((await t.inspect()).next.action).toBe('await_input');
  expect((await t.resume()).reason).toBe('approval');
  expect((await t.inspect({ approve: true })).next.action).toBe('run_tools');
  expect((await t.resume({ approve: true })).request.calls[0].args).toEqual({ id: '2' });
  expect(pay.seen.map(({ id }) => id)).toEqual(['1']);
});

test('wider rules on resume answer the pause', async () => {
  const t = await awaitingApproval();
  expect((await t.resume({}, { allow: ['pay'] })).outcome).toBe('completed');
  expect(t.pay.seen).toHaveLength(1);
});

test('of many approvals at once, the call runs once', async () => {
  const t = await awaitingApproval();
  const outcomes = await Promise.allSettled(Array.from({ length: 5 }, () => t.resume({ approve: true })));
  expect(outcomes.some(({ value }) => value?.outcome === 'completed')).toBe(true);
  expect([t.pay.seen.length, t.requests.length]).toEqual([1, 2]);
});

test('a file that changed during the pause keeps the checkpoint pending until it is put back', async () => {
  const t = await awaitingApproval();
  writeFileSync(join(t.dir, 'a.txt'), 'mine');
  expect((await t.inspect({ approve: true })).next).toEqual({
    action: 'await_input',
    reason: expect.stringContaining('a.txt'),
  });
  expect(await t.resume({ approve: true })).toMatchObject({
    outcome: 'paused',
    reason: 'drift',
    request: { kind: 'conflict' },
  });
  expect([t.read('a.txt'), t.pay.seen]).toEqual(['mine', []]);
  writeFileSync(join(t.dir, 'a.txt'), 'old');
  expect((await t.resume({ approve: true })).outcome).toBe('completed');
});

test('denying after drift drops the whole batch and tells the model why', async () => {
  const t = await awaitingApproval();
  writeFileSync(join(t.dir, 'a.txt'), 'mine');
  await t.resume({ deny: true });
  expect(t.read('a.txt')).toBe('mine');
  expect(t.requests[1].source).toContain('a.txt changed during the pause');
});

test('another folder, a missing one or a changed tool is critical drift', async () => {
  const t = await awaitingApproval();
  const approve = async (more) => (await t.resume({ approve: true }, more)).message;
  expect(await approve({ target: workspace({ dir: scratch() }) })).toContain('would now work on');
  expect(await approve({ tools: [spy('pay', { description: 'Pays double.' })] })).toContain('pay has a new definition');
  rmSync(t.dir, { recursive: true });
  expect(await approve()).toContain("doesn't exist");
  expect(t.pay.seen).toEqual([]);
});

test('edited instructions are lesser drift: the run keeps its own, and the model is told', async () => {
  const t = await awaitingApproval();
  writeFileSync(join(t.dir, 'AGENTS.md'), 'Use tabs.');
  await t.resume({ approve: true });
  expect(t.requests[1].system).toBe(t.requests[0].system);
  expect(t.requests[1].source).toContain('were edited');
});

test('an approval that comes too late is a denial', async () => {
  const t = await awaitingApproval({ approvalTimeout: 60 });
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 61_000 });
  onTestFinished(() => void vi.useRealTimers());
  await t.resume({ approve: true });
  expect(t.pay.seen).toEqual([]);
  expect(t.requests[1].lastResult).toContain('in time');
});

test('a new run closes the paused one, and its calls never run', async () => {
  const t = await awaitingApproval();
  await t.run({}, 'Never mind.');
  expect([t.pay.seen, t.read('a.txt')]).toEqual([[], 'old']);
  expect(resultsOf(t.requests[1])).toEqual([expect.stringContaining('not run'), expect.stringContaining('not run')]);
});

test('a question pauses, and the answer is its result', async () => {
  const t = await served([call('ask_user', { question: 'Which?', choices: ['a', 'b'] }), 'Done.'], { ask: true });
  expect(await t.run()).toMatchObject({ reason: 'question', request: { kind: 'clarification', choices: ['a', 'b'] } });
  expect((await t.resume({ approve: true })).reason).toBe('question');
  await t.resume({ answer: 'b' });
  expect(t.requests[1].lastResult).toBe('The user answers: b');
});

test('the step limit starts afresh on resume, with the settings of the run', async () => {
  const t = await served(({ index }) => call('glob', { pattern: `${index}` }));
  expect(await t.run({ maxSteps: 2 })).toMatchObject({ reason: 'step_limit', steps: 2 });
  expect(await t.resume()).toMatchObject({ reason: 'step_limit', steps: 4 });
});

test('the cost limit pauses and starts afresh, and needs a price', async () => {
  const t = await served(({ index }) =>
    call('glob', { pattern: `${index}` }, { usage: { input: 1000, output: 1000 } }),
  );
  await expect(t.run({ maxCost: 1 })).rejects.toThrow(/needs a price/);
  const prices = { 'openai/main': { input: 100, output: 400 } };
  expect(await t.run({ maxCost: 1, prices })).toMatchObject({ reason: 'cost_limit', steps: 2, usage: { costUsd: 1 } });
  expect(await t.resume()).toMatchObject({ reason: 'cost_limit', steps: 4 });
});

test('a server that counts no tokens still runs into the cost limit', async () => {
  const t = await served(({ index }) => call('glob', { pattern: `${index}` }, { usage: { input: 0, output: 0 } }));
  const result = await t.run({ maxCost: 1, prices: { 'openai/main': { input: 10_000, output: 0 } } });
  expect(result).toMatchObject({ reason: 'cost_limit', steps: 1, usage: { inputTokens: 0 } });
});

test('the deadline cuts a command short and pauses', async () => {
  const t = await served([call('shell', { command: 'sleep 60' }), 'Done.']);
  expect(await t.run({ deadline: 0.5 })).toMatchObject({ outcome: 'paused', reason: 'deadline' });
});
