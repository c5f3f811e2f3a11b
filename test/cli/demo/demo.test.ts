import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, inject, test, vi } from 'vitest';
import { identifyProcess } from '../../../src/system/identity.ts';
import { BELAY, cli, startProgram, until } from '../../support/cli.ts';
import { startProvider } from '../../support/provider.ts';
import { writeFiles } from '../../support/scratch.ts';

// Longer than the demo's own patience, so that it is the demo that says what went wrong.
vi.setConfig({ testTimeout: 150_000 });

/** What `npm start` adds to the environment. */
const NPM_START = { BELAY_COMMAND: 'npm start --' };

function world(options: Parameters<typeof cli>[0] = {}) {
  const t = cli(options);
  const temp = join(t.root, 'temp folder');
  mkdirSync(temp);
  Object.assign(t.env, { TMPDIR: temp, TEMP: temp });
  return { ...t, temp };
}

test("the demo survives its five faults in order, with nothing of the user's, and leaves nothing behind", async () => {
  const provider = await startProvider([]);
  const t = world({ url: provider.url, files: { 'belay.json': 'broken' } });
  writeFiles(t.home, { 'config.json': 'broken' });
  const { code, stdout, stderr } = await t.run('demo');

  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const story = [
    'The model in this demo is scripted',
    'not ok 1',
    '↻ rate limit',
    '↶ Rolled back',
    'read (refused)',
    '↩ Answer sent back by --verify',
    '$ kill -9',
    'demo: interrupted',
    '$ belay resume demo',
    'shell (interrupted) node release.js',
    '✓ Completed',
    '\nok 1',
    'belay run "Your task" --model local',
  ];
  let rest = stdout;
  for (const part of story) {
    expect(rest).toContain(part);
    rest = rest.slice(rest.indexOf(part));
  }
  expect(stdout).not.toContain('\x1b');
  expect(stdout).not.toContain(t.root);
  expect(provider.requests).toEqual([]);
  expect([t.temp, t.home, t.dir].map((folder) => readdirSync(folder))).toEqual([[], ['config.json'], ['belay.json']]);
});

test('where a guard does not hold, the demo says so and fails', async () => {
  // A copy of the build whose command starts every run with rollback switched off.
  const copy = join(inject('buildFolder'), 'without-rollback');
  cpSync(dirname(BELAY), copy, { recursive: true });
  const sabotage = "if (process.argv[2] === 'run') process.argv.push('--no-rollback');";
  writeFileSync(join(copy, 'belay.js'), readFileSync(BELAY, 'utf8').replace(/^#!.*/, sabotage));

  const t = world();
  const job = await startProgram(process.execPath, [join(copy, 'belay.js'), 'demo'], { cwd: t.dir, env: t.env }).done;
  expect(job.stderr).toMatch(/didn't happen: "Belay put the file back/);
  expect(job.stdout).not.toContain('put the file back');
  expect(job.code).toBe(1);
  expect(readdirSync(t.temp)).toEqual([]);
});

test('Ctrl-C after the kill ends the command that was left running, and removes the scratch folder', async () => {
  const t = world();
  const job = t.start(['demo']);
  const pid = await new Promise<number>((resolve, reject) => {
    job.done.then(() => reject(new Error(job.stderr)));
    job.child.stdout.on('data', function watch() {
      if (!job.stdout.includes('$ kill -9')) return;
      job.child.stdout.off('data', watch);
      resolve(Number(/\d+/.exec(readFileSync(join(t.temp, readdirSync(t.temp)[0], 'shop', 'releases.log'), 'utf8'))));
    });
  });
  expect(pid).toBeGreaterThan(0);
  expect(await job.kill('SIGINT')).toMatchObject({ code: 130, stderr: '' });
  expect(identifyProcess(pid)).toBeUndefined();
  expect(readdirSync(t.temp)).toEqual([]);
});

test('npm start plays the demo where no model is set, and a closed pipe ends it cleanly', async () => {
  const t = world({ env: NPM_START });
  const job = t.start([]);
  await until('the first caption', () => job.stdout.includes('The model in this demo is scripted'));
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
