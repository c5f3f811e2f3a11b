// What `temperature`, `maxOutputTokens` and `providerOptions` become in a request. Ollama's are in its own file.
import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import { expect, test } from 'vitest';
import { createAgent } from '../../src/index.ts';
import { served } from '../runtime/harness.ts';
import { KEY } from '../support/provider.ts';
import { responsesFrames } from '../support/server.ts';

const OPTIONS = { temperature: 0, maxOutputTokens: 300 };
const providerOptions = { openai: { user: 'c7' }, anthropic: { metadata: { user_id: 'c7' } } };

async function sent(choose) {
  const t = await served(({ wire }) => (wire === 'responses' ? { frames: responsesFrames() } : 'Done.'));
  const { outcome, warnings } = await t.run({
    target: undefined,
    ...OPTIONS,
    providerOptions,
    ...choose(`${t.provider.url}/v1`),
  });
  expect(outcome).toBe('completed');
  return { body: t.requests[0].body, warnings };
}

const responses = (url) => ({ model: 'openai/gpt-5.4', baseUrl: `${url}/responses` });

test.each([
  ['chat completions', () => ({ model: 'openai/main' }), { max_tokens: 300, user: 'c7' }],
  ['a GPT on chat completions', () => ({ model: 'openai/gpt-5.2', effort: 'none' }), { max_completion_tokens: 300 }],
  ['Messages', () => ({ model: 'anthropic/main' }), { max_tokens: 300, metadata: { user_id: 'c7' } }],
  ['Responses', (url) => ({ ...responses(url), effort: 'none' }), { max_output_tokens: 300, user: 'c7' }],
  [
    "the AI SDK's OpenAI",
    (baseURL) => ({ model: createOpenAI({ baseURL, apiKey: KEY }).chat('main') }),
    { max_tokens: 300, user: 'c7' },
  ],
])('%s gets the options, and only its own provider’s', async (_, choose, fields) => {
  const { body, warnings } = await sent(choose);
  expect(body).toMatchObject({ temperature: 0, ...fields });
  expect([body.user, body.metadata].filter(Boolean)).toHaveLength(1);
  expect(warnings).toEqual([]);
});

test.each([
  ['Messages', () => ({ model: 'anthropic/claude-haiku-4-5' }), { max_tokens: 8300 }],
  ['Responses', responses, { max_output_tokens: 300 }],
  [
    "the AI SDK's Anthropic",
    (baseURL) => ({
      model: createAnthropic({ baseURL, apiKey: KEY })('claude-haiku-4-5'),
      providerOptions: { anthropic: { metadata: { userId: 'c7' } } },
    }),
    { max_tokens: 8300, thinking: { budget_tokens: 8000 }, metadata: { user_id: 'c7' } },
  ],
])('a model that thinks on %s is sent no temperature, and the run says so', async (_, choose, fields) => {
  const { body, warnings } = await sent(choose);
  expect(body).toMatchObject(fields);
  expect(body).not.toHaveProperty('temperature');
  expect(warnings).toEqual([expect.stringContaining('temperature')]);
});

test.each([
  [{ temperature: 3 }, /temperature/],
  [{ maxOutputTokens: 0.5 }, /maxOutputTokens/],
  [{ providerOptions: { seed: 7 } }, /under their provider's name/],
  [{ providerOptions: { openai: { messages: [] } } }, /must not set/],
])('%j is refused', (options, problem) => {
  expect(() => createAgent({ model: 'openai/main', ...options })).toThrow(problem);
});
