import { execSync } from 'node:child_process';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { identifyProcess } from '../../src/system/identity.ts';
import { chatWorld } from '../cli/chat/terminal.ts';
import { hasTerminal } from '../cli/world.ts';
import { cli, KEY, until } from '../support/cli.ts';
import { withAgent } from './support.ts';

const HELD = 'echo $$ > ../pid; exec sleep 600';
const isRunning = (pid: string | undefined) => identifyProcess(Number(pid)) !== undefined;
const cost = (amount: number) => ({
  update: { sessionUpdate: 'usage_update', used: 1, size: 9, cost: { amount, currency: 'USD' } },
});

test('an agent is held to the guards, and its work is shown, undone and rewound', async () => {
  const files = { 'a.json': '{}', 'keep.txt': 'mine\n', '.env': 'DB_PASSWORD=hunter2-0123456789\n' };
  const turns = [
    [{ say: 'Looking.' }, { run: 'echo { > a.json; echo x > keep.txt; cat .env; env' }, { say: 'Done.' }, cost(1)],
    [{ print: 'a stray log line' }, { run: 'echo [] > a.json; echo mine > keep.txt' }, { say: 'Mended.' }, cost(1.5)],
    [{ update: { sessionUpdate: 'of_a_later_version' } }, { run: 'touch ok' }, { say: 'Really done.' }, cost(1.75)],
    [{ say: 'Afresh.' }],
  ];
  const t = withAgent({ turns }, { files, env: { OPENAI_API_KEY: KEY } });
  const verify = 'test -e ok || { echo "missing $((40+2))"; exit 1; }';
  const job = await t.begin('--verify', verify, '--protect', 'keep.txt', '--json').done;
  const result = { outcome: 'completed', text: 'Really done.', steps: 3, verified: true, usage: { costUsd: 1.75 } };
  expect(job.json().at(-1), job.stderr).toMatchObject({ ...result, changed: ['a.json', 'ok'] });
  expect(job.json().filter(({ type }) => type === 'tool_end')[2]).toMatchObject({ tool: 'shell', summary: 'touch ok' });
  expect(job.stdout + job.stderr).not.toMatch(/hunter2|OPENAI_API_KEY|Replayed history|Error/);
  const [first, second, third] = t.prompts();
  expect(first).toMatch(/^Do the job\..*protected.*keep\.txt/s);
  expect(second).toMatch(/^<belay-notice>(?=.*a\.json)(?=.*keep\.txt)/s);
  expect(third).toContain('missing 42');
  expect(t.methods().filter((method) => method === 'new')).toHaveLength(1);

  const before = t.received().length;
  expect(await t.run('resume', 's')).toMatchObject({ code: 0, stdout: 'Really done.\n' });
  expect(t.received()).toHaveLength(before);
  expect((await t.run('diff', 's')).stdout).toContain('+[]');
  await t.run('undo', 's', '--to-step', '2', '--yes');
  expect([t.read('ok'), t.read('a.json')]).toEqual([undefined, '[]\n']);

  // The agent can't forget, so after a rewind it gets a new session. The run names no agent, and keeps the session's.
  await t.run('rewind', 's', '--to-step', '2', '--yes');
  expect((await t.run('run', 'Next job.', '--session', 's', '--no-verify')).stdout).toBe('Afresh.\n');
  expect(t.methods().slice(-2)).toEqual(['new', 'prompt']);
  expect(t.prompts()[3]).toMatch(/<belay-summary>.*Do the job.*Mended\..*Next job\./s);
  expect(t.prompts()[3]).not.toContain('Really done');
});

test('in a worktree, a weakened test is sent back, limits pause the run, and the work is merged', async () => {
  const cheats = [{ run: 'echo "exit 0" > test/a.test.sh' }, { say: 'Done.' }, cost(3)];
  const turns = [cheats, [{ run: 'echo 2 > v' }, { say: 'Fixed.' }, cost(4)]];
  const t = withAgent({ turns }, { files: { 'test/a.test.sh': 'grep -q 2 v\n', v: '1\n' } });
  execSync('git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a', { cwd: t.dir });
  const flags = ['--worktree', '--verify', 'sh test/a.test.sh', '--notify', `cat >> '${t.root}/told'`];
  expect((await t.begin(...flags, '--max-cost', '2').done).code).toBe(3);
  expect(t.read('../told')).toContain('"reason":"cost_limit"');
  expect((await t.run('inspect', 's')).stdout).toContain('Resume would prompt the agent.');
  expect([(await t.run('resume', 's')).code, t.read('v')]).toEqual([0, '1\n']);
  expect(t.prompts()[1]).toContain('passes only with the changes to test/a.test.sh');
  expect([(await t.run('merge', 's')).code, t.read('v')]).toEqual([0, '2\n']);

  const hanging = withAgent({ turns: [[{ hang: true }]] });
  expect((await hanging.begin('--deadline', '1', '--json').done).json().at(-1).reason).toBe('deadline');
});

