// What a run sends from step to step, and what it says when the provider loses it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { scriptedModel } from '../../src/testing/index.ts';
import { call, refusal } from '../support/provider.ts';
import { framesOf } from '../support/provider-replies.ts';
import { PNG, resultsOf, served, spy, statusBlockOf, together } from './harness.ts';

const SONNET = 'anthropic/claude-sonnet-5-6';
const look = (id: string) => call('look', { id });
const blocksIn = ({ source }) => source.match(/<belay-status>/g)?.length ?? 0;
const unmarked = (value) =>
  JSON.parse(JSON.stringify(value, (key, item) => (key === 'cache_control' ? undefined : item)));
const rolesOf = ({ body }) => body.messages.map(({ role }) => role).join(' ');

function expectGrowth(requests) {
  const bodies = requests.map(({ body }) => unmarked(body));
  for (const [at, { system, tools, messages }] of bodies.slice(0, -1).entries()) {
    const next = bodies[at + 1];
    expect([next.system, next.tools, next.messages.slice(0, messages.length)]).toEqual([system, tools, messages]);
  }
}

/** A tool that takes as many minutes as its `id` says. */
function slowLook() {
  vi.useFakeTimers({ toFake: ['Date'] });
  return spy('look', { run: ({ id }) => `${vi.setSystemTime(Date.now() + Number(id) * 60_000) && id} minutes` });
}
afterEach(() => void vi.useRealTimers());

describe('a status block', () => {
  test('is sent at the start, for a repeat and after ten minutes, and stays', async () => {
    const t = await served([look('0'), look('1'), look('1'), look('2'), look('9'), 'Done.'], { tools: [slowLook()] });
    await t.run();
    expect(t.requests.map(blocksIn)).toEqual([1, 1, 1, 2, 2, 3]);
    expectGrowth(t.requests);
  });

  test('threatens no refusal where the loop guard is off', async () => {
    const t = await served([look('a'), look('a'), look('a'), 'Done.'], { tools: [spy('look')], loopGuard: false });
    await t.run();
    expect(statusBlockOf(t.requests[3])).toMatch(/Repeated: look ×2, with the same result\.<\/belay-status>$/);
  });

  test.each([
    [SONNET, 'user system assistant user assistant user system', ['text']],
    ['anthropic/claude-haiku-4-5', 'user assistant user assistant user', ['tool_result']],
  ])('is no user text after a result for %s', async (model, roles, lastTypes) => {
    const t = await served([look('a'), look('a'), 'Done.'], { tools: [spy('look')], model });
    await t.run();
    const last = t.requests[2].body.messages.at(-1);
    expect([rolesOf(t.requests[2]), last.content.map(({ type }) => type)]).toEqual([roles, lastTypes]);
    expect(JSON.stringify(last)).toContain('Repeated: look');
  });

  test('that got no reply stays a system message with a reply after it', async () => {
    const t = await served([refusal(400, 'Malformed.'), 'Done.'], { model: SONNET });
    await t.run();
    await t.run({}, 'Try this instead.');
    expect(rolesOf(t.requests[1])).toBe('user system assistant user system');
    expectGrowth(t.requests);
  });
});

describe('a further run', () => {
  test('keeps its system prompt, and is told once what changed in AGENTS.md', async () => {
    const t = await served(() => 'Done.', { files: { 'AGENTS.md': 'Be kind.\n\nIndent with tabs.\n\nTest it.' } });
    await t.run();
    writeFileSync(join(t.dir, 'AGENTS.md'), 'Be kind.\n\nIndent with spaces.\n\nTest it.');
    await t.run();
    await t.run();
    expectGrowth(t.requests);
    expect(statusBlockOf(t.requests[1])).toMatch(
      /no longer hold:\nIndent with tabs\.\n\nThese are new:\nIndent with spaces\.</,
    );
    expect(statusBlockOf(t.requests[2])).not.toContain('Indent');
  });

  test('gets a new system prompt where the program gives other instructions', async () => {
    const t = await served(() => 'Done.');
    await t.run({ instructions: 'Speak French.' });
    await t.run({ instructions: 'Speak Welsh.' });
    expect([t.requests[1].system.includes('Welsh'), t.requests[1].source.includes('French')]).toEqual([true, false]);
  });

  test('sends the history as a recovery left it', async () => {
    const thought = { reasoning: 'Hm.' };
    const script = [call('look', {}, thought), refusal(400, 'Invalid signature in thinking block.'), 'Done.'];
    const t = await served([...script, call('look', { id: 'b' }, { reasoning: 'Afresh.' }), 'Done.'], {
      tools: [spy('look')],
      model: SONNET,
    });
    await t.run();
    await t.run();
    expectGrowth(t.requests.slice(2));
    expect(t.requests[4].source).toContain('Afresh.');
  });
});

