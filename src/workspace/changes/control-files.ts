// Recognises *control files*: Belay's settings and code, and the scripts that hooks and checkers run. Writing one
// needs approval, or a model could lift its own limits, or run code although `shell` is denied.

import { statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { installationIn } from '../../system/installation.ts';
import { isWithin } from '../../system/paths.ts';
import { absolutePath, resolveLinks } from '../files/paths.ts';
import type { WorkspaceScope } from '../scope.ts';
import { listNames, statOf } from './file-state.ts';

/** Matches in any folder, as any may be a later run's workspace, and in each spelling that macOS or Windows accepts. */
const SETTINGS = /(^|[\\/])(belay\.json|\.mcp\.json|\.belay[. ]*[\\/]agents)[. ]*($|[\\/:])/iu;
/** `node NAME` and `python -m NAME` name a script without its extension. */
const NODE_SCRIPT = /\bnode\s+(?:-\S+\s+)*([\w./-]+)/g;
const PYTHON_MODULE = /\s-m\s*([\w.]+)/g;

/** Whether a write to this path changes a control file. `real` is `named` with its links resolved. */
export function isControlFile(scope: WorkspaceScope, named: string, real: string): boolean {
  if (SETTINGS.test(named) || SETTINGS.test(real)) return true;
  const { root, extraRoots, host, options } = scope;
  if (installationIn([root, ...extraRoots]).some((folder) => isWithin(folder, real))) return true;
  const folders = new Set([root, ...extraRoots, ...parentFolders(real, root)]);
  // A `.belay` that doesn't exist leads only to its own name, which `SETTINGS` has matched.
  const ownFolders = [...folders].map((folder) => join(folder, '.belay')).filter((each) => statOf(each) !== undefined);
  const agentFolders = [host.home, ...ownFolders].map((folder) => join(folder, 'agents'));
  const commands = [...(options.hookCommands ?? []), ...Object.values(options.checkers ?? {})];
  // Any of these may be a link that leads to `real`.
  const files = [
    join(host.home, 'config.json'),
    ...[...folders].flatMap((folder) => [join(folder, 'belay.json'), join(folder, '.mcp.json')]),
    ...agentFolders.flatMap((folder) => listNames(folder).map((name) => join(folder, name))),
    ...commands.flatMap((command) => pathsNamedBy(command, scope)),
  ];
  const [spelling, identity] = [foldCase(real), identityOf(real)];
  // Resolving is slow, and a file that doesn't exist can lead only to its own name.
  const mayLeadThere = (file: string): boolean =>
    statOf(file) !== undefined || basename(foldCase(resolve(file))) === basename(spelling);
  return (
    agentFolders.some((folder) => isWithin(destinationOf(folder), spelling)) ||
    files
      .filter(mayLeadThere)
      .some((file) => destinationOf(file) === spelling || (identity !== undefined && identityOf(file) === identity))
  );
}

function parentFolders(path: string, root: string): string[] {
  const folder = dirname(path);
  return folder !== path && isWithin(root, folder) ? [folder, ...parentFolders(folder, root)] : [];
}

/**
 * Every word of the command, read as a path. It isn't parsed as a shell would, since a name can be inside a string for
 * `sh -c` or `node -e`. A false match costs only an approval.
 */
export function pathsNamedBy(command: string, { root, env }: WorkspaceScope): string[] {
  const line = command.replace(/\$(?:env:)?\{?(\w+)\}?/g, (_, name: string) =>
    name === 'PWD' ? root : (env[name] ?? ''),
  );
  const captured = (pattern: RegExp): string[] => [...line.matchAll(pattern)].map(([, found = '']) => found);
  const words = [
    ...line.split(/[\s"'`;&|<>(){}=,]+/),
    ...[/"([^"]+)"/g, /'([^']+)'/g].flatMap(captured),
    ...captured(/((?:\\.|[^\s;&|<>()])+)/g).map((word) => word.replace(/\\(.)|["']/g, '$1')),
    ...captured(NODE_SCRIPT).flatMap((name) => [`${name}.js`, `${name}/index.js`]),
    ...captured(PYTHON_MODULE)
      .map((name) => name.replaceAll('.', '/'))
      .flatMap((name) => [`${name}.py`, `${name}/__init__.py`, `${name}/__main__.py`]),
  ].filter(Boolean);
  const entered = captured(/\b(?:cd|pushd)\s+("[^"]+"|'[^']+'|[^\s;&|)]+)/g);
  const bases = [root, ...entered.map((folder) => absolutePath(root, folder.replace(/["']/g, '')))];
  // Splitting `$(pwd)/check.sh` leaves `/check.sh`, so a word that looks absolute is also joined to the folder.
  return bases.flatMap((base) => words.flatMap((word) => [absolutePath(base, word), join(base, word)]));
}

/** Some file systems ignore case, Unicode form and trailing dots, so names are compared without them. */
function foldCase(path: string): string {
  return join(dirname(path), basename(path).replace(/[. ]+$/, ''))
    .normalize()
    .toLowerCase();
}

function destinationOf(path: string): string {
  try {
    return foldCase(resolveLinks(resolve(path)));
  } catch {
    return foldCase(path);
  }
}

/** The same for all hard links to a file. */
function identityOf(path: string): string | undefined {
  try {
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
    return stats?.isFile() ? `${stats.dev}:${stats.ino}` : undefined;
  } catch {
    return undefined;
  }
}
