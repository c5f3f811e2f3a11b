import { expect, test } from 'vitest';
import { readLog } from '../../src/app/sessions.ts';
import { call, refusal } from '../support/provider.ts';
import { served, spy } from './harness.ts';

const TASK = 'Count the herons — exactly like  this.';
const page = (size = () => 8000) =>
  spy('page', { effect: 'read', run: ({ id }) => `page-${id} ${'x'.repeat(size(Number(id)))}` });
const overflow = (limit) =>
  refusal(400, `This model's maximum context length is ${limit} tokens.`, { code: 'context_length_exceeded' });
const tokens = (request) => request.source.length / 4;

/** Pages through `steps` results, behind a server that takes `limit` tokens. */
async function paging({
  steps = 20,
  limit = Number.POSITIVE_INFINITY,
  summary = 'Summary by the model.',
  size,
  ...options
}) {
  let step = 0;
  const t = await served(
    (request) => {
      if (tokens(request) > limit) return overflow(limit);
      if (request.tools.length === 0) return summary;
      return ++step > steps ? 'Done.' : call('page', { id: `${step}` });
    },
    { target: undefined, tools: [page(size)], ...options },
  );
  return { ...t, result: await t.run({}, TASK), summaries: t.requests.filter(({ tools }) => tools.length === 0) };
}

test('the context is summarised before the window fills; the task stays, and the journal keeps everything', async () => {
  const t = await paging({ contextWindow: 16_000, summaryModel: 'anthropic/cheap' });
  expect(Math.max(...t.requests.map(tokens))).toBeLessThan(16_000);
  expect(t.result.only('recovery')).toEqual([]);
  expect(new Set(t.summaries.map(({ model }) => model))).toEqual(new Set(['cheap']));
  expect(t.summaries[0].source).toContain('page-1 ');
  expect(
    t.requests
      .at(-1)
      .messages.slice(0, 2)
      .map(({ text }) => text)
      .join('\n'),
  ).toMatch(/Summary by the model.*like {2}this/s);
  expect(t.requests.at(-1).source).not.toContain('page-1 ');
  expect(JSON.stringify(await readLog({ home: t.home, store: 'sqlite' }, 's'))).toContain('page-1 ');
});

test('one overflow teaches the window, so there is no second', async () => {
  const t = await paging({ limit: 12_000 });
  expect([t.result.outcome, t.result.only('recovery').length]).toEqual(['completed', 1]);
  expect(t.result.only('compaction').length).toBeGreaterThan(1);
});

test('where a few old results are the bulk, trimming them is enough', async () => {
  const t = await paging({ steps: 12, limit: 15_500, size: (n) => (n <= 2 ? 28_000 : 400) });
  expect([t.result.only('compaction').map(({ stage }) => stage), t.summaries]).toEqual([['trim'], []]);
});

test('a summary gets one attempt, and is then built from the journal', async () => {
  const t = await paging({ steps: 8, contextWindow: 16_000, summary: refusal(503, 'Busy') });
  expect([t.result.outcome, t.summaries.length]).toEqual(['completed', 1]);
  expect(t.requests.at(-1).messages[0].text).toContain('page {"id":"1"} → ok');
});

test('one result larger than the window is cut to fit', async () => {
  const t = await paging({ steps: 1, limit: 3000, size: () => 25_000 });
  expect([t.result.outcome, t.result.only('compaction')[0].stage]).toEqual(['completed', 'cut']);
});

test('each stage shrinks the request, and when none is left the run says why', async () => {
  let step = 0;
  const t = await served(
    ({ tools }) => (tools.length === 0 ? 'Summary.' : ++step > 8 ? overflow(100_000) : call('page', { id: `${step}` })),
    { target: undefined, tools: [page()] },
  );
  const result = await t.run();
  const sizes = t.requests
    .filter(({ tools }) => tools.length > 0)
    .slice(8)
    .map(tokens);
  expect(sizes).toEqual([...new Set(sizes)].sort((a, b) => b - a));
  expect(result).toMatchObject({
    outcome: 'failed',
    reason: 'context_overflow',
    message: expect.stringMatching(/alone take about \d+ tokens/),
  });
});

test('instructions that fill the window stop the run before any request', async () => {
  const t = await served([], { instructions: 'Be careful. '.repeat(2000), contextWindow: 4000 });
  expect(await t.run()).toMatchObject({ reason: 'context_overflow', message: expect.stringContaining('alone take') });
});

test('only the current task stays word for word: a finished one goes into the summary', async () => {
  const t = await paging({ steps: 5, contextWindow: 16_000 });
  await t.run({ contextWindow: 8000 }, 'Now count the cranes.');
  expect(t.requests.at(-1).source).toContain('Now count the cranes.');
  expect(t.requests.at(-1).source).not.toContain('herons');
});

test('a server that silently cuts the prompt lowers the window', async () => {
  const t = await served(
    ({ index, tools }) =>
      tools.length && index < 4 ? call('page', { id: `${index}` }, { usage: { input: 2048, output: 5 } }) : 'Done.',
    { target: undefined, tools: [page()] },
  );
  const result = await t.run({ model: 'ollama/small', baseUrl: `${t.provider.url}/v1/chat/completions` });
  expect(result.only('warning')[0].message).toContain('read only 2048 tokens');
  expect(result.only('compaction')).not.toEqual([]);
});

test("a subagent's report that is larger than the window is cut to fit", async () => {
  const t = await served(
    (request) => {
      if (request.source.includes('You are the subagent')) return `first ${[...Array(40_000).keys()].join(' ')} last`;
      return /Started|belay-summary/.test(request.source)
        ? 'Done.'
        : call('agent', { name: 'scout', prompt: 'Count.' });
    },
    { subagents: true, contextWindow: 16_000 },
  );
  expect((await t.run({}, TASK)).outcome).toBe('completed');
  expect(Math.max(...t.requests.map(tokens))).toBeLessThan(16_000);
  expect(t.requests.at(-1).source).toMatch(/like {2}this.*<agent .*first .*characters cut.* last<\/agent>/s);
});

test("a check's output that is larger than the window is cut to fit", async () => {
  const t = await served(['Done.', call('write', { path: 'ok', content: '' }), 'Done.'], {
    verify: 'test -e ok || { seq 100000; false; }',
    contextWindow: 7000,
  });
  expect((await t.run()).outcome).toBe('completed');
  expect(t.requests[1].source).toMatch(/You can't finish yet.*characters cut.*100000/s);
});

test('a task that did not fit leaves its session fit for the next', async () => {
  const t = await served(['Done.', 'Done.'], { contextWindow: 10_000 });
  expect((await t.run({}, 'word '.repeat(20_000))).reason).toBe('context_overflow');
  expect((await t.run({}, TASK)).outcome).toBe('completed');
  expect(Math.max(...t.requests.map(tokens))).toBeLessThan(10_000);
  expect(t.requests.at(-1).source).toContain(TASK);
});

test('a step whose reasoning is larger than the window goes into the summary', async () => {
  const step = { ...call('page', { id: '7' }), reasoning: 'think '.repeat(20_000) };
  const t = await served([step, 'Done.'], { target: undefined, tools: [page(() => 10)], contextWindow: 10_000 });
  expect((await t.run({}, TASK)).outcome).toBe('completed');
  expect(t.requests[1].source).toMatch(/<belay-summary>.*page-7.*like {2}this/s);
  expect(t.requests[1].source).not.toContain('think think');
});
