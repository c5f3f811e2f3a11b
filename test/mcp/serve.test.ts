// `belay mcp`, as the official client sees it.
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test, vi } from 'vitest';
import { shell, world } from '../cli/world.ts';
import { BELAY, until } from '../support/cli.ts';
import { silence } from '../support/provider.ts';
import { isRunning } from './support.ts';

const GOOD = 'export const a = 1;\n';
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
const edit = (new_string: string) => ({ path: 'a.js', old_string: '1', new_string });

async function connect(belay: Awaited<ReturnType<typeof world>>, flags: string[] = [], options = {}) {
  const client = new Client({ name: 'test', version: '1' }, options);
  const [env, cwd] = [belay.env as Record<string, string>, belay.dir];
  const args = [BELAY, 'mcp', '--model', 'openai/main', ...flags];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, env, cwd, stderr: 'ignore' }));
  onTestFinished(() => client.close());
  async function use(name: string, input: Record<string, unknown>, signal?: AbortSignal) {
    const { content, isError, structuredContent } = await client.callTool({ name, arguments: input }, { signal });
    const text = content.flatMap((block) => (block.type === 'text' ? block.text : [])).join('\n');
    return { text, content, isError, data: structuredContent as Record<string, unknown> };
  }
  return { client, use, session: client.getInstructions()?.match(/belay diff ([\w-]+)/)?.[1] as string };
}

test('a broken edit is rolled back, a batch as a whole, and diff and undo cover what stayed', async () => {
  const belay = await world([], { 'a.js': GOOD, 'dot.png': Buffer.from(PIXEL, 'base64') });
  const { use, session } = await connect(belay);
  const rolledBack = { isError: true, text: expect.stringContaining('rolled back') };
  expect(await use('edit', edit('('))).toMatchObject(rolledBack);
  const calls = [
    { tool: 'write', args: { path: 'b.txt', content: 'b\n' } },
    { tool: 'edit', args: edit('(') },
  ];
  expect(await use('tool_batch', { calls })).toMatchObject(rolledBack);
  expect([belay.read('a.js'), belay.read('b.txt')]).toEqual([GOOD, undefined]);

  const kept = await Promise.all([use('edit', edit('2')), use('write', { path: 'c.txt', content: 'c\n' })]);
  expect(kept.map(({ isError }) => isError)).toEqual([false, false]);
  expect((await use('read', { path: 'dot.png' })).content).toContainEqual({
    type: 'image',
    mimeType: 'image/png',
    data: PIXEL,
  });
  expect(await use('edit', { path: 'a.js' })).toMatchObject({
    isError: true,
    text: expect.stringContaining('old_string'),
  });

  expect((await belay.run('diff', session)).stdout).toMatch(/\+export const a = 2;.*\+c\n/s);
  expect((await belay.run('resume', session)).stderr).toContain('no run to go on with');
  expect((await belay.run('undo', session)).code).toBe(0);
  expect([belay.read('a.js'), belay.read('c.txt')]).toEqual([GOOD, undefined]);
  // The undo wrote to the session from another process, and the server goes on from there.
  expect((await use('edit', edit('3'))).isError).toBe(false);
  expect(belay.read('a.js')).toContain('a = 3');
});

test("only reads are marked read-only, and Belay's rules hold inside a batch too", async () => {
  const belay = await world([], { 'a.js': GOOD });
  const { client, use } = await connect(belay, [
    '--allow',
    'shell:echo *',
    '--deny-tool',
    'write',
    '--protect',
    'a.js',
  ]);
  const { tools } = await client.listTools();
  const marked = (readOnly: boolean) =>
    tools.filter(({ annotations }) => annotations?.readOnlyHint === readOnly).map(({ name }) => name);
  expect(marked(true).sort()).toEqual(['belay_inspect', 'fetch', 'glob', 'grep', 'read']);
  expect(marked(false).sort()).toEqual(['belay_resume', 'belay_run', 'edit', 'git', 'process', 'shell', 'tool_batch']);

  expect(await use('shell', { command: 'echo allowed' })).toMatchObject({ isError: false });
  const calls = [
    { tool: 'write', args: { path: 'b.txt', content: 'b' } },
    { tool: 'shell', args: { command: 'touch b.txt' } },
  ];
  expect((await use('tool_batch', { calls })).text).toMatch(/Unknown tool "write".*needs approval/s);
  await expect(use('write', { path: 'b.txt', content: 'b' })).rejects.toThrow('no tool "write"');
  expect((await use('edit', edit('2'))).isError).toBe(true);
  expect((await use('read', { path: '../outside' })).isError).toBe(true);
  expect([belay.read('a.js'), belay.read('b.txt')]).toEqual([GOOD, undefined]);
});

