import { describe, expect, test } from 'vitest';
import type { Message, ReplyPart } from '../../src/core/messages.ts';
import type { ModelRequest } from '../../src/core/ports/model.ts';
import { IMAGE, IMAGE_BASE64, readCall, STATUS, serve, status, turn, user, WIRES } from './harness.ts';

const MARK = ',"cache_control":{"type":"ephemeral"}';
const thought: ReplyPart = { type: 'reasoning', text: 'Hm.', native: { signature: 'sig' } };
const history = (...turns: Message[][]) => [user('Go.'), ...turns.flat()];

async function sent(name: string, request: Partial<ModelRequest>, path?: string) {
  const { ask, requests } = await serve(name, ['Done.'], path);
  await ask(request);
  return requests[0];
}

describe.each([...WIRES, 'openrouter/anthropic/claude-sonnet-5'])('for %s', (name) => {
  test('each request begins with the one before it, but for breakpoints', async () => {
    const { ask, requests } = await serve(name, () => 'Done.');
    const messages = history([status()]);
    for (const step of [
      turn([readCall('call_0')]),
      [...turn([thought, readCall('call_0'), readCall()]), status()],
      [user('Also.')],
      [],
    ]) {
      await ask({ messages });
      messages.push(...step);
    }
    const sources = requests.map(({ source }) => source.replaceAll(MARK, ''));
    for (const index of [1, 2, 3]) {
      const before = sources[index - 1].replace(/(\]\})+$/, '');
      expect(sources[index].slice(0, before.length)).toBe(before);
    }
  });

  test('a request from cached messages equals one encoded afresh', async () => {
    const messages = history(turn([readCall('same')]), turn([thought, readCall('same')]));
    const { ask, requests } = await serve(name, () => 'Done.');
    await ask({ messages, padReasoning: true });
    // Compaction drops the first use of the id, which frees it.
    const compacted = [messages[0], ...messages.slice(3)];
    await ask({ messages: compacted });
    expect(requests[1].source).toBe((await sent(name, { messages: compacted })).source);
  });

  test('a message is encoded once it is settled, and never again', async () => {
    let reads = 0;
    const counted = {
      type: 'text' as const,
      get text() {
        reads++;
        return 'Go.';
      },
    };
    const messages: Message[] = [{ role: 'user', parts: [counted] }, ...turn([readCall()])];
    const { ask } = await serve(name, () => 'Done.');
    messages.push(...turn([readCall()]));
    await ask({ messages });
    const firstReads = reads;
    await ask({ messages: [...messages, ...turn([readCall()])] });
    expect([firstReads > 0, reads]).toEqual([true, firstReads]);
  });

  test('tailInResult puts the status block and user text in the last result', async () => {
    const request = await sent(name, {
      messages: history(turn([readCall()]), [user('Also.'), status()]),
      tailInResult: true,
    });
    expect(request.messages.at(-1)).toMatchObject({ role: 'tool', text: `ok\n\nAlso.\n\n${STATUS}` });
  });

  test('images from the user and from results both arrive', async () => {
    const attached: Message = { role: 'user', parts: [{ type: 'text', text: 'See.' }, IMAGE] };
    const request = await sent(name, { messages: [attached, ...turn([readCall(), readCall()], { images: [IMAGE] })] });
    expect([request.images, request.source.split(IMAGE_BASE64).length - 1]).toEqual([3, 3]);
  });

  test('what a provider would refuse in a history is mended', async () => {
    const odd: ReplyPart = {
      type: 'call',
      name: 'multi_tool.use',
      json: '{"path":"\\ud83d \\\\ud83d"}',
      providerId: 'a',
    };
    const messages = history(turn([odd, readCall('a')], { text: '' }), turn([{ type: 'text', text: '\n' }]), [
      user('On.'),
    ]);
    const request = await sent(name, { system: 'Half \ud83d, whole 😀, text \\ud83d', messages });
    expect(request.system).toBe('Half \ufffd, whole 😀, text \\ud83d');
    expect(request.messages[1].calls[0].tool).toBe('multi_tool_use');
  });

  test('a request with no tools has no such field', async () => {
    expect((await sent(name, { tools: [] })).body).not.toHaveProperty('tools');
  });
});

describe('cache breakpoints', () => {
  test.each(['anthropic', 'openrouter/anthropic/claude-sonnet-5', 'openrouter/~anthropic/claude-sonnet-latest'])(
    'for %s are on the system prompt, and at the end of this request and of the last',
    async (name) => {
      const messages = history(turn([readCall()], { text: 'one' }), turn([readCall()], { text: 'two' }));
      const { body } = await sent(name, { messages });
      const blocks = [...(body.system ?? []), ...body.messages.flatMap(({ content }) => content)];
      const marked = blocks.filter((block) => block.cache_control).map((block) => (block.content?.[0] ?? block).text);
      expect(marked).toEqual(['Be brief.', 'one', 'two']);
    },
  );

  test('are not sent to other servers on the OpenAI wire', async () => {
    expect((await sent('openai', {})).source).not.toContain('cache_control');
  });
});

describe('call ids', () => {
  const messages = history(
    turn([readCall('list_dir:0')]),
    turn([readCall('call_0')]),
    turn([readCall('call_0'), readCall()]),
  );
  const idsFor = async (wire: string) =>
    (await sent(wire, { messages })).messages.flatMap(({ calls }) => calls.map(({ id }) => id));
  const derived = expect.stringMatching(/^[a-z\d]{9}$/);

  test("on the OpenAI wire are the server's own, even when reused", async () => {
    expect(await idsFor('openai')).toEqual(['list_dir:0', 'call_0', 'call_0', derived]);
  });

  test('on the Anthropic wire are replaced where invalid or reused', async () => {
    expect(await idsFor('anthropic')).toEqual([derived, 'call_0', derived, derived]);
  });
});

