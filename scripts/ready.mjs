// Makes a fresh or stale clone ready to run. Whatever it prints goes to stderr.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

const readJson = (...path) => JSON.parse(readFileSync(join(root, ...path), 'utf8'));

/** The npm that runs this script is called through Node, as Windows can't start `npm.cmd` without a shell. */
export function npmCommand(args) {
  const npm = process.env.npm_execpath;
  return npm?.endsWith('npm-cli.js') ? [process.execPath, [npm, ...args]] : ['npm', args];
}

function npm(doing, ...args) {
  console.error(`${doing}…`);
  const { status, error, stdout, stderr } = spawnSync(...npmCommand(args), { cwd: root });
  if (status === 0) return;
  console.error(`${doing} failed:\n${error?.message ?? `${stdout}${stderr}`}`);
  process.exit(1);
}

export function ensureInstalled() {
  const { dependencies, devDependencies } = readJson('package.json');
  const { packages } = readJson('package-lock.json');
  const isCurrent = (name) =>
    existsSync(join(root, 'node_modules', name, 'package.json')) &&
    readJson('node_modules', name, 'package.json').version === packages[`node_modules/${name}`]?.version;
  // npm writes this file last, so an install that was cut short has none.
  const finished = existsSync(join(root, 'node_modules', '.package-lock.json'));
  if (finished && Object.keys({ ...dependencies, ...devDependencies }).every(isCurrent)) return;
  npm(
    'Installing dependencies',
    'install',
    '--include=dev',
    '--no-save',
    '--ignore-scripts',
    '--no-audit',
    '--no-fund',
  );
}

/** Gives the path of the command. */
export function ensureBuilt() {
  const command = join(root, readJson('package.json').bin.belay);
  const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const filesIn = (folder) => readdirSync(join(root, folder), { recursive: true }).map((path) => join(folder, path));
  const sources = ['src', 'web', 'knowledge', 'touchdesigner', 'scripts'].flatMap((name) => [name, ...filesIn(name)]);
  const inputs = [...sources, 'package.json', 'package-lock.json', 'tsconfig.json', 'tsdown.config.mjs'];
  const builtAt = changedAt(command);
  if (inputs.some((path) => changedAt(join(root, path)) > builtAt)) {
    npm('Building Belay', 'run', 'build');
  }
  return command;
}
