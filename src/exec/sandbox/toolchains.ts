// What everyday tools need inside the sandbox: their programs, their caches, and their settings without credentials.

import { existsSync, readFileSync } from 'node:fs';
import { basename, delimiter, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { secretsIn } from '../../core/secrets.ts';
import { isWithin } from '../../system/paths.ts';
import { ancestorsOf, linksIn, pathsIn, statOf, textOf, tryRealPath } from './disk.ts';
import type { Files } from './helper.ts';

/** Shown whole, where they exist. Whatever else the machine has, such as `/run`, `/home` or `/mnt`, isn't there. */
export const SYSTEM_FOLDERS = [
  ...['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/libx32', '/etc', '/opt', '/sys', '/snap'],
  ...['/nix/store', '/gnu/store', '/home/linuxbrew/.linuxbrew', '/var/lib/dpkg', '/var/cache/fontconfig'],
];

/** A version manager's programs are shims, which need the rest of its folder. */
const VERSION_MANAGER = /^(\.(nvm|fnm|volta|nodenv|pyenv|rbenv|rvm|goenv|jenv|asdf|sdkman|ghcup|opam)|mise|fnm|pnpm)$/;
/** A folder with one of these is an installation and nothing else: a venv, a conda environment, Go, a JDK. */
const INSTALLATION_MARKS = ['pyvenv.cfg', 'conda-meta', 'pkg/tool', 'jmods'];
/** Of any other folder above a `bin`, only these are shown, since the rest may be anything: `~/.docker`, say. */
const INSTALLATION_PARTS = ['bin', 'lib', 'lib64', 'libexec', 'include'];
/** Under the home folder, what tools have installed for themselves off the PATH. */
const INSTALLED_AT_HOME = [
  ...['.rustup', '.local/share/uv/python', '.cache/node/corepack', '.cache/ms-playwright'],
  ...['.tool-versions', '.config/mise/config.toml'],
];
/** These name a toolchain, or certificates. */
const PATH_VARIABLE =
  /^(RUSTUP_HOME|GOROOT|JAVA_HOME|PYENV_ROOT|VIRTUAL_ENV|CONDA_PREFIX|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|PIP_CERT|\w+_(CA_BUNDLE|CAINFO))$/;

/** The folders and files to show, read-only, so that the programs on the PATH run. None of them holds `home`. */
export function toolchainPaths(home: string, writable: readonly string[]): string[] {
  // A command can change the links in a writable folder, so those are never followed.
  const isShown = (path: string): boolean => [...SYSTEM_FOLDERS, ...writable].some((each) => isWithin(each, path));
  const folders = (process.env.PATH ?? '')
    .split(delimiter)
    .filter((folder) => isAbsolute(folder) && !writable.some((each) => isWithin(each, folder)));
  const linked = folders
    .filter((folder) => !isShown(folder))
    .flatMap(linksIn)
    .flatMap((link) => tryRealPath(link) ?? []);
  const programs = [...new Set([process.execPath, ...linked])];
  const paths = [
    ...[...folders, ...folders.flatMap((folder) => tryRealPath(folder) ?? [])].flatMap((bin) => [
      bin,
      ...installationOf(bin),
    ]),
    ...programs.flatMap((program) => [program, ...installationOf(dirname(program))]),
    ...INSTALLED_AT_HOME.map((name) => join(home, name)),
    ...Object.entries(process.env).flatMap(([name, value = '']) => (PATH_VARIABLE.test(name) ? value : [])),
    ...goDownloads(home),
  ];
  return [...new Set(paths)].filter((path) => {
    const real = isAbsolute(path) && existsSync(path) && !isShown(path) ? tryRealPath(path) : undefined;
    return real !== undefined && !isWithin(real, home);
  });
}

/** Where a command could put a program that would be found before the installed one of that name. */
export function shadowingPaths(programs: readonly string[], writable: readonly string[]): string[] {
  const folders = (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => resolve(writable[0] ?? '', folder))
    .map((folder) => tryRealPath(folder) ?? folder);
  return [...new Set(programs)].flatMap((name) => {
    const paths = folders.map((folder) => join(folder, name));
    const installed = Math.max(paths.findIndex(statOf), 0);
    return paths.slice(0, installed).filter((path) => writable.some((folder) => isWithin(folder, path)));
  });
}

function installationOf(folder: string): string[] {
  const upwards = [folder, ...ancestorsOf(folder)];
  const whole = upwards.findLast((each) => VERSION_MANAGER.test(basename(each)) || basename(each) === 'node_modules');
  if (whole) return [whole];
  if (basename(folder) !== 'bin') return [];
  const prefix = dirname(folder);
  if (INSTALLATION_MARKS.some((mark) => existsSync(join(prefix, mark)))) return [prefix];
  return INSTALLATION_PARTS.map((part) => join(prefix, part));
}

/** The modules that Go has downloaded outside. The folder is laid out as a module proxy, and serves as one inside. */
export function goDownloads(home: string): string[] {
  const { GOMODCACHE, GOPATH } = process.env;
  const modules = GOMODCACHE || join(GOPATH?.split(delimiter)[0] || join(home, 'go'), 'pkg', 'mod');
  return [join(modules, 'cache', 'download')].filter((folder) => existsSync(folder));
}

/**
 * The folders of the sandbox's home that are kept from run to run, for each workspace. They are never the user's own,
 * since programs outside run what they find in a cache.
 */
export const CACHES = {
  cache: '.cache',
  npm: '.npm',
  pnpm: '.local/share/pnpm/store',
  yarn: '.yarn/berry',
  bun: '.bun/install/cache',
  cargo: '.cargo/registry',
  'cargo-git': '.cargo/git',
  go: '.go',
  maven: '.m2/repository',
  gradle: '.gradle',
};

/** Where package managers are told which registry to use. */
const SETTINGS_FILES = [
  ...['.npmrc', '.yarnrc', '.yarnrc.yml', '.config/pnpm/rc', '.config/pip/pip.conf', '.pip/pip.conf'],
  ...['.config/uv/uv.toml', '.cargo/config.toml', '.cargo/config', '.config/go/env'],
];
const CREDENTIAL_LINE = /^[^=]*?(token|passw|secret|credential|auth|\bkey\b)[\w"' -]*[=:]/i;
/** `key = "value"`, `key: value`, or Yarn's `"key" "value"`. */
const SETTING = /^\s*["']?([^\s"'=]+?)["']?(?:\s*=\s*|:?\s+)["']?(.*?)["']?\s*$/;

function holdsCredential(line: string): boolean {
  const [, key = '', value] = SETTING.exec(line) ?? [];
  return (
    CREDENTIAL_LINE.test(line) ||
    secretsIn([
      ['line', line],
      [key, value],
    ]).length > 0
  );
}

/** The user's settings for package managers, by path under the home folder. */
export function settingsFiles(home: string): Record<string, string> {
  const files: Record<string, string> = {};
  for (const name of SETTINGS_FILES) {
    const lines = textOf(outsidePathOf(name, home))
      .replace(/(?<=:\/\/)[^\s/]+@/g, '')
      .split('\n')
      .filter((line) => !holdsCredential(line));
    if (lines.some(Boolean)) files[name] = lines.join('\n');
  }
  return files;
}

function outsidePathOf(name: string, home: string): string {
  const [top = '', ...rest] = name.split('/');
  const moved = { '.cargo': process.env.CARGO_HOME, '.config': process.env.XDG_CONFIG_HOME }[top];
  return join(moved || join(home, top), ...rest);
}

/**
 * The crates of the workspace's lock file that cargo has downloaded outside and the private `cache` lacks, by path
 * under the home folder. With them, a project that builds outside builds inside, with no network.
 */
export function downloadedCrates(workspace: string, home: string, cache: string): Files {
  const lock = textOf(join(workspace, 'Cargo.lock'));
  if (!lock) return {};
  const crates = [...lock.matchAll(/^name = "([\w-]+)"\r?\nversion = "([\w.+-]+)"/gm)];
  const registry = outsidePathOf(CACHES.cargo, home);
  const files = pathsIn(join(registry, 'index')).flatMap((index) =>
    crates.flatMap(([, name = '', version]) => {
      const archive = join('cache', basename(index), `${name}-${version}.crate`);
      const entry = relative(registry, join(index, '.cache', indexPathOf(name.toLowerCase())));
      return existsSync(join(cache, archive)) ? [] : [archive, entry, join('index', basename(index), 'config.json')];
    }),
  );
  return Object.fromEntries(
    [...new Set(files)]
      .filter((file) => existsSync(join(registry, file)))
      .map((file) => [join(CACHES.cargo, file), readFileSync(join(registry, file))]),
  );
}

function indexPathOf(crate: string): string {
  if (crate.length > 3) return join(crate.slice(0, 2), crate.slice(2, 4), crate);
  return join(String(crate.length), crate.length === 3 ? crate.charAt(0) : '', crate);
}
