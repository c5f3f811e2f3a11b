// Whole runs against a server that answers as Ollama's own API does.
import { expect, test } from 'vitest';
import { z } from 'zod';
import { type AgentOptions, createAgent, defineTool } from '../../src/index.ts';
import { cli } from '../support/cli.ts';
import { type Asked, chatStream, startServer } from '../support/server.ts';

type Answer = [number, string | object];

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
const lines = (...frames: object[]): Answer => [200, frames.map((frame) => `${JSON.stringify(frame)}\n`).join('')];
const reply = ({ body }: Asked, ...messages: object[]): Answer =>
  lines(...messages.map((message) => ({ message, done: false })), {
    done: true,
    done_reason: 'stop',
    prompt_eval_count: Math.ceil(JSON.stringify(body).length / 4),
    eval_count: 7,
  });
const done = (asked: Asked) => reply(asked, { content: 'Do' }, { content: 'ne.' });
const calling = (name: string, args: object) => ({ tool_calls: [{ function: { name, arguments: args } }] });

const page = defineTool({
  name: 'page',
  description: 'Reads a page.',
  input: z.object({ id: z.number() }),
  effect: 'read',
  run: ({ id }) => `Page ${id}. ${'some words of the page\n'.repeat(300)}`,
});

async function ollama(
  chat: (asked: Asked, index: number) => Answer,
  { trained = 131_072, loaded = 4096, architecture = 'llama', ...shown }: Record<string, unknown> = {},
) {
  const chats: Asked['body'][] = [];
  const { url } = await startServer((asked) => {
    if (asked.path === '/api/ps') return [200, { models: [{ name: 'm:latest', context_length: loaded }] }];
    const model_info = { 'general.architecture': architecture, [`${architecture}.context_length`]: trained };
    if (asked.path === '/api/show') return [200, { capabilities: ['completion', 'tools'], model_info, ...shown }];
    return asked.path === '/api/chat' ? chat(asked, chats.push(asked.body) - 1) : undefined;
  });
  const run = (options: Partial<AgentOptions> = {}) =>
    createAgent({ model: 'ollama/m', baseUrl: `${url}/v1`, tools: [page], ...options }).run('Mend ticket 4711.').result;
  return { url, chats, run };
}

test('a call runs, and goes back with its thinking and its result', async () => {
  const t = await ollama((asked, n) =>
    n ? done(asked) : reply(asked, { thinking: 'Hm.' }, calling('page', { id: 1 })),
  );
  expect(await t.run()).toMatchObject({ outcome: 'completed', text: 'Done.', usage: { outputTokens: 14 } });
  expect(t.chats[1]).toMatchObject({ model: 'm', truncate: false, shift: false, options: { num_ctx: 32_768 } });
  expect(t.chats[1].messages.slice(0, -2)).toEqual(t.chats[0].messages);
  expect(t.chats[1].messages.slice(-2)).toMatchObject([
    { role: 'assistant', thinking: 'Hm.', ...calling('page', { id: 1 }) },
    { role: 'tool', tool_name: 'page', content: expect.stringContaining('Page 1.') },
  ]);
});

test("model options join the window among Ollama's options", async () => {
  const t = await ollama(done);
  const providerOptions = { ollama: { keep_alive: '1h', options: { seed: 7 } } };
  await t.run({ temperature: 0, maxOutputTokens: 300, providerOptions });
  expect(t.chats[0].options).toEqual({ num_ctx: 32_768, temperature: 0, num_predict: 300, seed: 7 });
  expect(t.chats[0].keep_alive).toBe('1h');
});

test('cached tokens are counted as a part of the prompt', async () => {
  const counts = { prompt_eval_count: 900, prompt_eval_cached_count: 800, eval_count: 7 };
  const t = await ollama(() => lines({ message: { content: 'Done.' }, done: true, done_reason: 'stop', ...counts }));
  expect((await t.run()).usage).toMatchObject({ inputTokens: 900, cacheReadTokens: 800 });
});

