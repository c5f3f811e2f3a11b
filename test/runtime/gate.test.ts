import { expect, test } from 'vitest';
import { readLog } from '../../src/app/sessions.ts';
import { call, refusal } from '../support/provider.ts';
import { never, served } from './harness.ts';

const always = () => 'Done.';
const block = () => ({ block: 'Not yet.' });

test('a failing check goes back to the model within the same run', async () => {
  const t = await served(['Done.', call('write', { path: 'ok', content: '' }), 'Now done.'], {
    verify: 'test -e ok || { echo "ok is missing"; exit 1; }',
  });
  const result = await t.run();
  expect([result.text, result.only('stop_blocked')[0].by]).toEqual(['Now done.', 'verify']);
  expect(t.requests[1].source).toMatch(/can't finish yet.*exit code 1\.\\nok is missing/s);
  expect(await t.inspect()).toMatchObject({ run: 1, step: 3 });
});

test('a check that keeps failing fails the run after the cap, and a retry checks again', async () => {
  const t = await served(always, { verify: 'test -e ok', stopBlockCap: 2 });
  expect(await t.run()).toMatchObject({ outcome: 'failed', reason: 'verify', steps: 3 });
  expect((await t.inspect({ retry: true })).next.action).toBe('verify');
  expect(await t.resume({ retry: true }, { verify: 'true' })).toMatchObject({ outcome: 'completed', steps: 3 });
});

test('a check that times out never allows', async () => {
  const t = await served(always, { verify: 'sleep 60', verifyTimeout: 0.2, stopBlockCap: 0 });
  expect(await t.run()).toMatchObject({ reason: 'verify', message: expect.stringContaining('timed out') });
});

test('past 8 blocks in a row hooks are no longer asked, and the run completes', async () => {
  const t = await served(always, { hooks: { stop: [block] } });
  expect(await t.run()).toMatchObject({
    outcome: 'completed',
    steps: 9,
    warnings: [expect.stringContaining('not asked')],
  });
});

test('a tool call resets the count of blocks in a row, and 25 blocks end the run all the same', async () => {
  const t = await served(({ index }) => (index % 2 ? call('wait', { seconds: 0.001 }) : 'Done.'), {
    hooks: { stop: [block] },
  });
  expect((await t.run()).only('stop_blocked')).toHaveLength(25);
});

test('an answer on the last allowed step must pass the hooks like any other', async () => {
  const t = await served(always, { hooks: { stop: [block] }, maxSteps: 1 });
  expect(await t.run()).toMatchObject({ outcome: 'paused', reason: 'step_limit' });
});

test('the last verdict wins, a hook that throws or is late has none, and verdicts are journaled', async () => {
  const broken = () => Promise.reject(new Error('oops'));
  const second = ({ blocks }) => (blocks > 0 ? { allow: true } : undefined);
  const t = await served(always, { hooks: { stop: [block, second, broken, never] }, hookTimeout: 0.05 });
  const result = await t.run();
  expect([result.steps, result.only('warning').length]).toEqual([2, 2]);
  const log = await readLog({ home: t.home, store: 'sqlite' }, 's');
  expect(log.flatMap((entry) => entry.verdicts ?? [])).toEqual([
    { by: 'hook', passed: false, reason: 'Not yet.' },
    { by: 'hook', passed: true },
  ]);
});

test.each([
  ['a cap of 0', always, { stopBlockCap: 0 }],
  ['an error', () => refusal(400, 'Unknown parameter.'), {}],
  ['a refusal', () => ({ text: 'No.', finish: 'refusal' }), {}],
  ['a truncation and the step limit', () => ({ text: 'And so', finish: 'length' }), { maxSteps: 2 }],
])('hooks are not asked after %s', async (_, script, options) => {
  let asked = 0;
  const t = await served(script, { hooks: { stop: [() => void asked++] }, ...options });
  await t.run();
  expect(asked).toBe(0);
});