test('an image reaches an endpoint that takes no user message after a result', async () => {
  const messages = history(turn([readCall()], { images: [IMAGE] }));
  const request = await sent('openai', { messages: [...messages, status()], tailInResult: true });
  expect(request.messages.map(({ role, images }) => `${role} ${images}`).slice(2)).toEqual([
    'tool 0',
    'assistant 0',
    'user 1',
  ]);
});

test('a failed result is marked as one on the Anthropic wire', async () => {
  const { body } = await sent('anthropic', { messages: history(turn([readCall()], { isError: true })) });
  expect(body.messages[2].content[0].is_error).toBe(true);
});

describe('padding gives each reply reasoning', () => {
  const messages = history(turn([readCall()]));

  test('when asked', async () => {
    expect((await sent('openai', { messages })).body.messages[2]).not.toHaveProperty('reasoning_content');
    expect((await sent('openai', { messages, padReasoning: true })).body.messages[2].reasoning_content).toBe('');
    expect((await sent('anthropic', { messages, padReasoning: true })).body.messages[1].content[0].type).toBe(
      'thinking',
    );
  });

  test('always for DeepSeek, while it thinks', async () => {
    expect((await sent('deepseek', { messages })).body.messages[2].reasoning_content).toBe('');
    expect((await sent('deepseek', { messages, thinkingBudget: 0 })).source).not.toContain('reasoning_content');
  });
});

describe('thinking', () => {
  const enabled = (budget_tokens: number) => ({ thinking: { type: 'enabled', budget_tokens } });
  const adaptive = (effort: string, more = {}) => ({
    thinking: { type: 'adaptive', display: 'summarized', ...more },
    output_config: { effort },
  });
  const DISABLED = { thinking: { type: 'disabled' } };
  const DROP = { block_binding: { prefix_mismatch_behavior: 'drop_block' } };

  test.each([
    ['anthropic/main', undefined, {}, false],
    ['anthropic/main', 0, {}, false],
    ['anthropic/main', 2048, enabled(2048), true],
    ['anthropic/main', 10, enabled(1024), true],
    ['anthropic/claude-haiku-4-5-20251001', undefined, enabled(8000), true],
    ['anthropic/claude-haiku-4-5', 1_000_000, enabled(48_000), true],
    ['anthropic/claude-sonnet-5', undefined, { thinking: { type: 'adaptive', display: 'summarized' } }, true],
    ['anthropic/claude-sonnet-5', 0, DISABLED, false],
    ['anthropic/claude-opus-5-5', 0, adaptive('low', DROP), false],
    ['openai/main', undefined, {}, false],
    ['openai/main', 0, {}, false],
    ['openai/main', 5000, { reasoning_effort: 'medium' }, true],
    ['openai/gpt-5.5', 0, { reasoning_effort: 'none' }, false],
    ['deepseek/deepseek-flash', undefined, { thinking: { type: 'enabled' } }, true],
    ['deepseek/deepseek-flash', 64_000, { thinking: { type: 'enabled' }, reasoning_effort: 'max' }, true],
    ['deepseek/deepseek-flash', 0, DISABLED, false],
    ['openrouter/some/model', 2048, { reasoning: { max_tokens: 2048 } }, true],
    ['openrouter/anthropic/claude-sonnet-5', undefined, { reasoning: { enabled: true } }, true],
    ['openrouter/some/model', 0, { reasoning: { effort: 'none' } }, false],
    ['ollama/qwen3:8b', 1000, { reasoning_effort: 'low' }, true],
    ['ollama/qwen3:8b', 0, { reasoning_effort: 'none' }, false],
  ])('%s on a budget of %s is sent %j', async (name, thinkingBudget, fields, thinks) => {
    const { ask, requests, model } = await serve(name, ['Done.']);
    await ask({ thinkingBudget });
    const { thinking, output_config, reasoning, reasoning_effort } = requests[0].body;
    expect({ thinking, output_config, reasoning, reasoning_effort }).toEqual(fields);
    expect(model.thinks(thinkingBudget)).toBe(thinks);
  });

  test("DeepSeek's Anthropic format is chosen by its base URL, and takes an effort", async () => {
    const { url, body } = await sent('deepseek/deepseek-flash', { thinkingBudget: 2000 }, '/anthropic');
    expect([url, body.output_config]).toEqual(['/anthropic/v1/messages', { effort: 'low' }]);
  });

  test('a Claude that binds its thinking gets the header that lets it drop some', async () => {
    expect((await sent('anthropic/claude-sonnet-5-5', {})).headers['anthropic-beta']).toMatch(
      /^thinking-binding-controls/,
    );
    expect((await sent('anthropic/claude-sonnet-5', {})).headers).not.toHaveProperty('anthropic-beta');
  });

  test.each([
    ["is left out after another model's call", [turn([thought, readCall('a')]), turn([readCall()])], false],
    ['is left out in a turn that began without any', [turn([readCall('a')])], false],
    ['stays in a turn that began with some', [turn([thought, readCall('a')]), turn([readCall('b')])], true],
    [
      'returns with the next turn',
      [turn([readCall()]), turn([{ type: 'text', text: 'Done.' }]), [user('More.')]],
      true,
    ],
  ])('a budget %s', async (_, turns, isSent) => {
    const { body } = await sent('anthropic', { messages: history(...turns), thinkingBudget: 2048 });
    expect('thinking' in body).toBe(isSent);
  });
});
