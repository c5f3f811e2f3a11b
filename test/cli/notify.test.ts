import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, KEY, until } from '../support/cli.ts';
import { detachedRuns } from '../support/detached.ts';
import { call, refusal, type ServerStep, startProvider } from '../support/provider.ts';
import { startServer } from '../support/server.ts';

const RUN = ['run', 'Go', '--model', 'openai/main', '--session', 's1'];
const APPEND = '{ cat; echo; } >> ../told';
const SECRET = 'Zq81kXw0PbN3vTf6LmA9';
const HOSTILE = '$(touch pwned) `touch pwned` <!channel> <b>\\074 & "';

async function setUp(script: ServerStep[], files?: Record<string, string>) {
  const belay = cli({ url: (await startProvider(script)).url, files });
  const path = join(belay.root, 'told');
  const lines = () => (existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : []);
  return { ...belay, told: () => lines().map((line) => JSON.parse(line)) };
}

test('a command hears of the pause and the end once each, and gets the text only on stdin', async () => {
  const { run, told, dir, root } = await setUp([call('shell', { command: 'echo hi' }), HOSTILE]);
  expect((await run(...RUN, '--notify', `env > ../env; ${APPEND}`)).code).toBe(3);
  expect((await run('resume', 's1')).code).toBe(3);
  expect((await run('resume', 's1', '--approve')).code).toBe(0);
  expect((await run('resume', 's1')).code).toBe(0);

  const common = { id: expect.any(String), session: 's1', dir, next: 'belay attach s1' };
  expect(told()).toEqual([
    { ...common, outcome: 'paused', reason: 'approval', message: expect.stringContaining('shell: echo hi'), text: '' },
    { ...common, outcome: 'completed', reason: null, message: null, text: HOSTILE },
  ]);
  expect(told()[0].id).not.toBe(told()[1].id);
  expect(existsSync(join(dir, 'pwned'))).toBe(false);
  expect(readFileSync(join(root, 'env'), 'utf8')).not.toContain(KEY);
});

test.each([
  ['the end', ['Done.'], [], ['completed', 'completed']],
  ['a pause', [call('shell', { command: 'true' }), 'Done.'], ['--approve'], ['paused', 'paused', 'completed']],
])(
  'a kill while %s is announced has the resume announce it again, with the same id',
  async (_, script, flags, heard) => {
    const { start, run, told, root } = await setUp(script);
    const job = start([...RUN, '--notify', `${APPEND}; until test -e ../go; do sleep 0.05; done`]);
    await until('the first notification', () => told().length === 1);
    await job.kill();
    writeFileSync(join(root, 'go'), '');
    expect((await run('resume', 's1', ...flags)).code).toBe(0);
    expect(told().map(({ outcome }) => outcome)).toEqual(heard);
    expect(told()[1]).toEqual(told()[0]);
  },
);

test.each([
  ['completed', ['Done.']],
  ['paused', [call('shell', { command: 'true' }), 'Done.']],
])('resume --all announces a %s run once more if its processes died while announcing it', async (state, script) => {
  const { run, told, root, home } = await setUp(script);
  const detached = detachedRuns(home);
  await run(...RUN, '--detach', '--notify', `${APPEND}; until test -e ../go; do sleep 0.05; done`);
  await until('the first notification', () => told().length === 1);
  await detached.killAll();
  writeFileSync(join(root, 'go'), '');
  expect(await run('resume', '--all')).toMatchObject({ code: 0, stdout: '' });
  expect((await run('resume', '--all')).stderr).not.toContain('notification');
  expect(told()).toEqual([expect.objectContaining({ outcome: state }), told()[0]]);
  expect((await run('inspect', 's1', '--json')).json()[0].state).toBe(state);
});

test('a notification that a crash kept from being queued follows from the journal', async () => {
  const { run, told, home } = await setUp([refusal(400, 'No.')]);
  expect((await run(...RUN, '--notify', APPEND)).code).toBe(1);
  const inbox = readdirSync(home, { recursive: true }).find((path) => path.endsWith('inbox'));
  rmSync(join(home, inbox as string), { recursive: true });
  expect((await run('resume', 's1')).code).toBe(1);
  expect(told()).toEqual([told()[0], told()[0]]);
  expect(told()[0]).toMatchObject({ outcome: 'failed', next: 'belay resume s1 --retry' });
});

