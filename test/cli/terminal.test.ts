import { describe, expect, test } from 'vitest';
import { until } from '../support/cli.ts';
import { call, refusal } from '../support/provider.ts';
import { hasTerminal, RUN, shell, world, write } from './world.ts';

describe.skipIf(!hasTerminal)('on a terminal', () => {
  test('text streams, and diffs, rollbacks and the closing line are shown', async () => {
    const t = await world([
      write('a.js', 'const a = 1;\n'),
      write('a.js', 'const a = (;\n'),
      { text: 'First part\x1b]0;hijack\x07, last part.', interrupt: () => job.shows('First part') },
    ]);
    const job = t.onTerminal(RUN);
    expect((await job.done).code).toBe(0);
    expect(job.stdout).toContain('\x1b[32m+const a = 1;');
    expect(job.stdout).not.toContain('hijack');
    expect(job.screen()).toMatch(
      /Rolled back.*a\.js:1.*\nFirst part, last part\.\n\nChanged 1 file.*3 steps.*cost unknown/s,
    );
  });

  test('a back-off counts down and Ctrl-C ends it; NO_COLOR and a narrow window are respected', async () => {
    const t = await world([
      write(`${'long'.repeat(30)}.txt`, '語'.repeat(90)),
      refusal(429, 'Slow down', {}, { 'retry-after': '300' }),
    ]);
    const job = t.onTerminal(RUN, { columns: 44, env: { NO_COLOR: '1' } });
    await job.answer('Trying again in 29', '\x03');
    expect((await job.done).code).toBe(130);
    // biome-ignore lint/suspicious/noControlCharactersInRegex: a colour begins with an escape
    expect(job.stdout).not.toMatch(/\x1b\[\d+m/);
    expect(
      job
        .screen()
        .replaceAll('語', '..')
        .split('\n')
        .filter((row) => row.length > 44),
    ).toEqual([]);
  });

  test('an approval shows the whole command, and Enter alone denies it', async () => {
    const command = `echo ${'x'.repeat(300)} > /dev/null\necho yes >> log`;
    const t = await world([
      shell(command),
      call('ask_user', { question: 'Which one?', choices: ['red', 'blue'] }),
      shell('echo no >> log'),
      'Done.',
    ]);
    const job = t.onTerminal(RUN);
    await job.answer('Allow it?', 'y');
    await job.answer('Something else', '\x1b[B\r');
    await job.shows('echo no');
    await until('the second approval', () => job.stdout.split('echo no').at(-1)?.includes('Allow it?'));
    job.child.stdin.write('\r');
    expect([(await job.done).code, t.read('log')]).toEqual([0, 'yes\n']);
    expect(job.screen()).toContain(`$ ${command.replace('\n', '\n  $ ')}`);
    expect(t.requests[2].lastResult).toContain('blue');
  });

  test.each([
    ['Ctrl-C', '\x03'],
    ['Ctrl-D', '\x04'],
  ])('%s at an approval stops the run, and runs nothing', async (_, key) => {
    const t = await world([shell('echo ran >> log')]);
    const job = t.onTerminal(RUN);
    await job.answer('Allow it?', key);
    expect([(await job.done).code, t.read('log')]).toEqual([130, undefined]);
    expect(job.screen()).toContain('Stopped');
  });

  test('a task typed on stdin leaves nobody to ask, so an approval pauses the run', async () => {
    const t = await world([shell('echo ran >> log')]);
    const job = t.onTerminal(['run', '-', '--model', 'openai/main']);
    await job.answer('Type the task', 'Typed by hand.\n\x04');
    expect([(await job.done).code, t.requests[0].source]).toEqual([3, expect.stringContaining('Typed by hand.')]);
  });

  test('the trust prompt shows what it asks about, and is remembered', async () => {
    const t = await world(() => 'Done.', { 'belay.json': '{"verify": "echo checked >> log"}' });
    const job = t.onTerminal(RUN);
    await job.answer('Trust them', 'y');
    await job.done;
    expect(job.screen()).toMatch(/verify \(runs code\)\s+"echo checked >> log"/);
    await t.task();
    expect(t.read('log')).toBe('checked\nchecked\n');
  });

  test('diff spells out control characters, and undo asks about what a command changed', async () => {
    const t = await world([write('a.txt', '\x1b[2J\n'), shell('echo b > b.txt'), 'Done.']);
    await t.task('--yes');
    const diff = t.onTerminal(['diff', 's1']);
    await diff.done;
    expect(diff.screen()).toContain(String.raw`+\u{1b}[2J`);
    const undo = t.onTerminal(['undo', 's1']);
    await undo.answer('b.txt', '\r');
    expect([(await undo.done).code, t.read('a.txt'), t.read('b.txt')]).toEqual([0, undefined, 'b\n']);
  });
});
