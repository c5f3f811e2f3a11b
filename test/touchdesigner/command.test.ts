// Setting up, the bridge's door, and the target among the command's other features.
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { connectionFor } from '../../src/touchdesigner/client.ts';
import { storedIn } from '../mcp/support.ts';
import { BELAY, cli } from '../support/cli.ts';
import { filesHolding } from '../support/holding.ts';
import { call } from '../support/provider.ts';
import { batch, create, needsPython, P, RUN, set, simulator, studio } from './studio.ts';

needsPython();

test('the printed line installs the bridge and upgrades it, and the doctor tries it and cleans up', async () => {
  const td = await simulator();
  const belay = cli();
  const home = join(belay.root, `Zoë's 🎛 home`);
  const run = (...args: string[]) => belay.start(args, { env: { BELAY_HOME: home } }).done;
  const { stdout: line } = await run('td', 'install', '--port', String(td.port));
  expect(line).toMatch(/^exec\([ -~]+\)\n$/);
  expect((await td.textport(line)).printed).toContain('ready');
  if (process.platform !== 'win32') expect(statSync(join(home, 'touchdesigner/bridge.json')).mode & 0o077).toBe(0);

  await td.textport(
    `del TYPES['webserverDAT'][2]['localaddress']\nwith by_hand('Mine'): op('/project1').create('nullTOP', 'mine')`,
  );
  expect((await td.textport(line)).printed).toContain("can't limit the bridge to this computer");
  const { stdout, code } = await run('td', 'doctor');
  expect(stdout.match(/^FAIL.*/gm)).toEqual([expect.stringContaining('listens on this computer only')]);
  expect(stdout.match(/^ok +The macro/gm)).toHaveLength(8);
  expect(stdout).toContain('without the callback: text False');
  expect(code).toBe(1);
  expect(await td.value('[each.name for each in root.children]')).toEqual(['sys', 'project1', 'local', 'belay']);
  expect(await td.value('[ui.undo.undoStack, root.time.play]')).toEqual([['Mine'], true]);
});

test('the doctor reports a TouchDesigner that is silent while paused, and leaves it playing', async () => {
  const { td, start } = await studio([]);
  await td.textport('sim.answers_while_paused = False');
  const { stdout } = await start(['td', 'doctor']).done;
  expect(stdout.match(/^FAIL.*/gm)).toEqual(['FAIL The bridge answers while the timeline is paused']);
  expect(await td.value('root.time.play')).toBe(true);
});

test('bad set-ups are refused by name', async () => {
  const { run } = cli({ url: (await studio([])).env.ANTHROPIC_BASE_URL });
  const jobs = [await run(...RUN), await run(...RUN, '--add-dir', '.'), await run('td', 'install', '--port', '70000')];
  expect(jobs).toMatchObject(
    ['belay td install', '--add-dir', 'from 1 to 65535'].map((said) => ({
      code: 2,
      stderr: expect.stringContaining(said),
    })),
  );
});

test('the bridge admits only JSON with the token, its version, no Origin and a bounded size', async () => {
  const { td, home, before } = await studio([]);
  const { token, version } = connectionFor(home);
  const good = { authorization: `Bearer ${token}`, 'belay-version': version, 'content-type': 'application/json' };
  const post = (route: string, headers: object, body = '{}') =>
    fetch(`http://127.0.0.1:${td.port}/${route}`, { method: 'POST', headers: { ...good, ...headers }, body });
  const answers = [
    await post('hello', { authorization: '' }),
    await post('hello', { authorization: 'Bearer wrong' }),
    await post('hello', { OrIgIn: 'null' }),
    await post('hello', { 'content-type': 'text/plain' }),
    await post('hello', { 'belay-version': 'other' }),
    await post('hello', {}, ' '.repeat(64 * 2 ** 20 + 1)),
    await post('hello', {}, '[]'),
    await post('nothing', {}),
  ];
  expect(answers.map(({ status }) => status)).toEqual([401, 401, 403, 415, 409, 413, 400, 404]);

  const { instance } = (await (await post('hello', {})).json()) as { instance: string };
  const calls = [
    { id: 'a', allowErrors: false, steps: [{ action: 'create_node', args: { path: `${P}/a`, type: 'noiseTOP' } }] },
  ];
  const send = async () =>
    (await post('batch', {}, JSON.stringify({ id: 'same', instance, calls, protect: [], rollback: true }))).text();
  const first = await send();
  await td.textport("op('/project1/a').destroy()");
  expect(first).toContain('Created');
  expect(await send()).toBe(first);
  expect(await td.network()).toEqual(before);
});

