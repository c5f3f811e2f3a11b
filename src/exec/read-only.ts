// Recognises command lines that can't change a file, such as `grep -rn TODO src | head`.

import { delimiter, isAbsolute, join } from 'node:path';
import { isProgram } from './environment.ts';
import { SHELL_NAME } from './shell.ts';

/** These write no file and start no other program, whatever their arguments. `find`, `sed` and `sort` can do both. */
const BUILTINS = new Set(['cd', 'echo', 'pwd']);
const PROGRAMS = new Set(
  'basename cat cmp cut dirname du grep head ls nl readlink realpath seq stat tail tr wc'.split(' '),
);
const SYSTEM_FOLDERS = new Set(['/bin', '/usr/bin']);

/** `commands` are the simple commands of a line that has no substitution and redirects to no file. */
export function onlyReads(commands: readonly string[] | undefined, env: NodeJS.ProcessEnv): boolean {
  // bash runs the script in BASH_ENV first, and it may define a function of any name.
  if (SHELL_NAME !== 'bash' || !commands?.length || env.BASH_ENV) return false;
  return commands.every((command) => {
    const [name = ''] = command.split(' ', 1);
    const isExportedFunction = `BASH_FUNC_${name}%%` in env;
    return !isExportedFunction && (BUILTINS.has(name) || (PROGRAMS.has(name) && isSystemProgram(name, env)));
  });
}

/** Whether the PATH leads to the system's own program, and not to a namesake, as in `node_modules/.bin`. */
function isSystemProgram(name: string, { PATH = '' }: NodeJS.ProcessEnv): boolean {
  const folder = PATH.split(delimiter).find((each) => !isAbsolute(each) || isProgram(join(each, name)));
  return SYSTEM_FOLDERS.has(folder ?? '');
}
