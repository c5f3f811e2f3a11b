import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { call, refusal } from '../support/provider.ts';
import { chunk, DONE } from '../support/provider-replies.ts';
import { served } from './harness.ts';

const PHRASE = 'Now I will open the settings file. ';
const decisions = (result) => result.only('recovery').map(({ category, action }) => `${category} ${action}`);
const lines = (count, line) => Array.from({ length: count }, (_, n) => line(n)).join('\n');

function dice(seed = 7) {
  return (items) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return items[seed % items.length];
  };
}

describe('a reply that repeats itself', () => {
  const pick = dice();
  const doubts = ['Wait, that is not right.', 'Let me check it again.', 'So the file must be there.', 'Hmm.'];

  // The server never ends these replies, so only the cut lets the run go on.
  test.each([
    ['a sentence', 'openai', { text: PHRASE.repeat(1000) }],
    ['a sentence of reasoning', 'anthropic', { reasoning: PHRASE.repeat(1000) }],
    ['sentences in no order', 'openai', { reasoning: lines(2000, () => pick(doubts)) }],
    ['words with no stop', 'anthropic', { text: 'and then the file '.repeat(2000) }],
    ['Chinese', 'openai', { text: '现在我将打开设置文件。'.repeat(3000) }],
    ['one character', 'openai', { text: '!'.repeat(320_000) }],
    ['a row of a table', 'anthropic', { text: '| a | b |\n'.repeat(32_000) }],
  ])('%s is cut, and the model is told', async (_, protocol, loop) => {
    const t = await served([{ ...loop, interrupt: 'stall' }, 'Done.'], { model: `${protocol}/main` });
    const result = await t.run();
    expect([result.text, decisions(result)]).toEqual(['Done.', ['repetition transform']]);
    expect(t.requests[1].source).toContain('said the same thing over and over');
    expect(t.requests[1].source.length - t.requests[0].source.length).toBeLessThan(1000);
  });

  test.each([
    ['a table', lines(8000, (n) => `| ${n} | the same words in every row | yes |`)],
    ['numbered sentences', lines(5000, (n) => `Item ${n} has been checked and is in order.`)],
    ['rows drawn from two values', lines(50_000, () => pick(['yes,no', 'no,yes']))],
    ['a matrix of zeros', lines(200, () => '0, '.repeat(200))],
    ['equal lines in a code block', `\`\`\`\n${lines(1000, () => PHRASE)}\n\`\`\``],
    [
      'a long passage said three times',
      lines(2000, (n) => `This is sentence ${n} of the passage.\n`)
        .repeat(3)
        .trim(),
    ],
    ['a lock file', readFileSync('package-lock.json', 'utf8').trim()],
  ])('%s is not', async (_, text) => {
    const t = await served([text]);
    const result = await t.run();
    expect([result.text === text, decisions(result)]).toEqual([true, []]);
  });

  test('is not continued past the token limit, and is paid for', async () => {
    const script = [{ text: PHRASE.repeat(200), finish: 'length' }, 'Done.'];
    const t = await served(script, { prices: { 'openai/main': { input: 0, output: 1000 } } });
    expect(await t.run()).toMatchObject({ text: 'Done.', usage: { outputTokens: 1760, costUsd: 1.76 } });
  });

  test('gets through where it was asked for, or where the loop guard is off', async () => {
    const text = PHRASE.repeat(1000).trim();
    const t = await served(() => text);
    expect([(await t.run()).text === text, t.requests.length]).toEqual([true, 2]);
    expect([(await t.run({ loopGuard: false })).text === text, t.requests.length]).toEqual([true, 3]);
  });

  test('every time goes to the next model, or else pauses', async () => {
    const script = ({ body }) => (body.model === 'spare' ? 'Done.' : PHRASE.repeat(5000));
    const withSpare = await (await served(script)).run({ fallbackModels: ['openai/spare'] });
    expect([withSpare.text, decisions(withSpare).at(-1)]).toEqual(['Done.', 'repetition failover']);
    const t = await served(script);
    expect([(await t.run()).reason, t.requests.length]).toEqual(['recovery_budget', 3]);
  });
});

describe('a refusal', () => {
  const stop_details = { type: 'refusal', category: 'cyber', explanation: 'It looks like an exploit.' };
  const declined = {
    frames: [
      { type: 'message_start', message: { content: [], usage: { input_tokens: 30 } } },
      { type: 'message_delta', delta: { stop_reason: 'refusal', stop_details } },
      { type: 'message_stop' },
    ],
  };

  test('shows its stated reason', async () => {
    const { reason, message } = await (await served([declined], { model: 'anthropic/main' })).run();
    expect([reason, message]).toEqual(['content_filter', expect.stringContaining('cyber. It looks like an exploit.')]);
  });

  test('goes to the next model, once', async () => {
    const options = { model: 'anthropic/main', fallbackModels: ['anthropic/spare'] };
    expect((await (await served([declined, 'Done.'], options)).run()).text).toBe('Done.');
    const t = await served(() => declined, options);
    expect((await t.run()).reason).toBe('content_filter');
    expect(t.requests.map(({ body }) => body.model)).toEqual(['main', 'spare']);
  });

  test.each(['cyber_policy', 'bio_policy', 'misalignment_policy_violation', 'invalid_prompt'])(
    'by %s is not tried again, here or elsewhere',
    async (code) => {
      for (const stop of [{ frames: [{ error: { code, message: 'Stopped.' } }] }, refusal(403, 'Stopped.', { code })]) {
        const t = await served([stop, 'Done.'], { fallbackModels: ['openai/spare'] });
        expect([(await t.run()).reason, t.requests.length]).toEqual(['content_filter', 1]);
      }
    },
  );
});

