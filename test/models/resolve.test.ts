import { expect, test } from 'vitest';
import { endpointOf } from '../../src/models/endpoint.ts';
import { defaultModel, KEY_VARIABLES, providerKeys } from '../../src/models/providers.ts';
import { resolveModel } from '../../src/models/resolve.ts';
import { startProvider } from '../support/provider.ts';
import { drive, WIRES } from './harness.ts';

const KEYS = Object.fromEntries(KEY_VARIABLES.map((name) => [name, 'sk-1']));

// Addresses are only worked out here, never contacted.
test.each([
  ['anthropic/m', {}, 'https://api.anthropic.com/v1/messages'],
  ['anthropic/m', { ANTHROPIC_BASE_URL: 'https://a.test/v1/' }, 'https://a.test/v1/messages'],
  ['openai/m', { OPENAI_BASE_URL: ' ' }, 'https://api.openai.com/v1/responses'],
  ['openai/m', { OPENAI_BASE_URL: ' https://a.test/v1//\n' }, 'https://a.test/v1/chat/completions'],
  ['openai/m', { OPENAI_BASE_URL: 'https://a.test/v1/chat/completions' }, 'https://a.test/v1/chat/completions'],
  ['deepseek/m', {}, 'https://api.deepseek.com/chat/completions'],
  ['deepseek/m', { DEEPSEEK_BASE_URL: 'https://a.test/anthropic/' }, 'https://a.test/anthropic/v1/messages'],
  ['openrouter/a/m', {}, 'https://openrouter.ai/api/v1/chat/completions'],
  ['openai/m', { OPENAI_BASE_URL: 'https://eu.api.openai.com/v1' }, 'https://eu.api.openai.com/v1/responses'],
  ['gemini/m', {}, 'https://generativelanguage.googleapis.com/v1beta/openai/chat/completions'],
  ['ollama/m', { OLLAMA_BASE_URL: 'http://a.test/x/v1/' }, 'http://a.test/x/api/chat'],
  ['ollama/m', { OLLAMA_BASE_URL: 'http://a.test/v1/chat/completions' }, 'http://a.test/v1/chat/completions'],
  ['ollama/m', {}, 'http://127.0.0.1:11434/api/chat'],
  ['ollama/m', { OLLAMA_HOST: '0.0.0.0' }, 'http://127.0.0.1:11434/api/chat'],
  ['ollama/m', { OLLAMA_HOST: ':99' }, 'http://127.0.0.1:99/api/chat'],
  ['ollama/m', { OLLAMA_HOST: 'a.test:99' }, 'http://a.test:99/api/chat'],
  ['ollama/m', { OLLAMA_HOST: 'a.test', OLLAMA_BASE_URL: 'https://b.test' }, 'https://b.test/api/chat'],
])('%s with %j is at %s', (name, env, url) => {
  expect(endpointOf(name, { ...KEYS, ...env }, undefined).url.href).toBe(url);
});

