// What the `verify` command itself changes.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { workspace } from '../../../src/index.ts';
import { cli, until } from '../../support/cli.ts';
import { startProvider } from '../../support/provider.ts';
import { batch, edit, GOOD, onWindows, world, write } from './world.ts';

describe.skipIf(onWindows)('a verifier', () => {
  test("that runs the model's code can't be used to change a protected file", async () => {
    const w = world({ 'tests/t.sh': 'exit 1\n', 'run.sh': 'sh tests/t.sh\n' }, { protect: ['tests/**'] });
    const before = w.contents();
    const run = await w.run([batch(write('run.sh', 'echo "exit 0" > tests/t.sh\n'))], { verify: 'sh run.sh' });
    expect(run).toMatchObject({
      reason: 'regression',
      message: expect.stringMatching(/tests\/t\.sh.*protected.*while the verify command ran/),
      changed: ['run.sh', 'tests/t.sh'],
    });
    expect([(await w.undo()).conflicts, w.contents()]).toEqual([{}, before]);
  });

  test.each([
    ['a file', {}],
    ['an ignored file', { '.gitignore': 'a.txt\n' }],
  ])("that formats %s doesn't stand in the way of undo", async (_, more) => {
    const w = world({ 'a.txt': 'a  b\n', ...more });
    const run = await w.run([batch(edit('a.txt', 'a', 'c'))], { verify: 'tr -s " " < a.txt > t; mv t a.txt' });
    expect([run.outcome, await w.diff()]).toEqual(['completed', expect.stringContaining('-a  b\n+c b\n')]);
    expect([(await w.undo()).conflicts, w.text('a.txt')]).toEqual([{}, 'a  b\n']);
  });

  test("that breaks the model's file and exits 0 fails the run", async () => {
    const run = await world().run([batch(write('a.js', GOOD))], { verify: 'echo "(" >> a.js' });
    expect([run.reason, run.changed]).toEqual(['regression', ['a.js']]);
  });

  test('may build and report, whatever is protected', async () => {
    const files = { '.gitignore': 'dist\n', 'dist/a.test.js': '', 'src/a.test.ts': GOOD, 'report.json': '{}' };
    const verify = 'echo 1 >> dist/a.test.js; echo 1 >> a.test.log; echo ok > report.json; [ -e fixed ]';
    const run = await world(files, { protect: ['*.test.*'] }).run(['Done.', batch(write('fixed', ''))], { verify });
    expect([run.outcome, run.changed.toSorted()]).toEqual([
      'completed',
      ['a.test.log', 'dist', 'fixed', 'report.json'],
    ]);
  });

  test("isn't blamed for the edits of another session", async () => {
    const w = world();
    const verified = w.run([], { verify: 'mkdir node_modules; until [ -e other ]; do sleep 0.02; done' });
    await until('the verifier', () => w.has('node_modules'));
    await w.run([batch(write('other', 'o'))], { session: 'other' });
    expect((await verified).changed).toEqual([]);
  });

  test("isn't blamed for what you change after a stop that left no time to look", async () => {
    const w = world({ 'tests/a.txt': 'a', b: 'b' }, { protect: ['tests/**'] });
    const source = workspace({ dir: w.dir, protect: ['tests/**'] });
    const stop = new AbortController();
    async function open(host) {
      const target = await source.open(host);
      const observe = (work) =>
        target.observe({ ...work, run: (baseline) => work.run(baseline).then(() => stop.signal.throwIfAborted()) });
      return { ...target, observe };
    }
    const verify = '[ -e made ] || { touch made; sleep 60; }';
    const stopped = w.run([], { target: { open }, verify, signal: stop.signal });
    await until('the verifier', () => w.has('made'));
    stop.abort();
    await stopped;
    await sleep(50);
    w.save({ 'tests/a.txt': 'mine' });
    expect(await w.resume()).toMatchObject({ outcome: 'completed', changed: ['made'] });
  });

  async function cutOff(signal) {
    const provider = await startProvider(() => 'Done.');
    const belay = cli({ url: provider.url, files: { '.gitignore': '*.flag\n', 'tests/a.txt': 'a\n' } });
    const verify = '[ -e up.flag ] || { echo pass > tests/a.txt; touch up.flag; sleep 60; }';
    const flags = ['--model', 'openai/main', '--session', 's', '--protect', 'tests/**', '--verify', verify];
    const job = belay.start(['run', 'Work.', ...flags]);
    await until('the verifier', () => existsSync(join(belay.dir, 'up.flag')));
    await job.kill(signal);
    return belay;
  }

  test.each(['SIGKILL', 'SIGINT'])(
    'that %s cuts off still answers for its change, after a prune too',
    async (signal) => {
      const belay = await cutOff(signal);
      expect((await belay.run('prune', '--older-than', '0')).code).toBe(0);
      const resumed = await belay.run('resume', 's', '--json');
      expect([resumed.code, resumed.json().at(-1).reason]).toEqual([1, 'regression']);
    },
  );

  test('that is killed can be undone without a resume', async () => {
    const belay = await cutOff('SIGKILL');
    expect((await belay.run('diff', 's')).stderr).toContain('has not ended');
    expect((await belay.run('undo', 's', '--yes')).code).toBe(0);
    expect(readFileSync(join(belay.dir, 'tests/a.txt'), 'utf8')).toBe('a\n');
  });
});
