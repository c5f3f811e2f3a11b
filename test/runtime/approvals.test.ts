// Answers that name their calls, and answers that arrive twice.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call } from '../support/provider.ts';
import { resultsOf, served, spy, together } from './harness.ts';

const payments = (...ids) => together(...ids.map((id) => ['pay', { id }]));
const idsOf = ({ request }) => request.calls.map(({ id }) => id);

async function till(script, options = {}) {
  const pay = spy('pay');
  const t = await served(script, { tools: [pay], allow: [], ...options });
  return { ...t, paused: await t.run(), paid: () => pay.seen.map(({ id }) => id) };
}

test.each([{ approve: true }, { deny: true }])('%j is refused once an approval has been answered', async (bare) => {
  const t = await till([payments('1'), payments('2'), 'Done.']);
  const second = await t.resume({ approve: true });
  await expect(t.resume(bare)).rejects.toMatchObject({ code: 'refused', message: expect.stringContaining('ids') });
  expect((await t.inspect(bare)).next.action).toBe('refuse');
  expect(t.paid()).toEqual(['1']);
  expect(second.request.actions.map(({ resume }) => resume)).toEqual([
    { approve: idsOf(second) },
    { deny: idsOf(second) },
  ]);
  await t.resume(second.request.actions[0].resume);
  expect(t.paid()).toEqual(['1', '2']);
});

test('an answer that comes again approves nothing, denies nothing and lifts no limit', async () => {
  const t = await till([payments('1'), payments('2'), 'Done.'], { maxSteps: 2 });
  const yes = { approve: idsOf(t.paused), answer: 'Fine.' };
  const second = await t.resume(yes);
  const again = await t.resume(yes);
  expect(again.request).toEqual(second.request);
  expect(again.only('warning')[0].message).toContain(yes.approve[0]);
  for (const _ of [1, 2]) expect((await t.resume({ approve: idsOf(second) })).reason).toBe('step_limit');
  expect([t.paid(), t.requests.length]).toEqual([['1', '2'], 2]);
});

test('some calls are approved, some denied and some left waiting, and none runs until all are answered', async () => {
  const t = await till([payments('1', '2', '3', '4'), 'Done.'], { approvalTimeout: 600 });
  const [a, b, c, d] = idsOf(t.paused);
  expect((await t.inspect({ approve: [b] })).next.action).toBe('await_input');
  const rest = await t.resume({ deny: [a], approve: [b, d] });
  expect([idsOf(rest), rest.request.expiresAt, t.paid()]).toEqual([[c], t.paused.request.expiresAt, []]);
  expect(idsOf(await t.resume({ approve: [a] }))).toEqual([c]);
  await t.resume({ approve: [c], deny: [d] });
  expect(t.paid()).toEqual(['2', '3']);
  expect(resultsOf(t.requests[1]).map((text) => text.includes('denied'))).toEqual([true, false, false, true]);
});

test('a call that was approved before an earlier one was denied runs all the same', async () => {
  const t = await till([payments('1', '2'), 'Done.']);
  const [a, b] = idsOf(t.paused);
  await t.resume({ approve: [b] });
  await t.resume({ deny: [a] });
  expect(t.paid()).toEqual(['2']);
});

test('an approved call that is skipped, as the one before it failed, is a warning', async () => {
  const pay = spy('pay', { run: () => Promise.reject(new Error('declined')) });
  const t = await served([payments('1', '2'), 'Done.'], { tools: [pay], allow: [], approve: async () => true });
  expect((await t.run()).warnings).toEqual([expect.stringMatching(/approved call of pay was skipped.*"2"/)]);
});

test('a call waits when the callback that should answer it throws', async () => {
  const [pay, approve] = [spy('pay'), () => Promise.reject(new Error('no queue'))];
  const t = await served([payments('1'), 'Done.'], { tools: [pay], allow: [], approve });
  expect(await t.run()).toMatchObject({ reason: 'approval', warnings: [expect.stringContaining('no queue')] });
  expect([(await t.resume({ approve: true })).outcome, pay.seen.length]).toEqual(['completed', 1]);
});

test('an id names the call of one subagent alone', async () => {
  const script = ({ messages }) => {
    if (messages.some(({ role }) => role === 'assistant')) return 'Done.';
    const id = /Pay (\d)/.exec(messages[0].text)?.[1];
    return id ? payments(id) : together(...['1', '2'].map((n) => ['agent', { name: `a${n}`, prompt: `Pay ${n}` }]));
  };
  const t = await till(script, { subagents: true });
  const [a, b] = idsOf(t.paused);
  expect(idsOf(await t.resume({ approve: [b] }))).toEqual([a]);
  await expect(t.resume({ approve: true })).rejects.toMatchObject({ code: 'refused' });
  expect((await t.resume({ deny: [a] })).outcome).toBe('completed');
  expect(t.paid()).toEqual(['2']);
});

test('the id that the approve function was shown answers the pause', async () => {
  const shown = [];
  const t = await till([payments('1'), 'Done.'], { approve: async ({ id }) => void shown.push(id) });
  expect((await t.resume({ approve: shown })).outcome).toBe('completed');
  expect(t.paid()).toEqual(['1']);
});

test('the actions of a question and of drift hold ids too', async () => {
  const batch = together(['write', { path: 'a.txt', content: 'agent' }], ['pay', { id: '2' }]);
  const script = [payments('1'), call('ask_user', { question: 'More?' }), batch, 'Done.'];
  const t = await till(script, { ask: true, files: { 'a.txt': 'old' } });
  const question = await t.resume({ approve: true });
  const third = await t.resume(question.request.actions[1].resume);
  writeFileSync(join(t.dir, 'a.txt'), 'mine');
  const drift = await t.resume({ approve: idsOf(third) });
  expect(drift.reason).toBe('drift');
  expect((await t.resume(drift.request.actions[0].resume)).outcome).toBe('completed');
  expect([t.paid(), t.read('a.txt')]).toEqual([['1'], 'mine']);
});

test.each([{ approve: ['3.0'], deny: ['3.0'] }, { approve: true, deny: ['3.0'] }, { approve: '3.0' }, { deny: [3] }])(
  '%j is a usage error',
  async (decisions) => {
    const t = await till([payments('1')]);
    await expect(t.resume(decisions)).rejects.toMatchObject({ code: 'usage' });
  },
);
