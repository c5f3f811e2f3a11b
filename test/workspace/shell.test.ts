import { spawn } from 'node:child_process';
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { endOrphans } from '../../src/exec/processes.ts';
import { identifyProcess } from '../../src/system/identity.ts';
import { isRunning, KEY, onLinux, onWindows, openWorkspace } from './support.ts';

const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 20 });
const pidsIn = (w) => w.read('pids').trim().split('\n');

/** Four children, each of which hides from one way of finding it. */
const ESCAPEES = ['', 'setsid', 'env -i', 'env -i setsid']
  .map((how) => `(${how} /bin/sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 300' >/dev/null 2>&1 &)`)
  .concat('until [ "$(cat pids 2>/dev/null | wc -l)" = 4 ]; do sleep 0.02; done')
  .join('\n');

describe.skipIf(onWindows)('shell', () => {
  test.each([
    ['both streams in order, and the exit code', 'echo a; echo b >&2; printf c; exit 3', 'a\nb\nc\n[exit code 3]'],
    ['what goes to /dev/stderr', 'echo a > /dev/stderr; echo b | tee /dev/stdout', 'a\nb\nb\n'],
    ['the end of input at once', 'cat; read line', '[exit code 1]'],
    ['no terminal', '(: </dev/tty) 2>/dev/null || echo none', 'none\n'],
    ['the signal that ended it', 'kill -9 $$', '[exit code 137]'],
    ['a plain wait', 'true & wait', '[exit code 0, no output]'],
    ['bytes that are not text', 'printf "a\\xff\\xc3"; sleep 0.05; printf "\\xa9"', 'a\ufffdé'],
    ['a very long command', `x=${'y'.repeat(300_000)}; echo \${#x}`, '300000\n'],
  ])('gives %s', async (_, command, text) => {
    const w = await openWorkspace();
    expect(await w.call('shell', { command })).toEqual({ text, spilled: false });
  });

  test('refuses a NUL, an empty command and a workspace that is gone', async () => {
    const w = await openWorkspace();
    await expect(w.call('shell', { command: 'echo a\0b' })).rejects.toThrow(/NUL/);
    await expect(w.call('shell', { command: ' ' })).rejects.toThrow(/empty/);
    rmSync(w.dir, { recursive: true });
    await expect(w.call('shell', { command: 'true' })).rejects.toThrow(/is gone/);
  });

  test('hands a key to a command only through passEnv, and never shows it', async () => {
    vi.stubEnv('OPENAI_API_KEY', KEY);
    vi.stubEnv('MY_COPY', `Bearer ${KEY}`);
    onTestFinished(() => vi.unstubAllEnvs());
    const command = 'echo "[$OPENAI_API_KEY][$MY_COPY] $GIT_PAGER"';
    expect(await (await openWorkspace()).text('shell', { command })).toBe('[][] cat\n');
    const passing = await openWorkspace({}, { passEnv: ['OPENAI_API_KEY'] });
    expect(await passing.text('shell', { command })).toBe('[[redacted key]][] cat\n');
  });

  test('returns while a background child holds the pipes, and the child can go on printing', async () => {
    const w = await openWorkspace();
    const command =
      '(until [ -e go ]; do sleep 0.02; done; set -e; seq 200000; seq 200000; touch lived) & echo started';
    expect(await w.text('shell', { command })).toBe('started\n');
    writeFileSync(w.path('go'), '');
    await eventually(() => expect(existsSync(w.path('lived'))).toBe(true));
  });

  test('keeps the head and tail of long output, and all of it in a file, without keys', async () => {
    const w = await openWorkspace({ key: KEY });
    const { text, spilled } = await w.call('shell', { command: 'seq 20000; cat key; seq 20000; exit 1' });
    expect(text).toMatch(/^1\n2\n.*characters cut; the whole output is in .*call\.txt.*\n20000\n\[exit code 1\]$/s);
    expect([spilled, text.length < 30_000]).toEqual([true, true]);
    const numbers = Array.from({ length: 20_000 }, (_, n) => `${n + 1}\n`).join('');
    expect(readFileSync(w.outputPath, 'utf8')).toBe(`${numbers}[redacted key]${numbers}`);
  });

  test('caps the file of a flood', async () => {
    const w = await openWorkspace();
    const text = await w.text('shell', { command: `yes ${'0123456789'.repeat(20)} | head -c 50000000; echo the-end` });
    expect(text).toMatch(/the first 32 MB are in .*the-end\n$/s);
    expect(statSync(w.outputPath).size).toBeLessThan(33 * 2 ** 20);
  });

  test('times out by the setting, and keeps the output so far', async () => {
    const w = await openWorkspace({}, { shellTimeout: 1.5 });
    const result = await w.call('shell', { command: 'echo early; sleep 300; touch late' });
    expect(result).toMatchObject({ status: 'error', text: expect.stringMatching(/^early\n.*timed out after 1.5 s/s) });
    expect(existsSync(w.path('late'))).toBe(false);
    expect(await w.text('shell', { command: 'sleep 0.05; echo ok', timeout_seconds: 1e12 })).toBe('ok\n');
  });

  test("ends a command that can't be put on record", async () => {
    const w = await openWorkspace();
    let pid = 0;
    const started = async (process) => {
      pid = process.pid;
      throw new Error('disk full');
    };
    const processes = { ...w.processes, started };
    await expect(w.call('shell', { command: 'sleep 300' }, { processes })).rejects.toThrow('disk full');
    expect(isRunning(pid)).toBe(false);
  });

  test("gives a check of the user's its input, which it needn't read", async () => {
    const { target, processes } = await openWorkspace();
    const signal = new AbortController().signal;
    const run = (line) => target.runCommand({ line, stdin: 'x'.repeat(2e6), timeoutMs: 30_000, signal, processes });
    expect((await run('wc -c')).output.trim()).toBe('2000000');
    expect(await run('exit 4')).toMatchObject({ ended: 'exited', exitCode: 4, output: '' });
    expect(await run('a\0')).toMatchObject({ ended: 'unstartable', output: expect.stringContaining('NUL') });
  });
});

