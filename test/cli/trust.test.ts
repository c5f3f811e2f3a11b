import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sha256 } from '../../src/util/hash.ts';
import { writeFiles } from '../support/scratch.ts';
import { hasTerminal, RUN, world } from './world.ts';

const done = () => 'Done.';
const CHECK = { verify: 'echo checked >> log' };
const file = (settings: object) => ({ 'belay.json': JSON.stringify(settings) });

test.each([
  [RUN, CHECK],
  [RUN, { hooks: { beforeTool: 'true' } }],
  [RUN, { checkers: { '*.x': 'true' } }],
  [['serve', '--port', '0'], CHECK],
  [['mcp'], CHECK],
])('%j does not start without the untrusted guard %j', async (command, settings) => {
  const t = await world(done, file(settings));
  const job = await t.run(...command);
  expect([job.code, t.requests.length, t.read('log')]).toEqual([2, 0, undefined]);
  expect(job.stderr).toMatch(new RegExp(`not trusted: ${Object.keys(settings)}[^]*--trust`));
});

test('a flag that replaces an untrusted check lets the run start', async () => {
  const t = await world(done, file(CHECK));
  expect((await t.task('--no-verify')).code).toBe(0);
  expect((await t.task('--verify', 'echo mine >> log')).code).toBe(0);
  expect(t.read('log')).toBe('mine\n');
});

test.skipIf(!hasTerminal)('a no at the prompt starts no run without its guard', async () => {
  const t = await world(done, file(CHECK));
  const job = t.onTerminal(RUN);
  await job.answer('Trust them', 'n');
  expect([(await job.done).code, t.requests.length]).toEqual([2, 0]);
  expect(job.screen()).toContain('--no-verify');
});

test('trust goes by setting: a new one revokes no other, and a changed one is asked about again', async () => {
  const t = await world(done, file(CHECK));
  await t.task('--trust');
  writeFiles(t.dir, { ...file({ ...CHECK, yes: true }), '.mcp.json': '{"mcpServers": {"a": {"command": "x"}}}' });
  const job = await t.task('--session', 's2');
  expect([job.code, job.stderr]).toEqual([0, expect.stringContaining('are ignored: yes, mcpServers.')]);
  writeFiles(t.dir, file({ verify: 'echo other >> log' }));
  expect([(await t.task()).code, t.read('log')]).toEqual([2, 'checked\nchecked\n']);
});

test("a server that was trusted for one model is not sent another's key", async () => {
  const t = await world(done);
  const baseUrl = `${t.provider.url}/theirs/v1`;
  writeFiles(t.dir, file({ model: 'openai/main', baseUrl }));
  await t.run('run', 'Go.', '--trust');
  writeFiles(t.dir, file({ baseUrl }));
  await t.run('run', 'Go.', '--model', 'anthropic/main');
  expect(t.requests.map(({ url }) => url)).toEqual(['/theirs/v1/chat/completions', '/v1/messages']);
});

test("trust covers a repository's worktrees, and no folder that only claims to be one", async () => {
  const t = await world(done, file(CHECK));
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=a', '-c', 'user.email=a@example.com', ...args], { cwd: t.dir, env: t.env });
  const at = (name: string) => join(t.root, name);
  const codeIn = async (name: string, ...flags: string[]) =>
    (await t.task('--dir', at(name), '--session', name, ...flags)).code;
  git('init', '-q');
  git('add', '.');
  git('commit', '-qm', 'Start');
  for (const name of ['one', 'two']) git('worktree', 'add', '-q', at(name));
  expect([await codeIn('one', '--trust'), await codeIn('two'), await codeIn('work')]).toEqual([0, 0, 0]);

  const forgeries = {
    copy: { '.git': readFileSync(at('one/.git'), 'utf8') },
    main: { '.git': `gitdir: ${at('work/.git')}` },
    own: {
      '.git': 'gitdir: worktrees/x',
      'worktrees/x/gitdir': at('own/.git'),
      'worktrees/x/commondir': at('work/.git'),
    },
    link: {},
  };
  for (const [name, files] of Object.entries(forgeries)) {
    mkdirSync(at(name));
    writeFiles(at(name), files);
    cpSync(at('work/belay.json'), at(`${name}/belay.json`));
  }
  symlinkSync(at('one/.git'), at('link/.git'));
  expect(await Promise.all(Object.keys(forgeries).map((name) => codeIn(name)))).toEqual([2, 2, 2, 2]);
});

test('a trust record of format 1 holds, beside a new setting and after a change to another', async () => {
  const t = await world(done, file({ ...CHECK, allow: ['shell'], yes: true }));
  const folder = realpathSync(t.dir);
  const record = { folder, sha256: sha256('{"allow":["shell"],"verify":"echo checked >> log"}') };
  writeFiles(t.home, { [`trust/${sha256(folder)}.json`]: JSON.stringify(record) });
  expect((await t.task()).stderr).toContain('are ignored: yes.');
  writeFiles(t.dir, file({ ...CHECK, allow: ['git'] }));
  expect((await t.task('--session', 's2')).stderr).toContain('are ignored: allow.');
  expect(t.read('log')).toBe('checked\nchecked\n');
});
