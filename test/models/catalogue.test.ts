import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { lookUpModel } from '../../src/models/catalogue.ts';
import { world } from '../cli/world.ts';
import { served } from '../runtime/harness.ts';
import { scratch } from '../support/scratch.ts';

test.each([
  ['openai/gpt-6.2-sol-2026-11-02', 'openai/gpt-6.2-sol'],
  ['anthropic/claude-haiku-4-5-20251001', 'anthropic/claude-haiku-4-5'],
  ['amazon-bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0', 'anthropic/claude-haiku-4-5'],
  ['amazon-bedrock/global.anthropic.claude-opus-4-6-v1', 'anthropic/claude-opus-4-6'],
  ['vertex/claude-opus-4-5@20251101', 'anthropic/claude-opus-4-5'],
  ['north/anthropic/claude-sonnet-5.6', 'anthropic/claude-sonnet-5-6'],
  ['google/gemini-3.8-flash', 'gemini/gemini-3.8-flash'],
  ['openrouter/moonshotai/kimi-k3:nitro', 'openrouter/moonshotai/kimi-k3'],
])('%s is %s', (name, known) => {
  expect(lookUpModel(known).price?.input).toBeGreaterThan(0);
  expect(lookUpModel(name)).toEqual(lookUpModel(known));
});

test.each([
  ['anthropic/claude-sonnet-99', /^anthropic\/claude-sonnet-/, { thinking: 'effort', bindsThinking: true }],
  ['anthropic/claude-opus-latest', /^anthropic\/claude-opus-/, { takesSystemMessages: true }],
  ['openai/gpt-99-mini', /^openai\/gpt-.*-mini/, { takesBreakpoints: true, needsResponses: true }],
  ['deepseek/deepseek-v4-flash', /^deepseek\/deepseek-flash/, { contextWindow: 1_000_000 }],
])('%s takes after the newest of its family', (name, relative, facts) => {
  expect(lookUpModel(name)).toMatchObject({ ...facts, price: { borrowedFrom: expect.stringMatching(relative) } });
});

test('a new family is spoken to like its generation, and has no price', () => {
  expect(lookUpModel('openai/gpt-99-nova')).toMatchObject({ needsResponses: true, price: undefined });
});

test.each([
  'anthropic/claude-3-5-sonnet-latest',
  'openai/gpt-35-turbo',
  'openai/gpt-oss-120b',
  'openai/deepseek-v4-pro',
  'openai/qwen3-27b-claude-4.6-opus-distilled',
  'ollama/deepseek-v4-pro',
])('%s is not taken for a current hosted model', (name) => {
  const { thinking, price, contextWindow } = lookUpModel(name);
  expect([thinking, price, contextWindow]).toEqual([undefined, undefined, 128_000]);
});

test.each([
  ['anthropic/claude-sonnet-5-6', undefined, undefined],
  ['anthropic/claude-sonnet-5-6', 'minimal', 'low'],
  ['anthropic/claude-sonnet-5-6', 'medium', 'medium'],
  ['anthropic/claude-sonnet-5-6', 'xhigh', 'xhigh'],
  ['anthropic/claude-sonnet-5-6', 'max', 'max'],
  ['anthropic/claude-sonnet-5-6', 'none', 'low'],
  ['anthropic/claude-sonnet-4-6', 'xhigh', 'max'],
  ['anthropic/claude-haiku-4-5', 'high', 16_000],
  ['openai/gemini-3.8-flash', 'max', 'high'],
  ['openai/gemini-3.5-flash', 'minimal', 'minimal'],
  ['openai/main', 'xhigh', 'xhigh'],
])('%s at effort %s is sent %s', async (model, effort, sent) => {
  const t = await served(['Done.'], { model, effort });
  await t.run();
  const { output_config, reasoning_effort, thinking } = t.requests[0].body;
  expect(output_config?.effort ?? reasoning_effort ?? thinking.budget_tokens).toBe(sent);
});

test('--effort wins over the setting and over a budget, and a wrong one names the levels', async () => {
  const t = await world(() => 'Done.', { 'belay.json': '{"effort": "low"}' });
  await t.task();
  expect((await t.task('--effort', 'max', '--thinking-budget', '2000')).stderr).toContain('budget is not used');
  expect(t.requests.map(({ body }) => body.reasoning_effort)).toEqual(['low', 'max']);
  expect(await t.task('--effort', 'huge')).toMatchObject({ code: 2, stderr: expect.stringContaining('xhigh') });
});

test('the script writes rows with their source and date', () => {
  const model = {
    type: 'chat',
    id: 'claude-sonnet-7',
    reasoning: true,
    input: ['text', 'image'],
    cost: { input: 3, output: 9, cacheRead: 0.3, cacheWrite: 0 },
    contextWindow: 2000,
    maxTokens: 500,
    thinkingLevelMap: { off: null, medium: null, max: 'max' },
    compat: { supportsMidConvoSystemMessages: true },
  };
  const data = { '.manifest': { generatedAt: '2028-01-02T03:04:05Z' }, anthropic: { api: { model } } };
  const files = ['.manifest', 'anthropic', 'openai', 'google', 'deepseek', 'openrouter'].map((name) => [
    `dist/providers/data/${name}.json`,
    JSON.stringify(data[name] ?? {}),
  ]);
  const folder = scratch({ ...Object.fromEntries(files), 'package.json': '{"version":"9.0.0","license":"MIT"}' });
  execFileSync(process.execPath, ['scripts/catalogue.mjs', folder, join(folder, 'rows.ts')]);
  const rows = readFileSync(join(folder, 'rows.ts'), 'utf8');
  expect(rows).toContain('pi-ai 9.0.0 (MIT licence), dated 2028-01-02');
  expect(rows).toContain('["anthropic/claude-sonnet-7",2000,500,[3,9,0.3,3],"low high max","always binds system"]');
});
