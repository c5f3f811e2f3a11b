import { describe, expect, test } from 'vitest';
import { until } from '../../support/cli.ts';
import { call, machine, weights } from './support.ts';

const RUN = ['run', '--model', 'local/m.gguf', '--session', 's', '--json'];
const toolsIn = ([system]: { text: string }[]) =>
  [...system.text.matchAll(/^\{"name":"(\w+)"/gm)].map(([, name]) => name);

describe.skipIf(process.platform === 'win32')('an embedded model, on a stand-in engine', () => {
  test('gets a short prompt and few tools, finds the others by searching, and streams', async () => {
    const replies = [call('read', { path: 'a.txt' }), call('tool_search', { query: 'git' }), 'It is 4817.'];
    const t = await machine({}, { 'm.gguf': weights(...replies), 'a.txt': 'code 4817' });
    const job = await t.run(...RUN, 'What is the code?');
    expect(job.json().at(-1)).toMatchObject({ outcome: 'completed', text: 'It is 4817.', usage: { costUsd: 0 } });
    expect(job.json().flatMap(({ type, text }) => (type === 'text_delta' ? text : []))).toEqual([
      'It ',
      'is ',
      '4817.',
    ]);

    const [first, second, third] = t.prompts();
    expect(toolsIn(first)).toEqual(['read', 'write', 'edit', 'glob', 'grep', 'shell', 'give_up', 'tool_search']);
    expect(first[0].text.split('### Tools')[0].length).toBeLessThan(600);
    expect(first[0].text).not.toContain('allow_errors');
    expect(first[0].text).not.toContain(`${Number.MAX_SAFE_INTEGER}`);
    expect(first[1]).toEqual({ type: 'user', text: 'What is the code?' });
    expect(second.at(-2).text).toMatch(/^<tool_response>.*code 4817.*<\/tool_response>$/s);
    expect(third[0]).toEqual(first[0]);
    expect(third.at(-2).text).toContain('{"name":"git",');
    expect(t.hub.requests).toEqual([]);
  });

  test('gets its rules in the system prompt, and a change of them before the next task', async () => {
    const t = await machine({}, { 'm.gguf': weights('Hello.'), 'a.txt': 'a', 'b.txt': 'b' });
    await t.run(...RUN, '--protect', 'a.txt', '--verify', 'true', 'First.');
    await t.run(...RUN, 'Second.');
    await t.run(...RUN, '--protect', 'b.txt', 'Third.');

    const [first, second, third] = t.prompts();
    expect(first[0].text).toMatch(/<belay-rules>.*must not change: `a.txt`.*must pass: `true`.*<\/belay-rules>/s);
    expect([first.at(-2).text, second.at(-2).text]).toEqual(['First.', 'Second.']);
    expect(third.slice(0, second.length - 1)).toEqual(second.slice(0, -1));
    expect(third.at(-2).text).toMatch(/^<belay-status>.*must not change: `b.txt`.*<\/belay-status>\s+Third\.$/s);
  });

  test('is told to act with a call only where it has a tool', async () => {
    const t = await machine({}, { 'm.gguf': weights('Hello.') });
    await t.run('run', '--model', 'local/m.gguf', 'Hello');
    await t.run('run', '--model', 'local/m.gguf', '--deny-tool=*', 'Hello');
    expect(t.prompts().map(([system]) => system.text.includes('Act at once'))).toEqual([true, false]);
  });

  test.each([
    [[], { inTemplate: false, tokens: 0 }],
    [['--thinking-budget', '500'], { inTemplate: true, tokens: 500 }],
  ])('thinks only on a budget: %j', async (flags, thinking) => {
    const t = await machine({}, { 'm.gguf': weights('Hello.') });
    await t.run(...RUN, ...flags, 'Hello');
    expect(t.logged('thinking')).toEqual([thinking]);
  });

  test('has a call in a code block run, and any other block shown', async () => {
    const block = (json) => `\`\`\`json\n${json}\n\`\`\``;
    const replies = [`I look.\n${block('{"name": "read", "arguments": {"path": "a.txt"}}')}`, block('{"name": "Ann"}')];
    const t = await machine({}, { 'm.gguf': weights(...replies), 'a.txt': 'Ann' });
    const events = (await t.run(...RUN, 'Read.')).json();
    expect(events).toContainEqual(expect.objectContaining({ type: 'tool_end', tool: 'read', status: 'ok' }));
    expect(events.flatMap(({ type, text }) => (type === 'text_delta' ? text : [])).join('')).toBe(
      `I look.\n${replies[1]}`,
    );
  });

  test('is told of both faults where it makes up a tool and botches the JSON', async () => {
    const t = await machine(
      {},
      { 'm.gguf': weights('<tool_call>{"name": "add.js", "arguments": {</tool_call>', 'No.') },
    );
    await t.run(...RUN, 'Add.');
    expect(t.prompts()[1].at(-2).text).toMatch(/not a valid JSON.*Unknown tool "add.js". The tools are: read, /);
  });

  test('is told its status once it repeats itself', async () => {
    const read = call('read', { path: 'a.txt' });
    const t = await machine({}, { 'm.gguf': weights(read, read, 'Done.'), 'a.txt': 'a' });
    await t.run(...RUN, 'Read.');
    expect(t.prompts()[2].at(-2).text).toMatch(/<belay-status>.*Repeated: read/s);
  });

  test('has a conversation that overflows compacted', async () => {
    const replies = [call('read', { path: 'long.txt' }), 'Done.', 'Done.'];
    const t = await machine({}, { 'm.gguf': weights(...replies), 'long.txt': 'A line of some length.\n'.repeat(600) });
    const events = (await t.run(...RUN, 'Read.')).json();
    expect(events).toContainEqual(
      expect.objectContaining({ category: 'context_overflow', strategy: 'compress_context' }),
    );
    expect(events.at(-1)).toMatchObject({ outcome: 'completed' });
  });

  test('stops at Ctrl-C though the engine is busy, and its file is found again from another folder', async () => {
    const t = await machine({}, { 'm.gguf': weights(null) });
    const job = t.start([...RUN, 'Hello']);
    await until('the request', () => t.prompts().length === 1);
    expect((await job.kill('SIGINT')).code).toBe(130);
    t.start(['resume', 's'], { cwd: t.root });
    await until('the same request', () => t.prompts().length === 2);
    expect(t.prompts()[1][0]).toEqual(t.prompts()[0][0]);
  });

  test('that cannot be loaded is a usage error, and in a resumed run goes to recovery', async () => {
    const t = await machine(
      {},
      { 'bad.gguf': 'GGUF and no more', 'm.gguf': weights(call('shell', { command: 'ls' })) },
    );
    const refused = await t.run('run', '--model', 'local/bad.gguf', 'Hello');
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("can't be loaded") });
    expect((await t.run(...RUN, 'Hello')).code).toBe(3);
    const resumed = await t.run('resume', 's', '--deny', '--json', '--model', 'local/bad.gguf');
    expect(resumed.json()).toContainEqual(expect.objectContaining({ type: 'recovery', category: 'model_not_found' }));
  });
});
