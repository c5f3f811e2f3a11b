import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import { describe, expect, test } from 'vitest';
import { resolveModel } from '../../src/models/resolve.ts';
import { call, KEY, refusal, type ServerStep, silence, startProvider } from '../support/provider.ts';
import { SIGNATURE } from '../support/provider-replies.ts';
import { callsOf, drive, errorOf, IMAGE, readCall, STATUS, serve, status, turn, user, WIRES } from './harness.ts';

async function throughSdk(wire: string, steps: ServerStep[], id = 'claude-haiku-4-5') {
  const provider = await startProvider(steps);
  const settings = { baseURL: `${provider.url}/v1`, apiKey: KEY };
  const model = wire === 'openai' ? createOpenAI(settings).chat('main') : createAnthropic(settings)(id);
  return { ...provider, ...drive(await resolveModel(model, { env: {} })) };
}

describe.each(WIRES)("the AI SDK's %s package", (wire) => {
  test('streams text and calls, and takes back results and images', async () => {
    const usage = { input: 70, output: 7 };
    const { ask, requests, shown } = await throughSdk(wire, [
      call('read', { path: 'a' }, { text: 'Look.', usage }),
      'Done.',
    ]);
    const reply = await ask();
    expect([shown(), callsOf(reply)]).toEqual(['Look.', [['read', '{"path":"a"}']]]);
    expect(reply.tokens).toMatchObject({ inputTokens: 70, outputTokens: 7 });

    await ask({ messages: [user('Go.'), ...turn(reply.parts, { images: [IMAGE] })] });
    expect(requests[1]).toMatchObject({ system: 'Be brief.', tools: ['read', 'shell'], lastResult: 'ok', images: 1 });
    expect(requests[1].messages[1].calls).toEqual([{ id: 'call_0_0', tool: 'read', args: { path: 'a' } }]);
  });

  test.each(['close', 'reset'] as const)('fails on a stream that is cut by a %s', async (interrupt) => {
    const { ask } = await throughSdk(wire, [call('read', { path: 'a' }, { interrupt })]);
    expect((await errorOf(ask())).fault.kind).toBe('network');
  });

  test('keeps the status, headers and body of an error, and tries once', async () => {
    const step = refusal(429, 'Slow down.', { type: 'rate_limit_error' }, { 'retry-after': '7' });
    const { ask, requests } = await throughSdk(wire, [step]);
    const { fault } = await errorOf(ask());
    expect(fault).toMatchObject({ status: 429, headers: { 'retry-after': '7' }, body: JSON.stringify(step.body) });
    expect(requests).toHaveLength(1);
  });

  test('reports an error inside the stream', async () => {
    const frames = [{ type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } }];
    const { fault } = await errorOf((await throughSdk(wire, [{ frames }])).ask());
    expect(fault).toMatchObject({ kind: 'response', body: expect.stringContaining('overloaded_error') });
  });

  test('hangs up on an abort', async () => {
    const { ask, request } = await throughSdk(wire, [silence]);
    const controller = new AbortController();
    const pending = ask({}, { signal: controller.signal }).catch((error) => error);
    const { closed } = await request(0);
    controller.abort('enough');
    expect(await pending).toBe('enough');
    await closed;
  });
});

test('Claude through the SDK thinks, gets its signature back, and has breakpoints', async () => {
  const { ask, requests, model } = await throughSdk('anthropic', [call('read', {}, { reasoning: 'Hm.' }), 'Done.']);
  const { parts } = await ask();
  await ask({ messages: [user('Go.'), ...turn(JSON.parse(JSON.stringify(parts))), status()] });
  const { thinking, messages } = requests[1].body;
  expect(model).toMatchObject({ name: 'anthropic/claude-haiku-4-5', contextWindow: 200_000 });
  expect(thinking).toEqual({ type: 'enabled', budget_tokens: 8000 });
  expect(messages[1].content[0]).toEqual({ type: 'thinking', thinking: 'Hm.', signature: SIGNATURE });
  expect(messages[2].content.map((block) => !!block.cache_control)).toEqual([true]);
});

test('a Claude that takes an effort is given one through the SDK', async () => {
  const { ask, requests } = await throughSdk('anthropic', ['Done.'], 'claude-sonnet-5-5');
  await ask({ thinkingBudget: 8000 });
  expect(requests[0].body).toMatchObject({
    thinking: { type: 'adaptive', block_binding: { prefix_mismatch_behavior: 'drop_block' } },
    output_config: { effort: 'high' },
  });
});