test('a notifier that fails is a warning, and only that one is tried again', async () => {
  const { run, told, root } = await setUp(['Done.']);
  const job = await run(...RUN, '--json', '--notify', APPEND, '--notify', 'cat ../mended && cat > ../late');
  expect([job.code, job.json().at(-1).outcome]).toEqual([0, 'completed']);
  expect(job.json().at(-1).warnings.join()).toMatch(/didn't reach the command \(number 2\): it exited with 1/);
  writeFileSync(join(root, 'mended'), '');
  await run('resume', 's1');
  expect(told()).toEqual([JSON.parse(readFileSync(join(root, 'late'), 'utf8'))]);
});

test('the session is free while a notifier hangs, and Ctrl-C then keeps the outcome', async () => {
  const { start, run, told } = await setUp(['Done.']);
  const job = start([...RUN, '--notify', `${APPEND}; sleep 600`]);
  await until('the notification', () => told().length === 1);
  expect((await run('inspect', 's1', '--json')).json()[0].state).toBe('completed');
  expect(await job.kill('SIGINT')).toMatchObject({ code: 0, stdout: 'Done.\n' });
});

test("a webhook is retried, and its URL survives a resume though it is in no output and no session's file", async () => {
  const statuses = [503, 200, 404];
  const hook = await startServer(() => [statuses.shift() ?? 200, `no such hook ${SECRET}`]);
  const url = `${hook.url}/hooks/${SECRET}`;
  const { run, home } = await setUp([call('shell', { command: 'cat url.txt' }), 'Done.'], { 'url.txt': url });
  const jobs = [await run(...RUN, '--store', 'file', '--notify', url), await run('resume', 's1', '--approve')];
  jobs.push(await run('log', 's1', '--json'));

  expect(jobs.map(({ code }) => code)).toEqual([3, 0, 0]);
  expect(hook.requests.map(({ body }) => body.outcome)).toEqual(['paused', 'paused', 'completed']);
  expect(hook.requests[1]).toMatchObject({ path: `/hooks/${SECRET}`, body: hook.requests[0].body });
  expect(jobs[1].stderr).toContain('it answered 404');
  expect(jobs.map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain(SECRET);
  const holders = readdirSync(home, { recursive: true })
    .map((path) => join(home, path as string))
    .filter((path) => statSync(path).isFile() && readFileSync(path).includes(SECRET));
  // Undo keeps its own copy of url.txt.
  const [saved, ...others] = holders.filter((path) => !path.includes('snapshots'));
  expect([saved.startsWith(join(home, 'notify')), statSync(saved).mode & 0o777, others]).toEqual([true, 0o600, []]);
});

test("Slack gets a text that is never empty, and that can't mention anyone", async () => {
  const hook = await startServer(() => [200, 'ok']);
  const { run } = await setUp([HOSTILE]);
  await run(...RUN, '--notify', `${hook.url.replace('//', '//me:p%40ss@')}/services/T01/B01/${SECRET}`);
  const [{ body, headers }] = hook.requests;
  expect(body.text).toMatch(/^Belay: s1 is done\n.* &lt;!channel&gt; .*\nbelay attach s1$/);
  expect(headers.authorization).toBe(`Basic ${btoa('me:p@ss')}`);
});

test.runIf(process.platform === 'linux')('the desktop gets the text as one argument, with no markup', async () => {
  const { start, root, env } = await setUp([HOSTILE], { 'belay.json': '{"notify": "desktop"}' });
  mkdirSync(join(root, 'bin'));
  writeFileSync(join(root, 'bin/notify-send'), `#!/bin/sh\nprintf '%s\\0' "$@" > "$HOME/shown"\n`);
  chmodSync(join(root, 'bin/notify-send'), 0o755);
  await start(RUN, { env: { PATH: `${join(root, 'bin')}:${env.PATH}` } }).done;
  expect(readFileSync(join(root, 'shown'), 'utf8').split('\0').slice(1, -1)).toEqual([
    '--',
    'Belay: s1 is done',
    '$(touch pwned) `touch pwned` &lt;!channel&gt; &lt;b&gt;\\\\074 &amp; "\nbelay attach s1',
  ]);
});

test.runIf(process.platform === 'linux')('a detached run says at once that notify-send is missing', async () => {
  const { start, root, home } = await setUp(['Done.']);
  detachedRuns(home);
  const { code, stderr } = await start([...RUN, '--detach', '--notify', 'desktop'], { env: { PATH: root } }).done;
  expect([code, stderr]).toEqual([0, expect.stringContaining("notify-send isn't installed")]);
});

test("a project's notifier needs trust", async () => {
  const { run, told } = await setUp(['One.', 'Two.'], { 'belay.json': JSON.stringify({ notify: APPEND }) });
  expect((await run(...RUN)).stderr).toMatch(/not trusted, and are ignored: notify/);
  await run(...RUN, '--trust');
  expect(told().map(({ text }) => text)).toEqual(['Two.']);
});

test('an address that is no webhook is refused without being shown', async () => {
  const { code, stderr } = await cli().run(...RUN, '--notify', `htps://example.com/${SECRET}`);
  expect([code, stderr.includes('--notify must be desktop'), stderr.includes(SECRET)]).toEqual([2, true, false]);
});
