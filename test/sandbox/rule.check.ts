// The rule, in a real sandbox: what nobody approved runs inside, and what the user approved runs outside.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createAgent, workspace } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { RUN, shell, world, write } from '../cli/world.ts';
import { until } from '../support/cli.ts';
import { call } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';
import { startServer } from '../support/server.ts';

/** Appends where it runs to `log`, going by a file in the home folder that is hidden inside. */
const WHERE = 'if test -e ~/marker; then echo outside; else echo inside; fi >> log\n';

async function sandboxed(script: Parameters<typeof world>[0], files = {}) {
  const t = await world(script, { 'where.sh': WHERE, ...files });
  delete t.env.BELAY_SANDBOX;
  writeFileSync(join(t.root, 'marker'), '');
  return { ...t, log: () => t.read('log')?.trim().split('\n') };
}

const where = shell('sh where.sh');

test.each([
  [[], 'inside'],
  [['--yes'], 'outside'],
  [['--allow', 'shell:sh where.sh*'], 'outside'],
  [['--allow', 'shell:ls'], 'inside'],
  [['--yes', '--sandbox', 'always'], 'inside'],
])('with %j, a command, a checker and the check run %s, and a hook outside', async (flags, place) => {
  const settings = { checkers: { '*.txt': 'sh where.sh {} && grep -q good {}' }, hooks: { stop: 'sh where.sh' } };
  const rules = flags.includes('shell:sh where.sh*') ? ['--allow', 'shell:grep *'] : [];
  const t = await sandboxed([where, write('a.txt', 'good\n'), 'Done.'], { 'belay.json': JSON.stringify(settings) });
  const job = await t.task('--trust', '--verify', 'sh where.sh', ...flags, ...rules);
  expect([job.code, t.read('a.txt')]).toEqual([0, 'good\n']);
  const log = t.log() ?? [];
  expect(log.length).toBeGreaterThanOrEqual(4);
  expect(log).toEqual([...log.slice(1).fill(place), 'outside']);
  for (const line of ['shell', 'Checking']) expect(job.stderr.includes(`${line} (sandbox)`)).toBe(place === 'inside');
});

test("a subagent's command runs inside", async () => {
  const t = await sandboxed(({ system, lastResult }) => {
    if (lastResult) return 'Done.';
    return system.includes('scout') ? where : call('agent', { name: 'scout', prompt: 'Look.' });
  });
  expect([(await t.task()).code, t.log()]).toEqual([0, ['inside']]);
});

test('so does a command that another agent sends through belay mcp', async () => {
  const t = await sandboxed([]);
  const job = t.start(['mcp'], { stdin: null });
  const hello = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
  const messages = [
    { id: 1, method: 'initialize', params: hello },
    { method: 'notifications/initialized' },
    { id: 2, method: 'tools/call', params: { name: 'shell', arguments: { command: 'sh where.sh' } } },
  ];
  for (const message of messages) job.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  await until('the result', () => job.json().some(({ id }) => id === 2));
  expect(t.log()).toEqual(['inside']);
});

test('a refused write is explained, and leaving takes an approval that covers that call alone', async () => {
  const leave = call('shell', { command: 'sh where.sh', outside: true });
  const t = await sandboxed([shell('echo b > kept.txt'), leave, where, 'Done.'], { 'kept.txt': 'a\n' });
  const job = await t.task('--protect', 'kept.txt');
  expect([job.code, t.log()]).toEqual([3, undefined]);
  expect(job.stderr).toContain('It would run outside the sandbox');
  expect(JSON.stringify(t.requests[0].body)).toContain('Commands run in a sandbox');
  expect(t.requests[1].lastResult).toMatch(/This ran in the sandbox, where protected files.*"outside": true/);
  expect([(await t.run('resume', 's1', '--approve')).code, t.log()]).toEqual([0, ['outside', 'inside']]);
});

test('under always nothing leaves, --yes opens no host, and the next run keeps the mode', async () => {
  const asks = [{ outside: true }, { hosts: ['example.test'] }].map((more) =>
    call('shell', { command: 'sh where.sh', ...more }),
  );
  const t = await sandboxed([...asks, 'Done.', where, 'Done.']);
  await t.task('--sandbox', 'always', '--yes');
  expect(t.log()).toBeUndefined();
  expect([(await t.task('--yes')).code, t.log()]).toEqual([0, ['inside']]);
});

test.each([
  ['--approve', 1],
  ['--always', 2],
])('a refused host is named, and %s lets %i calls reach it from inside', async (answer, reached) => {
  // It stands in for the user's own proxy, so the name is never resolved.
  const upstream = await startServer(() => [200, 'pong']);
  const command = 'sh where.sh; curl -s http://registry.test/';
  const t = await sandboxed([
    shell(command),
    call('shell', { command, hosts: ['registry.test'] }),
    shell(`${command}again`),
    'Done.',
  ]);
  t.env.HTTP_PROXY = upstream.url;
  const job = await t.task();
  expect(job.stderr).toContain('--allow-host registry.test');
  expect(t.requests[1].lastResult).toContain('The sandbox refused to connect to registry.test.');
  expect([job.code, upstream.requests.length]).toEqual([3, 0]);
  expect((await t.run('resume', 's1', answer)).code).toBe(0);
  expect([upstream.requests.length, t.log()]).toEqual([reached, ['inside', 'inside', 'inside']]);
});

test('a commit that a crash cut off inside is repeated inside, even with --yes', async () => {
  const t = await sandboxed([call('git', { action: 'commit', message: 'Add', paths: ['where.sh'] }), 'Done.']);
  const git = (...args: string[]) => execFileSync('git', args, { cwd: t.dir, env: t.env, encoding: 'utf8' });
  git('init', '-q');
  git('config', 'user.name', 'Test');
  git('config', 'user.email', 'test@example.test');
  const hook = '#!/bin/sh\nsh where.sh\ntest -e began || { touch began; sleep 60; }\n';
  writeFileSync(join(t.dir, '.git/hooks/pre-commit'), hook, { mode: 0o755 });
  const job = t.start(RUN);
  await until('the hook', () => existsSync(join(t.dir, 'began')));
  await job.kill();
  // git leaves its locks when it is killed.
  execFileSync('find', ['.git', '-name', '*.lock', '-delete'], { cwd: t.dir });
  expect((await t.run('resume', 's1', '--yes')).code).toBe(0);
  expect([t.log(), git('log', '--format=%s')]).toEqual([['inside', 'inside'], 'Add\n']);
});

test("a background server answers the process's next run, as in a chat", async () => {
  const dir = scratch();
  writeFileSync(
    join(dir, 's.cjs'),
    "require('http').createServer((_, r) => r.end('pong')).listen(43118, '127.0.0.1');",
  );
  const fetchIt = 'curl -s --retry 20 --retry-connrefused --retry-delay 1 127.0.0.1:43118 > got';
  const model = scriptedModel([
    { calls: [{ tool: 'shell', args: { command: 'node s.cjs', background: true, name: 'web' } }] },
    'Started.',
    { calls: [{ tool: 'shell', args: { command: fetchIt } }] },
    { calls: [{ tool: 'process', args: { name: 'web', stop: true } }] },
    'Stopped.',
  ]);
  const agent = createAgent({ model, target: workspace({ dir, sandbox: 'auto' }) });
  await agent.run('Start it.', { session: 'chat' }).result;
  expect((await agent.run('Try it.', { session: 'chat' }).result).outcome).toBe('completed');
  expect(readFileSync(join(dir, 'got'), 'utf8')).toBe('pong');
});