describe('cost', () => {
  const billed = (usage, delta = { content: 'Done.' }) => ({
    frames: [
      chunk(delta),
      chunk({}, 'stop'),
      { choices: [], usage: { prompt_tokens: 3000, completion_tokens: 10, ...usage } },
      DONE,
    ],
  });
  const look = (n) => ({
    tool_calls: [{ index: 0, id: `c${n}`, function: { name: 'glob', arguments: `{"pattern":"${n}"}` } }],
  });
  const routed = async (script, id) => {
    const t = await served(script, { model: `openrouter/${id}` });
    const baseUrl = t.provider.env.OPENAI_BASE_URL;
    return { ...t, run: (more) => t.run({ baseUrl, ...more }), resume: (more) => t.resume({}, { baseUrl, ...more }) };
  };

  test.each([
    [{ cost: 0.0123 }, 0.0123],
    [{ cost: 0 }, 0],
    [{ cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 5 } }, 5.25],
    [{ cost: -1 }, 0.0061],
  ])('that is reported as %j is %d, whatever the table says', async (usage, costUsd) => {
    const t = await routed([billed(usage)], 'anthropic/claude-sonnet-5.6');
    expect((await t.run()).usage.costUsd).toBe(costUsd);
  });

  test('that is reported keeps the limit without a price', async () => {
    const t = await routed(({ index }) => billed({ cost: 0.4 }, look(index)), 'some/model');
    expect(await t.run({ maxCost: 1 })).toMatchObject({ reason: 'cost_limit', steps: 3, usage: { costUsd: 1.2 } });
  });

  test('that is neither reported nor known pauses a run with a limit, until there is a price', async () => {
    const t = await routed(({ index }) => (index < 4 ? call('glob', { pattern: `${index}` }) : 'Done.'), 'some/model');
    expect(await t.run({ maxCost: 1 })).toMatchObject({ reason: 'cost_limit', steps: 1 });
    expect(await t.resume()).toMatchObject({ reason: 'cost_limit', steps: 2 });
    expect((await t.resume({ prices: { 'openrouter/some/model': { input: 1, output: 1 } } })).text).toBe('Done.');
  });

  test("by a relative's price is named as such under a limit", async () => {
    const result = await (await served(['Done.'], { model: 'anthropic/claude-sonnet-99' })).run({ maxCost: 1 });
    expect(result.only('warning')[0].message).toMatch(/claude-sonnet-99 to cost what anthropic\/claude-sonnet-\d/);
  });

  test.each([
    [{ total_tokens: 5010 }, 3000, 2010],
    [{ total_tokens: 3010 }, 3000, 10],
    [{ total_tokens: 3510, cache_read_input_tokens: 500 }, 3500, 10],
    [{ total_tokens: 3510, prompt_tokens_details: { cached_tokens: 400 } }, 3000, 510],
  ])('with %j counts %d tokens in and %d out', async (usage, inputTokens, outputTokens) => {
    expect((await (await served([billed(usage)])).run()).usage).toMatchObject({ inputTokens, outputTokens });
  });

  test.each([
    [
      "the hour's cache",
      'claude-sonnet-5-6',
      { cache_creation_input_tokens: 3000, cache_creation: { ephemeral_1h_input_tokens: 1000 } },
      0.009,
    ],
    ['a long prompt', 'claude-haiku-5-5', { input_tokens: 200_000 }, 0.1],
  ])('of %s is at its higher price', async (_, id, usage, costUsd) => {
    const frames = [
      { type: 'message', content: [{ type: 'text', text: 'Done.' }], stop_reason: 'end_turn', usage },
      { type: 'message_stop' },
    ];
    expect((await (await served([{ frames }], { model: `anthropic/${id}` })).run()).usage.costUsd).toBe(costUsd);
  });
});

test('a model whose replies are always cut off pauses the run, and a resume gives it as many again', async () => {
  const t = await served(({ index }) => ({ text: `Part ${index}`, finish: 'length' }));
  expect(await t.run()).toMatchObject({ reason: 'stuck', steps: 20, message: expect.stringContaining('token limit') });
  expect((await t.resume()).steps).toBe(40);
});