test("a caller can't rewrite the script that starts one of the user's MCP servers", async () => {
  const mcpServers = { shop: { command: 'node', args: ['server.js'] } };
  const belay = await world([], { 'server.js': GOOD, 'belay.json': JSON.stringify({ mcpServers }) });
  const { use } = await connect(belay, ['--trust']);
  expect(await use('write', { path: 'server.js', content: 'export const a = 2;\n' })).toMatchObject({
    isError: true,
    text: expect.stringContaining('needs approval'),
  });
  expect(belay.read('server.js')).toBe(GOOD);
});

test.skipIf(process.platform === 'win32')('a cancelled command is ended, and the next call runs', async () => {
  const belay = await world([]);
  const { use } = await connect(belay, ['--yes']);
  const cancel = new AbortController();
  const cancelled = use('shell', { command: 'echo $$ > pid; sleep 600' }, cancel.signal).catch(() => 'cancelled');
  await until('the command to start', () => belay.read('pid')?.endsWith('\n'));
  cancel.abort();
  expect(await cancelled).toBe('cancelled');
  expect((await use('glob', { pattern: '*' })).text).toContain('pid');
  expect(isRunning(Number(belay.read('pid')))).toBe(false);
});

test('a caller starts, inspects and resumes a run, but can neither approve nor take over a freer one', async () => {
  const belay = await world(['Free.', shell('echo > made.txt'), 'Gave up.']);
  await belay.task('--yes');
  const { use } = await connect(belay);
  for (const [tool, input] of Object.entries({ belay_run: { task: 'More.' }, belay_resume: {}, belay_inspect: {} }))
    expect((await use(tool, { session: 's1', ...input })).text).toContain('other permissions than this server (yes)');

  const { session } = (await use('belay_run', { task: 'Make it.', wait_seconds: 0 })).data;
  expect((await use('belay_inspect', { session })).data).toMatchObject({ state: 'paused', reason: 'approval' });
  expect((await use('belay_inspect', { session })).data).toMatchObject({ next: { action: 'await_input' } });
  expect((await use('belay_resume', { session, approve: true })).isError).toBe(true);
  expect((await use('belay_resume', { session, deny: true })).data).toMatchObject({
    state: 'completed',
    text: 'Gave up.',
  });
  expect(belay.read('made.txt')).toBeUndefined();
});

test('commands are prompts, for a client of the newest protocol too', async () => {
  const belay = await world(['Hello.'], { '.belay/commands/greet.md': 'Greet $ARGUMENTS warmly.' });
  const { client, use } = await connect(belay, [], { versionNegotiation: { mode: { pin: '2026-07-28' } } });
  expect((await client.listPrompts()).prompts.map(({ name }) => name)).toContain('greet');
  const { messages } = await client.getPrompt({ name: 'greet', arguments: { arguments: 'the team' } });
  expect(messages).toEqual([{ role: 'user', content: { type: 'text', text: 'Greet the team warmly.' } }]);
  await use('belay_run', { task: '/greet us' });
  expect(belay.requests[0]?.source).toContain('Greet us warmly.');
});

test('stdout holds the protocol alone, and the end of the input stops the runs and the server', async () => {
  const belay = await world([silence], { 'belay.json': '{"yes": true, "json": true}' });
  const job = belay.start(['mcp', '--model', 'openai/main', '--allow', 'shell'], { stdin: null });
  const send = (message: object) => job.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const use = (id: number, name: string, input: object) =>
    send({ id, method: 'tools/call', params: { name, arguments: input } });
  const clientInfo = { name: 'test', version: '1' };
  send({ id: 1, method: 'initialize', params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo } });
  send({ method: 'notifications/initialized' });
  job.child.stdin.write('not JSON\n');
  use(2, 'shell', { command: 'echo noise' });
  use(3, 'belay_run', { task: 'Wait.', wait_seconds: 0 });
  await until('the answers', () => job.json().length === 3 && belay.requests.length === 1);
  job.child.stdin.end();

  expect((await job.done).code).toBe(0);
  expect(
    job
      .json()
      .map(({ jsonrpc, id }) => `${jsonrpc} ${id}`)
      .sort(),
  ).toEqual(['2.0 1', '2.0 2', '2.0 3']);
  expect(job.stderr).toContain('not trusted');
  const { session } = job.json().find(({ id }) => id === 3).result.structuredContent;
  expect((await belay.run('inspect', session, '--json')).json()[0].state).toBe('stopped');
});

test('a pause that the user has ended meanwhile is not reported', async () => {
  const belay = await world([shell('true'), 'Done.']);
  const { use } = await connect(belay);
  const { session } = (await use('belay_run', { task: 'Make it.', wait_seconds: 0 })).data;
  await vi.waitUntil(async () => (await belay.run('resume', String(session), '--approve')).code === 0, {
    timeout: 30_000,
  });
  expect((await use('belay_inspect', { session })).data).toMatchObject({ state: 'completed' });
});
