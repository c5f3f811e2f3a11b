// What happens to a call that was cut off. If its tool ignores the signal, an abort leaves it open, as a crash does.
import { expect, test } from 'vitest';
import { z } from 'zod';
import { call } from '../support/provider.ts';
import { finished, never, served, spy } from './harness.ts';

const pay17 = call('pay', { id: '17' });
const DONE_ELSEWHERE =
  'This was already done, so it was not done again. Its result belongs to another session, and is not shown.';

/** Runs `script` until the first call of the tool, which never returns. */
async function cutOff(script, definition = {}, options = {}) {
  const controller = new AbortController();
  const pay = spy('pay', {
    ...definition,
    run(_, __, attempt) {
      controller.abort();
      return attempt === 1 ? never() : 'paid';
    },
  });
  const t = await served(script, { tools: [pay], ...options });
  await t.agent().run('Pay.', { session: 's', signal: controller.signal }).result;
  return { ...t, pay };
}

test('a once call is not run again, and the model is told', async () => {
  const t = await cutOff([pay17, 'Done.']);
  expect((await t.inspect()).inDoubt).toMatchObject([{ tool: 'pay', args: { id: '17' }, onResume: 'report' }]);
  await t.resume();
  expect(t.pay.seen).toHaveLength(1);
  expect(t.requests[1].lastResult).toMatch(/interrupted.*unknown/);
});

test('an idempotent call is completed, with the same key', async () => {
  const t = await cutOff([pay17, 'Done.'], { effect: 'idempotent' });
  await t.resume();
  expect(t.pay.seen[1].idempotencyKey).toBe(t.pay.seen[0].idempotencyKey);
  expect(t.requests[1].lastResult).toBe('paid');
});

test.each([
  [{ happened: true, result: 'receipt 9' }, 1, /receipt 9/],
  [{ happened: false }, 2, /paid/],
  [undefined, 1, /interrupted/],
])('a read-back of %j settles the call', async (found, runs, result) => {
  const t = await cutOff([pay17, 'Done.'], { readBack: () => found });
  await t.resume();
  expect(t.pay.seen).toHaveLength(runs);
  expect(t.requests[1].lastResult).toMatch(result);
});

test.each([{}, { key: ({ id }) => id }])(
  'asking again for a call in doubt needs a person, whatever the rules allow',
  async (definition) => {
    const t = await cutOff([pay17, pay17, 'Done.'], definition);
    expect(await t.resume()).toMatchObject({
      outcome: 'paused',
      reason: 'in_doubt',
      request: { severity: 'critical' },
    });
    expect((await t.resume()).reason).toBe('in_doubt');
    expect(t.pay.seen).toHaveLength(1);
    await t.resume({ approve: true });
    expect(t.pay.seen[1].idempotencyKey).toBe(t.pay.seen[0].idempotencyKey);
  },
);

test('the doubt outlives its run', async () => {
  const t = await cutOff([pay17, pay17, 'Done.']);
  expect((await t.run({}, 'Try again.')).reason).toBe('in_doubt');
  expect((await t.resume({ deny: true })).outcome).toBe('completed');
  expect(t.pay.seen).toHaveLength(1);
});

test('a connection cut in mid-call leaves it in doubt, and is never retried', async () => {
  const pay = spy('pay', {
    run: () => Promise.reject(Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' })),
  });
  const t = await served([pay17, pay17], { tools: [pay] });
  const result = await t.run();
  expect([result.reason, pay.seen.length]).toEqual(['in_doubt', 1]);
  expect(result.only('recovery')).toMatchObject([{ category: 'tool_unreachable', action: 'halt' }]);
});

test.each([
  ['Request aborted due to timeout being reached (300ms)', {}],
  ['An error occurred with our connection.', { detail: { code: 'ECONNRESET' } }],
  ['4 DEADLINE_EXCEEDED: Deadline exceeded after 0.8s', { code: 4 }],
  ['14 UNAVAILABLE: Connection dropped', { code: 14 }],
  ['Stream closed with error code NGHTTP2_INTERNAL_ERROR', { code: 'ERR_HTTP2_STREAM_ERROR' }],
  ['Request failed', { statusCode: 504 }],
  ['no space left on device', { code: 'ENOSPC' }],
])('"%s" leaves a keyed call in doubt', async (message, fields) => {
  const pay = spy('pay', { key: ({ id }) => id, run: () => Promise.reject(Object.assign(new Error(message), fields)) });
  const t = await served([pay17, pay17], { tools: [pay] });
  expect([(await t.run()).reason, pay.seen.length]).toEqual(['in_doubt', 1]);
});

test('the repeat of an idempotent call keeps its idempotency key after a cut, and not after a refusal', async () => {
  const errors = ['declined', 'socket hang up'];
  const run = (_, __, n) => (errors[n - 1] ? Promise.reject(new Error(errors[n - 1])) : 'paid');
  const pay = spy('pay', { effect: 'idempotent', run });
  const t = await served([pay17, pay17, pay17, 'Done.'], { tools: [pay] });
  expect((await t.run()).outcome).toBe('completed');
  const [declined, cut, repeat] = pay.seen.map(({ idempotencyKey }) => idempotencyKey);
  expect([declined === cut, cut === repeat]).toEqual([false, true]);
});

test('a read whose connection is cut is tried again', async () => {
  const reset = Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });
  const look = spy('look', { effect: 'read', run: (_, __, n) => (n === 1 ? Promise.reject(reset) : 'seen') });
  const t = await served([call('look'), 'Done.'], { tools: [look] });
  await t.run();
  expect(t.requests[1].lastResult).toBe('seen');
});

