// `belay worker` and `--temporal`, as they are built.
import { randomUUID } from 'node:crypto';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, inject, test } from 'vitest';
import { Conversation } from '../../web/conversation.ts';
import { BELAY, cli, startProgram, until } from '../support/cli.ts';
import { call, startProvider } from '../support/provider.ts';
import { newDatabase } from './servers.ts';

test('belay run --temporal leaves the work to belay worker', async () => {
  const store = await newDatabase(inject('postgres'));
  const fleet = ['--temporal', inject('temporal'), '--task-queue', randomUUID(), '--store', store];
  const provider = await startProvider([call('shell', { command: 'echo $PLACE > place.txt' }), 'Done.']);
  const { run, start, dir, root } = cli({ url: provider.url });
  const worker = start(['worker', ...fleet], { cwd: root, env: { PLACE: 'worker', BELAY_HOME: join(root, 'other') } });

  const paused = await run('run', 'Say where', '--model', 'openai/m', '--session', 's', ...fleet);
  expect(paused.code, paused.stderr + worker.stderr).toBe(3);
  expect(paused.stderr).toMatch(/belay resume s --approve --store .* --temporal 127.* --task-queue/);
  expect((await run('inspect', 's', '--json', ...fleet)).json()).toMatchObject([{ state: 'paused' }]);
  const resumed = await run('resume', 's', '--approve', '--json', ...fleet);
  expect(resumed.json().at(-1)).toMatchObject({ outcome: 'completed', text: 'Done.', changed: ['place.txt'] });
  expect(readFileSync(join(dir, 'place.txt'), 'utf8')).toBe('worker\n');

  // Each worker's turn is a resume in the journal, which the page must not show as a crash.
  const shown = new Conversation();
  for (const entry of (await run('log', 's', '--json', '--store', store)).json()) shown.add(entry);
  expect(shown.interventions.map(({ title }) => title)).toEqual(['Held 1 call for approval']);

  expect((await worker.kill('SIGTERM')).code).toBe(0);
  expect(readdirSync(dir)).toEqual(['place.txt']);
  expect(worker.stderr + paused.stderr).not.toContain('7f3a91c2');
});

test('a run on a queue that no worker serves says so, keeps its settings, and can be moved once stopped', async () => {
  const store = await newDatabase(inject('postgres'));
  const on = (queue: string) => ['--temporal', inject('temporal'), '--task-queue', queue, '--store', store];
  const [right, mistyped] = [on(randomUUID()), on(randomUUID())];
  const provider = await startProvider(['Done.']);
  const { run, start } = cli({ url: provider.url });
  start(['worker', ...right]);

  const task = ['run', 'Work', '--model', 'openai/m', '--session', 's'];
  const leaky = await run(...task, '--verify', `check ${store}`, ...right);
  expect([leaky.code, leaky.stderr]).toEqual([2, expect.stringContaining("holds the database's password")]);

  const waiting = start([...task, ...mistyped]);
  await until('the warning', () => waiting.stderr.includes('No worker has taken the run'));
  const changed = await run('resume', 's', '--verify', 'false', ...mistyped);
  expect([changed.code, changed.stderr]).toEqual([1, expect.stringContaining("its settings can't change")]);
  await waiting.kill();

  const following = start(['resume', 's', ...mistyped]);
  await until('the warning', () => following.stderr.includes('No worker has taken') || following.code !== undefined);
  expect((await following.kill('SIGINT')).stderr).toContain('No worker has confirmed the stop');
  expect(await run('resume', 's', ...right)).toMatchObject({ code: 0, stdout: 'Done.\n' });
});

test('without the optional packages a local run works, and the fleet says what to install', async () => {
  const provider = await startProvider(['Done.']);
  const { dir, root, env } = cli({ url: provider.url });
  const modules = join(root, 'node_modules');
  cpSync(dirname(dirname(BELAY)), join(root, 'belay'), { recursive: true });
  mkdirSync(modules);
  for (const name of readdirSync('node_modules').filter((each) => each !== 'pg' && each !== '@temporalio')) {
    symlinkSync(resolve('node_modules', name), join(modules, name));
  }
  const run = (...args: string[]) =>
    startProgram(process.execPath, [join(root, 'belay/dist/belay.js'), ...args], { cwd: dir, env }).done;

  expect(await run('run', 'Hello', '--model', 'openai/m')).toMatchObject({ code: 0, stdout: 'Done.\n' });
  const store = inject('postgres');
  expect((await run('log', 's', '--store', store)).stderr).toMatch(/npm install pg\n/);
  const worker = await run('worker', '--temporal', inject('temporal'), '--store', store);
  expect([worker.code, worker.stderr]).toEqual([
    2,
    expect.stringContaining('npm install pg @temporalio/client @temporalio/worker'),
  ]);
});