test('after kill -9 its processes are ended, and the same session is told what was cut off', async () => {
  const turns = [[{ run: 'rm a.txt' }, { run: HELD }], [{ say: 'Went on.' }]];
  const t = withAgent({ turns }, { files: { 'a.txt': 'mine\n' } });
  const bin = join(t.root, 'bin');
  mkdirSync(bin);
  symlinkSync(process.execPath, join(bin, 'my-agent'));
  const command = t.command.replace(/^".*?"/, join(bin, 'my-agent'));
  const verify = 'test -e ../checked || { touch ../checked; exec sleep 600; }';
  const job = t.start(['run', 'Do the job.', '--agent', command, '--session', 's', '--verify', verify, '--json']);
  await until('the command', () => t.read('../pid') && job.json().some(({ summary }) => summary === HELD));
  await job.kill();
  await until('the end of the command', () => !isRunning(t.read('../pid')));

  rmSync(join(bin, 'my-agent'));
  const [refused, inspected] = await Promise.all([t.run('resume', 's'), t.run('inspect', 's', '--json')]);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('There is no program at')]);
  expect(inspected.json()[0]).toMatchObject({ next: { action: 'refuse' }, inDoubt: [{ args: { command: HELD } }] });
  symlinkSync(process.execPath, join(bin, 'my-agent'));

  const resumed = t.start(['resume', 's']);
  await until('the check', () => t.read('../checked') !== undefined);
  await resumed.kill();
  expect(t.methods()).toEqual(['initialize', 'new', 'prompt', 'initialize', 'load', 'prompt']);
  expect(t.received().at(-2).params.sessionId).toBe('session-1');
  expect(t.prompts()[1]).toMatch(/^Do the job\..*had finished:\n- shell: rm a\.txt\n.*interrupted.*sleep 600/s);

  // The saved answer goes to its check, and needs no agent.
  rmSync(join(bin, 'my-agent'));
  expect(await t.run('resume', 's')).toMatchObject({ code: 0, stdout: 'Went on.\n' });
  await t.run('undo', 's', '--yes');
  expect(t.read('a.txt')).toBe('mine\n');
});

test('a request for permission is an approval, which holds once, across a pause', async () => {
  const [first, second] = [{ ask: 'echo 1 >> log' }, { ask: 'echo 2 >> log' }];
  const turns = [
    [{ ask: 'touch a' }, first],
    [first, first],
    [first, second],
    [second, { say: 'Done.' }, cost(2)],
  ];
  const t = withAgent({ turns });
  const paused = await t.begin('--allow', 'shell:touch *', '--json').done;
  const request = { kind: 'approval', calls: [{ tool: 'shell', summary: first.ask }] };
  expect(paused.json().at(-1), paused.stderr).toMatchObject({
    outcome: 'paused',
    request,
    changed: ['a'],
    usage: { costUsd: null },
  });
  expect((await t.run('resume', 's', '--approve')).code).toBe(3);
  expect(t.prompts()[1]).toMatch(/approved them.*\n- shell: echo 1/);
  expect(t.read('log')).toBe('1\n');

  expect((await t.run('resume', 's', '--deny')).code).toBe(3);
  const last = (await t.run('resume', 's', '--yes', '--json')).json().at(-1);
  expect(last).toMatchObject({ outcome: 'completed', steps: 1, usage: { costUsd: 2 } });
  expect(last.denied[0].args).toEqual({ command: first.ask });
  expect(t.read('log')).toBe('1\n2\n');
  expect(JSON.stringify(t.received())).not.toContain('allow_always');
});

test('an approval holds for a call in other words, and through a pause for another call', async () => {
  const write = { reword: { kind: 'edit', rawInput: { file_path: 'a.txt', content: 'new text' } } };
  const command = { reword: { kind: 'execute', rawInput: { command: ['ls', '-l'] } } };
  const unknown = { reword: { kind: 'other', rawInput: {} } };
  const t = withAgent({ turns: [[write], [command], [write, command, unknown], [unknown]] });
  await t.begin().done;
  await t.run('resume', 's', '--approve');
  expect(t.prompts()[1]).toContain('"content":"new text"');
  expect((await t.run('resume', 's', '--approve', '--json')).stdout).toMatch(/allow_once.*allow_once/s);
  expect((await t.run('resume', 's', '--approve')).stderr).toMatch(/differs from the one you approved.*--allow other/s);
});

test('a rule for edits holds only in the workspace', async () => {
  const unlocated = { kind: 'edit', rawInput: { filePath: '../b.txt' } };
  const content = [{ type: 'content', content: { type: 'text', text: 'Patch ../c.txt' } }];
  const unnamed = { kind: 'edit', rawInput: {}, content };
  const t = withAgent({
    turns: [[{ edit: '../a.txt' }, { reword: unlocated }, { reword: unnamed }, { edit: 'a.txt' }]],
  });
  const job = await t.begin('--allow', 'edit', '--no-ask', '--json').done;
  const denied = [
    { tool: 'other', args: { paths: ['../a.txt'], diff: expect.stringContaining('+b') } },
    { tool: 'other', args: { paths: ['../b.txt'] } },
    { tool: 'other', args: { details: 'Patch ../c.txt' } },
  ];
  expect(job.json().at(-1)).toMatchObject({ text: 'a.txt: allow_once', denied });
  expect(job.stdout).toContain('../a.txt: reject_once');
});