test.each(['sqlite', 'file'])(
  'on %s, sessions that race for a business key get one effect, and only its maker the result',
  async (store) => {
    const pay = spy('pay', {
      key: ({ id }) => id,
      run: () => new Promise((resolve) => setTimeout(resolve, 100, 'receipt 9')),
    });
    const t = await served(({ lastResult }) => lastResult || pay17, { tools: [pay], store });
    const results = await Promise.all(['a', 'b', 'c'].map((session) => finished(t.agent().run('Pay.', { session }))));
    expect(pay.seen).toHaveLength(1);
    expect(results.map(({ text }) => text).sort()).toEqual([DONE_ELSEWHERE, DONE_ELSEWHERE, 'receipt 9']);
  },
);

test('a call that fails frees its key', async () => {
  const pay = spy('pay', {
    key: ({ id }) => id,
    run: (_, __, n) => (n === 1 ? Promise.reject(new Error('declined')) : 'paid'),
  });
  const t = await served([pay17, pay17, 'Done.'], { tools: [pay] });
  await t.run();
  expect(t.requests[2].lastResult).toBe('paid');
});

/** Each task is the arguments of one payment, and its answer is what the model was told. */
async function shop(definition = {}, options = {}) {
  const input = z.object({ id: z.string(), amount: z.number() });
  const run = (_, { context }) => `paid to ${context}`;
  const pay = spy('pay', { input, key: ({ id }) => id, run, ...definition });
  const t = await served(
    ({ messages }) => {
      const { role, text } = messages.findLast(({ role, text }) => role === 'tool' || text.includes('{"'));
      if (role === 'tool') return text.split('<belay-status>')[0].trim();
      return call('pay', JSON.parse(/\{.*\}/.exec(text)[0]));
    },
    { tools: [pay], ...options },
  );
  const ask = async (session, args, context = session) =>
    (await t.agent().run(JSON.stringify(args), { session, context }).result).text;
  return { pay, ask };
}

test.each(['sqlite', 'file'])('on %s, a key keeps its result for its session, and its arguments', async (store) => {
  const { pay, ask } = await shop({}, { store });
  expect(await ask('ada', { id: '17', amount: 20 })).toBe('paid to ada');
  expect(await ask('ada', { amount: 20, id: '17' })).toMatch(/already done.*paid to ada/s);
  expect(await ask('bob', { id: '17', amount: 20 })).toBe(DONE_ELSEWHERE);
  for (const session of ['ada', 'bob']) {
    const told = await ask(session, { id: '17', amount: 500 });
    expect(told).toMatch(/^Error: this call was not run.*other arguments/);
    expect(told).not.toMatch(/ada|20/);
  }
  expect(pay.seen).toHaveLength(1);
});

test('shareResult gives every session the result', async () => {
  const { ask } = await shop({ shareResult: true });
  await ask('ada', { id: '17', amount: 20 });
  expect(await ask('bob', { id: '17', amount: 20 })).toContain('paid to ada');
});

test('a key can be scoped by the context', async () => {
  const { pay, ask } = await shop({ key: ({ id }, { context }) => `${context}/${id}` });
  await ask('a', { id: '17', amount: 20 }, 'north');
  expect(await ask('b', { id: '17', amount: 30 }, 'south')).toBe('paid to south');
  expect(await ask('c', { id: '17', amount: 20 }, 'north')).toBe(DONE_ELSEWHERE);
  expect(new Set(pay.seen.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(2);
});

test('a key in doubt is read back for each session by itself, and not for other arguments', async () => {
  const { pay, ask } = await shop({
    run: () => Promise.reject(new Error('It timed out.')),
    readBack: (_, { context }) => ({ happened: true, result: `receipt for ${context}` }),
  });
  await ask('ada', { id: '17', amount: 20 });
  expect(await ask('bob', { id: '17', amount: 500 })).toContain('other arguments');
  expect(await ask('bob', { id: '17', amount: 20 })).toBe(DONE_ELSEWHERE);
  expect(await ask('ada', { id: '17', amount: 20 })).toContain('receipt for ada');
  expect(pay.seen).toHaveLength(1);
});

test("a subagent gets the result of its parent's key", async () => {
  const pay = spy('pay', { key: ({ id }) => id, run: () => 'receipt 9' });
  const script = ({ messages }) => {
    const steps = messages.filter(({ role }) => role === 'assistant').length;
    const plan = messages[0].text.includes('Do the job.')
      ? [pay17, call('agent', { name: 'a', prompt: 'Pay.' })]
      : [pay17];
    return plan[steps] ?? 'Done.';
  };
  const t = await served(script, { tools: [pay], subagents: true });
  await t.run();
  expect(t.requests.map(({ lastResult }) => lastResult)).toContainEqual(
    expect.stringMatching(/already done.*receipt 9/s),
  );
  expect(pay.seen).toHaveLength(1);
});
