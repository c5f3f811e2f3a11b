import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { plainStream, safeJson, stripControls } from '../../src/cli/terminal/sanitize.ts';
import { call, refusal, silence } from '../support/provider.ts';
import { RUN, shell, world, write } from './world.ts';

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what must not be printed
const DANGEROUS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/;
const NASTY = 'a\x1b]0;title\x07b\x1b[2Jc\x9b31md\u202ee\x08f';

test('piped, stdout holds the answer alone and stderr tells the story', async () => {
  const t = await world([
    { ...write('a.txt', 'new\n'), text: 'Writing it.' },
    refusal(503, 'Busy', {}, { 'retry-after-ms': '1' }),
    'All done.',
  ]);
  const job = await t.start(['run', '-'], {
    stdin: Buffer.from('\ufeffTask from stdin, café.', 'utf16le'),
    env: { ANTHROPIC_API_KEY: undefined },
  }).done;
  expect([job.code, job.stdout]).toEqual([0, 'All done.\n']);
  expect(t.requests[0].source).toContain('Task from stdin, café.');
  expect(job.stderr).toContain(`Using openai/${t.requests[0].model}`);
  expect(job.stderr).toMatch(
    /Writing it\..*write a\.txt.*\+new.*trying again.*Busy.*Changed 1 file.*Completed · not verified · 2 steps/s,
  );
});

test('--json prints only JSON lines, the result last', async () => {
  const t = await world([write('a.txt', 'x'), NASTY]);
  const job = await t.task('--json');
  expect(job.json().map(({ type }) => type)).toEqual(expect.arrayContaining(['tool_end', 'text_delta']));
  expect(job.json().at(-1)).toMatchObject({ type: 'result', outcome: 'completed', text: NASTY, changed: ['a.txt'] });
  expect(job.stdout).not.toMatch(DANGEROUS);
});

test('no command lets a control character through', async () => {
  const t = await world([
    write(`n${NASTY}`, NASTY),
    refusal(503, NASTY, {}, { 'retry-after-ms': '1' }),
    shell(`echo '${NASTY}'`),
    NASTY,
  ]);
  const jobs = [
    await t.run('run', NASTY, ...RUN.slice(2)),
    await t.run('inspect', 's1'),
    await t.run('resume', 's1', '--approve'),
  ];
  expect(jobs[0].stderr).toContain(String.raw`a\u{1b}]0;title\u{7}b`);
  expect(jobs[2].stdout).toBe('abcdef\n');
  jobs.push(
    ...(await Promise.all([
      t.run('sessions'),
      t.run('log', 's1'),
      t.run('audit', 's1'),
      t.run(`x${NASTY}`),
      t.run('log', NASTY),
    ])),
  );
  jobs.push(await t.run('undo', 's1'));
  for (const { stdout, stderr } of jobs) {
    expect(stdout + stderr).toMatch(/def|u\{1b\}/);
    expect(stdout + stderr).not.toMatch(DANGEROUS);
  }
});

test('however text is split into deltas, what is shown is safe and the same', () => {
  const pieces = fc.constantFrom(
    '\x1b[31m',
    '\x1b]8;;http://x\x1b\\',
    '\x1b]0;t\x07',
    '\x9b2J',
    '\u202e',
    '\r\n',
    '😀',
    'text',
  );
  const noise = fc.constantFrom(...'\x1b[]\\;m0\x07\x9bP\n');
  const shown = (text: string, cuts: number[]) => {
    const points = [0, ...cuts.map((cut) => cut % (text.length + 1)).sort((a, b) => a - b)];
    return points.map((from, at) => text.slice(from, points[at + 1])).map(plainStream());
  };
  fc.assert(
    fc.property(fc.array(pieces), fc.array(noise), fc.array(fc.nat()), (whole, broken, cuts) => {
      const text = whole.join('');
      expect(shown(text, cuts).join('')).toBe(stripControls(text));
      expect(shown(text, cuts).every((piece) => piece.isWellFormed())).toBe(true);
      expect(shown(broken.join('') + text, cuts).join('')).not.toMatch(DANGEROUS);
      expect(JSON.parse(safeJson(text))).toBe(text);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('the commands that a pause prints work as they stand', async () => {
  const t = await world([call('ask_user', { question: 'Which colour?' }), 'Done.']);
  const paused = await t.task();
  expect([paused.code, paused.stdout, paused.stderr]).toEqual([3, '', expect.stringContaining('Which colour?')]);
  const [, words] = paused.stderr.match(/^ {2}belay (resume s1 --answer .*)$/m) ?? [];
  const args = `${spawnSync('sh', ['-c', `printf '%s\\n' ${words}`]).stdout}`.trim().split('\n');
  expect((await t.run(...args)).code).toBe(0);
  expect(t.requests[1].lastResult).toContain(args.at(-1));
});

test('a failure exits 1 with the words of the provider, and says to retry', async () => {
  const t = await world([refusal(400, 'Unknown parameter: flux.'), 'Done.']);
  const job = await t.task();
  expect([job.code, job.stderr]).toEqual([1, expect.stringMatching(/flux.*belay resume s1 --retry.*Failed/s)]);
  expect((await t.run('resume', 's1', '--retry')).stdout).toBe('Done.\n');
});

test.each([
  ['SIGINT', 130],
  ['SIGTERM', 143],
] as const)('%s stops the run with exit %i, and says how to go on', async (signal, code) => {
  const t = await world([silence]);
  const job = t.start([...RUN, '--json']);
  await t.provider.request(0);
  await job.kill(signal);
  expect([job.code, job.json().at(-1).outcome]).toEqual([code, 'stopped']);
  expect(job.stderr).toContain('belay resume s1');
});

test('a long answer is flushed whole, and a closed pipe is no crash', async () => {
  const long = [...Array(200_000).keys()].join(' ');
  const t = await world([long]);
  expect((await t.task('--context-window', '9000000')).stdout.length).toBe(long.length + 1);
  const job = t.start(['log', 's1', '--json']);
  job.child.stdout.destroy();
  expect(await job.done).toMatchObject({ code: 0, stderr: '' });
});