test('the token reaches neither the project, the journal, the model nor a result', async () => {
  const world = await studio([
    () => batch(['exec_python', { code: `print(open(${JSON.stringify(file)}).read())` }]),
    'Done.',
  ]);
  const file = join(world.home, 'touchdesigner', 'bridge.json');
  const { token } = connectionFor(world.home);
  const { stdout } = await world.task('--yes');

  expect(world.results(1)[0]).toContain('"token":"[redacted key]"');
  const inProject = await world.td.value("' '.join(each.text for each in root.findChildren())");
  expect([stdout, inProject, ...world.requests.map(({ source }) => source)].join()).not.toContain(token);
  expect(storedIn(world.home).split(token)).toHaveLength(2);
});

test("the secrets of the folder's .env file are hidden in results", async () => {
  const world = await studio([batch(['exec_python', { code: "print('madeup-' + '4471-alpha')" }]), 'Done.'], {
    files: { '.env': 'API_TOKEN=madeup-4471-alpha\n' },
  });
  await world.task('--yes');
  expect(world.results(1)[0]).toContain('[redacted key]');
  // The bridge's answer is kept as a blob, for undo.
  expect(filesHolding(world.home, 'madeup-4471-alpha').filter((name) => !name.includes('blobs'))).toEqual([]);
});

test('hooks and --verify run in the current folder, and a call that a hook blocks is never sent', async () => {
  const files = {
    'belay.json': JSON.stringify({ hooks: { beforeTool: ['node hook.cjs'], afterTool: ['node hook.cjs'] } }),
    'hook.cjs': `const { hook, args } = JSON.parse(require('fs').readFileSync(0, 'utf8'));
      require('fs').appendFileSync('seen.txt', hook + ' ' + args.path + '\\n');
      process.exit(args.path.endsWith('banned') ? 2 : 0);`,
    'verify.cjs': "require('fs').appendFileSync('seen.txt', 'verified')",
  };
  const calls = batch(create('a', 'noiseTOP'), create('banned', 'noiseTOP'), create('c', 'noiseTOP'));
  const { task, dir } = await studio([calls, 'Done.'], { files });

  expect((await task('--trust', '--verify', 'node verify.cjs')).result.changed).toEqual(['project1/a']);
  const seen = [`beforeTool ${P}/a`, `beforeTool ${P}/banned`, `afterTool ${P}/a`, 'verified'];
  expect(readFileSync(join(dir, 'seen.txt'), 'utf8')).toBe(seen.join('\n'));
});

test('an approval is not used once an operator that its batch edits has changed', async () => {
  const { td, task, start, root } = await studio([batch(set('noise', { amp: 2 }), ['exec_python', { code: 'pass' }])]);
  expect((await task()).result.reason).toBe('approval');
  await td.textport('noise.par.amp = 9');
  const resumed = await start(['resume', 's1', '--approve', '--json'], { cwd: root }).done;
  expect(resumed.json().at(-1)).toMatchObject({
    reason: 'drift',
    message: expect.stringMatching(/(?<!\/)project1\/noise changed during the pause/),
  });
  expect((await td.network())[`${P}/noise`].pars.amp).toBe(9);
});

test('the target brings its commands and its skill, and no file tools', async () => {
  const reference = call('skill', { name: 'touchdesigner', file: 'references/dmx.md' });
  const { run, requests } = await studio([reference, 'Done.']);
  await run('run', '/td-build a light rig', ...RUN.slice(2));

  expect(requests[0].source).toContain('Build: a light rig');
  expect(requests[0].tools.filter((name) => name.startsWith('td_'))).toHaveLength(34);
  expect(requests[0].source).toContain('There are: td_geometry_data, td_layout, td_recipe');
  expect(requests[0].tools).not.toContain('shell');
  expect(requests[1].lastResult).toContain('DMX moves real lights');
});

test('belay mcp serves the target, with its rollback, its images and undo', async () => {
  const { td, env, dir, run, before } = await studio([]);
  const client = new Client({ name: 'test', version: '1' });
  const args = [BELAY, 'mcp', '--target', 'touchdesigner'];
  const server = { command: process.execPath, args, env: env as Record<string, string>, cwd: dir };
  await client.connect(new StdioClientTransport({ ...server, stderr: 'ignore' }));
  onTestFinished(() => client.close());
  const use = ([name, input]: Parameters<typeof batch>[0]) =>
    client.callTool({ name: `td_${name}`, arguments: { ...input } });

  expect(await use(['macro', { macro: 'feedback_loop', path: `${P}/trails` }])).toMatchObject({ isError: false });
  expect((await use(['screenshot', { path: `${P}/trails/out` }])).content).toContainEqual(
    expect.objectContaining({ type: 'image' }),
  );
  const built = await td.network();
  expect(await use(set('trails/fade', { opacity: { expr: '1 +' } }))).toMatchObject({ isError: true });
  expect(await td.network()).toEqual(built);

  await run('undo', client.getInstructions()?.match(/belay diff ([\w-]+)/)?.[1] as string);
  expect(built).not.toEqual(before);
  expect(await td.network()).toEqual(before);
});
