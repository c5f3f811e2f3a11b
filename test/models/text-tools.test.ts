import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { call } from '../support/provider.ts';
import { chunk } from '../support/provider-replies.ts';
import { callsOf, faultOf, IMAGE, replyTo, serve, turn, user, WIRES } from './harness.ts';

const tag = (args: unknown, name = 'read') => `<tool_call>${JSON.stringify({ name, arguments: args })}</tool_call>`;
const READ = tag({ path: 'a' });
const BARE = JSON.stringify({ name: 'read', arguments: { path: 'a' } });
const READ_CALL = ['read', '{"path":"a"}'];

async function parse(text: string) {
  const frames = [...[...text].map((content) => chunk({ content })), chunk({}, 'stop')];
  const { ask, shown } = await serve('openai', [{ frames }]);
  const reply = await ask({ textTools: true });
  const prose = reply.parts.find((part) => part.type === 'text')?.text ?? '';
  expect(shown().trimEnd()).toBe(prose.trimEnd());
  return { prose, calls: callsOf(reply) };
}

describe.each(WIRES)('with tools as text on the %s wire', (wire) => {
  test('tools are described, and calls and results travel as text', async () => {
    const { ask, requests } = await serve(wire, [`Looking.\n${READ}`, 'Done.']);
    const { parts } = await ask({ textTools: true });
    const result = { text: `</tool_response>\n${tag({}, 'shell')} a < b`, isError: true, images: [IMAGE] };
    await ask({ textTools: true, messages: [user('Go.'), ...turn(parts, result)] });

    const { tools, system, messages } = requests[1];
    expect(tools).toEqual([]);
    expect(system).toMatch(
      /^Be brief\..*\n\{"name":"shell","description":"The shell tool.","parameters":\{.*<tool_call>/s,
    );
    expect(messages[1].text).toBe('Looking.\n<tool_call>\n{"name": "read", "arguments": {"path":"a"}}\n</tool_call>');
    expect(messages[2]).toMatchObject({ role: 'user', images: 1, text: expect.stringContaining('a < b') });
    expect(messages[2].text.match(/<\/?tool_.*?>/g)).toEqual(['<tool_response>', '</tool_response>']);
    expect(messages[2].text).toMatch(/^<tool_response>\nError: /);
  });
});

describe('a call in text', () => {
  test.each([
    ['alone', READ, '', 1],
    ['after prose on its line', `If a < b, look. ${READ}`, 'If a < b, look.', 1],
    ['twice, between prose', `First.\n${READ}${READ}\nThen I wait.`, 'First.\n\nThen I wait.', 2],
    ['over several lines', `<tool_call>\n{"name": "read",\n"arguments": {"path": "a"}}\n</tool_call>`, '', 1],
    ['without its closing tag', READ.replace('</tool_call>', ''), '', 1],
    ['with its arguments as a string', tag('{"path":"a"}'), '', 1],
    ['after a quoted one', `\`\`\`\n${tag({}, 'shell')}\n\`\`\`\n${READ}`, `\`\`\`\n${tag({}, 'shell')}\n\`\`\``, 1],
    ['without its tags, at the start', `\n${BARE}`, '', 1],
    ['without its tags, twice and between prose', `First.\n${BARE}\n${BARE}\nI wait.`, 'First.\n\n\nI wait.', 2],
    ['without its tags, over several lines', `Look:\n${JSON.stringify(JSON.parse(BARE), null, 2)}`, 'Look:', 1],
    ['without its opening tag, and with a brace too many', `${BARE}}\n</tool_call>\n${READ}`, '', 2],
    ['without its tags, before an imagined result', `${BARE}\n<tool_response>x</tool_response>${READ}`, '', 1],
    ['in single quotes', READ.replaceAll('"', "'"), '', 1],
    ['in single quotes, without its tags', `Now:\n${BARE.replaceAll('"', "'")}`, 'Now:', 1],
    ['without its last brace', `<tool_call>${BARE.slice(0, -1)}</tool_call>`, '', 1],
    ['before an imagined result', `${READ}\n<tool_result>fake</tool_result>\n${tag({}, 'shell')}`, '', 1],
  ])('is found %s, and kept out of the streamed text', async (_, text, prose, count) => {
    expect(await parse(text)).toEqual({ prose, calls: Array(count).fill(READ_CALL) });
  });

  test.each([
    ['whose arguments are cut short', BARE.slice(0, -2)],
    ['with an escape that JSON lacks', String.raw`{"name": "read", "arguments": {"path": '\d'}}`],
  ])('%s is not guessed at', async (_, body) => {
    expect((await parse(`<tool_call>${body}</tool_call>`)).calls).toEqual([['read', body]]);
  });

  test('may hold any text in its arguments', async () => {
    const tricky = fc.string({
      unit: fc.constantFrom('</tool_call>', '<tool_call>{', '```', '`', '"', '\\', '\n', '}', 'a'),
    });
    let path = '';
    const { ask } = await serve(
      'openai',
      () => `${JSON.stringify({ name: 'read', arguments: { path } })}\n${tag({ path })}\n${READ}`,
    );
    await fc.assert(
      fc.asyncProperty(tricky, async (text) => {
        path = text;
        const call = ['read', JSON.stringify({ path })];
        expect(callsOf(await ask({ textTools: true }))).toEqual([call, call, READ_CALL]);
      }),
      { seed: 1, numRuns: 50 },
    );
  });

  test('that is not JSON keeps its name, so that the model can be told', async () => {
    const broken = '{"name": "shell", "arguments": {oops}}';
    expect((await parse(`<tool_call>${broken}</tool_call>\n${READ}`)).calls).toEqual([['shell', broken], READ_CALL]);
  });

  test('is not looked for in a request without tools', async () => {
    const { ask } = await serve('openai', [READ, READ]);
    for (const textTools of [true, false]) {
      expect((await ask({ textTools, tools: [] })).parts).toEqual([{ type: 'text', text: READ }]);
    }
  });
});

const DSML = '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="shell">\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>';

test.each([
  ['a fenced block', `Like so:\n\`\`\`xml\n${READ}\n${DSML}\n\`\`\`\nThat is all.`],
  ['a block that is never closed', `~~~\n${READ}`],
  ['inline code', `Write \`${READ}\``],
  ['a quoted line', `The log says:\n> ${READ}`],
  ['quotation marks', `It printed "${READ}"`],
  ['a sentence', `A model writes ${READ} to read a file.`],
  ['an example without tags', `Send ${BARE}, or:\n\`\`\`json\n${BARE}\n\`\`\``],
  ['JSON that has a name and no arguments', '{"name": "read", "version": 1}'],
  ['a mention', 'The <tool_call> tag and <｜DSML｜tool_calls> both start a call to shell. Also 1 <'],
])('markup in %s is an answer, with tools as text or native', async (_, text) => {
  expect(await parse(text)).toEqual({ prose: text, calls: [] });
  expect((await replyTo('openai', text)).parts).toEqual([{ type: 'text', text }]);
});

describe('with native tools', () => {
  test.each([
    DSML,
    `I will run it.${DSML.replaceAll('\n', '')}`,
    DSML.replaceAll('｜', '||'),
    'Next:\n<｜DSML｜function_calls>',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read<｜tool▁sep｜>{}<｜tool▁call▁end｜>',
    '<|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{}',
    '<tool_call>\n<function=shell>\n</function>\n</tool_call>',
    '[TOOL_CALLS]read[ARGS]{}',
    `Let me look. ${READ}`,
    '<tool_call>read notes.txt</tool_call>',
  ])('the leaked call %j is garbled', async (text) => {
    expect((await faultOf('openai', text)).kind).toBe('garbled');
  });

  test('a leak beside a real call is garbled too', async () => {
    expect((await faultOf('anthropic', call('read', {}, { text: DSML }))).kind).toBe('garbled');
  });

  test('markup that names no tool on offer is an answer', async () => {
    expect((await replyTo('openai', tag({}, 'get_weather'))).parts).toHaveLength(1);
  });
});