describe('a refused image stays out', () => {
  const refused = [call('read', { path: 'a.png' }), refusal(400, 'Could not process image'), look('a')];

  test.each([
    ['in a further run', 'Done.', (t) => t.run()],
    ['after a pause for a model', refusal(404, 'The model `main` does not exist.'), (t) => t.resume()],
    ['after a pause for a key', refusal(401, 'Incorrect API key provided.'), (t) => t.resume()],
  ])('%s', async (_, ending, goOn) => {
    const t = await served([...refused, ending, 'Done.'], { files: { 'a.png': PNG }, tools: [spy('look')] });
    await t.run();
    expect((await goOn(t)).outcome).toBe('completed');
    expect(t.requests.map(({ source }) => source.includes('base64'))).toEqual([false, true, false, false, false]);
    expectGrowth(t.requests.slice(2));
  });
});

describe('a deferred tool', () => {
  const search = call('tool_search', { query: 'invoice' });
  const invoice = () => spy('invoice', { deferred: true });

  test('is added by a system message for a current Claude', async () => {
    const t = await served([search, call('invoice'), 'Done.'], { tools: [invoice()], model: SONNET });
    await t.run();
    expectGrowth(t.requests);
    expect(t.requests[0].body.tools.at(-1)).toMatchObject({ name: 'invoice', defer_loading: true });
    expect(t.requests[1].body.messages.at(-1)).toEqual({
      role: 'system',
      content: [{ type: 'tool_addition', tool: { type: 'tool_reference', name: 'invoice' } }],
    });
    expect(t.requests[1].headers['anthropic-beta']).toContain('mid-conversation-tool-changes');
  });

  test('is added after a message that came during its step, with no made-up reply between', async () => {
    const script = [together(['tool_search', { query: 'invoice' }], ['look']), 'Done.'];
    const t = await served(script, { tools: [invoice(), spy('look')], allow: [], model: SONNET });
    await t.run();
    await t.resume({ approve: true, answer: 'Use the newest.' });
    expect(rolesOf(t.requests[1])).toBe('user system assistant user system');
    expect(t.requests[1].body.messages[3].content.at(-1).text).toContain('Use the newest.');
    expectGrowth(t.requests);
  });

  test('is called through tool_run elsewhere, under its own name and permissions', async () => {
    const run = call('tool_run', { name: 'invoice', arguments: { id: '7' } });
    const tool = invoice();
    const t = await served([search, run, 'Done.'], { tools: [tool], allow: [] });
    expect((await t.run()).request.calls).toMatchObject([{ tool: 'invoice', args: { id: '7' } }]);
    await t.resume({ approve: true });
    expectGrowth(t.requests);
    expect(tool.seen).toMatchObject([{ id: '7' }]);
    expect(t.requests[2].messages.findLast(({ calls }) => calls.length).calls).toMatchObject(run.calls);
  });

  test('is the same call to the loop guard, however tool_run is written', async () => {
    const tool = invoice();
    const spellings = [{ arguments: '{"id":"7"}' }, { args: { id: '7' } }, { id: '7' }];
    const calls = spellings.map((rest) => call('tool_run', { name: 'invoice', ...rest }));
    const t = await served([search, ...calls, 'Done.'], { tools: [tool] });
    await t.run();
    expect(tool.seen.map(({ id }) => id)).toEqual(['7', '7']);
  });

  test('is called through tool_run inside a tool_batch, under its own permissions', async () => {
    const tool = invoice();
    const member = (args) => ({ tool: 'tool_run', args: { name: 'invoice', arguments: args } });
    const batch = call('tool_batch', { calls: [member({ id: '7' }), member('{"id":"8"}')] });
    const t = await served([search, batch, 'Done.'], { tools: [tool], allow: ['invoice'] });
    expect((await t.run()).outcome).toBe('completed');
    expect(tool.seen.map(({ id }) => id)).toEqual(['7', '8']);
    expectGrowth(t.requests);
  });

  test('with arguments nested too deep is refused, and the run goes on', async () => {
    const tool = invoice();
    const deep = `{"name":"invoice","arguments":{"id":${'['.repeat(20_000)}${']'.repeat(20_000)}}}`;
    const model = scriptedModel([{ calls: [{ tool: 'tool_run', args: deep }] }, 'Done.']);
    const t = await served([], { tools: [tool], model });
    expect([(await t.run()).text, tool.seen]).toEqual(['Done.', []]);
    expect(model.requests[1].lastResult).toMatch(/nest|deep/);
  });

  test("leaves a program's own tool_run alone", async () => {
    const own = call('tool_run', { id: 'mine' });
    const found = call('tool_run_', { name: 'invoice', arguments: { id: '7' } });
    const t = await served([search, own, found, 'Done.'], { tools: [invoice(), spy('tool_run')] });
    await t.run();
    expect(t.requests[0].tools.filter((name) => name.startsWith('tool_run'))).toEqual(['tool_run', 'tool_run_']);
    expect(resultsOf(t.requests[3]).slice(1)).toEqual(['tool_run mine', 'invoice 7']);
  });

  test("joins a scripted model's tools once it is found, and is called by its name", async () => {
    const model = scriptedModel([search, call('invoice', { id: '7' }), 'Done.']);
    const t = await served([], { tools: [invoice()], model });
    await t.run();
    const [first, second, third] = model.requests;
    expect([first.tools.at(-1), second.tools, third.lastResult]).toEqual([
      'tool_search',
      [...first.tools, 'invoice'],
      'invoice 7',
    ]);
  });

  test('falls back to tool_run where a gateway refuses defer_loading', async () => {
    const refused = refusal(400, 'tools.9.custom.defer_loading: Extra inputs are not permitted');
    const t = await served([refused, 'Done.'], { tools: [invoice()], model: SONNET });
    expect((await t.run()).outcome).toBe('completed');
    expect([rolesOf(t.requests[1]), t.requests[1].tools.slice(-2)]).toEqual(['user', ['tool_search', 'tool_run']]);
  });

  test('is an additional tool for a current GPT, whose status is a developer message', async () => {
    const item = {
      type: 'function_call',
      id: 'fc',
      call_id: 'c',
      name: 'tool_search',
      arguments: '{"query":"invoice"}',
      status: 'completed',
    };
    const frames = [
      { type: 'response.output_item.added', output_index: 0, item },
      { type: 'response.output_item.done', output_index: 0, item },
      { type: 'response.completed', response: { usage: { input_tokens: 1, output_tokens: 1 } } },
    ];
    const t = await served([{ frames }, refusal(400, 'Malformed.')], {
      tools: [invoice()],
      model: 'openai/gpt-6.2-sol',
    });
    await t.run({ baseUrl: `${t.provider.url}/v1/responses` });
    const [first, second] = t.requests.map(({ body }) => body);
    expect(second.input.map(({ type, role }) => type ?? role).join(' ')).toBe(
      'developer user developer function_call function_call_output additional_tools',
    );
    expect(second.input.at(-1).tools).toMatchObject([{ name: 'invoice' }]);
    expect(first.input[0].content[0].prompt_cache_breakpoint).toEqual({ mode: 'explicit' });
    expect([second.tools, second.prompt_cache_key]).toEqual([
      first.tools,
      expect.stringMatching(first.prompt_cache_key),
    ]);
  });
});

