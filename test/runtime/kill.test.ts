// The real command, killed with SIGKILL.
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createAgent } from '../../src/index.ts';
import { identifyProcess } from '../../src/system/identity.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { BELAY, cli, startProgram, until } from '../support/cli.ts';
import { call, silence, startProvider } from '../support/provider.ts';
import { resultsOf, spy, together } from './harness.ts';

async function setUp(store, script) {
  const provider = await startProvider(script);
  const belay = cli({ url: provider.url });
  const read = (name) => (existsSync(join(belay.dir, name)) ? readFileSync(join(belay.dir, name), 'utf8') : '');
  return {
    ...belay,
    provider,
    read,
    begin: (...flags) =>
      belay.start(['run', 'Go.', '--model', 'openai/main', '--session', 's', '--yes', '--store', store, ...flags]),
    inspect: async () => (await belay.run('inspect', 's', '--json')).json()[0],
  };
}

describe.skipIf(process.platform === 'win32').each(['sqlite', 'file'])('on the %s store', (store) => {
  test('finished calls keep their result, the cut one is ended and not repeated, and the rest run', async () => {
    const commands = ['echo a >> log; echo first', 'echo b >> log; echo $$ > pid; sleep 60', 'echo c >> log'];
    const t = await setUp(store, [together(...commands.map((command) => ['shell', { command }])), 'Done.']);
    const job = t.begin();
    await until('the second command', () => t.read('pid'));
    await job.kill();
    expect(await t.inspect()).toMatchObject({
      state: 'interrupted',
      next: { action: 'run_tools' },
      inDoubt: [{ tool: 'shell' }],
    });

    const resumes = await Promise.all([1, 2, 3].map(() => t.run('resume', 's')));
    expect(resumes.map(({ code }) => code)).toContain(0);
    expect([t.read('log'), t.provider.requests.length, identifyProcess(Number(t.read('pid')))]).toEqual([
      'a\nb\nc\n',
      2,
      undefined,
    ]);
    expect(resultsOf(t.provider.requests[1]).join('\n')).toMatch(/first.*interrupted/s);
  });

  test('a saved answer is checked without its capture, a model or a key', async () => {
    const t = await setUp(store, ['The answer.']);
    const job = t.begin('--verify', 'cat >> seen; test -e go || sleep 60');
    await until('the check', () => t.read('seen'));
    await job.kill();
    writeFileSync(join(t.dir, 'go'), '');
    rmSync((await t.inspect()).capture.path);
    const resumed = await t.start(['resume', 's'], { env: { OPENAI_API_KEY: '', OPENAI_BASE_URL: 'not an address' } })
      .done;
    expect([resumed.code, resumed.stdout, t.read('seen')]).toEqual([0, 'The answer.\n', 'The answer.The answer.']);
  });
});

test.skipIf(process.platform === 'win32')(
  'a damaged capture gets the same refusal from both commands, until it is restored',
  async () => {
    const t = await setUp('file', [silence, 'Done.']);
    const job = t.begin();
    await t.provider.request(0);
    await job.kill();
    const { path } = (await t.inspect()).capture;
    const original = readFileSync(path);
    writeFileSync(join(t.root, 'copy'), original);
    const log = (await t.run('log', 's', '--json')).stdout;

    for (const damage of [
      () => writeFileSync(path, `${original} `),
      () => symlinkSync(join(t.root, 'copy'), path),
      () => mkdirSync(path),
    ]) {
      rmSync(path, { recursive: true });
      damage();
      const [{ next }, resumed] = await Promise.all([t.inspect(), t.run('resume', 's')]);
      expect([next.action, resumed.code]).toEqual(['refuse', 1]);
      expect(resumed.stderr).toContain(next.reason);
    }
    expect((await t.run('log', 's', '--json')).stdout).toBe(log);
    rmSync(path, { recursive: true });
    writeFileSync(path, original);
    expect((await t.run('resume', 's')).code).toBe(0);
  },
);

test('three resumes without progress pause the run, and the next starts afresh', async () => {
  const t = await setUp('sqlite', [silence, silence, silence, silence, call('glob', { pattern: '*' }), 'Done.']);
  for (const index of [0, 1, 2, 3]) {
    const job = index === 0 ? t.begin() : t.start(['resume', 's']);
    await t.provider.request(index);
    await job.kill();
  }
  expect((await t.inspect()).next.action).toBe('await_input');
  expect((await t.run('resume', 's', '--json')).json().at(-1)).toMatchObject({
    outcome: 'paused',
    reason: 'crash_loop',
  });
  expect((await t.run('resume', 's')).code).toBe(0);
});

test.skipIf(process.platform === 'win32')(
  'where the journal cannot be written, nothing runs and the run can be resumed',
  async () => {
    const command = `echo ran >> log # ${'x'.repeat(200_000)}`;
    const t = await setUp('file', [call('shell', { command }), 'Done.']);
    const limited = ['-c', 'ulimit -f 100; trap "" XFSZ; exec "$@"', 'bash', process.execPath, BELAY];
    const run = ['run', 'Go.', '--model', 'openai/main', '--session', 's', '--yes', '--store', 'file', '--json'];
    const job = await startProgram('bash', [...limited, ...run], { cwd: t.dir, env: t.env }).done;
    expect([job.code, job.json().at(-1).reason, t.read('log')]).toEqual([1, 'storage', '']);
    expect((await t.run('resume', 's')).code).toBe(0);
  },
);

test('a torn last line is repaired and reported, and damage in the middle is refused', async () => {
  const t = await setUp('file', [call('glob', { pattern: '*' }), silence, 'Done.']);
  const job = t.begin();
  await t.provider.request(1);
  await job.kill();
  const journal = join(dirname((await t.inspect()).capture.path), 'journal.jsonl');
  const whole = readFileSync(journal, 'utf8');

  writeFileSync(journal, whole.replace('"model_replied"', '"model_replied'));
  expect(await t.inspect()).toMatchObject({ next: { action: 'refuse', reason: expect.stringContaining('line 4') } });
  expect((await t.run('resume', 's')).code).toBe(1);
  writeFileSync(journal, `${whole}{"seq":5,"at"`);
  expect(await t.run('resume', 's')).toMatchObject({ code: 0, stderr: expect.stringContaining('torn write') });
  writeFileSync(journal, '{"seq":', { flag: 'a' });
  expect(await t.run('resume', 's')).toMatchObject({ code: 0, stderr: expect.stringContaining('torn write') });
});

test("the command line can inspect a program's session, but leaves going on with it to the program", async () => {
  const t = await setUp('sqlite', []);
  const model = scriptedModel([call('pay')]);
  await createAgent({ model, tools: [spy('pay')], home: t.home }).run('Pay.', { session: 's' }).result;
  expect(await t.inspect()).toMatchObject({ state: 'paused', next: { action: 'refuse' } });
  expect(await t.run('resume', 's', '--approve')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('agent.resume'),
  });
});
