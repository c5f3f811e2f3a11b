import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test, vi } from 'vitest';
import { npmCommand, root } from '../../scripts/ready.mjs';
import { call, startProvider } from '../support/provider.ts';
import { scratch, writeFiles } from '../support/scratch.ts';

const exec = (cwd: string, file: string, args: string[], env = {}) =>
  promisify(execFile)(file, args, { cwd, env: { ...process.env, ...env } }).catch((error) => {
    throw new Error(`${error.message}${error.stdout}`);
  });
const npm = (cwd: string, args: string[], env = {}) => exec(cwd, ...npmCommand(args), env);

/** A repository of the tracked files as they stand, with nothing installed or built. */
async function freshClone(): Promise<string> {
  const clone = scratch();
  const tracked = (await exec(root, 'git', ['ls-files', '-z'])).stdout.split('\0');
  for (const file of tracked) if (file && existsSync(join(root, file))) cpSync(join(root, file), join(clone, file));
  const git = (...args: string[]) =>
    exec(clone, 'git', ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid', ...args]);
  await git('init');
  await git('add', '.');
  await git('commit', '--quiet', '--no-gpg-sign', '--message', 'Snapshot');
  return clone;
}

/** The script uses the store, a checker and the search program, which are what an install can lack. */
async function expectToRun(dir: string, belay: string[]) {
  const provider = await startProvider([
    call('write', { path: 'broken.js', content: 'const = ;' }),
    call('write', { path: 'made.txt', content: 'needle\n' }),
    call('grep', { pattern: 'needle' }),
    'It works.',
  ]);
  const { stdout } = await npm(dir, [...belay, 'run', 'Try it.', '--model', 'openai/main'], provider.env);
  expect(stdout).toBe('It works.\n');
  expect(provider.requests[1].lastResult).toMatch(/rolled back/i);
  expect(provider.requests[3].lastResult).toContain('made.txt');
  expect(readFileSync(join(dir, 'made.txt'), 'utf8')).toBe('needle\n');
}

const PROGRAM = `
import { createAgent, defineTool, memory, workspace } from 'belay-agent';
import { scriptedModel } from 'belay-agent/testing';
import { touchdesigner } from 'belay-agent/touchdesigner';
import { connect, startWorker } from 'belay-agent/temporal';

const result = await createAgent({ model: scriptedModel(['From the library.']) }).run('Speak.').result;
// Their declarations need types that can be named.
export const parts = () => [defineTool({} as never), memory(), workspace()];
const text: string = result.text;
// @ts-expect-error Were the types missing, this would be no error.
const wrong: number = result.text;
// Both load, and have their types, with none of the optional packages installed.
if (connect.length !== 2 || startWorker.length !== 2) throw new Error('The fleet is missing.');
if (!touchdesigner().knowledge?.folder?.includes('dist')) throw new Error('The bridge is missing.');
console.log(text);
`;

async function expectToInstall(source: string) {
  const dir = scratch({ 'package.json': '{"type": "module"}' });
  await npm(dir, ['install', '--no-audit', '--no-fund', source]);
  expect(['pg', '@temporalio'].filter((name) => existsSync(join(dir, 'node_modules', name)))).toEqual([]);
  await expectToRun(dir, ['exec', '--no', '--', 'belay']);
  expect((await npm(dir, ['exec', '--no', '--', 'belay', 'td', 'install'])).stdout).toMatch(/^exec\(/);

  writeFiles(dir, { 'program.ts': PROGRAM });
  const tsc = join(root, 'node_modules', 'typescript', 'bin', 'tsc');
  const types = ['--typeRoots', join(root, 'node_modules', '@types'), '--types', 'node'];
  await exec(dir, process.execPath, [tsc, '--strict', '--declaration', '--module', 'nodenext', ...types, 'program.ts']);
  expect((await exec(dir, process.execPath, ['program.js'])).stdout).toBe('From the library.\n');
}

test('npm start works in a fresh clone and in the folder of its caller, and the clone packs a tarball that works', async () => {
  const clone = await freshClone();
  const start = ['--prefix', clone, 'start', '--silent', '--'];
  const cutShort = spawn(process.execPath, [join(clone, 'scripts', 'start.mjs'), '--version'], { stdio: 'ignore' });
  await vi.waitUntil(() => existsSync(join(clone, 'node_modules', 'zod')), { timeout: 120_000 });
  cutShort.kill('SIGINT');
  expect(await once(cutShort, 'exit')).toEqual([130, null]);
  await expectToRun(scratch(), start);

  const provider = await startProvider([call('shell', { command: 'echo "$PATH"' }), 'Done.']);
  await npm(scratch(), [...start, 'run', 'Look.', '--yes', '--model', 'openai/main'], provider.env);
  expect(provider.requests[1].lastResult).toContain(dirname(process.execPath));
  expect(provider.requests[1].lastResult).not.toContain(clone);
  expect((await exec(clone, 'git', ['status', '--porcelain'])).stdout).toBe('');

  const builtAt = () => statSync(join(clone, 'dist', 'belay.js')).mtimeMs;
  const first = builtAt();
  await npm(clone, [...start, '--version']);
  expect(builtAt()).toBe(first);
  writeFiles(clone, { 'src/cli/main.ts': readFileSync(join(clone, 'src/cli/main.ts')) });
  await npm(clone, [...start, '--version']);
  expect(builtAt()).toBeGreaterThan(first);

  const packed = scratch();
  await npm(clone, ['pack', '--pack-destination', packed]);
  await expectToInstall(join(packed, readdirSync(packed)[0]));
});

test('installed from a git URL, the command runs and the library imports with its types', async () => {
  await expectToInstall(`git+${pathToFileURL(await freshClone())}`);
});
