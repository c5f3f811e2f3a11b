// `belay doctor --live` against a scripted server on each protocol: a sound one, and one with each fault.
import { existsSync } from 'node:fs';
import sharp from 'sharp';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { diagnoseLive } from '../../src/app/doctor/live.ts';
import { modelFor } from '../../src/app/doctor/models.ts';
import { KEY } from '../support/cli.ts';
import { call, refusal, startProvider } from '../support/provider.ts';
import { framesOf, SIGNATURE } from '../support/provider-replies.ts';
import { writeFiles } from '../support/scratch.ts';
import { world } from './world.ts';

const THOUGHT = 'Let me see.';
const NAMES = {
  '255,0,0': 'red',
  '0,170,0': 'green',
  '0,0,255': 'blue',
  '255,255,0': 'yellow',
  '0,0,0': 'black',
  '255,255,255': 'white',
};

async function coloursIn(source) {
  const png = Buffer.from(/iVBOR[\w+/=]+/.exec(source)[0], 'base64');
  const { data, info } = await sharp(png).raw().toBuffer({ resolveWithObject: true });
  return [1, 3, 5].map((sixth) => (info.width * sixth) / 2).map((at) => NAMES[data.subarray(at, at + 3).join()]);
}

function responsesFrames({ text, reasoning, calls = [] }, { index }, cached) {
  const items = [
    ...(reasoning ? [{ type: 'reasoning', id: `rs_${index}`, encrypted_content: SIGNATURE, summary: [] }] : []),
    ...(text ? [{ type: 'message', id: `msg_${index}` }] : []),
    ...calls.map(({ tool: name, args }) => {
      const ids = { id: `fc_${index}`, call_id: `call_${index}` };
      return { type: 'function_call', ...ids, name, arguments: JSON.stringify(args), status: 'completed' };
    }),
  ];
  const usage = { input_tokens: 6000, output_tokens: 5, input_tokens_details: { cached_tokens: cached } };
  return [
    { type: 'response.created', response: { id: 'resp_1', created_at: 1, model: 'main' } },
    ...items.flatMap((item, output_index) => [
      { type: 'response.output_item.added', output_index, item },
      ...(item.type === 'message' ? [{ type: 'response.output_text.delta', item_id: item.id, delta: text }] : []),
      { type: 'response.output_item.done', output_index, item },
    ]),
    { type: 'response.completed', response: { usage } },
  ];
}

function reply(answer, request, cached, dropsThinking) {
  if (request.wire === 'responses') return { frames: responsesFrames(answer, request, cached) };
  const { body, ending } = framesOf(answer, request);
  const usage =
    request.wire === 'openai'
      ? { prompt_tokens: 6000, completion_tokens: 5, prompt_tokens_details: { cached_tokens: cached } }
      : { input_tokens: 6000 - cached, output_tokens: 5, cache_read_input_tokens: cached };
  const dropped = dropsThinking && { input_transformations: [{ type: 'thinking_dropped' }] };
  const frames = [...body, ...ending].map((frame) => {
    if (frame.message) return { ...frame, message: { usage, ...dropped } };
    return frame.usage ? { ...frame, usage } : frame;
  });
  return { frames };
}

/** A model that does as it is asked, but for its one `fault`. */
const modelWith = (fault) => async (request) => {
  const { source, tools } = request;
  if (tools.length === 0) return reply({ text: 'Yes.' }, request, 0);
  const hasReasoning = source.includes(SIGNATURE) || source.includes(THOUGHT);
  if (fault === 'refuses reasoning' && hasReasoning) return refusal(400, 'Invalid `signature` in `thinking` block');
  if (fault === 'refuses images' && source.includes('iVBOR'))
    return refusal(400, 'This model does not support image input');

  const [, first, second] = /first\W+(\d{3})\W+second\W+(\d{3})/.exec(source)?.map(Number) ?? [];
  let answer = call('get_numbers');
  if (fault === 'calls nothing') answer = { text: 'No.' };
  else if (source.includes('An image.') || source.includes('image is left out')) {
    const colours = source.includes('iVBOR') ? await coloursIn(source) : [];
    answer = { text: `Colours: ${(fault === 'sees badly' ? colours.reverse() : colours).join(', ')}.` };
  } else if (first) answer = call('get_picture', { first, second, product: first * second });
  const reasoning = fault === 'never thinks' ? undefined : THOUGHT;
  const cached = first && fault !== 'has no cache' ? 5000 : 0;
  return reply({ ...answer, reasoning }, request, cached, fault === 'drops thinking' && hasReasoning);
};

