// Makes a fresh or stale clone ready to run. Whatever it prints goes to stderr.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

const modules = join(root, 'node_modules');
/** Holds the id of the process that is installing, and stays where that was cut short. */
const installing = join(modules, '.installing');
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

const readJson = (...path) => JSON.parse(readFileSync(join(root, ...path), 'utf8'));

/** The npm that runs this script is called through Node, as Windows can't start `npm.cmd` without a shell. */
export function npmCommand(args) {
  const npm = process.env.npm_execpath;
  return npm?.endsWith('npm-cli.js') ? [process.execPath, [npm, ...args]] : ['npm', args];
}

async function npm(doing, advice, ...args) {
  console.error(`${doing}…`);
  const child = spawn(...npmCommand(args), { cwd: root, stdio: ['ignore', 'pipe', 'pipe'] });
  // Left to itself, an interrupted npm goes on for a long time, and deletes what the next start installs.
  const stop = () => {
    child.kill('SIGKILL');
    process.exit(130);
  };
  for (const signal of SIGNALS) process.on(signal, stop);
  const output = Promise.all([text(child.stdout), text(child.stderr)]);
  const [status] = await once(child, 'close').catch((error) => [error.message]);
  for (const signal of SIGNALS) process.off(signal, stop);
  if (status === 0) return;
  console.error(`${doing} failed (${status}):\n${(await output).join('')}${advice}`);
  process.exit(1);
}

function isInstalled() {
  const { dependencies, devDependencies } = readJson('package.json');
  const { packages } = readJson('package-lock.json');
  const isCurrent = (name) =>
    existsSync(join(modules, name, 'package.json')) &&
    readJson('node_modules', name, 'package.json').version === packages[`node_modules/${name}`]?.version;
  // npm writes this file last, so an install that was cut short has none.
  const finished = existsSync(join(modules, '.package-lock.json'));
  return finished && Object.keys({ ...dependencies, ...devDependencies }).every(isCurrent);
}

function isInstallerAlive() {
  try {
    // The file is empty for a moment, and 0 stands for our own group.
    return process.kill(Number(readFileSync(installing, 'utf8')), 0);
  } catch {
    return false;
  }
}

export async function ensureInstalled() {
  if (isInstallerAlive()) console.error(`Waiting for another install. If there is none, delete ${modules}.`);
  while (isInstallerAlive()) await sleep(200);
  // An install that was cut short leaves half-written files, which npm would take for whole.
  if (existsSync(installing)) rmSync(modules, { recursive: true, force: true, maxRetries: 3 });
  if (isInstalled()) return;
  mkdirSync(modules, { recursive: true });
  try {
    writeFileSync(installing, String(process.pid), { flag: 'wx' });
  } catch (error) {
    if (error.code === 'EEXIST') return ensureInstalled();
    throw error;
  }
  const flags = ['--include=dev', '--no-save', '--ignore-scripts', '--no-audit', '--no-fund'];
  await npm('Installing dependencies', 'See that npm works, and try again.', 'install', ...flags);
  rmSync(installing, { force: true });
}

/** Gives the path of the command. */
export async function ensureBuilt() {
  const command = join(root, readJson('package.json').bin.belay);
  const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const filesIn = (folder) => readdirSync(join(root, folder), { recursive: true }).map((path) => join(folder, path));
  const sources = ['src', 'web', 'knowledge', 'touchdesigner', 'scripts'].flatMap((name) => [name, ...filesIn(name)]);
  const inputs = [...sources, 'package.json', 'package-lock.json', 'tsconfig.json', 'tsdown.config.mjs'];
  const builtAt = changedAt(command);
  if (inputs.some((path) => changedAt(join(root, path)) > builtAt)) {
    await npm('Building Belay', `If the source is unchanged, delete ${modules} and try again.`, 'run', 'build');
  }
  return command;
}
