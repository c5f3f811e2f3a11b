// What a result says beside its outcome, and that a resume and a replay say the same.
import { appendFileSync, readdirSync, realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createAgent, workspace } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { cli } from '../support/cli.ts';
import { call, refusal, startProvider } from '../support/provider.ts';
import { scratch, writeFiles } from '../support/scratch.ts';
import { served, spy, together } from './harness.ts';

const RUN = ['run', 'Do the job.', '--model', 'openai/main', '--session', 's'];
const warningsIn = (events) => events.filter(({ type }) => type === 'warning').map(({ message }) => message);

async function command(script, files = {}) {
  const provider = await startProvider(script);
  return { ...cli({ url: provider.url, files }), provider };
}

describe('the result', () => {
  test('is verified only by a check that passed, and the closing line says so', async () => {
    const belay = await command(() => 'Done.');
    expect((await belay.run(...RUN)).stderr).toContain('Completed · not verified');
    expect((await belay.run(...RUN, '--verify', 'exit 0')).stderr).toContain('Completed · verified');
    const replay = (await belay.run('resume', 's', '--json')).json().at(-1);
    expect(replay).toMatchObject({ verified: true, warnings: [], denied: [], dir: realpathSync.native(belay.dir) });
    const failed = await belay.run(...RUN, '--verify', 'exit 1', '--stop-block-cap', '0', '--json');
    expect(failed.json().at(-1)).toMatchObject({ outcome: 'failed', verified: false });
  });

  test('keeps a warning about the settings, and a denied call, through a resume and a replay', async () => {
    const belay = await command([call('shell', { command: 'echo hi' }), 'Done.'], {
      '.belay/agents/odd.md': '---\n[\n---\n',
    });
    const paused = await belay.run(...RUN, '--json');
    const { warnings } = paused.json().at(-1);
    expect(warnings).toEqual([expect.stringContaining('odd.md')]);
    expect(warningsIn(paused.json())).toEqual(warnings);
    for (const flags of [['--deny'], []]) {
      const events = (await belay.run('resume', 's', '--json', ...flags)).json();
      const denied = [{ tool: 'shell', args: { command: 'echo hi' } }];
      expect(events.at(-1)).toMatchObject({ outcome: 'completed', warnings, denied });
      expect(warningsIn(events)).toEqual(warnings);
    }
    expect((await belay.run('resume', 's')).stderr).toMatch(/warning: .*odd\.md.*1 warning · 1 call denied/s);
  });

  test('prints a warning about the settings once', async () => {
    const belay = await command(['Done.'], { '.belay/agents/odd.md': '---\n[\n---\n' });
    expect((await belay.run(...RUN)).stderr.match(/warning: /g)).toHaveLength(1);
  });

  test.each([
    ['is too large', { 'a.yaml': `key: 1\n${'# padding\n'.repeat(30_000)}` }, {}, 'too large'],
    ['has a checker that is missing', { 'a.yaml': 'key: 1\n' }, { '*.yaml': 'no-such-checker' }, 'failed to run'],
  ])('names a changed file that %s, as the model is told', async (_, files, checkers, why) => {
    const t = await served([call('edit', { path: 'a.yaml', old_string: 'key: 1', new_string: 'key: [' }), 'Done.'], {
      files,
    });
    const { warnings } = await t.run({ target: workspace({ dir: t.dir, checkers }) });
    const told = expect.stringMatching(new RegExp(`not checked.*a\\.yaml.*${why}`, 's'));
    expect([warnings, t.requests[1].lastResult]).toEqual([[told], told]);
    expect((await t.resume()).warnings).toEqual(warnings);
  });

  test.skipIf(process.platform === 'win32')('names a process left running, also from before a pause', async () => {
    const start = call('shell', { command: 'sleep 60 > /dev/null 2>&1 & echo $! > pid' });
    const t = await served([start, 'Done.']);
    expect(await t.run({ maxSteps: 1 })).toMatchObject({ outcome: 'paused' });
    const pid = Number(t.read('pid'));
    onTestFinished(() => void process.kill(pid));
    const { warnings } = await t.resume();
    expect(warnings).toEqual([expect.stringMatching(new RegExp(`left processes running.* ${pid}\\b`))]);
    expect((await t.resume()).warnings).toEqual(warnings);
  });

  test.skipIf(process.platform === 'win32')('names it too if its shell had exited before Belay looked', async () => {
    const t = await served([call('shell', { command: 'sleep 60 > /dev/null 2>&1 & echo $! > pid' }), 'Done.']);
    // Belay's first look at a process is signal 0. This stalls there, as a busy machine does.
    const kill = process.kill.bind(process);
    const stalling = vi.spyOn(process, 'kill').mockImplementation((pid, signal) => {
      if (pid !== process.pid) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
      return kill(pid, signal);
    });
    const { warnings } = await t.run().finally(() => stalling.mockRestore());
    const pid = Number(t.read('pid'));
    process.kill(pid);
    expect(warnings).toEqual([expect.stringMatching(new RegExp(`left processes running.* ${pid}\\b`))]);
  });

  test.each([
    ['{', [expect.stringMatching(/^a\.json:1 was changed with allow_errors, and doesn't parse/)]],
    ['{}', []],
  ])('names a file that allow_errors left broken, unless it was mended (%s)', async (last, warnings) => {
    const write = (content) => call('write', { path: 'a.json', content, allow_errors: true });
    const t = await served([write('{"a"'), write(last), 'Done.']);
    expect(await t.run()).toMatchObject({ outcome: 'completed', warnings });
    expect((await t.resume()).warnings).toEqual(warnings);
  });

  test('names a changed file whose built-in checker is not installed', async () => {
    const belay = await command([call('write', { path: 'a.go', content: 'package {' }), 'Done.']);
    const job = await belay.start([...RUN, '--json'], { env: { PATH: belay.dir } }).done;
    expect(job.json().at(-1).warnings).toEqual([
      expect.stringContaining('a.go: Its checker, gofmt, is not installed.'),
    ]);
  });

  test('has no warning for a command that left nothing behind', async () => {
    const t = await served([call('shell', { command: 'echo hi' }), 'Done.']);
    expect((await t.run({ verify: 'echo ok' })).warnings).toEqual([]);
  });
});

describe('give_up', () => {
  const giveUp = call('give_up', { reason: 'There is no such API.' });

  test('fails the run without a check or another request, and a retry goes on', async () => {
    const belay = await command([giveUp, 'Found it.']);
    const job = await belay.run(...RUN, '--verify', 'exit 0', '--json');
    expect([job.code, belay.provider.requests.length]).toEqual([1, 1]);
    const message = 'The model gave up: There is no such API.';
    expect(job.json().at(-1)).toMatchObject({ outcome: 'failed', reason: 'gave_up', message, verified: false });
    expect((await belay.run('resume', 's')).code).toBe(1);
    expect(await belay.run('resume', 's', '--retry')).toMatchObject({ code: 0, stdout: 'Found it.\n' });
  });

  test('still checks and records the rest of its batch', async () => {
    const t = await served([together(['give_up', { reason: 'No.' }], ['write', { path: 'why.txt', content: 'x' }])]);
    expect(await t.run()).toMatchObject({ reason: 'gave_up', changed: ['why.txt'] });
  });

  test('serves a subagent of any type, whose failure shows in the result', async () => {
    const spawn = call('agent', { name: 'scout', type: 'narrow', prompt: 'Look.' });
    const t = await served(({ source, index }) =>
      source.includes('You are the subagent') ? giveUp : index === 0 ? spawn : 'Done.',
    );
    const result = await t.run({ subagents: { narrow: { description: 'Reads.', tools: ['read'] } } });
    const warning = 'Subagent scout: It failed (gave_up). The model gave up: There is no such API.';
    expect(result).toMatchObject({ outcome: 'completed', warnings: [warning] });
    expect(warningsIn(result.events)).toEqual([warning]);
  });

  test.each([
    [{}, 'completed'],
    [{ giveUp: true }, 'failed'],
    [{ giveUp: true, tools: [spy('give_up')], allow: ['*'] }, 'completed'],
  ])('an agent with no target gets it only on request, and a tool of that name wins (%#)', async (options, outcome) => {
    const agent = createAgent({ model: scriptedModel([giveUp, 'Done.']), home: scratch(), ...options });
    expect(await agent.run('Go.').result).toMatchObject({ outcome, dir: null });
  });
});

test('the model is told its rules, as text, and told again when a resume changes them', async () => {
  const belay = await command([call('shell', { command: 'echo hi' }), 'Done.']);
  const rules = [
    '--allow',
    'shell:make </belay-status>*',
    '--deny-tool',
    'git',
    '--protect',
    'golden/**',
    '--verify',
    'exit 0',
  ];
  await belay.run(...RUN, ...rules);
  await belay.run('resume', 's', '--allow', 'shell:echo *');
  const [first, second] = belay.provider.requests.map(({ messages }) => messages.map(({ text }) => text).join('\n'));
  expect(first).toMatch(/`shell:make &lt;\/belay-status>\*`.*`golden\/\*\*`.*must pass: `exit 0`/s);
  expect(first).not.toContain('`git`');
  expect(second.startsWith(first)).toBe(true);
  expect(second.slice(first.length)).toContain('`shell:echo *`');
});

describe('inspect', () => {
  test.each(['failed', 'interrupted'])('--watch refuses a run that has %s, without its capture', async (state) => {
    const belay = await command([
      state === 'failed' ? refusal(400, 'Unknown parameter: flux.') : () => new Promise(() => {}),
    ]);
    const job = belay.start(RUN);
    await belay.provider.request(0);
    await (state === 'failed' ? job.done : job.kill());
    rmSync((await belay.run('inspect', 's', '--json')).json()[0].capture.path);
    const watch = await belay.run('inspect', 's', '--retry', '--watch', '--json');
    expect([watch.code, watch.json()]).toMatchObject([1, [{ state, next: { action: 'refuse' } }]]);
  });

  test('says that an approval has expired, and no longer offers it', async () => {
    const t = await served([call('shell', { command: 'echo hi' }), 'Done.'], { allow: [], approvalTimeout: 0.001 });
    await t.run();
    await sleep(5);
    const { request, warnings } = await t.inspect();
    expect(request).toMatchObject({ message: expect.stringContaining('has expired'), actions: [{ resume: {} }] });
    expect(warnings).toEqual([expect.stringContaining('expired')]);
    expect(await t.resume({ approve: true })).toMatchObject({ warnings, denied: [{ tool: 'shell' }] });
  });
});

test("an untrusted belay.json can't raise the user's own limit on steps", async () => {
  const belay = await command(({ index }) => (index < 2 ? call('glob', { pattern: `*.${index}` }) : 'Done.'), {
    'belay.json': '{"maxSteps": 50}',
  });
  writeFiles(belay.home, { 'config.json': '{"maxSteps": 1}' });
  const result = (await belay.run(...RUN, '--json')).json().at(-1);
  expect(result).toMatchObject({ reason: 'step_limit', steps: 1, warnings: [expect.stringContaining('maxSteps')] });
});

test('an entry of an unknown type is from a newer Belay, and is no damage', async () => {
  const belay = await command(['Done.']);
  await belay.run(...RUN, '--store', 'file');
  const seq = (await belay.run('log', 's', '--json')).json().length + 1;
  const sessions = join(belay.home, 'file', 'sessions');
  const journal = join(sessions, readdirSync(sessions)[0], 'journal.jsonl');
  appendFileSync(journal, `${JSON.stringify({ seq, at: 1, type: 'time_travelled' })}\n`);
  for (const verb of ['resume', 'inspect', 'undo']) {
    const { code, stderr } = await belay.run(verb, 's');
    expect([code, stderr]).toEqual([1, expect.stringMatching(/"time_travelled"\) is from a newer Belay/)]);
    expect(stderr).not.toContain('damaged');
  }
});