const PROTOCOLS = {
  openai: () => ({ model: 'openai/main' }),
  anthropic: () => ({ model: 'anthropic/claude-sonnet-5-6' }),
  responses: (url) => ({ model: 'openai/gpt-6.2-sol', baseUrl: `${url}/v1/responses` }),
};

async function examine(wire, fault) {
  const t = await world(modelWith(fault));
  const { model, baseUrl } = PROTOCOLS[wire](t.provider.url);
  const job = await t.run('doctor', '--live', '--json', '--model', model, ...(baseUrl ? ['--base-url', baseUrl] : []));
  const [{ findings, report }] = job.json();
  const live = findings.filter(({ area }) => area === 'live');
  expect(new Set(t.requests.map((request) => request.wire))).toEqual(new Set([wire]));
  return { ...t, job, report, states: live.map(({ state }) => state).join(' ') };
}

/** The same run without the command, whose other checks take most of its time. */
async function statesWith(wire, fault) {
  const provider = await startProvider(modelWith(fault));
  for (const [name, value] of Object.entries(provider.env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { model, ...options } = PROTOCOLS[wire](provider.url);
  const { findings } = await diagnoseLive(await modelFor(model, options), options);
  expect(new Set(provider.requests.map((request) => request.wire))).toEqual(new Set([wire]));
  return findings.map(({ state }) => state).join(' ');
}

describe.each(Object.keys(PROTOCOLS))('on %s', (wire) => {
  test('a sound server passes, its reasoning really goes back, and nothing is kept', async () => {
    const t = await examine(wire);
    expect([t.states, t.job.code, existsSync(t.home)]).toEqual(['ok ok ok ok', 0, false]);
    expect(t.report).toMatchObject({ outcome: 'completed', failures: [], usage: { cacheReadTokens: 10_000 } });
    expect(t.requests[2].source).toContain(wire === 'openai' ? THOUGHT : SIGNATURE);
  });

  // The states are those of the tool call, the reasoning, the image and the cache.
  test.each([
    ['calls nothing', 'broken warning warning warning'],
    ['refuses reasoning', 'ok broken ok ok'],
    ['sees badly', 'ok ok broken ok'],
    ['has no cache', 'ok ok ok broken'],
  ])('one that %s fails that check', async (fault, states) => {
    expect(await statesWith(wire, fault)).toBe(states);
  });
});

test('one broken check fails the command', async () => {
  const t = await examine('openai', 'has no cache');
  expect([t.states, t.job.code]).toEqual(['ok ok ok broken', 1]);
});

test.each([
  ['anthropic', 'drops thinking', 'ok broken ok ok'],
  ['openai', 'refuses images', 'ok ok broken ok'],
  ['openai', 'never thinks', 'ok warning ok ok'],
])('on %s, a server that %s is found out', async (wire, fault, states) => {
  expect(await statesWith(wire, fault)).toBe(states);
});

test('the report gives the failure, and no key, account or address', async () => {
  const words = `No such route for org-12ab at https://inner.example/v1, with ${KEY} or sk-test-01***ef`;
  const t = await world(({ tools }) => (tools.length === 0 ? 'Yes.' : refusal(400, words)));
  const job = await t.run('doctor', '--live', '--model', 'openai/main');
  const [, report] = job.stdout.split('```');
  expect(report).toMatch(/^Belay \d.*broken: The run ended as failed.*Failure: bad_request \(400\).*No such route/ms);
  expect(report).not.toMatch(/org-12ab|inner\.example|sk-test|127\.0\.0\.1/);
  expect([job.code, job.stderr]).toEqual([1, expect.stringContaining('will bill')]);
});

test('a provider from the settings is tried too, and its cure names its own variable', async () => {
  const sound = modelWith();
  const t = await world((request) => (request.key === 'north-key-0123456789' ? sound(request) : refusal(401, 'No.')));
  const providers = { north: { baseUrl: `${t.provider.url}/v1`, keyVariable: 'NORTH_KEY' } };
  writeFiles(t.home, { 'config.json': JSON.stringify({ providers, model: 'north/main' }) });
  const doctor = (key, ...flags) => t.start(['doctor', ...flags], { env: { NORTH_KEY: key } }).done;
  expect((await doctor('north-key-0123456789', '--live')).stdout.match(/^ok +live/gm)).toHaveLength(4);
  expect((await doctor('wrong-key-0123456789')).stdout).toContain('Put a valid key in NORTH_KEY.');
});
