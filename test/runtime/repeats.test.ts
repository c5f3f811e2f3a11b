import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createAgent } from '../../src/index.ts';
import { cyclesIn } from '../../src/policy/repeated-calls.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { call } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';
import { finished, served, spy, statusBlockOf, together } from './harness.ts';

test('within a reply, a call is refused exactly where it ends three equal blocks of 1 to 10 calls', () => {
  const byDefinition = (calls) =>
    calls.map((_, end) =>
      [1, 2, 3, 4, 5, 6, 7, 8, 9, 10].some((length) => {
        const last = calls.slice(0, end + 1).join('');
        return last.endsWith(last.slice(-length).repeat(3)) && last.length >= 3 * length;
      }),
    );
  const block = fc.array(fc.constantFrom('a', 'b', 'c'), { minLength: 1, maxLength: 12 });
  const reply = fc
    .array(fc.tuple(block, fc.nat(4)), { maxLength: 3 })
    .map((runs) => runs.flatMap(([calls, times]) => Array(times).fill(calls).flat()));
  fc.assert(
    fc.property(reply, (calls) => void expect(cyclesIn(calls)).toEqual(byDefinition(calls))),
    { seed: 1, numRuns: 500 },
  );
});

test('across steps, the guard does what its definition says', async () => {
  function byDefinition(steps) {
    const seen = new Set();
    let since = [];
    let refusals = 0;
    const statuses = [];
    for (const [id, result] of steps) {
      const isThird = ['x', 'y'].some((earlier) => since.filter((pair) => pair === id + earlier).length >= 2);
      statuses.push(isThird ? 'refused' : 'ok');
      if (isThird && ++refusals === 2) return { statuses, outcome: 'paused' };
      if (isThird) continue;
      if (!seen.has(id + result)) [since, refusals] = [[], 0];
      seen.add(id + result);
      since.push(id + result);
    }
    return { statuses, outcome: 'completed' };
  }
  const home = scratch();
  const steps = fc.array(fc.tuple(fc.constantFrom('a', 'a', 'b', 'c'), fc.constantFrom('x', 'x', 'x', 'y')), {
    maxLength: 14,
    size: 'max',
  });
  const property = fc.asyncProperty(steps, async (script) => {
    const model = scriptedModel([...script.map(([id]) => call('look', { id })), 'Done.']);
    const look = spy('look', { effect: 'read', run: () => script[model.requests.length - 1][1] });
    const result = await finished(createAgent({ model, tools: [look], home, store: 'file' }).run('Go.'));
    expect({ statuses: result.only('tool_end').map(({ status }) => status), outcome: result.outcome }).toEqual(
      byDefinition(script),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each([
  (n) => `3 failed in ${n}.${n}4s`,
  (n) => `2027-01-05T10:00:0${n}.12${n}Z error`,
  (n) => `[10:0${n}:17] Done (${n * 100}ms)`,
  (n) => `real\t0m${n}.003s`,
  (n) => `# duration_ms ${n}.5`,
  (n) => `took ${n} seconds`,
  (n) => `179800000${n}`,
])('clock times and durations make no result new: %#', async (text) => {
  const t = await served(() => call('test'), { tools: [spy('test', { run: (_, __, n) => text(n) })] });
  expect(await t.run()).toMatchObject({ reason: 'stuck', steps: 4 });
  expect(statusBlockOf(t.requests[2])).toContain('Repeated: test ×2');
});

test.each([
  (n) => `${n} tests failed`,
  (n) => `a.js:1${n}:10 error`,
  (n) => `${n}0% done`,
  (n) => `17${n}0000000 bytes`,
])('other numbers are progress: %#', async (text) => {
  const t = await served(({ index }) => (index < 6 ? call('test') : 'Done.'), {
    tools: [spy('test', { run: (_, __, n) => text(n) })],
  });
  expect((await t.run()).only('tool_end').map(({ status }) => status)).toEqual(Array(6).fill('ok'));
});

test('the order of keys makes no call new, and advice starts the counts afresh', async () => {
  const t = await served(({ index }) =>
    index > 4 ? 'Done.' : call('grep', index % 2 ? { pattern: 'a', path: '.' } : { path: '.', pattern: 'a' }),
  );
  expect((await t.run()).reason).toBe('stuck');
  expect((await t.resume({ answer: 'Look once more.' })).only('tool_end')).toMatchObject([{ status: 'ok' }]);
});

test('the guard can be switched off', async () => {
  const pay = spy('pay');
  const t = await served([together(...Array(4).fill(['pay'])), call('pay'), call('pay'), 'Done.'], {
    tools: [pay],
    loopGuard: false,
  });
  await t.run();
  expect(pay.seen).toHaveLength(6);
});

test('looking again after a wait is polling', async () => {
  const check = spy('check', { effect: 'read' });
  const t = await served(
    ({ index }) => (index >= 10 ? 'Done.' : index % 2 ? call('wait', { seconds: 0.01 }) : call('check')),
    { tools: [check] },
  );
  expect([(await t.run()).outcome, check.seen.length]).toEqual(['completed', 5]);
});

test('a polling tool is no repeat, but spends the wait budget', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const poll = spy('poll', {
    effect: 'read',
    polling: true,
    run: () => void vi.setSystemTime(Date.now() + 6 * 60_000),
  });
  const t = await served(() => call('poll'), { tools: [poll] });
  expect(await t.run()).toMatchObject({ reason: 'wait_budget', steps: 5 });
  expect(await t.resume()).toMatchObject({ reason: 'wait_budget', steps: 10 });
});
