import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { identifyProcess, isAlive } from '../../src/system/identity.ts';
import { onWindows } from './support.ts';

function start(program: string, ...args: string[]) {
  const child = spawn(program, args);
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

function identityOf(pid: number | undefined) {
  const identity = identifyProcess(Number(pid));
  if (!identity) throw new Error(`There is no process ${pid}.`);
  return identity;
}

test('a process is alive until it is killed, whatever it calls itself', async () => {
  const child = start(process.execPath, '-e', "process.title = 'a) Z (b'; console.log(); setInterval(() => {}, 1000)");
  const identity = identityOf(child.pid);
  await once(child.stdout, 'data');
  expect(isAlive(identity)).toBe(true);
  child.kill('SIGKILL');
  await once(child, 'exit');
  expect([isAlive(identity), identifyProcess(identity.pid)]).toEqual([false, undefined]);
});

test.runIf(process.platform === 'linux')('a process is not the one that had its id earlier, or before a reboot', () => {
  const { pid, birth } = identityOf(start('sleep', '60').pid);
  const earlier = identityOf(process.pid).birth;
  const births = [birth, earlier, birth.replace(/^[^:]+/, 'another-boot')];
  expect(births.map((birth) => isAlive({ pid, birth }))).toEqual([true, false, false]);
});

test.skipIf(onWindows)('a zombie is dead', async () => {
  // The shell becomes a `sleep`, which never reaps the child that it inherits.
  const parent = start('sh', '-c', 'sleep 60 & echo $!; exec sleep 60');
  const identity = identityOf(Number(String((await once(parent.stdout, 'data'))[0])));
  parent.kill('SIGSTOP');
  process.kill(identity.pid, 'SIGKILL');
  await vi.waitFor(() => expect(isAlive(identity)).toBe(false), 20_000);
  expect(process.kill(identity.pid, 0)).toBe(true);
});

test('an id that names a group of processes, or none, has no identity', () => {
  expect([0, -1, 1.5, Number.NaN].map((pid) => identifyProcess(pid))).toEqual([
    undefined,
    undefined,
    undefined,
    undefined,
  ]);
});
