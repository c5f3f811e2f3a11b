// Runs that outlive the command that started them.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { isAlive } from '../../src/system/identity.ts';
import { KEY, until } from '../support/cli.ts';
import { detachedRuns } from '../support/detached.ts';
import { call, silence } from '../support/provider.ts';
import { hasTerminal, RUN, shell, world } from './world.ts';

const HELD = 'echo paid >> log; until [ -e go ]; do sleep 0.05; done';

async function detachedWorld(script: Parameters<typeof world>[0]) {
  const t = await world(script);
  return {
    ...t,
    ...detachedRuns(t.home),
    detach: (session: string, ...flags: string[]) =>
      t.run('run', `Task ${session}.`, '--model', 'openai/m', '--session', session, '--detach', ...flags),
    inspect: async (session: string) => (await t.run('inspect', session, '--json')).json()[0],
  };
}

test('a run outlives its worker and its standby, repeats no command, and leaves no key or process', async () => {
  const t = await detachedWorld([shell(HELD), 'Done.']);
  expect(await t.detach('s', '--yes')).toMatchObject({ code: 0, stdout: 's\n' });
  await until('the command', () => t.read('log'));
  const [worker, standby] = t.processesOf('s');
  expect(await t.inspect('s')).toMatchObject({ state: 'running', pid: worker.pid });
  const files = readdirSync(t.home, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());
  expect(files.filter((file) => readFileSync(join(file.parentPath, file.name)).includes(KEY))).toEqual([]);

  process.kill(standby.pid, 'SIGKILL');
  await until('a new standby', () => t.processesOf('s')[1]?.pid !== standby.pid);
  const successor = t.processesOf('s')[1];
  process.kill(worker.pid, 'SIGKILL');
  expect(await t.run('attach', 's')).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect([t.read('log'), t.requests[1].lastResult]).toEqual(['paid\n', expect.stringContaining('effect is unknown')]);
  await until('the last process to go', () => !isAlive(successor));
  expect(t.tickets()).toEqual([]);
});

test('a run that keeps dying pauses, and is not resumed again', async () => {
  const t = await detachedWorld(async () => {
    process.kill(t.processesOf('s')[0].pid, 'SIGKILL');
    return silence();
  });
  await t.detach('s');
  const attached = await t.run('attach', 's', '--json');
  expect([attached.code, attached.json().at(-1).reason, t.requests.length]).toEqual([3, 'crash_loop', 4]);
  expect(t.tickets()).toEqual([]);
});

test("a crashed run that can't be resumed says so", async () => {
  const t = await detachedWorld([silence]);
  await t.detach('s', '--notify', 'cat > notice');
  await t.provider.request(0);
  const { pid, capture } = await t.inspect('s');
  writeFileSync(capture.path, 'damaged');
  process.kill(pid, 'SIGKILL');
  await until('the standby to give up', () => t.tickets().length === 0);
  const message = expect.stringContaining('capture');
  expect(JSON.parse(t.read('notice'))).toMatchObject({
    session: 's',
    outcome: 'failed',
    reason: 'interrupted',
    message,
  });
});

test('attach warns of a notification that failed', async () => {
  const t = await detachedWorld(['Done.']);
  await t.detach('s', '--notify', 'exit 1');
  const stderr = expect.stringContaining("A notification didn't arrive");
  expect(await t.run('attach', 's')).toMatchObject({ code: 0, stdout: 'Done.\n', stderr });
});

test('runs beyond maxParallel wait their turn, and can be stopped or sent a message meanwhile', async () => {
  const t = await detachedWorld((request) => (request.source.includes('Task a.') ? silence() : 'Done.'));
  const queued = [];
  for (const id of 'abc') queued.push((await t.detach(id, '--max-parallel', '1', '--json')).json()[0].queued);
  expect(queued).toEqual([false, true, true]);
  const processes = t.processesOf('b');
  const [stop] = await Promise.all([t.run('stop', 'b', '--json'), t.run('send', 'c', 'Mind the gap.')]);
  expect([stop.json()[0].state, processes.filter(isAlive), t.requests.length]).toEqual(['stopped', [], 1]);

  await t.run('stop', 'a');
  expect(await t.run('attach', 'c')).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(t.requests.map(({ source }) => source.includes('Mind the gap.'))).toEqual([false, true]);
});

test('after a restart, resume --all continues what was interrupted, and not what was stopped since', async () => {
  const t = await detachedWorld((request) => (request.lastResult ? 'Done.' : shell(HELD)));
  await Promise.all([t.detach('a', '--yes'), t.detach('b', '--yes', '--store', 'file')]);
  await until('both commands', () => t.read('log') === 'paid\npaid\n');
  await t.killAll();
  expect(await t.run('attach', 'a')).toMatchObject({ code: 1, stderr: expect.stringContaining('was interrupted') });
  expect((await t.run('stop', 'a', '--json')).json()).toEqual([{ session: 'a', state: 'stopped' }]);
  expect(await t.run('resume', '--all')).toMatchObject({ code: 0, stdout: 'b\n' });
  expect(await t.run('attach', 'b')).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(await t.run('resume', 'a')).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(t.read('log')).toBe('paid\npaid\n');
});

test('bad input is refused before anything is detached', async () => {
  const t = await detachedWorld([]);
  const refused = await Promise.all([t.detach('s', '--attach', 'missing.png'), t.run('resume', '--all', '--approve')]);
  expect(refused).toMatchObject([
    { code: 2, stdout: '', stderr: expect.stringContaining("Can't attach") },
    { code: 2, stderr: expect.stringContaining('--approve is for one run') },
  ]);
  expect(existsSync(join(t.home, 'detached'))).toBe(false);
});

describe.skipIf(!hasTerminal)('on a terminal', () => {
  test('attach answers an approval and a question, and Ctrl-C only leaves', async () => {
    const t = await detachedWorld([call('ask_user', { question: 'Which one?' }), shell(HELD), 'Done.']);
    expect((await t.onTerminal([...RUN, '--detach']).done).code).toBe(0);
    const job = t.onTerminal(['attach', 's1']);
    await job.answer('Which one?', 'blue\r');
    await job.answer('Allow it?', 'y');
    await until('the command', () => t.read('log'));
    job.child.stdin.write('\x03');
    expect([(await job.done).code, (await t.inspect('s1')).state]).toEqual([130, 'running']);
    writeFileSync(join(t.dir, 'go'), '');
    expect(await t.run('attach', 's1')).toMatchObject({ code: 0, stdout: 'Done.\n' });
    expect(t.requests[1].lastResult).toContain('blue');
  });
});