test.each([
  ['sonnet', {}, /"sonnet" is not a model's name\. Write PROVIDER\/ID/],
  ['openai/', {}, /not a model's name/],
  ['constructor/m', {}, /no provider "constructor".*anthropic, openai, deepseek/],
  ['deepseek/m', { DEEPSEEK_API_KEY: ' , ' }, /DEEPSEEK_API_KEY is not set/],
  ['openai/m', { OPENAI_API_KEY: 'sk-secret\nsk-2' }, /OPENAI_API_KEY holds a space, a line break/],
  ['openai/m', { OPENAI_API_KEY: 'sk-secret…' }, /OPENAI_API_KEY holds/],
  ['openai/m', { OPENAI_BASE_URL: 'localhost:8080/v1' }, /OPENAI_BASE_URL is not an http or https address/],
  ['openai/m', { OPENAI_BASE_URL: 'http://me:secret%@a.test' }, /OPENAI_BASE_URL is not/],
  ['ollama/m', { OLLAMA_HOST: 'a b' }, /OLLAMA_HOST is not/],
  [{ modelId: 'old', provider: 'p', specificationVersion: 'v1', doStream() {} }, {}, /AI SDK 5 or later/],
  [undefined, {}, /A model is a name like/],
])('%j with %j is a usage error', async (choice, env, message) => {
  const error = await resolveModel(choice as string, { env }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'usage', message: expect.stringMatching(message) });
  expect(error.message).not.toContain('secret');
});

test.each(WIRES)('a pool of %s keys is trimmed and used by position', async (wire) => {
  const { env, requests } = await startProvider(() => 'Done.');
  const pool = { ...env, [`${wire.toUpperCase()}_API_KEY`]: ' sk-a\n,sk-b\r\n,,sk-a' };
  const { model, ask } = drive(await resolveModel(`${wire}/main`, { env: pool }));
  for (const key of [0, 1, 2]) await ask({}, { key });
  expect([model.keyCount, ...requests.map(({ key }) => key)]).toEqual([2, 'sk-a', 'sk-b', 'sk-a']);
});

test('a server of your own needs no key, and keeps its query', async () => {
  const { url, requests } = await startProvider(['Done.']);
  const { model, ask } = drive(await resolveModel('openai/main', { env: {}, baseUrl: `${url}/v1/?api-version=1` }));
  await ask();
  expect(requests[0]).toMatchObject({ url: '/v1/chat/completions?api-version=1', key: undefined });
  expect(model).toMatchObject({ keyCount: 1, isLocal: true, truncatesSilently: false });
});

test('an unknown model gets 128,000 tokens, images and no price, unless it is given one', async () => {
  const unknown = await resolveModel('anthropic/new', { env: KEYS });
  expect(unknown).toMatchObject({ contextWindow: 128_000, seesImages: true, price: undefined, isLocal: false });
  const price = { input: 1, output: 2 };
  expect((await resolveModel('anthropic/new', { env: KEYS, prices: { 'anthropic/new': price } })).price).toBe(price);
});

test("DeepSeek's models are known through another provider's base URL too", async () => {
  const env = { ...KEYS, ANTHROPIC_BASE_URL: 'https://api.deepseek.com/anthropic' };
  expect(await resolveModel('anthropic/deepseek-v4-pro', { env })).toMatchObject({
    seesImages: false,
    contextWindow: 1_000_000,
  });
});

test('the origin tells models and servers apart, and holds no secret', async () => {
  const originOf = async (name: string, baseUrl: string) => (await resolveModel(name, { env: KEYS, baseUrl })).origin;
  const origin = await originOf('openai/a', 'https://me:secret@a.test/secret?key=secret');
  expect(origin).not.toContain('secret');
  expect(await originOf('openai/a', 'https://a.test/secret/')).toBe(origin);
  expect(await originOf('openai/b', 'https://a.test/secret')).not.toBe(origin);
  expect(await originOf('openai/a', 'https://b.test/secret')).not.toBe(origin);
});

test.each(['anthropic', 'openai', 'deepseek', 'openrouter', 'gemini'])(
  'the default for a key of %s sees, thinks and has a price',
  async (provider) => {
    const env = { ANTHROPIC_API_KEY: ' ', [`${provider.toUpperCase()}_API_KEY`]: 'sk-1' };
    const model = await resolveModel(defaultModel(env) as string, { env });
    expect([model.provider, model.seesImages, model.thinks(undefined), !!model.price]).toEqual([
      provider,
      true,
      true,
      true,
    ]);
  },
);

test('every key of every pool is known as a secret, and no key means no default', () => {
  expect(providerKeys({ OPENAI_API_KEY: 'a, b', DEEPSEEK_API_KEY: 'c\n', HOME: 'd' })).toEqual(['a', 'b', 'c']);
  expect(defaultModel({})).toBeUndefined();
});
