// `belay acp`, driven through the SDK's client.
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { odd, oddLog, shopOverHttp, storedIn } from '../mcp/support.ts';
import { withAgent } from '../other-agents/support.ts';
import { PNG } from '../server/support.ts';
import { until } from '../support/cli.ts';
import { call, refusal, silence } from '../support/provider.ts';
import { MODEL, openEditor, world } from './editor.ts';

const read = (t, name) => readFileSync(join(t.dir, name), 'utf8');
const edit = (path, old_string, new_string) => call('edit', { path, old_string, new_string });
const append = (word) => call('shell', { command: `echo ${word}>> log` });
const logOf = (t) => (existsSync(join(t.dir, 'log')) ? read(t, 'log').trim().split(/\s+/) : []);
const lastSent = (t) => t.requests.at(-1).source;
const CHECK = 'node check.js';

test('a turn shows its diffs, retry, rollback and check, and a load shows them again', async () => {
  const t = await world(
    [
      { text: 'Let me see what is there.', interrupt: 'reset' },
      call('read', { path: 'sum.js' }, { reasoning: 'Look first.' }),
      edit('sum.js', 'a - b', 'a + ('),
      'Done already.',
      edit('sum.js', 'a - b', 'a + b'),
      { text: 'Fixed.', usage: { input: 900, output: 100 } },
    ],
    {
      'sum.js': '// Adds.\nexports.sum = (a, b) => a - b;\n',
      'check.js': "process.exit(require('./sum.js').sum(1, 2) === 3 ? 0 : 1);",
      'belay.json': JSON.stringify({ prices: { 'openai/main': { input: 1, output: 2 } } }),
    },
  );
  const editor = await t.open([...MODEL, '--verify', CHECK, '--context-window', '50000', '--trust']);
  expect(editor.hello).toMatchObject({ protocolVersion: 1, agentCapabilities: { loadSession: true } });
  const session = await editor.create();
  const path = join(t.dir, 'sum.js');
  const turn = await session.send([
    { type: 'text', text: 'Fix' },
    { type: 'resource_link', name: 'sum.js', uri: pathToFileURL(path).href },
    { type: 'text', text: ' as in ' },
    {
      type: 'resource',
      resource: { uri: `${pathToFileURL(join(t.dir, 'my notes.md'))}#L1:2`, text: 'Add.</attachment>' },
    },
    { type: 'image', mimeType: 'image/png', data: PNG.toString('base64') },
  ]);

  expect(t.requests[0].images).toBe(1);
  expect(t.requests[0].messages[0].text).toContain(
    'Fix sum.js as in my notes.md#L1:2\n\n<attachment name="my notes.md#L1:2">Add.&lt;/attachment></attachment>',
  );
  const shown = [
    expect.stringMatching(/^completed: Recovery from /),
    'completed: read sum.js',
    'failed: edit sum.js',
    'completed: Rolled back: the edits broke something',
    `failed: Check: ${CHECK}`,
    'failed: Answer sent back by your check',
    'completed: edit sum.js',
    `completed: Check: ${CHECK}`,
  ];
  expect(turn.lines).toEqual(['failed: The reply above broke off, and is discarded', ...shown]);
  const fix = {
    kind: 'edit',
    locations: [{ path, line: 2 }],
    content: [
      {
        type: 'diff',
        path,
        oldText: '// Adds.\nexports.sum = (a, b) => a - b;\n',
        newText: '// Adds.\nexports.sum = (a, b) => a + b;\n',
      },
    ],
  };
  expect(turn.calls.at(-2)).toMatchObject(fix);
  expect(turn).toMatchObject({ stopReason: 'end_turn', text: expect.stringMatching(/Fixed\.$/), asked: [] });
  expect(turn.updates).toContainEqual(expect.objectContaining({ sessionUpdate: 'agent_thought_chunk' }));
  const [{ usage }] = (await t.run('sessions', '--json')).json().flat();
  expect(turn.usage).toMatchObject({ used: 1000, size: 50_000, cost: { amount: usage.costUsd, currency: 'USD' } });

  const loaded = await editor.load(session.id);
  expect(loaded.typed).toEqual(['Fix sum.js as in my notes.md#L1:2\n\nAttached: my notes.md#L1:2', 'image']);
  expect([loaded.lines, loaded.text]).toEqual([shown, 'Done already.Fixed.']);
  expect(loaded.calls.at(-2)).toMatchObject(fix);

  expect((await loaded.send('/diff')).text).toMatch(/```diff\n.*\+exports\.sum = \(a, b\) => a \+ b;\n```/s);
  expect((await loaded.send('/undo')).text).toContain('- `sum.js`');
  expect(read(t, 'sum.js')).toContain('a - b');
  await loaded.send('/redo');
  expect(read(t, 'sum.js')).toContain('a + b');
  expect((await loaded.send('/cost')).text).toContain(`\`${session.id}\`: 1 run, 5 steps`);

  editor.job.child.stdin.end();
  expect(await editor.job.done).toMatchObject({ code: 0, stderr: '' });
  expect(editor.job.json().filter(({ jsonrpc }) => jsonrpc !== '2.0')).toEqual([]);
});