describe("OpenAI's Responses API", () => {
  const reasoning = { type: 'reasoning', id: 'rs_1', encrypted_content: 'sealed', summary: [] };
  const item = {
    type: 'function_call',
    id: 'fc_1',
    call_id: 'call_1',
    name: 'read',
    arguments: '{}',
    status: 'completed',
  };
  const frames = [
    { type: 'response.created', response: { id: 'resp_1', created_at: 1, model: 'gpt-6.2-sol' } },
    ...[reasoning, item].flatMap((item, output_index) => [
      { type: 'response.output_item.added', output_index, item },
      { type: 'response.output_item.done', output_index, item },
    ]),
    {
      type: 'response.completed',
      response: { usage: { input_tokens: 100, output_tokens: 5, input_tokens_details: { cached_tokens: 80 } } },
    },
  ];

  test('takes tools with reasoning, stores nothing, and gets its encrypted reasoning back', async () => {
    const { ask, requests } = await serve('openai/gpt-6.2-sol', () => ({ frames }), '/v1/responses');
    const reply = await ask();
    expect(reply.tokens).toMatchObject({ inputTokens: 100, cacheReadTokens: 80 });
    await ask({ messages: [user('Go.'), ...turn(JSON.parse(JSON.stringify(reply.parts))), status()] });

    const { body, key, url } = requests[1];
    expect([url, key]).toEqual(['/v1/responses', KEY]);
    expect(body).toMatchObject({
      store: false,
      reasoning: { summary: 'auto' },
      tools: [{ strict: false }, { strict: false }],
    });
    expect(body.input.slice(2)).toMatchObject([
      { type: 'reasoning', encrypted_content: 'sealed' },
      { type: 'function_call', call_id: 'call_1' },
      { type: 'function_call_output', call_id: 'call_1', output: 'ok' },
      { role: 'developer', content: STATUS },
    ]);
  });

  test.each(['max_output_tokens', 'max_messages', 'reasoning_deadline_exceeded', 'steered'])(
    'takes a reply that is incomplete for %s as cut off, with or without a call',
    async (reason) => {
      const usage = { input_tokens: 100, output_tokens: 5 };
      const end = { type: 'response.incomplete', response: { usage, incomplete_details: { reason } } };
      const steps = [3, 5].map((count) => ({ frames: [...frames.slice(0, count), end] }));
      const { ask } = await serve('openai/gpt-6.2-sol', steps, '/v1/responses');
      expect([(await ask()).finish, (await ask()).finish]).toEqual(['length', 'length']);
    },
  );

  test('fails on a stream that never completes, and follows no redirect', async () => {
    const elsewhere = await startProvider([]);
    const steps = [{ frames: frames.slice(0, -1) }, { status: 307, headers: { location: elsewhere.url } }];
    const { ask } = await serve('openai/gpt-6.2-sol', steps, '/v1/responses');
    expect((await errorOf(ask())).fault.kind).toBe('network');
    expect([(await errorOf(ask())).fault.status, elsewhere.connections()]).toEqual([307, 0]);
  });
});

describe("a model of one's own", () => {
  async function own(specificationVersion: string, doStream: (options) => Promise<object>) {
    const model = { specificationVersion, provider: 'own', modelId: 'm', doStream };
    return drive(await resolveModel(model as never, { env: {} }));
  }
  const streaming = async (...events: object[]) => ({ stream: ReadableStream.from(events) });

  test('of version 2 is read by its plain finish reason and usage', async () => {
    const finish = (finishReason: string) => ({
      type: 'finish',
      finishReason,
      usage: { inputTokens: 9, outputTokens: 2 },
    });
    const text = { type: 'text-delta', id: '0', delta: 'Once' };
    const reply = await (await own('v2', () => streaming(text, finish('length')))).ask();
    expect(reply).toMatchObject({
      parts: [{ text: 'Once' }],
      finish: 'length',
      tokens: { inputTokens: 9, outputTokens: 2 },
    });
    await errorOf((await own('v2', () => streaming(text, finish('unknown')))).ask());
  });

  test('of version 4 gets its images tagged', async () => {
    let sent: unknown;
    const { ask } = await own('v4', ({ prompt }) => {
      sent = prompt.at(-1).content.at(-1).data;
      return streaming({ type: 'finish', finishReason: { unified: 'stop' } });
    });
    await ask({ messages: [user('Go.'), ...turn([readCall()], { images: [IMAGE] })] });
    expect(sent).toEqual({ type: 'data', data: Buffer.from(IMAGE.blob) });
  });

  test('that has a bug is not taken for a failing provider', async () => {
    const bug = new TypeError('x is not a function');
    await expect((await own('v3', () => Promise.reject(bug))).ask()).rejects.toBe(bug);
  });

  test('that ignores the signal is left behind', async () => {
    const controller = new AbortController();
    const { ask } = await own('v3', () => new Promise(() => controller.abort('enough')));
    await expect(ask({}, { signal: controller.signal })).rejects.toBe('enough');
  });
});
