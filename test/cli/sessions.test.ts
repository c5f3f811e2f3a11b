import { appendFileSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { expect, onTestFinished, test } from 'vitest';
import { createAgent } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { world } from '../server/support.ts';
import { cli, until } from '../support/cli.ts';
import { call, refusal } from '../support/provider.ts';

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
