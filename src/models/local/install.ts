// Finds or installs node-llama-cpp, the engine for embedded models. It is too large to ship with Belay, so the user's
// npm fetches it at first use.

import { existsSync } from 'node:fs';
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import type { PrepareOptions } from '../../core/ports/model.ts';
import { createRedactor } from '../../core/redaction.ts';
import { childEnvironment } from '../../exec/environment.ts';
import { localExecutor } from '../../exec/local.ts';
import { runShell } from '../../exec/shell.ts';
import { identifyProcess } from '../../system/identity.ts';
import { formatSize, tail } from '../../util/text.ts';
import { KEY_VARIABLES } from '../providers.ts';
import { unusableModelError } from './errors.ts';
import { DEFAULT, parseModelSource } from './source.ts';

const PACKAGE = 'node-llama-cpp';
const VERSION = '3.22.3';
/** On disk, as measured on Linux x64. */
const ENGINE_BYTES = 90_000_000;

/** Optional packages are the binaries of every GPU, and the install script would compile where none fits. */
const INSTALL = 'npm install --prefix . --no-global --omit=optional --ignore-scripts --no-audit --no-fund';
const INSTALL_TIMEOUT_MS = 30 * 60_000;
const PLATFORM = `${process.platform}-${process.arch}`;
const BINARIES: Record<string, string> = {
  'darwin-arm64': 'mac-arm64-metal',
  'darwin-x64': 'mac-x64',
  'linux-arm': 'linux-armv7l',
  'linux-arm64': 'linux-arm64',
  'linux-riscv64': 'linux-riscv64',
  'linux-x64': 'linux-x64',
  'win32-arm64': 'win-arm64',
  'win32-x64': 'win-x64',
};

export const OWN_ENGINE = `Install ${PACKAGE} yourself, beside Belay, where it can be built from source.`;

/** The engine's main file. One that the program has installed beside Belay comes first; the workspace's never counts. */
export function findEngine(home: string): string | undefined {
  const folder = folderOf(home);
  return resolveFrom(import.meta.url) ?? (existsSync(folder) ? resolveFrom(join(folder, 'package.json')) : undefined);
}

export async function installEngine(home: string, { signal, onDownload }: PrepareOptions): Promise<string> {
  const binary = BINARIES[PLATFORM];
  if (!binary) throw unusableModelError(`The engine has no ready binary for ${PLATFORM}. ${OWN_ENGINE}`);
  const report = (bytes: number): void =>
    onDownload({ name: `${PACKAGE} ${VERSION}`, bytes, totalBytes: ENGINE_BYTES });
  const folder = folderOf(home);
  const cwd = partialOf(folder);
  await mkdir(cwd, { recursive: true, mode: 0o700 });
  try {
    await Promise.all((await leftoversOf(folder)).map(remove));
    const dependencies = { [PACKAGE]: VERSION, [`@${PACKAGE}/${binary}`]: VERSION };
    await writeFile(join(cwd, 'package.json'), JSON.stringify({ private: true, dependencies }));
    report(0);
    const { exitCode, output } = await runShell(
      { line: INSTALL, timeoutMs: INSTALL_TIMEOUT_MS, signal, processes: { marker: '', started: async () => {} } },
      { executor: localExecutor, cwd, env: childEnvironment(KEY_VARIABLES), redactor: createRedactor([]) },
    );
    if (exitCode !== 0) {
      throw unusableModelError(
        `npm could not fetch ${PACKAGE}. See that npm works, and try again.\n${tail(output.trim(), 1000)}`,
      );
    }
    // The rename fails if another process installed the engine first, and then that copy is used.
    await rename(cwd, folder).catch((error) => existsSync(folder) || Promise.reject(error));
  } finally {
    await remove(cwd);
  }
  const engine = findEngine(home);
  if (!engine) throw unusableModelError(`The engine in ${folder} is damaged. Delete that folder, and try again.`);
  report(ENGINE_BYTES);
  return engine;
}

function folderOf(home: string): string {
  return join(home, 'local', `engine-${VERSION}-${PLATFORM}`);
}

function resolveFrom(file: string): string | undefined {
  try {
    return createRequire(file).resolve(PACKAGE);
  } catch {
    return undefined;
  }
}

function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

// An unfinished download has its process id in its name, so that two first runs never write to the same place.

export function partialOf(path: string): string {
  return `${path}.${process.pid}.part`;
}

/** The unfinished downloads of `path` whose processes have ended. */
export async function leftoversOf(path: string): Promise<string[]> {
  const isLeft = (name: string): boolean => {
    const [, stem, pid] = /^(.+)\.(\d+)\.part$/.exec(name) ?? [];
    return stem === basename(path) && !identifyProcess(Number(pid));
  };
  return (await readdir(dirname(path))).filter(isLeft).map((name) => join(dirname(path), name));
}

/** What a first run would download, in words. Empty if nothing is missing. It doesn't use the network. */
export function missingDownloads(name: string, home: string): string {
  const { id, path } = parseModelSource(name, home);
  const weights = id === DEFAULT.id ? `${id} (${formatSize(DEFAULT.bytes)})` : id;
  const engine = `its engine (about ${formatSize(ENGINE_BYTES)})`;
  return [...(existsSync(path) ? [] : [weights]), ...(findEngine(home) ? [] : [engine])].join(' and ');
}
