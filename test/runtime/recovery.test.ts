import { expect, onTestFinished, test, vi } from 'vitest';
import { readAudit } from '../../src/app/sessions.ts';
import { call, KEY, refusal, silence } from '../support/provider.ts';
import { finished, PNG, served, spy, statusBlockOf } from './harness.ts';

const blip = refusal(503, 'Service unavailable', {}, { 'retry-after-ms': '1' });
const noCredit = refusal(429, 'You exceeded your current quota', { code: 'insufficient_quota' });
const look = (pattern = '*', more = {}) => call('glob', { pattern }, more);
const decisions = (result) => result.only('recovery').map(({ strategy, action }) => `${strategy} ${action}`);

test.each(['openai', 'anthropic'])(
  'on the %s protocol a cut reply is retried, and none of it runs',
  async (protocol) => {
    const pay = spy('pay');
    const cut = (interrupt) => call('pay', { id: 'half' }, { interrupt });
    const t = await served([cut('reset'), cut('close'), call('pay', { id: 'whole' }), 'Done.'], {
      model: `${protocol}/main`,
      tools: [pay],
    });
    const [first, second] = (await t.run()).only('recovery');
    expect(pay.seen.map(({ id }) => id)).toEqual(['whole']);
    expect(first.waitMs).toBeLessThanOrEqual(1000);
    expect(second.waitMs).toBeGreaterThan(first.waitMs);
  },
);

test('a stall is cut off, before the headers or after, and the next attempt gets twice the time', async () => {
  const t = await served(
    (request) => [silence, () => ({ text: 'Half an answer', interrupt: 'stall' })][request.index]?.() ?? 'Done.',
  );
  const result = await t.run({ stallTimeout: 0.3 });
  expect(
    result
      .only('recovery')
      .slice(0, 2)
      .map(({ message }) => message),
  ).toEqual([expect.stringContaining('300 ms'), expect.stringContaining('600 ms')]);
  expect(result.text).toBe('Done.');
});

test('the budget ends endless failure, says what was tried, and refills on resume', async () => {
  const t = await served(({ index }) => (index < 12 ? blip : 'Done.'));
  const result = await t.run();
  expect([result.reason, t.requests.length]).toEqual(['recovery_budget', 9]);
  expect(result.message).toMatch(/retry_with_backoff ×8.*0 retries/s);
  expect((await t.resume()).outcome).toBe('completed');
  const audit = await readAudit({ home: t.home, store: 'sqlite' }, 's');
  expect(audit[7]).toMatchObject({
    succeeded: false,
    budget: { before: { retriesLeft: 1 }, after: { retriesLeft: 0 } },
  });
  expect(audit.at(-1).succeeded).toBe(true);
});

test('a stop does not reset the budget, and ends a long wait at once', async () => {
  const t = await served([refusal(429, 'Slow down', {}, { 'retry-after': '600' }), blip, 'Done.']);
  const controller = new AbortController();
  const run = t.agent().run('Go.', { session: 's', signal: controller.signal });
  for await (const event of run) if (event.type === 'recovery') controller.abort();
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 600_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  await t.resume();
  const audit = await readAudit({ home: t.home, store: 'sqlite' }, 's');
  expect(audit.map(({ waitMs, budget }) => [waitMs > 1000, budget.after.retriesLeft])).toEqual([
    [true, 7],
    [false, 6],
  ]);
});

test('under a deadline, a transient failure is retried past the budget', async () => {
  const t = await served(({ index }) => (index < 14 ? blip : 'Done.'));
  expect((await t.run({ deadline: 50 })).outcome).toBe('completed');
});

test('a stated delay past 15 minutes fails over, or else pauses', async () => {
  const day = refusal(429, 'Please retry after 86400 seconds.');
  const t = await served([day, day, 'Done.']);
  expect((await t.run()).reason).toBe('rate_limit');
  expect(decisions(await t.resume({}, { fallbackModels: ['openai/spare'] }))).toEqual(['fail_over failover']);
});

