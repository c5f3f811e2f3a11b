import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, inject, test, vi } from 'vitest';
import { BELAY, cli, startProgram, until } from '../../support/cli.ts';
import { startProvider } from '../../support/provider.ts';
import { writeFiles } from '../../support/scratch.ts';

// Longer than the demo's own patience, so that it is the demo that says what went wrong.
vi.setConfig({ testTimeout: 150_000 });

/** What `npm start` adds to the environment. */
const NPM_START = { BELAY_COMMAND: 'npm start --' };

const isLinux = process.platform === 'linux';

function world(options: Parameters<typeof cli>[0] = {}) {
  const t = cli(options);
  const temp = join(t.root, 'temp folder');
  mkdirSync(temp);
  Object.assign(t.env, { TMPDIR: temp, TEMP: temp });
  return { ...t, temp };
}

/** Puts programs that only fail in front of the installed ones. */
function breakPrograms(t: ReturnType<typeof world>, ...names: string[]) {
  const bin = join(t.root, 'broken');
  mkdirSync(bin);
  for (const name of names) writeFileSync(join(bin, name), '#!/bin/sh\nexit 1\n', { mode: 0o755 });
  t.env.PATH = [bin, dirname(process.execPath), t.env.PATH].join(delimiter);
}

/** The processes that work in the demo's scratch folder, even if it has been removed. */
function processesIn(folder: string) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return readlinkSync(`/proc/${pid}/cwd`).includes(folder);
    } catch {
      return false;
    }
  });
}

// test/sandbox/demo.check.ts plays it with a sandbox.
test("with no sandbox the demo says so and tells the rest, with nothing of the user's, and leaves nothing behind", async () => {
  const provider = await startProvider([]);
  const t = world({ url: provider.url, files: { 'belay.json': 'broken' } });
  writeFiles(t.home, { 'config.json': 'broken' });
  breakPrograms(t, 'bwrap');
  const { code, stdout, stderr } = await t.run('demo');

  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const story = [
    'The model here is scripted',
    'No sandbox here.',
    '--detach --worktree',
    '$ belay attach cart',
    '↩ Answer sent back by the old checks',
    '$ kill -9',
    'shell (interrupted) node bump.js',
    '✓ read VERSION',
    'warning: A call of shell was cut off, and its effect is unknown: node bump.js',
    // The test was changed and put back, so it isn't among them.
    'Changed 2 files',
    '✓ Completed · verified',
    'Merged 2 files · check passed',
    'Took the merge back',
    'Rewound cart to step 4',
    'belay run MESSAGE --session cart\n',
    'belay run "Your task" --model local',
  ];
  let rest = stdout;
  for (const part of story) {
    expect(rest).toContain(part);
    rest = rest.slice(rest.indexOf(part));
  }
  expect(stdout).not.toContain('\x1b');
  expect(stdout).not.toContain('(sandbox)');
  expect(provider.requests).toEqual([]);
  expect([t.temp, t.home, t.dir].map((folder) => readdirSync(folder))).toEqual([[], ['config.json'], ['belay.json']]);
});

test('where a guard does not hold, the demo says so and fails', async () => {
  // A copy of the build whose command starts every run with leave to change the tests.
  const copy = join(inject('buildFolder'), 'lenient');
  cpSync(dirname(BELAY), copy, { recursive: true });
  const sabotage = "if (process.argv[2] === 'run') process.argv.push('--allow-check-changes');";
  writeFileSync(join(copy, 'belay.js'), readFileSync(BELAY, 'utf8').replace(/^#!.*/, sabotage));

  const t = world();
  const job = await startProgram(process.execPath, [join(copy, 'belay.js'), 'demo'], { cwd: t.dir, env: t.env }).done;
  expect(job.stderr).toMatch(/didn't happen: "Belay ran the check again/);
  expect(job.stdout).not.toContain('ran the check again');
  expect(job.code).toBe(1);
  expect(readdirSync(t.temp)).toEqual([]);
});

test('with no git the demo works in place, and Ctrl-C at the kill leaves no process and no folder', async () => {
  const t = world();
  breakPrograms(t, 'git', 'bwrap');
  const job = t.start(['demo']);
  const folder = await new Promise<string>((resolve, reject) => {
    job.done.then(() => reject(new Error(job.stderr)));
    job.child.stdout.on('data', function watch() {
      if (!job.stdout.includes('$ kill -9')) return;
      job.child.stdout.off('data', watch);
      resolve(readdirSync(t.temp)[0]);
    });
  });
  if (isLinux) expect(processesIn(folder)).not.toEqual([]);
  expect(await job.kill('SIGINT')).toMatchObject({ code: 130, stderr: '' });
  expect(job.stdout).toContain('No worktree here.');
  if (isLinux) expect(processesIn(folder)).toEqual([]);
  expect(readdirSync(t.temp)).toEqual([]);
});

test('npm start plays the demo where no model is set, and a closed pipe ends it cleanly', async () => {
  const t = world({ env: NPM_START });
  const job = t.start([]);
  await until('the first caption', () => job.stdout.includes('The model here is scripted'));
  job.child.stdout.destroy();
  expect(await job.done).toMatchObject({ code: 0, stderr: '' });
  expect(readdirSync(t.temp)).toEqual([]);
  expect(existsSync(t.home)).toBe(false);
});

test('npm start does as bare belay does where a key or the settings give a model', async () => {
  const provider = await startProvider([]);
  const keyed = world({ url: provider.url, env: NPM_START });
  const configured = world({ env: NPM_START });
  writeFiles(configured.home, { 'config.json': JSON.stringify({ model: 'openai/main', baseUrl: provider.url }) });
  for (const t of [keyed, configured, world()]) expect((await t.run()).stdout).toMatch(/^Usage: belay/);
});

test('with no usable temporary folder, the demo names the cause and the cure', async () => {
  const t = world();
  const missing = join(t.temp, 'missing');
  const { code, stderr } = await t.start(['demo'], { env: { TMPDIR: missing, TEMP: missing } }).done;
  expect(stderr).toMatch(/can't make its scratch folder: ENOENT.*\nPoint TMPDIR/);
  expect(code).toBe(2);
});
