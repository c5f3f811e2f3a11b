import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { until } from '../support/cli.ts';
import { call } from '../support/provider.ts';
import { PNG, resultsOf, served, spy, together } from './harness.ts';

test.each([
  ['an unknown tool', { tool: 'no such.tool' }, /Unknown tool.*read, write/],
  ['broken JSON', { tool: 'shell', args: '{"command": ls}' }, /not a valid JSON object.* You wrote: \{"command": ls\}/],
  ['a list for arguments', { tool: 'shell', args: '[1]' }, /not a valid JSON object/],
  ['wrong arguments', { tool: 'shell', args: { cmd: 1 } }, /command/],
  ['deep nesting', { tool: 'read', args: `{"a":${'['.repeat(5000)}${']'.repeat(5000)}}` }, /limit of 200 levels/],
  ['a malformed batch', { tool: 'tool_batch', args: { calls: [{ args: {} }] } }, /calls.0.tool/],
  [
    'a batch in a batch',
    { tool: 'tool_batch', args: { calls: [{ tool: 'tool_batch', args: { calls: [{ tool: 'read' }] } }] } },
    /can't hold another/,
  ],
])('%s gets an error that the model can act on', async (_, bad, message) => {
  const t = await served([{ calls: [bad] }, 'Done.'], { model: 'anthropic/main' });
  expect((await t.run()).outcome).toBe('completed');
  expect(t.requests[1].lastResult).toMatch(message);
});

test('the call that the token limit cut does not run, even where it parses', async () => {
  const pay = spy('pay');
  const t = await served([{ ...together(['pay', { id: '1' }], ['pay', { id: '2' }]), finish: 'length' }, 'Done.'], {
    tools: [pay],
  });
  await t.run();
  expect(pay.seen.map(({ id }) => id)).toEqual(['1']);
  expect(t.requests[1].lastResult).toContain('cut off by the token limit');
});

test('a reply with more than 200 calls runs none', async () => {
  const pay = spy('pay');
  const t = await served([together(...Array.from({ length: 201 }, (_, n) => ['pay', { id: `${n}` }])), 'Done.'], {
    tools: [pay],
  });
  await t.run();
  expect(pay.seen).toEqual([]);
  expect(t.requests[1].lastResult).toContain('200 calls at most');
});

test.each([
  ['is malformed', [{ name: 'pay' }], 'calls.0.tool'],
  [
    'is far over the limit',
    Array.from({ length: 2000 }, (_, n) => ({ tool: 'pay', args: { id: `${n}` } })),
    '200 calls at most',
  ],
])('a tool_batch that %s gets one short error, and skips the later changes', async (_, calls, message) => {
  const pay = spy('pay');
  const t = await served([together(['tool_batch', { calls }], ['pay']), 'Done.'], { tools: [pay] });
  await t.run();
  const [batch, later] = resultsOf(t.requests[1]);
  expect(pay.seen).toEqual([]);
  expect(batch).toContain(message);
  expect(batch.length).toBeLessThan(300);
  expect(later).toContain('Skipped');
});

test('a failed change skips later changes but not reads', async () => {
  const tools = [
    spy('fail', { run: () => Promise.reject(new Error('no such order')) }),
    spy('pay'),
    spy('look', { effect: 'read' }),
  ];
  const t = await served([together(['fail'], ['pay'], ['look']), 'Done.'], { tools });
  await t.run();
  expect(resultsOf(t.requests[1])).toEqual(['Error: no such order', expect.stringMatching(/^Skipped/), 'look done']);
});

test('reads run side by side, keep their order, and wait for the change before them', async () => {
  const look = spy('look', {
    effect: 'read',
    run: ({ id }) =>
      id === 'a' ? until('the other read', () => look.seen.length === 2).then(() => 'first') : 'second',
  });
  const calls = [
    { tool: 'look', args: { id: 'a' } },
    { tool: 'look', args: { id: 'b' } },
    { tool: 'write', args: { path: 'n.txt', content: 'fresh' } },
    { tool: 'read', args: { path: 'n.txt' } },
  ];
  const t = await served([call('tool_batch', { calls }), 'Done.'], { tools: [look] });
  await t.run();
  expect(t.requests[1].lastResult).toMatch(/\[1\] look\nfirst.*\[2\] look\nsecond.*\[4\] read\n.*fresh/s);
});

