import { execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { openSqlite } from '../../src/system/sqlite.ts';
import { BELAY, startProgram, until } from '../support/cli.ts';
import { RUN, shell, world, write } from './world.ts';

/** Ends once Belay is frozen. */
const WAITS = 'touch ../started; until [ -e ../frozen ]; do sleep 0.02; done';

/** Runs a task, and freezes Belay from the start of `WAITS` until its limit of 2 s has passed. */
async function frozen(w, ...flags) {
  const job = w.start([...RUN, '--yes', '--trust', ...flags]);
  await until('the child', () => existsSync(join(w.root, 'started')));
  job.child.kill('SIGSTOP');
  writeFileSync(join(w.root, 'frozen'), '');
  await sleep(2200);
  job.child.kill('SIGCONT');
  return job.done;
}

describe.skipIf(process.platform === 'win32')('while Belay is suspended', () => {
  test('a command that finishes has not timed out', async () => {
    const w = await world([shell(`${WAITS}; echo finished`), 'Done.']);
    await frozen(w, '--shell-timeout', '2');
    expect(w.requests[1].lastResult).toMatch(/^finished\s/);
    expect(w.requests[1].lastResult).not.toContain('timed out');
  });

  test('a hook that blocks is heard', async () => {
    const settings = { hookTimeout: 2, hooks: { beforeTool: [`${WAITS}; echo not today; exit 2`] } };
    const w = await world([shell('touch published'), 'Done.'], { 'belay.json': JSON.stringify(settings) });
    await frozen(w);
    expect([w.read('published'), w.requests[1].lastResult]).toEqual([undefined, expect.stringContaining('not today')]);
  });

  test('Ctrl-Z leaves the database unlocked', async () => {
    const w = await world(({ index }) => write(`${index}.txt`, 'text'));
    // Only a job of a shell is stopped by the signal.
    const script = 'set -m; "$@" </dev/null >/dev/null 2>&1 & set +m; echo $!; read; kill -9 $!';
    const shellJob = startProgram(
      'bash',
      ['-c', script, 'bash', process.execPath, BELAY, ...RUN, '--max-steps', '99999'],
      {
        cwd: w.dir,
        env: w.env,
        stdin: null,
      },
    );
    await until('some steps', () => w.requests.length > 2);
    const pid = Number(shellJob.stdout);
    const isStopped = () => execFileSync('ps', ['-o', 'stat=', '-p', `${pid}`], { encoding: 'utf8' }).trim()[0] === 'T';
    const other = openSqlite(join(w.home, 'sqlite', 'belay.db'), { readOnly: false });
    try {
      for (let round = 0; round < 40; round++) {
        await sleep(5 + (round % 7));
        process.kill(pid, 'SIGTSTP');
        await until('the stop', isStopped);
        expect(other.transaction(() => 'written')).toBe('written');
        process.kill(pid, 'SIGCONT');
      }
    } finally {
      other.close();
      shellJob.child.stdin.end('\n');
      await shellJob.done;
    }
  });
});
