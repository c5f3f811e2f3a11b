import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hasTerminal } from '../../cli/world.ts';
import { BELAY, type Job, startProgram, until } from '../../support/cli.ts';
import { call, machine, weights } from './support.ts';

const REPOS = {
  'acme/tiny-GGUF': {
    'README.md': 'Tiny.',
    'mmproj-Q4_K_M.gguf': 'no model',
    'tiny-model-Q4_K_M.gguf': weights('Four bits.'),
    'tiny-model-Q8_0.gguf': weights('Eight bits.'),
  },
  'acme/plain': { 'model.safetensors': 'no GGUF' },
  'acme/writer': { 'only.gguf': weights(call('shell', { command: 'echo hi' })) },
  'unsloth/Qwen3-4B-Instruct-2507-GGUF': { 'Qwen3-4B-Instruct-2507-Q4_K_M.gguf': weights('The default.') },
};
const RUN = ['run', '--model', 'local/acme/tiny-GGUF', 'Hello'];
const halfway = (job: Job) => until('half of it', () => job.json().some(({ bytes }) => bytes === 100_000));

describe.skipIf(process.platform === 'win32')('the first use of an embedded model', () => {
  test('fetches the pinned engine and the weights, names their sizes first, and never fetches them again', async () => {
    const t = await machine(REPOS);
    const first = await t.start(RUN, { env: { HF_TOKEN: 'hf_mine' } }).done;
    expect([first.code, first.stdout]).toEqual([0, 'Four bits.\n']);
    expect(first.stderr).toMatch(/Downloading 90 MB: node-llama-cpp.*Downloading 200 kB: tiny-model-Q4_K_M.*Session/s);
    expect(t.hub.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer hf_mine', 'Bearer hf_mine']);
    const [{ args, manifest }] = t.installs();
    expect(args).toContain('--omit=optional --ignore-scripts');
    expect(Object.values(manifest.dependencies)).toEqual(Array(2).fill(expect.stringMatching(/^\d+\.\d+\.\d+$/)));

    expect([t.home, join(t.home, 'local')].map((folder) => statSync(folder).mode & 0o777)).toEqual([0o700, 0o700]);

    expect((await t.run(...RUN)).stdout).toBe('Four bits.\n');
    expect([t.hub.requests.length, t.installs().length]).toEqual([2, 1]);
    expect((await t.run('run', '--model', 'local/acme/tiny-GGUF:q8_0', 'Hello')).stdout).toBe('Eight bits.\n');
  });

  test('takes a link to a file on the hub for its name', async () => {
    const link = 'https://huggingface.co/acme/tiny-GGUF/resolve/main/tiny-model-Q8_0.gguf?download=true';
    expect((await (await machine(REPOS)).run('run', '--model', `local/${link}`, 'Hi')).stdout).toBe('Eight bits.\n');
  });

  test.each([
    ['SIGINT', 130, 'whole'],
    ['SIGKILL', null, 'no ranges'],
    ['SIGTERM', 143, 'bad ranges'],
  ] as const)('leaves no model after %s, and the next run finishes the download', async (signal, code, serving) => {
    const t = await machine(REPOS);
    t.hub.serving = 'half';
    const job = t.start([...RUN, '--json']);
    await halfway(job);
    expect([(await job.kill(signal)).code, t.kept()]).toEqual([code, []]);
    t.hub.serving = serving;
    expect((await t.run(...RUN)).stdout).toBe('Four bits.\n');
    expect(t.hub.requests.map(({ headers }) => headers.range)).toContain('bytes=100000-');
  });

  test('keeps nothing of a download that is cut off or damaged, nor of a failed install', async () => {
    const t = await machine(REPOS);
    const failed = await t.start(RUN, { env: { NPM_FAILS: '1' } }).done;
    expect(failed).toMatchObject({ code: 2, stderr: expect.stringMatching(/npm could not fetch.*npm error network/s) });
    t.hub.serving = 'half';
    const job = t.start([...RUN, '--json']);
    await halfway(job);
    t.server.closeAllConnections();
    expect(await job.done).toMatchObject({ code: 2, stderr: expect.stringContaining('broke off after 100 kB') });
    t.hub.serving = 'damaged';
    expect(await t.run(...RUN)).toMatchObject({ code: 2, stderr: expect.stringContaining('arrived damaged') });
    expect([t.kept(), t.installs().length]).toEqual([[], 2]);
  });

  test('is no part of inspect or doctor, and in a resumed run is no stall', async () => {
    const t = await machine(REPOS);
    const flags = ['--model', 'local/acme/writer'];
    expect((await t.run('run', ...flags, '--session', 's', 'Hello')).code).toBe(3);
    rmSync(join(t.home, 'local'), { recursive: true });
    expect((await t.run('inspect', 's', '--deny')).code).toBe(0);
    expect((await t.run('doctor', ...flags)).stdout).toContain('The first run downloads acme/writer and its engine');
    expect([t.hub.requests.length, t.installs().length]).toEqual([2, 1]);

    t.hub.serving = 'half';
    // Starting npm alone takes longer than this.
    const job = t.start(['resume', 's', '--deny', '--json', '--stall-timeout', '0.002']);
    await halfway(job);
    expect(job.json().filter(({ type }) => type === 'recovery')).toEqual([]);
    t.hub.finish();
    await until('a reply', () => t.prompts().length > 1);
  });

  test.each([
    ['local/acme/missing', /answered 401 for acme\/missing.*HF_TOKEN/],
    ['local/acme/plain', /holds no GGUF file/],
    ['local/acme/tiny-GGUF:Q2_K', /no single file for Q2_K.*tiny-model-Q8_0\.gguf/],
    ['local/../../escape', /names no model/],
    ['local/some/folder/gone.gguf', /gone\.gguf as a model: it doesn't exist/],
    ['./page.gguf', /write local\/\.\/page\.gguf/],
    ['local', /401.*public.*HF_ENDPOINT/],
    ['local/page.gguf', /it is not a GGUF file/],
  ])('refuses %s before it fetches anything', async (model, message) => {
    const t = await machine(model === 'local' ? {} : REPOS, { 'page.gguf': '<html>' });
    expect(await t.run('run', '--model', model, 'Hi')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(message),
    });
    expect(t.installs()).toEqual([]);
  });

  test('is named in the error where no key is set and nobody can be asked', async () => {
    const t = await machine(REPOS);
    expect(await t.run('run', 'Hi')).toMatchObject({ code: 2, stderr: expect.stringContaining('--model local') });
    expect(t.hub.requests).toEqual([]);
  });

  test.skipIf(!hasTerminal)('is offered on a terminal with its size, unless a server is set', async () => {
    const t = await machine(REPOS);
    const start = (more = {}) =>
      startProgram('script', ['-qefc', `stty cols 120; exec '${process.execPath}' '${BELAY}' run Hi`, '/dev/null'], {
        cwd: t.dir,
        env: { ...t.env, TERM: 'xterm', ...more },
        stdin: null,
      });
    async function answer(key: string) {
      const job = start();
      await until('the offer', () => job.stdout.includes('Download it and go on?'));
      expect(job.stdout).toMatch(/\(2\.5 GB\) and its engine \(about 90 MB\)/);
      expect([t.hub.requests, t.installs()]).toEqual([[], []]);
      job.child.stdin.write(key);
      return job.done;
    }
    expect(await start({ OPENAI_BASE_URL: t.env.HF_ENDPOINT }).done).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('--model openai/NAME'),
    });
    expect((await answer('n')).code).toBe(2);
    expect(await answer('y')).toMatchObject({ code: 0, stdout: expect.stringContaining('default.') });
  });
});
