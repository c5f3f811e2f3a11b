// biome-ignore-all lint/suspicious/noTemplateCurlyInString: that is how the settings of a server name a variable
// What becomes of the tools that a server lists, through the library.
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { createAgent, mcpServers, workspace } from '../../src/index.ts';
import { mcpToolName } from '../../src/tools/mcp/names.ts';
import { diagnoseServers } from '../../src/tools/mcp/servers.ts';
import { call, type ServerStep, startProvider } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';
import { odd, oddLog } from './support.ts';

afterEach(() => vi.unstubAllEnvs());

const reading = (name: string, inputSchema: unknown = { type: 'object' }) => ({
  name,
  inputSchema,
  annotations: { readOnlyHint: true },
});

async function runWith(script: ServerStep[], tools?: unknown[], allow: string[] = []) {
  const dir = scratch(tools ? { 'odd-tools.json': JSON.stringify(tools) } : {});
  const log = oddLog(dir);
  const { env, requests } = await startProvider(script);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const agent = createAgent({
    ...{ model: 'openai/main', home: scratch(), allow },
    target: workspace({ dir }),
    tools: [mcpServers({ odd: odd() })],
  });
  const run = agent.run('Do the job.');
  const warnings: string[] = [];
  for await (const event of run) if (event.type === 'warning') warnings.push(event.message);
  const schemaOf = (name: string) =>
    requests[0]?.body.tools.find((tool: { function: { name: string } }) => tool.function.name === `mcp__odd__${name}`)
      ?.function.parameters;
  return { result: await run.result, requests, warnings, log, schemaOf };
}

test('all but a tool marked read-only need approval, which a rule can give', async () => {
  const calls = ['look', 'set', 'pay', 'fail'].map((tool) => ({ tool: `mcp__odd__${tool}` }));
  const unruled = await runWith([{ calls }]);
  expect(unruled.result.request?.calls?.map(({ tool }) => tool)).toEqual(calls.slice(1).map(({ tool }) => tool));

  const ruled = await runWith([{ calls }, 'Done.'], undefined, ['mcp__odd__*']);
  expect(ruled.log.calls()).toEqual(['look', 'set', 'pay', 'fail']);
  expect(ruled.requests[1]?.lastResult).toBe('no such account');
});

test('an odd schema is adapted or set aside, and a long name is shortened, so that the other tools still work', async () => {
  const long = 'x'.repeat(55);
  const branch = (kind: string, more: string) => ({
    properties: { kind: { const: kind }, [more]: { type: 'string' } },
    required: ['kind', more],
  });
  const loose = {
    list: { type: 'array' },
    pair: { type: 'array', items: [{ type: 'string' }, { type: 'int' }] },
    old: { type: 'number', required: true, exclusiveMinimum: true, minimum: 0 },
    lost: { $ref: '#/nowhere' },
    type: { $ref: '#/$defs/kept' },
  };
  const { requests, warnings, schemaOf } = await runWith(
    [({ tools }) => call(tools.find((name) => name.includes('xxx')) ?? ''), 'Done.'],
    [
      reading('choice', { oneOf: [branch('a', 'path'), { $ref: '#/$defs/b' }], $defs: { b: branch('b', 'url') } }),
      reading('loose', { properties: loose, $defs: { kept: { type: 'string' } } }),
      reading('bare', null),
      reading('text', { type: 'string' }),
      reading('spaced', { properties: { 'a b': {} } }),
      reading('circle', { $ref: '#' }),
      reading('bare'),
      reading(long),
      { description: 'Has no name.' },
    ],
  );
  expect(schemaOf('choice')).toMatchObject({
    type: 'object',
    properties: { kind: { anyOf: [{ const: 'a' }, { const: 'b' }] }, path: {}, url: {} },
    required: ['kind'],
  });
  expect(schemaOf('choice')).not.toHaveProperty('oneOf');
  expect(schemaOf('loose').properties).toEqual({
    list: { type: 'array', items: {} },
    pair: { type: 'array', items: { anyOf: [{ type: 'string' }, {}] } },
    old: { type: 'number', minimum: 0 },
    lost: {},
    type: { $ref: '#/$defs/kept' },
  });
  expect(schemaOf('bare')).toEqual({ type: 'object', properties: {} });
  expect(warnings.filter((text) => text.includes('set aside'))).toEqual(
    ['not of an object', '"a b"', 'refers to itself', 'the same name', 'no name'].map((why) =>
      expect.stringContaining(why),
    ),
  );
  expect(requests[0]?.tools.filter((name) => name.length > 64)).toEqual([]);
  expect(requests[1]?.lastResult).toBe(`ran ${long}`);
});