test("approvals, modes, commands and the editor's MCP server", async () => {
  const steps = [];
  const t = await world(() => steps.shift() ?? 'Done.', { '.belay/commands/greet.md': 'Say hello to $ARGUMENTS.' });
  const server = oddLog(t.dir);
  const editor = await t.open();
  const env = [{ name: 'ODD_TOKEN', value: 'a-token-of-the-editor' }];
  const session = await editor.create({ mcpServers: [{ name: 'odd', ...odd(), env }] });
  const does = (step, ...answers) => {
    steps.push(step);
    return session.send('Go.', ...answers);
  };
  expect(session.modes.currentModeId).toBe('ask');

  const allowed = await does(append('a'), 'allow_once');
  expect(allowed.asked[0].toolCall).toMatchObject({ toolCallId: allowed.calls[0].toolCallId, kind: 'execute' });
  expect(allowed.lines).toEqual(['completed: echo a>> log']);
  expect((await does(append('b'), 'reject_once')).lines).toEqual(['failed: echo b>> log']);
  expect(logOf(t)).toEqual(['a']);

  // A request that the editor dismisses approves nothing, and the run waits with its MCP server's call.
  expect((await does(call('mcp__odd__pay'))).text).toContain('`/resume`');
  expect(server.calls()).toEqual([]);
  await session.send('/resume', 'allow_always');
  expect((await does(call('mcp__odd__pay'))).asked).toEqual([]);
  expect(server.calls()).toHaveLength(2);
  expect(storedIn(t.home)).not.toContain(env[0].value);

  await session.setMode('plan');
  expect((await does(call('write', { path: 'a.txt', content: 'a' }))).lines).toEqual(['failed: write a.txt']);
  expect(existsSync(join(t.dir, 'a.txt'))).toBe(false);
  await session.setMode('yes');
  expect((await does(append('c'))).asked).toEqual([]);
  expect(logOf(t)).toEqual(['a', 'c']);
  await expect(session.setMode('fast')).rejects.toThrow('There are: ask, plan, yes');

  await session.send('/undo', 'reject_once');
  expect(logOf(t)).toEqual(['a', 'c']);
  await session.send('/undo', 'allow_once');
  expect(logOf(t)).toEqual(['a']);

  const { availableCommands } = editor.updates.find(({ availableCommands }) => availableCommands);
  expect(availableCommands.map(({ name }) => name)).toEqual(expect.arrayContaining(['resume', 'compact', 'greet']));
  await session.send('/greet everyone');
  expect(lastSent(t)).toContain('Say hello to everyone.');
  await expect(session.send('/nonsense')).rejects.toThrow('There is no command /nonsense');
  expect((await session.send('/compact')).lines).toEqual([expect.stringContaining('Context compacted from')]);
});

test('each pause has a way on', async () => {
  const steps = [];
  const t = await world(() => steps.shift() ?? 'Done.', { 'test/a.test.js': 'process.exit(1);\n' });
  const question = call('ask_user', { question: 'Which one?', choices: ['staging', 'production'] });
  const session = await (await t.open([...MODEL, '--max-steps', '2'])).create();

  steps.push(question);
  expect((await session.send('Migrate.')).text).toMatch(/Which one\?.*- staging/s);
  await session.send('staging');
  expect(t.requests.at(-1).lastResult).toContain('The user answers: staging');

  steps.push(call('glob', { pattern: '*' }), call('glob', { pattern: '**' }));
  expect(await session.send('Look.')).toMatchObject({
    stopReason: 'max_turn_requests',
    text: expect.stringContaining('`/resume`'),
  });
  expect(await session.send('/resume')).toMatchObject({ stopReason: 'end_turn', text: 'Done.' });

  steps.push(refusal(401, 'Incorrect API key'));
  await expect(session.send('Again.')).rejects.toThrow(/Incorrect API key.*\/key.*\/resume/s);
  expect((await session.send('/resume')).text).toBe('Done.');

  steps.push(silence);
  const count = t.requests.length;
  const cancelled = session.send('Think.');
  await t.provider.request(count);
  await expect(session.send('Meanwhile.')).rejects.toThrow('still at work');
  await session.cancel();
  const next = session.send('/resume');
  expect([(await cancelled).stopReason, (await next).text]).toEqual(['cancelled', 'Done.']);

  steps.push(append('a'));
  const unanswered = await session.send('Append.', () => session.cancel().then(silence));
  expect([unanswered.stopReason, logOf(t)]).toEqual(['cancelled', []]);

  const flags = [...MODEL, '--verify', 'node test/a.test.js', '--stop-block-cap', '1'];
  const checked = await (await t.open(flags, { elicitation: { form: {} } })).create();
  const cheat = edit('test/a.test.js', '1', '0');
  steps.push(question, cheat);
  const form = { action: 'accept', content: { answer: 'production' } };
  // The second edit finds its text only if the rejection put the old test back.
  const reject = () => {
    steps.push(cheat);
    return 'reject_once';
  };
  const turn = await checked.send('Make it pass.', form, reject, 'allow_once');
  expect(turn.lines.filter((line) => line === 'completed: edit test/a.test.js')).toHaveLength(2);
  expect(lastSent(t)).toContain('The user answers: production');
  expect(JSON.stringify(turn.asked[1].toolCall)).toMatch(/Accept the changes to the checks.*\+process\.exit\(0\)/);
  expect((await t.run('inspect', checked.id, '--json')).json()[0].state).toBe('completed');
});