describe.skipIf(!onLinux)('processes', () => {
  test("an abort ends the command's whole tree, and no other command's", async () => {
    const w = await openWorkspace();
    const server = await w.text('shell', { command: 'sleep 300 >/dev/null 2>&1 & echo $!' });
    const stop = new AbortController();
    const result = w.call(
      'shell',
      { command: `${ESCAPEES}; echo early; touch ready; sleep 300` },
      { signal: stop.signal },
    );
    await eventually(() => expect(existsSync(w.path('ready'))).toBe(true));
    stop.abort();
    expect(await result).toMatchObject({
      status: 'interrupted',
      text: expect.stringMatching(/^early\n.*interrupted/s),
    });
    expect(pidsIn(w).map(isRunning)).toEqual([false, false, false, false]);
    expect(isRunning(server)).toBe(true);
  });

  test('orphans are ended though their leader has gone and was never on record', async () => {
    const w = await openWorkspace();
    await w.call('shell', { command: ESCAPEES });
    expect(await endOrphans(w.processes.marker.slice(0, -1), [])).toBe(0);
    expect(pidsIn(w).map(isRunning)).toEqual([true, true, true, true]);
    expect(await endOrphans(w.processes.marker, [])).toBe(4);
    expect(pidsIn(w).map(isRunning)).toEqual([false, false, false, false]);
  });

  test("the commands of a Belay inside another are the outer one's orphans too", async () => {
    vi.stubEnv('BELAY_PROCESSES', `outer-${process.pid}/1234`);
    onTestFinished(() => vi.unstubAllEnvs());
    const pid = await (await openWorkspace()).text('shell', { command: 'sleep 300 >/dev/null 2>&1 & echo $!' });
    await endOrphans(`outer-${process.pid}`, []);
    expect(isRunning(pid)).toBe(false);
  });

  test('a process that merely has a recorded id is spared', async () => {
    const stranger = spawn('sleep', ['300'], { detached: true, stdio: 'ignore' });
    onTestFinished(() => void stranger.kill());
    const identity = identifyProcess(stranger.pid);
    expect(await endOrphans(crypto.randomUUID(), [{ ...identity, birth: 'long ago' }])).toBe(0);
    expect(isRunning(stranger.pid)).toBe(true);
    expect(await endOrphans(crypto.randomUUID(), [identity])).toBe(1);
    expect(isRunning(stranger.pid)).toBe(false);
  });
});