test('a message ends the turn between calls, and a stop ends it at once', async () => {
  const waits = { run: 'touch ../begun; until test -e ../go; do sleep 0.05; done; touch whole' };
  const t = withAgent({ turns: [[waits, { hang: true }], [{ run: `touch half; ${HELD}` }]] });
  expect((await t.begin('--detach').done).code).toBe(0);
  await until('the first call', () => t.read('../begun') !== undefined);
  await t.run('send', 's', 'Use tabs.');
  writeFileSync(join(t.root, 'go'), '');
  await until('the second turn', () => t.read('../pid'));
  expect([t.read('whole'), t.prompts()[1]]).toEqual(['', expect.stringContaining('Use tabs.')]);

  expect((await t.run('stop', 's')).code).toBe(0);
  expect(isRunning(t.read('../pid'))).toBe(false);
  expect((await t.run('diff', 's')).stdout).toMatch(/half.*whole/s);
});

test('an agent that dies, writes junk or hangs is started again twice, and then the run pauses', async () => {
  const turns = [
    [{ die: 'out of cheese' }],
    [{ print: 'junk\n'.repeat(300) }, { hang: true }],
    [{ stop: 'cancelled' }],
  ];
  const t = withAgent({ turns });
  const job = await t.begin('--json').done;
  expect(job.json().filter(({ type }) => type === 'recovery')).toMatchObject([
    { category: 'agent_exited', action: 'retry', message: expect.stringMatching(/code 7.*out of cheese/) },
    { category: 'agent_protocol', action: 'retry' },
    { category: 'agent_protocol', action: 'pause', message: expect.stringContaining('unasked') },
  ]);
  const hanging = withAgent({ turns: Array(3).fill([{ hang: true }]) });
  const stalled = (await hanging.begin('--stall-timeout', '0.4', '--json').done).json();
  expect(stalled.flatMap(({ category }) => category ?? [])).toEqual(['stall', 'stall', 'stall']);
  expect(stalled.at(-1)).toMatchObject({ outcome: 'paused', reason: 'stall' });

  t.setScript({ turns, errors: { 'session/load': { code: -32000, message: 'Authentication required' } } });
  const { request } = (await t.run('resume', 's', '--json')).json().at(-1);
  expect(request).toMatchObject({ kind: 'credentials', message: expect.stringContaining("isn't logged in") });

  // One that can't load a session is kept running between turns.
  t.setScript({ turns: [...turns, [], [{ say: 'One, ' }, { stop: 'max_tokens' }], [{ say: 'two.' }]], loads: false });
  const last = await t.run('resume', 's', '--json');
  expect(last.json().at(-1)).toMatchObject({ text: 'One, two.', warnings: [expect.stringContaining("can't load")] });
  expect(last.json().find(({ type }) => type === 'recovery').category).toBe('empty_reply');
  expect(t.methods().slice(-4)).toEqual(['initialize', 'new', 'prompt', 'prompt']);
});

test('a program that is no agent is not waited for as a model would be', async () => {
  const result = (await cli().run('run', 'Go.', '--agent', 'cat', '--json')).json().at(-1);
  expect(result).toMatchObject({ reason: 'agent_protocol', message: expect.stringContaining('refused initialize') });
});

test.runIf(hasTerminal)('the chat asks while the agent waits, and keeps its session for the next message', async () => {
  const turns = [[{ say: 'First this.' }, { ask: 'touch a' }, { say: 'Touched.' }], [{ say: 'Again.' }]];
  const [t, agent] = [await chatWorld([]), withAgent({ turns })];
  const chat = t.open(['--agent', agent.command]);
  await chat.shows('›');
  await chat.send('Go.', 'Allow it?');
  await chat.send('y', 'Completed');
  await chat.send('More.', 'Again.');
  expect(chat.screen()).toMatch(/First this\.\n.*touch a.*\n *Touched\./s);
  expect([t.read('a'), agent.methods().filter((method) => method !== 'initialize')]).toEqual([
    '',
    ['new', 'prompt', 'load', 'prompt'],
  ]);
});

test('what cannot work is refused before anything starts', async () => {
  const t = cli({ env: { PATH: '' }, files: { 'belay.json': '{"agent": "touch pwned"}' } });
  const refusals: [string[], string][] = [
    [['--agent', 'claude'], 'npm install -g @agentclientprotocol/claude-agent-acp'],
    [['--agent', 'pi', '--model', 'openai/main'], "--agent can't go with a model"],
    [['--agent', 'pi', '--deny-tool', 'shell'], "--deny-tool can't be enforced"],
    [['--agent', 'pi', '--plan'], "--plan can't be enforced"],
    [[], 'are not trusted, and are ignored: agent'],
  ];
  for (const [flags, words] of refusals) {
    expect(await t.run('run', 'Go.', ...flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(words) });
  }
});
