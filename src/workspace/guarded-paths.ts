// The files of a workspace that no command in the sandbox may change: protected files, Belay's settings and code,
// and the scripts that hooks and checkers run.

import { join } from 'node:path';
import type { GuardedPaths } from '../exec/sandbox/guards.ts';
import { installationIn } from '../system/installation.ts';
import { pathsNamedBy } from './changes/control-files.ts';
import { direntsIn, statOf } from './changes/file-state.ts';
import { Protection } from './changes/protect.ts';
import type { WorkspaceScope } from './scope.ts';

const SETTINGS = ['belay.json', '.mcp.json', '.belay/agents'];
/** Any word of a command may name a file. Of those that don't exist, only these are taken for scripts. */
const SCRIPT = /\.(sh|bash|zsh|py|rb|pl|[cm]?[jt]s)$/;

export function guardedPaths(scope: WorkspaceScope): GuardedPaths {
  const { root, extraRoots, options } = scope;
  const commands = [...(options.hookCommands ?? []), ...Object.values(options.checkers ?? {})];
  const scripts = commands
    .flatMap((command) => pathsNamedBy(command, scope))
    .filter((path) => statOf(path)?.isDirectory() === false || (!statOf(path) && SCRIPT.test(path)));
  const protection = new Protection(scope);
  const settings = [root, ...extraRoots].flatMap((folder) => SETTINGS.map((name) => join(folder, name)));
  return {
    control: [...settings, ...scripts, ...installationIn([root, ...extraRoots])],
    protected: protection.roots.flatMap((folder) => protectedIn(folder, protection)),
  };
}

/** The shells, git and what it starts, and the first word of each command in a hook. */
export function programsRunOutside({ options }: WorkspaceScope): string[] {
  const firstWords = (options.hookCommands ?? []).flatMap((line) => [
    ...line.matchAll(/(?:^|[;&|(\n])\s*([\w.-]+)(?=\s|$)/g),
  ]);
  return ['bash', 'sh', 'git', 'ssh', ...firstWords.map(([, name = '']) => name)];
}

function protectedIn(folder: string, protection: Protection): string[] {
  return (direntsIn(folder) ?? []).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (!entry.isDirectory()) return protection.covers(path) ? [path] : [];
    // Only a glob for all of a folder matches a name that no file can have.
    if (protection.covers(join(path, '\0'))) return [path];
    return protection.mayLieIn(path) ? protectedIn(path, protection) : [];
  });
}