test.each([
  [{ trained: 8192 }, {}, 8192],
  [{ loaded: 65_536 }, {}, 65_536],
  [{ parameters: 'stop  "x"\nnum_ctx   40000' }, {}, 40_000],
  [{ remote_host: 'https://a.test' }, {}, 131_072],
  [{ loaded: 65_536 }, { contextWindow: 12_000 }, 12_000],
])('a model with %j and options %j gets a window of %i', async (shown, options, window) => {
  const t = await ollama(done, shown);
  await t.run(options);
  expect(t.chats[0].options.num_ctx).toBe(window);
});

test('a long run is compacted before it outgrows the window, and keeps its task', async () => {
  const t = await ollama(
    (asked, n) => (asked.body.tools && n < 8 ? reply(asked, calling('page', { id: n })) : done(asked)),
    {
      trained: 8192,
    },
  );
  expect((await t.run()).outcome).toBe('completed');
  expect(t.chats.length).toBeGreaterThan(8);
  for (const { messages, tools } of t.chats) {
    expect(JSON.stringify([messages, tools]).length / 4).toBeLessThan(8192);
    if (tools) expect(JSON.stringify(messages)).toContain('ticket 4711');
  }
});

test('a window that the memory has no room for is halved', async () => {
  const error = 'model requires more system memory (9.1 GiB) than is available (7.2 GiB)';
  const t = await ollama((asked) => (asked.body.options.num_ctx > 20_000 ? [500, { error }] : done(asked)));
  expect((await t.run()).outcome).toBe('completed');
  expect(t.chats.map(({ options }) => options.num_ctx)).toEqual([32_768, 16_384]);
});

test.each([
  ['llama', [], 2000, undefined],
  ['qwen3', ['thinking'], undefined, undefined],
  ['qwen3', ['thinking'], 2000, true],
  ['qwen3', ['thinking'], 0, false],
  ['gptoss', ['thinking'], 2000, 'low'],
])('%s with %j on a budget of %s is told to think: %s', async (architecture, capabilities, thinkingBudget, think) => {
  const t = await ollama(done, { architecture, capabilities });
  await t.run({ thinkingBudget });
  expect(t.chats[0].think).toBe(think);
});

test('a stream that is cut, or fails midway, runs nothing and is tried again', async () => {
  const begun = { message: calling('page', { id: 1 }), done: false };
  const t = await ollama((asked, n) => [lines(begun), lines(begun, { error: 'the runner stopped' })][n] ?? done(asked));
  expect((await t.run()).text).toBe('Done.');
  expect(t.chats).toEqual(Array(3).fill(t.chats[0]));
});

test('an image goes to a model that sees, and the user is told where it is blind', async () => {
  for (const sees of [true, false]) {
    const t = await ollama(done, { capabilities: sees ? ['vision'] : [] });
    const belay = cli({ files: { 'a.png': Buffer.from(PNG, 'base64') }, env: { OLLAMA_HOST: new URL(t.url).host } });
    const job = await belay.run('run', '--model', 'ollama/m', '--attach', 'a.png', 'Look.');
    expect([job.code, t.chats.length, t.chats[0].messages[1].images]).toEqual([0, 1, sees ? [PNG] : undefined]);
    expect(/image/i.test(job.stderr)).toBe(!sees);
  }
});

test("a missing model is named, and a server without Ollama's API gets chat completions", async () => {
  const missing = await startServer(() => [404, { error: "model 'm' not found" }]);
  const agent = (baseUrl: string) => createAgent({ model: 'ollama/m', baseUrl }).run('Go.').result;
  expect(await agent(missing.url)).toMatchObject({ outcome: 'paused', reason: 'model_not_found' });
  const other = await startServer(({ path }) =>
    path === '/v1/chat/completions' ? [200, chatStream('Done.')] : undefined,
  );
  expect((await agent(`${other.url}/v1`)).text).toBe('Done.');
});