test('a long result is cut on whole characters, and says where the rest is', async () => {
  const whole = `start${'😀'.repeat(40_000)}end`;
  const t = await served([call('dump'), 'Done.'], { tools: [spy('dump', { effect: 'read', run: () => whole })] });
  await t.run();
  const { lastResult } = t.requests[1];
  expect(lastResult.length).toBeLessThanOrEqual(30_000);
  expect(lastResult.isWellFormed()).toBe(true);
  expect(lastResult).toMatch(/^start.*end$/s);
  expect(readFileSync(/the whole is in (\S+)/.exec(lastResult)[1], 'utf8')).toBe(whole);
});

test('the results of a tool_batch share the room of one, and small ones stay whole', async () => {
  const dump = spy('dump', { effect: 'read', run: ({ id }) => id.repeat(id === 's' ? 2000 : 25_000) });
  const calls = ['a', 's', 'b'].map((id) => ({ tool: 'dump', args: { id } }));
  const t = await served([call('tool_batch', { calls }), 'Done.'], { tools: [dump] });
  await t.run();
  const { lastResult } = t.requests[1];
  expect(lastResult.length).toBeLessThanOrEqual(30_000);
  expect(lastResult).toContain('s'.repeat(2000));
  expect(lastResult.match(/the whole is in/g)).toHaveLength(2);
});

test('a tool may give an image', async () => {
  const t = await served([call('shoot'), 'Done.'], { tools: [spy('shoot', { effect: 'read', run: () => PNG })] });
  await t.run();
  expect(t.requests[1].images).toBe(1);
});

test.each([
  ['echo hi', 'completed'],
  ['echo hi && echo there', 'completed'],
  ['echo hi; touch x', 'paused'],
  ['echo $(touch x)', 'paused'],
  ['echo hi > x', 'paused'],
])('under the rule shell:echo *, `%s` is %s', async (command, outcome) => {
  const t = await served([call('shell', { command }), 'Done.'], { allow: ['shell:echo *'] });
  expect((await t.run()).outcome).toBe(outcome);
  expect(t.read('x')).toBeUndefined();
});

test('a person is asked before any of the batch runs, and a denial skips the later changes', async () => {
  const asked = [];
  const pay = spy('pay');
  const t = await served(
    [together(['write', { path: 'a.txt', content: 'a' }], ['pay', { id: '1' }], ['pay', { id: '2' }]), 'Done.'],
    {
      tools: [pay],
      allow: [],
      approve: async ({ args }) => {
        asked.push([args.id, t.read('a.txt')]);
        return false;
      },
    },
  );
  await t.run();
  expect([asked, pay.seen, t.read('a.txt')]).toEqual([[['1', undefined]], [], 'a']);
  expect(resultsOf(t.requests[1]).slice(1)).toEqual([
    expect.stringContaining('denied'),
    expect.stringContaining('Skipped'),
  ]);
});

test('hooks can deny a call before it runs, and object after', async () => {
  const pay = spy('pay');
  const hooks = {
    beforeTool: [({ args }) => (args.id === '2' ? { block: 'too much' } : undefined)],
    afterTool: [({ text }) => ({ block: `saw "${text}"` })],
  };
  const t = await served([together(['pay', { id: '1' }], ['pay', { id: '2' }]), 'Done.'], { tools: [pay], hooks });
  await t.run();
  expect(pay.seen).toHaveLength(1);
  expect(resultsOf(t.requests[1])).toEqual([
    'pay 1\n\nA hook objects: saw "pay 1"',
    'A hook denied this call: too much',
  ]);
});
