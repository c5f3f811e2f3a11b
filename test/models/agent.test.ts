// The models under the public API: whole runs, from the task to the answer.
import { createAnthropic } from '@ai-sdk/anthropic';
import { afterEach, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { type AgentOptions, createAgent, defineTool } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { call, KEY, refusal, startProvider } from '../support/provider.ts';
import { WIRES } from './harness.ts';

afterEach(() => vi.unstubAllEnvs());

async function run(options: AgentOptions) {
  const orders: string[] = [];
  const refund = defineTool({
    name: 'refund',
    description: 'Refund an order.',
    input: z.object({ order: z.string() }),
    effect: 'once',
    run: ({ order }) => `refund ${orders.push(order)} is made`,
  });
  const { outcome, text } = await createAgent({ tools: [refund], allow: ['refund'], ...options }).run('Refund 17.')
    .result;
  return { outcome, text, orders };
}

async function provide(...script: Parameters<typeof startProvider>) {
  const provider = await startProvider(...script);
  for (const [name, value] of Object.entries(provider.env)) vi.stubEnv(name, value);
  return provider;
}

const REFUNDED = { outcome: 'completed', text: 'Refunded.', orders: ['17'] };
const refund = (more = {}) => call('refund', { order: '17' }, more);
const AS_TEXT = '<tool_call>{"name": "refund", "arguments": {"order": "17"}}</tool_call>';

test.each([
  ['openai/main', '/v1'],
  ['anthropic/main', ''],
  ['deepseek/deepseek-flash', ''],
  ['deepseek/deepseek-flash', '/anthropic'],
  ['openrouter/anthropic/claude-sonnet-5', '/api/v1'],
  ['ollama/qwen3', '/v1/chat/completions'],
  ['gemini/gemini-3.8-flash', '/v1beta/openai'],
])('%s at "%s" calls a tool and gets its reasoning back', async (model, path) => {
  const { url, requests } = await provide([refund({ reasoning: 'It is due.' }), 'Refunded.']);
  expect(await run({ model, baseUrl: url + path })).toEqual(REFUNDED);
  expect(requests[1].lastResult).toContain('refund 1 is made');
  expect(requests[1].source).toContain('It is due.');
});

test.each(WIRES)('on the %s wire neither a cut call nor a leaked one runs', async (wire) => {
  await provide([refund({ interrupt: 'close' }), AS_TEXT, refund(), 'Refunded.']);
  expect(await run({ model: `${wire}/main` })).toEqual(REFUNDED);
});

test('a model that refuses tools calls them in text', async () => {
  const { requests } = await provide([refusal(400, 'main does not support tools'), AS_TEXT, 'Refunded.']);
  expect(await run({ model: 'openai/main' })).toEqual(REFUNDED);
  expect(requests[2].source).toContain('refund 1 is made');
});

test("after a failover in mid-turn, Claude gets neither the other model's reasoning nor a budget", async () => {
  const broke = refusal(429, 'You exceeded your current quota', { code: 'insufficient_quota' });
  const { requests } = await provide([refund({ reasoning: 'It is due.' }), broke, 'Refunded.']);
  expect(await run({ model: 'openai/main', fallbackModels: ['anthropic/claude-haiku-4-5'] })).toEqual(REFUNDED);
  expect(requests[2].wire).toBe('anthropic');
  expect(requests[2].source).not.toMatch(/It is due|budget_tokens/);
});

test('an AI SDK model does the same job', async () => {
  const { url } = await provide([refund(), 'Refunded.']);
  const model = createAnthropic({ baseURL: `${url}/v1`, apiKey: KEY })('claude-sonnet-5');
  expect(await run({ model })).toEqual(REFUNDED);
});

test('a scripted model drives a run, through a failure', async () => {
  const model = scriptedModel([
    { calls: [{ tool: 'refund', args: { order: '17' } }] },
    { error: { status: 503, headers: { 'retry-after-ms': '1' } } },
    ({ lastResult }) => `Done: ${lastResult}`,
  ]);
  expect(await run({ model })).toEqual({ ...REFUNDED, text: 'Done: refund 1 is made' });
});
