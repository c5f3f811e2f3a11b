// The environment that child processes get, and the search for a program on the PATH.

import { accessSync, constants, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, isAbsolute, join } from 'node:path';
import { createRedactor, type Redactor } from '../core/redaction.ts';
import { isWithin, realPathIfExists } from '../system/paths.ts';

const WINDOWS = process.platform === 'win32';

/** Turns off pagers, prompts and colours. Python's output is unbuffered, or a time-out would lose it. */
const UNATTENDED = {
  TERM: 'dumb',
  NO_COLOR: '1',
  PAGER: 'cat',
  GIT_PAGER: 'cat',
  GIT_EDITOR: 'true',
  GIT_TERMINAL_PROMPT: '0',
  GCM_INTERACTIVE: 'never',
  DEBIAN_FRONTEND: 'noninteractive',
  // In the sandbox, npm's look for a newer npm would be reported as a refused connection.
  npm_config_update_notifier: 'false',
  PYTHONUNBUFFERED: '1',
};

/** This process's environment without provider keys, under whatever name, unless `passEnv` names the variable. */
export function childEnvironment(
  secretVariables: readonly string[],
  passEnv: readonly string[] = [],
): NodeJS.ProcessEnv {
  const isIn = (names: readonly string[], name: string): boolean =>
    names.some((each) => (WINDOWS ? each.toUpperCase() === name.toUpperCase() : each === name));
  const { keys } = redactorFor(secretVariables);
  const kept = Object.entries(process.env).filter(([name, value = '']) => {
    if (isIn(passEnv, name)) return true;
    return name !== 'FORCE_COLOR' && !isIn(secretVariables, name) && !keys.some((key) => value.includes(key));
  });
  return { ...Object.fromEntries(kept), ...UNATTENDED };
}

/** The variables that hold keys, for the programs that Belay runs apart from any run. */
const keyVariables = new Set<string>();

/** From now on, `keylessEnvironment` leaves these out. */
export function withholdVariables(names: readonly string[]): void {
  for (const name of names) keyVariables.add(name);
}

export const keylessEnvironment = (): NodeJS.ProcessEnv => childEnvironment([...keyVariables]);

/** A redactor for the API keys in these variables. Each may hold several keys, separated by commas. */
export function redactorFor(variables: readonly string[]): Redactor {
  return createRedactor(variables.flatMap((name) => process.env[name]?.split(',') ?? []).map((key) => key.trim()));
}

/** Folders that commands have been able to write in. One PATH serves the whole process, so this does too. */
const untrustedFolders = new Set<string>();

/** From now on, `findProgram` takes nothing from these folders. */
export function distrustPrograms(folders: readonly string[]): void {
  for (const folder of folders) untrustedFolders.add(realPathIfExists(folder));
}

/**
 * A program for Belay itself to run. The PATH may lead through a workspace, as to `.venv/bin`, where a command could
 * have put a program of that name. So relative folders, the open workspaces and `writable` are passed over.
 */
export function findProgram(name: string, writable: readonly string[] = []): string | undefined {
  const isUntrusted = untrustedIn(writable);
  for (const folder of pathFolders()) {
    const path = join(folder, WINDOWS ? `${name}.exe` : name);
    if (!isProgram(path)) continue;
    const real = realPathIfExists(path);
    if (isUntrusted(real)) continue;
    if (!isUntrusted(folder)) return path;
    // A venv's `python3` is a link to an installed Python, whose version is the one that the project is written for.
    if (basename(real).replace(/(\.\d+)+$/, '') === name) return real;
  }
  return undefined;
}

/** The PATH for a program from `findProgram`, which may be a script that starts others. */
export function trustedPath(): string {
  const isUntrusted = untrustedIn([]);
  return pathFolders()
    .filter((folder) => !isUntrusted(folder))
    .join(delimiter);
}

const pathFolders = (): string[] => (process.env.PATH ?? '').split(delimiter).filter((folder) => isAbsolute(folder));

function untrustedIn(writable: readonly string[]): (path: string) => boolean {
  // A workspace that holds the home folder has no sandbox, and may hold every program of the machine.
  const home = realPathIfExists(homedir());
  const folders = [...untrustedFolders, ...writable.map(realPathIfExists)].filter((folder) => !isWithin(folder, home));
  const isUntrusted = (path: string): boolean => {
    // Each folder on the way is resolved by itself, since a link may lead into a workspace and out again.
    const real = realPathIfExists(path);
    if (folders.some((folder) => isWithin(folder, real))) return true;
    return path !== dirname(path) && isUntrusted(dirname(path));
  };
  return isUntrusted;
}

export function isProgram(path: string): boolean {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