test("Gemini takes over another model's calls, and gets its own signatures back", async () => {
  const extra_content = { google: { thought_signature: 'own' } };
  const signed = { index: 0, id: 'g', function: { name: 'look', arguments: '{}' }, extra_content };
  const frames = [{ choices: [{ delta: { tool_calls: [signed] }, finish_reason: 'tool_calls' }] }];
  const script = [together(['look', { id: 'a' }], ['look', { id: 'b' }]), 'Done.', { frames }, 'Done.'];
  const t = await served(script, { tools: [spy('look')] });
  await t.run();
  await t.run({ model: 'openai/gemini-3.8-flash' });
  const signaturesIn = ({ body }) =>
    body.messages
      .flatMap(({ tool_calls = [] }) => tool_calls)
      .map((each) => each.extra_content?.google.thought_signature);
  expect(signaturesIn(t.requests[1])).toEqual([undefined, undefined]);
  expect(signaturesIn(t.requests[3])).toEqual(['skip_thought_signature_validator', undefined, 'own']);
});

test("Claude's cache lasts an hour once a step has outlasted five minutes", async () => {
  const t = await served([look('4'), look('6'), look('0'), 'Done.'], { tools: [slowLook()], model: SONNET });
  await t.run();
  const lifetimes = ({ source }) =>
    [...new Set(source.match(/(?<="cache_control":)\{.*?\}/g))].map((mark) => JSON.parse(mark).ttl);
  expect(t.requests.map(lifetimes)).toEqual([[undefined], [undefined], ['1h'], ['1h']]);
});

describe('a warning', () => {
  /** Four steps, whose replies begin with what `reportAt` gives. */
  async function warningsWith(reportAt: (step: number) => object) {
    const reply = (request) => {
      const { body, ending } = framesOf(request.index < 3 ? look(`${request.index}`) : { text: 'Done.' }, request);
      Object.assign(body[0].message, reportAt(request.index));
      return { frames: [...body, ...ending] };
    };
    const t = await served(reply, { tools: [spy('look')], model: SONNET });
    return (await t.run()).warnings;
  }
  const cached = (read: number) => ({
    usage: { input_tokens: 5, cache_read_input_tokens: read, cache_creation_input_tokens: 9000 - read },
  });

  test('says that the cache is written and not read, but not after one miss', async () => {
    expect(await warningsWith(() => cached(0))).toEqual([expect.stringContaining('not reading its prompt cache')]);
    expect(await warningsWith((step) => cached(step % 2 ? 8900 : 0))).toEqual([]);
  });

  test('says that thinking was dropped', async () => {
    const dropped = { type: 'thinking_dropped', path: 'messages.1.content.0', reason: 'prefix_binding_mismatch' };
    const warnings = await warningsWith((step) => ({ input_transformations: Array(step).fill(dropped) }));
    expect(warnings).toEqual([expect.stringContaining('dropped some of its earlier thinking')]);
  });
});
