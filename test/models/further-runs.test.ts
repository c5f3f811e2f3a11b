// Requests keep growing when the available tools change between runs, unless the user chose other tools.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { mcpServers, skills } from '../../src/index.ts';
import { resultsOf, served, spy, statusBlockOf } from '../runtime/harness.ts';
import { call } from '../support/provider.ts';
import { scratch, writeFiles } from '../support/scratch.ts';

const inBatch = (tool: string, args = {}) => call('tool_batch', { calls: [{ tool, args }] });

function expectGrowth(requests) {
  for (const [at, { body }] of requests.slice(0, -1).entries()) {
    const { tools, messages } = requests[at + 1].body;
    expect([tools, messages.slice(0, body.messages.length)]).toEqual([body.tools, body.messages]);
  }
}

const SERVER = `import { createInterface } from 'node:readline';
const tools = Array.from({ length: Number(process.argv[2]) }, (_, n) => ({ name: 'ping' + n, inputSchema: { type: 'object' } }));
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'net', version: '1' } },
    'tools/list': { tools },
    'tools/call': { content: [{ type: 'text', text: 'pong' }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: 'Method not found' } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
}`;

/** An MCP server that starts only while it is installed. */
function flakyServer(toolCount = 1) {
  const dir = scratch();
  const path = join(dir, 'server.mjs');
  return {
    tools: [mcpServers({ net: { command: process.execPath, args: [path, `${toolCount}`] } })],
    install: () => writeFiles(dir, { 'server.mjs': SERVER }),
    uninstall: () => rmSync(path),
  };
}

test("a server that doesn't start stays listed, and the model is told when it goes and when it is back", async () => {
  const { tools, install, uninstall } = flakyServer();
  const ping = call('mcp__net__ping0');
  const t = await served(['Done.', ping, 'Done.', ping, 'Done.'], { tools });
  for (const change of [install, uninstall, install]) {
    change();
    await t.run();
  }
  expectGrowth(t.requests);
  expect(t.requests[1].tools).toContain('mcp__net__ping0');
  expect(statusBlockOf(t.requests[1])).toContain("unavailable, so don't call them: mcp__net__ping0.");
  expect(statusBlockOf(t.requests[3])).toMatch(/Disregard any earlier notice[^\n]*$/);
  expect(resultsOf(t.requests[4])).toEqual([expect.stringContaining('Unknown tool'), 'pong']);
});

test("a server that doesn't start for a resume stays listed", async () => {
  const { tools, install, uninstall } = flakyServer();
  const t = await served([call('glob', { pattern: '*' }), 'Done.'], { tools, maxSteps: 1 });
  install();
  await t.run();
  uninstall();
  expect((await t.resume()).outcome).toBe('completed');
  expectGrowth(t.requests);
  expect(t.requests[1].tools).toContain('mcp__net__ping0');
});

test('a large server that starts only for the second run is searched, and a found tool is then defined', async () => {
  const { tools, install } = flakyServer(41);
  const script = ['Done.', inBatch('tool_search', { query: 'ping40' }), inBatch('mcp__net__ping40'), 'Done.'];
  const t = await served(script, { tools });
  await t.run();
  install();
  await t.run();
  expectGrowth(t.requests);
  const definedIn = (request) => statusBlockOf(request).match(/(?<=^\{"name":")\w+/gm);
  expect(definedIn(t.requests[1])).toEqual(['tool_search']);
  expect(definedIn(t.requests[2])).toContain('mcp__net__ping40');
  expect(resultsOf(t.requests[3]).at(-1)).toContain('pong');
});

test('the first skill is announced, and is loaded inside tool_batch', async () => {
  const t = await served(['Done.', inBatch('skill', { name: 'tea' }), 'Done.'], { tools: [skills()] });
  await t.run();
  writeFiles(t.dir, { '.belay/skills/tea/SKILL.md': '---\ndescription: Makes tea.\n---\nBoil water.' });
  await t.run();
  expectGrowth(t.requests);
  expect(statusBlockOf(t.requests[1])).toMatch(/- tea: Makes tea\..*inside tool_batch:\n\{"name":"skill"/s);
  expect(resultsOf(t.requests[2])[0]).toContain('Boil water.');
});

test('ask_user stays listed once nobody can be asked, and a call to it pauses nothing', async () => {
  const t = await served(['Done.', call('ask_user', { question: 'Which?' }), 'Done.']);
  await t.run({ ask: true });
  expect((await t.run({ ask: false })).outcome).toBe('completed');
  expectGrowth(t.requests);
  expect(statusBlockOf(t.requests[1])).toContain("don't call them: ask_user.");
});

test('ask_user works where it appears in the second run', async () => {
  const t = await served(['Done.', inBatch('ask_user', { question: 'Which?' }), 'Done.']);
  await t.run({ ask: false });
  await t.run({ ask: async () => 'The red one.' });
  expectGrowth(t.requests);
  expect(resultsOf(t.requests[2])[0]).toContain('The red one.');
});

test('a tool that appears is listed where there is no tool_batch to call it through', async () => {
  const t = await served(() => 'Done.', { target: undefined, tools: [spy('look')] });
  await t.run({ ask: false });
  await t.run({ ask: true });
  expect(t.requests[1].tools).toEqual(['ask_user', 'look']);
});

test.each([
  ['denies', { deny: ['look'] }, 'look'],
  ['no longer gives', { tools: [] }, 'look'],
  ['denies among the built-in ones', { deny: ['shell'] }, 'shell'],
])('a tool that the user %s goes', async (_, options, name) => {
  const t = await served(() => 'Done.', { tools: [spy('look')] });
  await t.run();
  await t.run(options);
  expect(t.requests.map(({ tools }) => tools.includes(name))).toEqual([true, false]);
});

test('a server that the user removes goes', async () => {
  const { tools, install } = flakyServer();
  const t = await served(() => 'Done.');
  install();
  await t.run({ tools });
  await t.run({ tools: [mcpServers({})] });
  expect(t.requests.map(({ tools }) => tools.includes('mcp__net__ping0'))).toEqual([true, false]);
});
