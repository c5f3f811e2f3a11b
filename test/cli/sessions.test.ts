import { execFileSync } from 'node:child_process';
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { expect, onTestFinished, test } from 'vitest';
import { createAgent } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { world } from '../server/support.ts';
import { cli, until } from '../support/cli.ts';
import { detachedRuns } from '../support/detached.ts';
import { call, refusal, startProvider } from '../support/provider.ts';

const runIn = (session: string, task: string) => ['run', task, '--model', 'openai/main', '--session', session];
const quota = (seconds: number) => refusal(429, 'Rate limit reached', {}, { 'retry-after': `${seconds}` });

test('those that need you come first, and the server gives the same rows as --json', async () => {
  const write = call('write', { path: 'a.txt', content: 'a\n' });
  const { run, serve, dir } = await world([call('shell', { command: 'echo hi' }), 'Hello.', write, 'Done?', 'Done.']);
  await run(...runIn('old', 'Upgrade zod'));
  for (const task of ['hi', 'Add a file', 'Yes, please']) await run(...runIn('new', task), '--verify', 'true');

  const rows = (await run('sessions', '--json')).json();
  expect(rows).toMatchObject([
    { title: 'Add a file', task: 'Yes, please', dir, verified: true, changedFiles: 1, next: 'belay diff new' },
    { title: 'Upgrade zod', needsYou: true, reason: 'approval', verified: false, next: 'belay attach old' },
  ]);
  expect((await (await serve()).get('/sessions')).json).toEqual(rows);
  expect((await run('sessions')).stdout).toMatch(
    /^SESSION .*\nold +paused \(approval\) .* Upgrade zod\nnew +completed .* yes +1 .* Add a file\n$/,
  );
  await run('undo', 'new');
  expect((await run('sessions', '--json')).json()[0].changedFiles).toBe(0);
});

test('a file that was changed and then put back is not counted', async () => {
  const write = (path: string) => call('write', { path, content: 'a\n' });
  const { run } = await world([write('kept.txt'), write('draft.txt'), call('delete', { path: 'draft.txt' }), 'Done.']);
  await run(...runIn('s1', 'Go'));
  expect((await run('sessions', '--json')).json()).toMatchObject([{ state: 'completed', changedFiles: 1 }]);
});

test('a quota pauses a run, but a detached one waits, and is listed with the time', async () => {
  const { run, provider } = await world([quota(7200), quota(7200), quota(30)]);
  const paused = await run(...runIn('s1', 'Go'));
  expect([paused.code, paused.stderr.includes('--max-wait')]).toEqual([3, true]);

  const before = Date.now();
  await run('resume', 's1', '--detach');
  onTestFinished(async () => void (await run('stop', 's1')));
  await until('the second request', () => provider.requests.length === 2);
  const waitingUntil = async () => (await run('sessions', '--json')).json()[0].waitingUntil;
  await expect.poll(waitingUntil, { timeout: 40_000 }).toBeGreaterThanOrEqual(before + 7_200_000);
  expect((await run('sessions')).stdout).toMatch(/^s1 +waiting until [\d -]*\d\d:\d\d /m);
  expect((await run(...runIn('s2', 'Go'), '--max-wait', '10')).code).toBe(3);
});

test("a large store's index is used, is never stale, and keeps nothing of a pruned session", async () => {
  const { run, home } = cli();
  const index = join(home, 'sqlite', 'summaries.jsonl');
  const ask = (session: string, task: string) =>
    createAgent({ model: scriptedModel(['Done.']), home }).run(task, { session }).result;
  const list = async () => (await run('sessions', '--json')).json();
  for (let n = 0; n < 205; n++) await ask(`s${n}`, `Secret plan ${n}`);
  expect(readFileSync(index, 'utf8')).toContain('Secret plan 204');
  const rows = await list();
  expect(rows).toHaveLength(205);

  // A write that the index never hears of, as from a process that is killed, and half a line.
  const old = readFileSync(index);
  await ask('s7', 'More');
  rmSync(index);
  appendFileSync(index, `${old}\n{"edition":`);
  const database = new DatabaseSync(join(home, 'sqlite', 'belay.db'));
  const replaceAll = (from: string, to: string) =>
    database.exec(`UPDATE entries SET entry = replace(entry, '${from}', '${to}')`);
  replaceAll('Secret plan 100', 'Never read');
  const [latest, ...others] = await list();
  expect(latest).toMatchObject({ session: 's7', runs: 2, task: 'More' });
  expect(others).toEqual(rows.filter(({ session }) => session !== 's7'));
  database.close();

  await run('prune', '--older-than', '0');
  expect([await list(), existsSync(index)]).toEqual([[], false]);
});

test('detached runs in worktrees are listed from queued to merged, and their notifications say what to type', async () => {
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const write = (path: string) => call('write', { path, content: 'new\n' });
  const provider = await startProvider([() => released.then(() => write('a.txt')), 'Done.', write('b.txt'), 'Done.']);
  const { run, dir, home, root } = cli({ url: provider.url, files: { 'README.md': 'Shop\n' } });
  detachedRuns(home);
  const git = (...args: string[]) => execFileSync('git', args, { cwd: dir, env: { PATH: process.env.PATH } });
  git('init', '-q');
  git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '-q', '--allow-empty', '-m', 'Start');
  const rows = async () => (await run('sessions', '--json')).json().sort((a, b) => a.title.localeCompare(b.title));
  const flags = ['--detach', '--worktree', '--max-parallel', '1', '--notify', '{ cat; echo; } >> ../told'];
  await run(...runIn('a', 'Add a'), ...flags, '--verify', 'true');
  await run(...runIn('b', 'Add b'), ...flags);
  await until('the first request', () => provider.requests.length === 1);
  expect(await rows()).toMatchObject([
    { state: 'running', queued: false, worktree: 'open', dir },
    { state: 'running', queued: true, worktree: 'open', dir, next: 'belay attach b' },
  ]);

  release();
  const path = join(root, 'told');
  const told = () => (existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : []);
  await until('both notifications', () => told().length === 2);
  const ready = ['a', 'b'].map((session) => ({ session, dir, next: `belay merge ${session}` }));
  const heard = told().map((line) => JSON.parse(line));
  expect(heard.sort((a, b) => a.session.localeCompare(b.session))).toMatchObject(ready);
  expect(await rows()).toMatchObject(ready);
  expect((await run('sessions')).stdout).toMatch(/\nb +ready .*\na +checked and ready .*\n$/);

  await run('merge', 'a');
  writeFileSync(join(dir, 'b.txt'), 'mine\n');
  await run('merge', 'b');
  const next = "belay run 'Settle the conflicts' --session b --sync";
  expect((await rows())[1]).toMatchObject({ worktree: 'conflict', needsYou: true, next });
  await run('discard', 'b');
  expect(await rows()).toMatchObject([
    { worktree: 'merged', dir, next: 'belay diff a' },
    { worktree: 'discarded', dir, next: 'belay log b' },
  ]);
});
