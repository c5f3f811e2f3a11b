import { existsSync, readdirSync, readFileSync, watch } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { identifyProcess, isAlive } from '../../src/system/identity.ts';
import { cli, KEY, until } from '../support/cli.ts';
import { call, startProvider } from '../support/provider.ts';
import { isRunning, onLinux, onWindows, utf16 } from './support.ts';

const RUN = ['run', 'Do it.', '--model', 'openai/main', '--session', 's'];
const shell = (command) => call('shell', { command });

async function world(script, files = {}) {
  const provider = await startProvider(script);
  const belay = cli({ url: provider.url, files });
  const path = (name) => join(belay.dir, name);
  /** The process whose id a command has put in this file, which is ended with the test. */
  function processIn(name) {
    const identity = identifyProcess(Number(readFileSync(path(name), 'utf8')));
    onTestFinished(() => void (identity && isAlive(identity) && process.kill(identity.pid, 'SIGKILL')));
    return identity.pid;
  }
  return { ...belay, path, processIn, requests: provider.requests };
}

test('a model finds, reads, edits and writes files with no approval, under the instructions of the project', async () => {
  const w = await world(
    [
      call('glob', { pattern: '*.txt' }),
      call('grep', { pattern: 'old' }),
      call('read', { path: 'a.txt' }),
      call('edit', { path: 'a.txt', old_string: 'old\nend', new_string: 'new\nend' }),
      call('write', { path: 'a.txt', content: 'new\nending\n' }),
      'Done.',
    ],
    { 'a.txt': utf16('old\r\nend\r\n'), 'AGENTS.md': 'Indent with seven spaces.' },
  );
  expect((await w.run(...RUN)).code).toBe(0);
  expect(w.requests[0].source).toContain('seven spaces');
  const results = ['a.txt', 'a.txt:1:old', '1\told\n2\tend', 'Edited a.txt', 'Replaced a.txt'];
  expect(w.requests.slice(1).map(({ lastResult }) => lastResult)).toEqual(
    results.map((text) => expect.stringContaining(text)),
  );
  expect(readFileSync(w.path('a.txt'))).toEqual(utf16('new\r\nending\r\n'));
});

test('a write under .git waits for approval, and is made by the process that gets it', async () => {
  const w = await world([call('write', { path: '.git/info/exclude', content: 'x' }), 'Done.']);
  expect([(await w.run(...RUN)).code, existsSync(w.path('.git'))]).toEqual([3, false]);
  expect((await w.run('resume', 's', '--approve')).code).toBe(0);
  expect(readFileSync(w.path('.git/info/exclude'), 'utf8')).toBe('x');
});

test.skipIf(onWindows)("a link that an allowed command makes doesn't open .git to the write after it", async () => {
  const calls = [...shell('ln -s .git door').calls, ...call('write', { path: 'door/hook', content: 'x' }).calls];
  const w = await world([{ calls }, 'Done.'], { '.git/description': '' });
  await w.run(...RUN, '--allow', 'shell:ln *');
  expect([existsSync(w.path('door')), existsSync(w.path('.git/hook'))]).toEqual([true, false]);
});

test.skipIf(onWindows)('a rule allows a chain only if it matches every command', async () => {
  const w = await world([shell('touch a && touch b 2>&1'), shell('touch c; rm a')]);
  expect((await w.run(...RUN, '--allow', 'shell:touch *')).code).toBe(3);
  expect(['a', 'b', 'c'].map((name) => existsSync(w.path(name)))).toEqual([true, true, false]);
});

test.skipIf(onWindows)('the part of an output that was cut can be read, and holds no key', async () => {
  const readOn = ({ lastResult }) =>
    call('read', { path: /is in (.*) …/.exec(lastResult)[1], offset: 20_000, limit: 2 });
  const w = await world([shell('seq 20000; cat key; seq 20000'), readOn, 'Done.'], { key: `${KEY}\n` });
  expect((await w.run(...RUN, '--yes')).code).toBe(0);
  expect(w.requests[2].lastResult).toContain('20000\t20000\n20001\t[redacted key]\n');
});

test.skipIf(onWindows)("a background process doesn't keep Belay alive, and outlives it", async () => {
  const w = await world([shell('sleep 300 & echo $! > pid'), 'Done.']);
  expect((await w.run(...RUN, '--yes')).code).toBe(0);
  expect(isRunning(w.processIn('pid'))).toBe(true);
});

test.skipIf(!onLinux)('resume ends what a killed Belay left running', async () => {
  const w = await world([shell('(env -i setsid /bin/sleep 300 & echo $! > pid); touch ready; sleep 300'), 'Done.']);
  const job = w.start([...RUN, '--yes']);
  await until('the command', () => existsSync(w.path('ready')));
  const pid = w.processIn('pid');
  await job.kill();
  expect(isRunning(pid)).toBe(true);
  expect([(await w.run('resume', 's')).code, isRunning(pid)]).toEqual([0, false]);
});

test('an edit that is killed as it writes is made once, and leaves no draft', async () => {
  const rest = 'padding\n'.repeat(1_000_000);
  const w = await world([call('edit', { path: 'a.txt', old_string: 'x', new_string: 'xx' }), 'Done.', 'Done.'], {
    'a.txt': `x${rest}`,
  });
  const job = w.start(RUN);
  const watcher = watch(w.dir, (_, name) => name?.startsWith('.belay-') && job.kill());
  await job.done;
  watcher.close();
  expect([(await w.run('resume', 's')).code, readdirSync(w.dir)]).toEqual([0, ['a.txt']]);
  expect(readFileSync(w.path('a.txt'), 'utf8') === `xx${rest}`).toBe(true);
});
