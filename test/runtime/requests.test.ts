// What a run sends from step to step, and what it says when the provider loses it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { call, refusal } from '../support/provider.ts';
import { framesOf } from '../support/provider-replies.ts';
import { served, spy, tailOf } from './harness.ts';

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
    expect(tailOf(t.requests[3])).toMatch(/Repeated: look ×2, with the same result\.<\/belay-status>$/);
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
    expect(tailOf(t.requests[1])).toMatch(
      /no longer hold:\nIndent with tabs\.\n\nThese are new:\nIndent with spaces\.</,
    );
    expect(tailOf(t.requests[2])).not.toContain('Indent');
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
