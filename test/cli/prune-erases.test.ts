import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BELAY } from '../support/cli.ts';
import { filesHolding } from '../support/holding.ts';
import { shell, world, write } from './world.ts';

test.skipIf(process.platform === 'win32').each(['sqlite', 'file'])(
  'no file holds what prune has deleted from the %s store',
  async (store) => {
    const steps = [write('a.txt', 'zebra-file'), shell('yes zebra-output | head -9000'), 'zebra-answer'];
    const w = await world([shell('touch waits'), ...steps, 'Done.']);
    const run = (task, ...flags) => w.run('run', task, '--model', 'openai/main', '--store', store, ...flags);
    expect((await run('kept-task', '--session', 'paused')).code).toBe(3);
    expect((await run('zebra-task', '--yes')).code).toBe(0);
    expect(filesHolding(w.home, 'zebra').length).toBeGreaterThan(3);

    expect((await w.run('prune', '--older-than', '0')).code).toBe(0);
    expect(filesHolding(w.home, 'zebra')).toEqual([]);
    expect((await w.run('resume', 'paused', '--approve')).code).toBe(0);
  },
);

test.skipIf(process.platform === 'win32')(
  'a prune without room says what is left, and the next erases it',
  async () => {
    const w = await world([shell('touch waits'), 'zebra-answer', 'Done.']);
    const run = (task, ...flags) => w.run('run', task, '--model', 'openai/main', '--store', 'sqlite', ...flags);
    expect((await run('kept-task '.repeat(9000), '--session', 'paused')).code).toBe(3);
    expect((await run('zebra-task')).code).toBe(0);

    // No file may grow beyond the database's size, and the log of a whole copy is larger.
    const blocks = statSync(`${w.home}/sqlite/belay.db`).size / 1024;
    const args = ['-c', `ulimit -f ${blocks}; trap "" XFSZ; exec "$@"`, 'bash', process.execPath, BELAY];
    const env = { PATH: process.env.PATH, HOME: w.root, BELAY_HOME: w.home };
    const full = spawnSync('bash', [...args, 'prune', '--older-than', '0', '--store', 'sqlite'], {
      env,
      cwd: w.root,
      encoding: 'utf8',
    });
    expect(full.stderr).toMatch(/disk .*full.* Sessions removed: 1\. .* run again/);

    expect((await w.run('prune', '--older-than', '0', '--store', 'sqlite')).code).toBe(0);
    expect(filesHolding(w.home, 'zebra')).toEqual([]);
    expect((await w.run('resume', 'paused', '--approve', '--store', 'sqlite')).code).toBe(0);
  },
);