test('a stated delay past the deadline fails over, or else pauses', async () => {
  const later = refusal(429, 'Rate limit reached', {}, { 'retry-after': '800' });
  const t = await served([later, later, 'Done.'], { deadline: 600 });
  expect((await t.run()).reason).toBe('deadline');
  const resumed = await t.resume({}, { fallbackModels: ['openai/spare'] });
  expect([resumed.outcome, decisions(resumed)]).toEqual(['completed', ['fail_over failover']]);
});

test("where a provider's long message is cut, no part of a key is left", async () => {
  const t = await served([refusal(400, `${'word '.repeat(96)}${KEY} and more words after it`)]);
  const result = await t.run();
  expect(result.message).toContain('word [redacted key]');
  expect(JSON.stringify(result)).not.toContain(KEY.slice(0, 12));
});

test('keys are rotated before models, and the first model is back once it has cooled down', async () => {
  const skipAhead = spy('skip', {
    effect: 'read',
    run: () => void vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 3_600_000 }),
  });
  onTestFinished(() => void vi.useRealTimers());
  const script = [look('*', { reasoning: 'Private thought.' }), noCredit, noCredit, look('b'), call('skip'), 'Done.'];
  const env = { OPENAI_API_KEY: 'sk-one-0123456789,sk-two-0123456789' };
  const t = await served(script, { env, fallbackModels: ['anthropic/spare'], tools: [skipAhead] });
  await t.run();
  expect(t.requests.map(({ model, key }) => `${model} ${key.split('-')[1]}`)).toEqual([
    'main one',
    'main one',
    'main two',
    'spare test',
    'spare test',
    'main two',
  ]);
  expect(t.requests.map(({ source }) => source.includes('Private thought.'))).toEqual([
    false,
    true,
    true,
    false,
    false,
    true,
  ]);
});

test('a refused image is dropped, and a later one is tried again', async () => {
  const refused = refusal(400, 'image exceeds 5 MB maximum');
  const t = await served([call('read', { path: 'a.png' }), refused, call('read', { path: 'b.png' }), 'Done.'], {
    files: { 'a.png': PNG, 'b.png': PNG },
  });
  await t.run();
  expect(t.requests.map(({ images }) => images)).toEqual([0, 1, 0, 1]);
});

test('reasoning is added where it is demanded, and stripped where it is refused', async () => {
  const demanded = refusal(400, 'The `reasoning_content` in the thinking mode must be passed back to the API.');
  const refused = refusal(400, "property 'reasoning_content' is unsupported");
  const t = await served([look(), demanded, look('b', { reasoning: 'Hm.' }), refused, 'Done.']);
  await t.run();
  const reasoning = ({ body }) =>
    body.messages.filter(({ role }) => role === 'assistant').map((reply) => reply.reasoning_content);
  expect([2, 3, 4].map((index) => reasoning(t.requests[index]))).toEqual([[''], ['', 'Hm.'], [undefined, undefined]]);
});

test('a repair that would not change the request is not tried', async () => {
  const t = await served([refusal(400, 'Invalid content type. image_url is only supported by certain models.')]);
  expect(await t.run()).toMatchObject({ outcome: 'failed', reason: 'image_rejected' });
});

test('a model without tools writes its calls as text', async () => {
  const written = '<tool_call>{"name":"read","arguments":{"path":"a.txt"}}</tool_call>';
  const t = await served([refusal(400, 'main does not support tools'), written, 'Done.'], {
    files: { 'a.txt': 'alpha' },
  });
  await t.run();
  expect([t.requests[2].tools, t.requests[2].source.includes('alpha')]).toEqual([[], true]);
});

test('where no user message may follow a result, the status block joins the result', async () => {
  const t = await served([look(), look(), refusal(400, "Unexpected role 'user' after role 'tool'"), 'Done.']);
  await t.run();
  expect([t.requests[3].messages.at(-1).role, statusBlockOf(t.requests[3])]).toEqual([
    'tool',
    expect.stringContaining('step 3'),
  ]);
});

test('a model whose template would drop its reasoning gets the status block in the result from the start', async () => {
  const t = await served([look(), look(), 'Done.'], { model: 'openai/Qwen3-8B' });
  await t.run();
  expect([t.requests[2].messages.at(-1).role, statusBlockOf(t.requests[2])]).toEqual([
    'tool',
    expect.stringContaining('step 3'),
  ]);
});