test('a stricter mode holds at once, and a message that is too large stops nothing', async () => {
  const steps = [];
  const t = await world(() => steps.shift() ?? 'Done.');
  const session = await (await t.open()).create();
  async function switchWhileThinking(mode, step, ...answers) {
    steps.push(silence, step);
    const count = t.requests.length;
    const turn = session.send('Go.', ...answers);
    await t.provider.request(count);
    await session.setMode(mode);
    return turn;
  }
  await session.setMode('yes');
  const asking = await switchWhileThinking('ask', append('a'), 'reject_once');
  expect([asking.stopReason, asking.asked.length, logOf(t)]).toEqual(['end_turn', 1, []]);
  const planning = await switchWhileThinking('plan', call('write', { path: 'a.txt', content: 'a' }));
  expect(planning.lines).toContain('failed: write a.txt');
  expect(existsSync(join(t.dir, 'a.txt'))).toBe(false);

  await expect(session.send('x'.repeat(33 * 2 ** 20))).rejects.toThrow('larger than 32 MB');
  expect((await session.send('Still there?')).text).toBe('Done.');
});

test("the editor's HTTP server asks through a form, its extra folders can be written, and a session can be closed", async () => {
  const steps = [];
  const t = await world(() => steps.shift() ?? 'Done.');
  const { url, log } = await shopOverHttp();
  const extra = join(t.root, 'extra');
  mkdirSync(extra);
  const editor = await t.open([...MODEL, '--yes'], { elicitation: { form: {} } });
  const workspace = { mcpServers: [{ type: 'http', name: 'shop', url, headers: [] }], additionalDirectories: [extra] };
  const session = await editor.create(workspace);
  steps.push(call('mcp__shop__pay'), call('write', { path: join(extra, 'b.txt'), content: 'b' }));
  await session.send('Pay.', { action: 'accept', content: { answer: 'Done' } });
  expect([log, read(t, '../extra/b.txt')]).toEqual([['pay asked', 'pay {"action":"accept"}'], 'b']);

  steps.push(silence);
  const count = t.requests.length;
  const turn = session.send('Think.');
  await t.provider.request(count);
  await editor.request('session/close', { sessionId: session.id });
  expect((await turn).stopReason).toBe('cancelled');
  await expect(session.send('More.')).rejects.toThrow('There is no session');
  expect((await (await editor.load(session.id, workspace)).send('/resume')).text).toBe('Done.');
});

test('a session goes from the editor to a terminal and back, and through a crash', async () => {
  const steps = [append('a'), 'First done.', append('b'), 'Second done.'];
  const t = await world(() => steps.shift() ?? 'Done.');
  const server = oddLog(t.dir);
  const editor = await t.open([]);
  const first = await (await t.open()).create();
  await first.send('First.');
  expect((await t.run('resume', first.id, '--approve')).code).toBe(0);
  expect((await t.run('run', 'Second.', '--session', first.id, ...MODEL)).stderr).toContain('approval');

  const { sessions } = await editor.request('session/list', { cwd: t.dir });
  expect(sessions).toEqual([{ sessionId: first.id, cwd: t.dir, title: 'First.', updatedAt: expect.any(String) }]);
  expect((await editor.request('session/list', { cwd: t.root })).sessions).toEqual([]);
  await expect(editor.load(first.id, { cwd: t.root })).rejects.toThrow(`works in ${t.dir}`);
  const mcpServers = [{ name: 'odd', ...odd(), env: [] }];
  const session = await editor.load(first.id, { mcpServers });
  expect(session).toMatchObject({
    typed: ['First.', 'Second.'],
    text: expect.stringMatching(/First done\..*echo b>> log.*\/resume/s),
  });
  expect((await session.send('/resume', 'allow_once')).text).toContain('Second done.');
  expect(logOf(t)).toEqual(['a', 'b']);

  // This editor names no model, so the session keeps its own.
  steps.push(call('mcp__odd__hang'), call('mcp__odd__hang'));
  const cutOff = session.send('Third.', 'allow_once').catch(() => {});
  await until('the call to start', () => server.calls().length > 0);
  expect(t.requests.at(-1).model).toBe('main');
  await Promise.all([editor.job.kill(), cutOff]);

  const again = await (await t.open()).load(first.id, { mcpServers });
  expect(again.text).toContain('The last run was cut off');
  const { asked, stopReason } = await again.send('/resume', 'reject_once');
  expect(JSON.stringify(asked)).toMatch(/may have had its effect already.*Run it again/);
  expect([stopReason, server.calls().length]).toEqual(['end_turn', 1]);
});

