// The simulator's conversations, through the real encoders to a real socket: the bytes only grow, on every protocol.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { createAnthropic } from '@ai-sdk/anthropic';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import type { ModelRequest } from '../../src/core/ports/model.ts';
import { resolveModel } from '../../src/models/resolve.ts';
import { drive } from '../models/harness.ts';
import { simulate } from './simulate.ts';

vi.setConfig({ testTimeout: 300_000, hookTimeout: 300_000 });

const pairs: [ModelRequest, ModelRequest][] = [];
let [url, lastBody] = ['', ''];

const server = createServer(async (request, response) => {
  const body = await text(request);
  const isChat = !/\/api\/(show|ps)$/.test(request.url);
  if (isChat) lastBody = body;
  response.writeHead(isChat ? 400 : 200).end('{}');
});

const MARKERS = [
  '"disclosed"',
  'Subagents: ',
  'You are in run 2',
  'instructions have changed',
  'interrupted',
  '"image"',
];

function unreached() {
  const added = pairs.map(([before, after]) => JSON.stringify(after.messages.slice(before.messages.length)));
  return MARKERS.filter((marker) => !added.some((json) => json.includes(marker)));
}

beforeAll(async () => {
  const scenario = { hasTarget: true, hasSubagents: true, steps: 16, contextWindow: 100_000 };
  // A new crash point changes what each seed does, so further seeds are run until every marker has been reached.
  for (let seed = 1; seed <= 8 || (seed <= 40 && unreached().length > 0); seed++) {
    await simulate(seed, { scenario, onGrowth: (...pair) => pairs.push(pair) });
  }
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url = `http://127.0.0.1:${server.address().port}`;
});
afterAll(() => void server.close().closeAllConnections());

test('the seeds reach what could break the rule', () => {
  expect(unreached()).toEqual([]);
  const followsUnanswered = ([before, after]) => after.messages[before.messages.length]?.role === 'user';
  expect(pairs.some(followsUnanswered)).toBe(true);
});

const named = (name: string, path: string) => () => resolveModel(name, { env: {}, baseUrl: url + path });
const bySdk = () => resolveModel(createAnthropic({ baseURL: url, apiKey: 'none' })('claude-sonnet-5-6'), { env: {} });

test.each([
  ['chat completions', named('openai/main', '/v1'), {}],
  ['chat completions with cache marks', named('openrouter/~anthropic/claude-sonnet-latest', '/v1'), {}],
  ['messages with system messages', named('anthropic/claude-sonnet-5-6', ''), {}],
  ['messages without', named('anthropic/claude-haiku-4-5', ''), {}],
  ['responses', named('openai/gpt-6.2-sol', '/v1/responses'), {}],
  ['Ollama', named('ollama/llama3.1', ''), {}],
  ['text tools', named('openai/main', '/v1'), { textTools: true }],
  ['the AI SDK', bySdk, {}],
])('on %s, a request begins with the bytes of the one before it', async (_, resolve, shape) => {
  const { ask } = drive(await resolve());
  const encoded = new Map<ModelRequest, { head: string; items: string }>();

  async function encode(request: ModelRequest) {
    lastBody = '';
    await ask({ ...request, ...shape }).catch(() => {});
    const { system, tools, messages, input } = JSON.parse(lastBody, (key, value) =>
      key === 'cache_control' ? undefined : value,
    );
    encoded.set(request, { head: JSON.stringify([system, tools]), items: JSON.stringify(messages ?? input) });
  }

  for (const pair of pairs) {
    for (const request of pair) if (!encoded.has(request)) await encode(request);
    const [before, after] = pair.map((request) => encoded.get(request));
    // A message that got no reply may gain blocks. Where roles must alternate, its last text may go on instead.
    const open = before.items.replace(pair[0].tailInResult ? /"?[\]}]+$/ : /[\]}]+$/, '');
    expect(after.head).toBe(before.head);
    expect(after.items.slice(0, open.length)).toBe(open);
  }
});