test('a large tool set is deferred, and a tool is disclosed by a search or by a blind call', async () => {
  const tools = Array.from({ length: 60 }, (_, n) =>
    spy(`tool_${n}`, { description: n === 7 ? 'Sends an invoice.' : 'Other.' }),
  );
  const t = await served([call('tool_search', { query: 'invoice' }), call('tool_9'), call('tool_9'), 'Done.'], {
    tools,
    target: undefined,
  });
  expect(decisions(await t.run())).toEqual(['disclose_tool transform']);
  expect(t.requests.map((request) => request.tools)).toEqual(Array(4).fill(['tool_search', 'tool_run']));
  const described = ({ messages }) => messages.flatMap(({ text }) => text.match(/(?<="name":")tool_\d+/g) ?? []);
  expect(t.requests.slice(0, 3).map(described)).toEqual([[], ['tool_7'], ['tool_7', 'tool_9']]);
  expect(tools[9].seen).toHaveLength(1);
});

test('an empty reply is retried twice, and then the model is asked to go on', async () => {
  const t = await served(['', ' ', '', 'Done.']);
  expect(decisions(await t.run())).toEqual([
    'retry_with_backoff retry',
    'retry_with_backoff retry',
    'nudge_model transform',
  ]);
  expect(t.requests[3].source).toContain('Please continue');
});

test('an answer cut by the token limit is continued, and comes whole', async () => {
  const t = await served([{ text: 'First half, ', finish: 'length' }, 'second half.']);
  expect((await t.run()).text).toBe('First half, second half.');
});

test('a refusal fails the run, and only a retry asks again', async () => {
  const t = await served([{ text: 'No.', finish: 'refusal' }, 'Done.']);
  expect((await t.run()).reason).toBe('content_filter');
  expect((await t.resume()).reason).toBe('content_filter');
  expect((await t.resume({ retry: true })).outcome).toBe('completed');
});

test("a user's rule and strategy come first, and the budget binds them too", async () => {
  const insist = {
    name: 'insist',
    handles: ['overloaded'],
    decide: () => ({ action: 'retry', waitMs: 0, reason: 'again' }),
  };
  const t = await served(() => refusal(400, 'Gremlins.'), {
    recovery: { rules: [{ category: 'overloaded', message: 'gremlins' }], strategies: [insist] },
  });
  expect(decisions(await t.run())).toEqual([...Array(8).fill('insist retry'), 'none pause']);
});

test("a bug on our side is not taken for the provider's fault", async () => {
  const doStream = () => Promise.reject(new TypeError('rate limit is not a function'));
  const t = await served([], { model: { specificationVersion: 'v3', provider: 'mine', modelId: 'm', doStream } });
  expect(await finished(t.agent().run('Go.'))).toMatchObject({ outcome: 'failed', reason: 'internal' });
});

const notFound = refusal(404, 'The model does not exist', { code: 'model_not_found' });

test('after a pause for a missing model, the first model is asked again before its fallback', async () => {
  const t = await served([notFound, notFound, 'Done.'], { fallbackModels: ['openai/spare'] });
  expect((await t.run()).reason).toBe('model_not_found');
  await t.resume();
  expect(t.requests.map(({ model }) => model)).toEqual(['main', 'spare', 'main']);
});

test('a model that a resume names comes before a failover that was under way', async () => {
  const stop = new AbortController();
  const hang = () => {
    stop.abort();
    return silence();
  };
  const t = await served([notFound, hang, 'Done.'], { fallbackModels: ['openai/spare'] });
  await t.agent().run('Go.', { session: 's', signal: stop.signal }).result;
  await t.resume({}, { model: 'openai/third' });
  expect(t.requests.map(({ model }) => model)).toEqual(['main', 'spare', 'third']);
});

test('a resume reaches the keys of a pool that the budget left untried', async () => {
  const env = { OPENAI_API_KEY: [1, 2, 3, 4, 5].map((n) => `sk-${n}-0123456789`).join() };
  const t = await served(({ key }) => (key.startsWith('sk-5') ? 'Done.' : noCredit), { env });
  expect([(await t.run()).reason, (await t.resume()).outcome, t.requests.length]).toEqual(['billing', 'completed', 5]);
});