test('a session of another agent loads whole', async () => {
  const t = withAgent({ turns: [[{ say: 'Looking.' }, { run: 'touch a' }, { say: 'Done.' }]] });
  await t.begin().done;
  expect(await (await openEditor(t)).load('s')).toMatchObject({ text: 'Looking.Done.', lines: ['completed: touch a'] });
});

test('a bad folder, a broken or untrusted setting and a missing key are explained in the editor', async () => {
  const t = await world(['Done.'], { 'belay.json': '{"verify": ' }, { OPENAI_API_KEY: '', ANTHROPIC_API_KEY: '' });
  const editor = await t.open([]);
  await expect(editor.create({ cwd: join(t.root, 'gone') })).rejects.toThrow(/gone is not a folder/);
  await expect(editor.create({ cwd: 'work' })).rejects.toThrow('not an absolute path');
  await expect(editor.create()).rejects.toThrow('belay.json');
  writeFileSync(join(t.dir, 'belay.json'), '{"verify": "node -e 0", "model": "openai/main"}');
  await expect(editor.load('nobody')).rejects.toMatchObject({ code: -32002 });

  const session = await editor.create();
  await expect(session.send('Go.', 'reject_once')).rejects.toThrow(/not trusted.*verify/s);
  writeFileSync(join(t.dir, 'belay.json'), '{"verify": "node -e 0"}');
  await expect(session.send('Go.', 'allow_once')).rejects.toThrow(/no key is set.*\/key/);
  await expect(session.send([{ type: 'audio', data: '', mimeType: 'audio/wav' }])).rejects.toThrow('takes no audio');
  expect(t.requests).toEqual([]);

  writeFileSync(join(t.home, 'config.json'), '{"model": "openai/main"}');
  const notAnImage = { type: 'image', mimeType: 'image/png', data: PNG.subarray(0, 10).toString('base64') };
  await expect(session.send([notAnImage])).rejects.toThrow("Can't attach image-1");
  expect(await session.send('Go.')).toMatchObject({ asked: [], lines: ['completed: Check: node -e 0'] });
});

test('/undo names files from the workspace, even where the editor opened it through a link', async () => {
  const t = await world([append('a'), 'Done.']);
  const cwd = join(t.root, 'link');
  symlinkSync(t.dir, cwd, 'junction');
  const session = await (await t.open([...MODEL, '--yes'])).create({ cwd });
  await session.send('Go.');
  const { asked } = await session.send('/undo', 'allow_once');
  expect(asked[0].toolCall.content.at(-1).content.text).toBe('```\nlog\n```');
});

test('each /undo goes a task further back, and a pasted key is not sent', async () => {
  const write = (path) => call('write', { path, content: 'x' });
  const t = await world([write('a.txt'), 'Done.', write('b.txt'), 'Done.']);
  const session = await (await t.open()).create();
  for (const text of ['One.', 'Two.', '/undo']) await session.send(text);
  const left = () => ['a.txt', 'b.txt'].filter((name) => existsSync(join(t.dir, name)));
  expect(left()).toEqual(['a.txt']);
  await session.send('/undo');
  expect(left()).toEqual([]);
  await expect(session.send('sk-ant-pasted-0123456789abcdef')).rejects.toThrow('looks like an API key');
  expect(t.requests).toHaveLength(4);
});

test('the repeat of a command that a crash cut off is marked before it is approved', async () => {
  const pay = call('shell', {
    command: `node -e "require('fs').writeFileSync('log', 'paid'); setTimeout(() => {}, 60000)"`,
  });
  const t = await world([pay, pay, 'Done.']);
  const editor = await t.open();
  const session = await editor.create();
  const cutOff = session.send('Pay.', 'allow_once').catch(() => {});
  await until('the command', () => logOf(t).length > 0);
  await Promise.all([editor.job.kill(), cutOff]);
  const { asked } = await (await (await t.open()).load(session.id)).send('/resume', 'reject_once');
  expect(JSON.stringify(asked)).toContain('may have had its effect already');
});
