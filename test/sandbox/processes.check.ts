import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { until } from '../support/cli.ts';
import { call } from '../support/provider.ts';
import { writeFiles } from '../support/scratch.ts';
import { machine } from './inside.ts';

/** Leaves a process that has shed its session and its environment. It holds a lock for as long as it lives. */
const ESCAPEE = "setsid env -i flock held sh -c 'touch began; exec sleep 600' & sleep 600";
const isHeld = (dir: string) => spawnSync('flock', ['--nonblock', join(dir, 'held'), 'true']).status !== 0;

test('output, exit codes and long scripts are as outside', async () => {
  const commands = [
    'echo out; echo err > /dev/stderr; printf "\\303"; sleep 0.05; printf "\\251\\n"; exit 7',
    'kill -9 $$',
    `# ${'x'.repeat(200_000)}\necho long`,
    'read line || echo no input',
  ];
  const flags = ['--context-window', '1000000'];
  const inside = await machine().run(commands, flags);
  expect(inside[0]).toContain('out\nerr\né\n[exit code 7]');
  expect(inside).toEqual(await machine().run(commands, [...flags, '--yes']));
});

test('a time-out ends all that the command started, and nothing else', async () => {
  const t = machine();
  const [, timedOut, after] = await t.run([
    'sleep 600 & echo $! > other',
    call('shell', { command: ESCAPEE, timeout_seconds: 2 }),
    'ls began; flock --nonblock held echo free; kill -0 $(cat other) && echo alive',
  ]);
  expect(timedOut).toContain('timed out');
  expect(after).toMatch(/^began\nfree\nalive/);
});

test.each(['SIGINT', 'SIGKILL'] as const)('%s to Belay ends everything inside', async (signal) => {
  const t = machine();
  const { job } = await t.start([ESCAPEE]);
  await until('the command', () => t.read('began') !== undefined);
  expect(isHeld(t.dir)).toBe(true);
  await job.kill(signal);
  await until('its processes to end', () => !isHeld(t.dir));
  expect(readdirSync(t.dir)).toEqual(['began', 'held']);
  await t.run(['true']);
  expect(readdirSync(join(t.belayHome, 'sandbox', 'tmp'))).toEqual([]);
});

test('a command that kills the helper costs only itself', async () => {
  const [, result] = await machine().run([
    'kill -9 $(grep -l ^belay-sandbox /proc/*/comm | cut -d/ -f3); sleep 600',
    'echo again',
  ]);
  expect(result).toMatch(/restarted[\s\S]*again\n/);
});

test("a named background process runs on, and doesn't keep Belay alive", async () => {
  const t = machine();
  const [, result] = await t.run([
    call('shell', { command: "flock held sh -c 'touch began; exec sleep 600'", background: true, name: 'holder' }),
    'until [ -e began ]; do sleep 0.05; done; flock --nonblock held true || echo held',
  ]);
  expect(result).toContain('held');
  await until('it to end with Belay', () => !isHeld(t.dir));
});

test("a command's changes are tracked, and the file tools read its temporary files", async () => {
  const t = machine({ 'a.txt': 'old\n' });
  const [, read] = await t.run(
    [
      'echo new > a.txt; echo noted > $TMPDIR/n; echo $TMPDIR/n',
      ({ lastResult }) => call('read', { path: lastResult?.split('\n')[0] }),
    ],
    ['--session', 's1'],
  );
  expect(read).toContain('noted');
  expect((await t.belay('diff', 's1')).stdout).toContain('-old\n+new');
});

test('a checker reads its copy inside', async () => {
  const t = machine();
  const checkers = { '*.note': `touch ${t.home}/ran; ! grep -H -n bad {}` };
  writeFiles(t.belayHome, { 'config.json': JSON.stringify({ checkers }) });
  await t.run([call('write', { path: 'a.note', content: 'good' }), call('write', { path: 'a.note', content: 'bad' })]);
  expect([t.read('a.note'), readdirSync(t.home)]).toEqual(['good', ['.gitconfig']]);
});