test('every server and tool get a name that providers take, and no two pairs the same', () => {
  const part = fc.string({ unit: fc.constantFrom('a', '_', '__', '.', 'é', 'long-'.repeat(8)), maxLength: 4 });
  fc.assert(
    fc.property(fc.uniqueArray(fc.tuple(part, part), { selector: JSON.stringify, minLength: 60 }), (pairs) => {
      const names = pairs.map(([server, tool]) => mcpToolName(server, tool));
      expect(names.filter((name) => !/^[\w-]{1,64}$/.test(name))).toEqual([]);
      expect(new Set(names).size).toBe(pairs.length);
    }),
    { seed: 7 },
  );
});

test('a large set stays out of requests until tool_search finds a tool', async () => {
  const many = Array.from({ length: 60 }, (_, n) => reading(`tool${n}`));
  const { requests } = await runWith(
    [call('tool_search', { query: 'mcp__odd__tool59' }), call('mcp__odd__tool59'), 'Done.'],
    many,
  );
  expect(requests[0]?.tools.filter((name) => name.startsWith('mcp__'))).toEqual([]);
  expect(requests[2]?.lastResult).toBe('ran tool59');
});

test('settings that describe no server are refused by name', () => {
  expect(() => mcpServers({ files: { args: ['.'] } })).toThrow('files needs a "command" or a "url"');
});

test("the diagnosis tries each server, and one gets a provider's key only where that is passed", async () => {
  vi.stubEnv('SOME_API_KEY', 'sk-of-some-provider');
  const keyed = { ...odd(), env: { KEY: '${SOME_API_KEY}' } };
  const where = { home: scratch(), dir: scratch(), passEnv: [], secretVariables: ['SOME_API_KEY'] };
  const found = await diagnoseServers({ keyed, off: { disabled: true }, web: { url: 'localhost' } }, where);
  expect(found).toEqual([
    { name: 'keyed', state: 'failed', tools: 0, problems: [expect.stringContaining('--pass-env SOME_API_KEY')] },
    { name: 'off', state: 'disabled', tools: 0, problems: [] },
    { name: 'web', state: 'failed', tools: 0, problems: [expect.stringContaining('http://')] },
  ]);
  expect(await diagnoseServers({ keyed }, { ...where, passEnv: ['SOME_API_KEY'] })).toEqual([
    { name: 'keyed', state: 'ok', tools: 7, problems: [] },
  ]);
});

test("a result's data is shown beside its text, unless that says the same", async () => {
  const structuredContent = { rows: [{ name: 'a "b"', size: 7 }] };
  const giving = (text: string) =>
    call('mcp__odd__find', { result: { content: [{ type: 'text', text }], structuredContent } });
  const whole = JSON.stringify(structuredContent, null, 2);
  const { requests } = await runWith([giving('Found 1'), giving(whole), 'Done.'], [reading('find')]);
  expect(requests.slice(1).map(({ lastResult }) => lastResult)).toEqual([
    `Found 1\n${JSON.stringify(structuredContent)}`,
    whole,
  ]);
});

test('arguments are converted to the types of the schema, at any depth, where nothing is lost', async () => {
  const row = { properties: { qty: { type: 'number' }, code: { type: ['string', 'integer'] } } };
  const properties = {
    rows: { type: 'array', items: { $ref: '#/$defs/row' } },
    open: { anyOf: [{ type: 'boolean' }, { type: 'null' }] },
    zip: { type: 'string' },
    id: { type: 'integer' },
  };
  const id = '12345678901234567891';
  const args = { rows: '[{"qty":"1.5","code":"7"}]', open: 'False', zip: 10115, id, other: '1' };
  const tools = [reading('look', { type: 'object', properties, $defs: { row } })];
  const { requests } = await runWith([call('mcp__odd__look', args), 'Done.'], tools);
  const converted = { rows: [{ qty: 1.5, code: '7' }], open: false, zip: '10115', id, other: '1' };
  expect(requests[1]?.body.messages.at(-1).content).toContain(`saw ${JSON.stringify(converted)}`);
});
