// The environment that child processes get, and the search for a program on the PATH.

import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { createRedactor, type Redactor } from '../core/redaction.ts';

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

/** A redactor for the API keys in these variables. Each may hold several keys, separated by commas. */
export function redactorFor(variables: readonly string[]): Redactor {
  return createRedactor(variables.flatMap((name) => process.env[name]?.split(',') ?? []).map((key) => key.trim()));
}

/** Looks on the PATH, but never in the current folder, where a project could have put a program of that name. */
export function findProgram(name: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, WINDOWS ? `${name}.exe` : name)).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
