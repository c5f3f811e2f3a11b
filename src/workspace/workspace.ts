// The workspace target: a folder, with tools to read and change it.

import { readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { BelayError, checkOptionsOf, codeOf, messageOf, ToolError } from '../core/errors.ts';
import type { Target, TargetSource } from '../core/ports/target.ts';
import { optionSchemas } from '../core/setting-types.ts';
import { childEnvironment } from '../exec/environment.ts';
import { localExecutor } from '../exec/local.ts';
import { SHELL_NAME } from '../exec/shell.ts';
import { decode, encodingOf } from '../system/encoding.ts';
import { EnvFiles } from '../system/env-files.ts';
import { toLf } from '../system/line-endings.ts';
import { isWithin } from '../system/paths.ts';
import { head } from '../util/text.ts';
import { createGuards, type Guards } from './changes/guards.ts';
import { Confinement, confined } from './confinement.ts';
import { absolutePath, confinePath, fileError, readBytes, requireFile } from './files/paths.ts';
import { gitTool } from './git/tool.ts';
import type { WorkspaceOptions, WorkspaceScope } from './scope.ts';
import { isInScratch, scratchFolder } from './scratch.ts';
import { editTool } from './tools/edit.ts';
import { fetchTool } from './tools/fetch.ts';
import { describeProcesses, processTool } from './tools/process.ts';
import { readTool } from './tools/read.ts';
import { globTool, grepTool } from './tools/search.ts';
import { runCommand, shellTool } from './tools/shell.ts';
import { writeTool } from './tools/write.ts';

const TOOLS = [
  readTool,
  writeTool,
  editTool,
  globTool,
  grepTool,
  confined(shellTool),
  confined(gitTool),
  processTool,
  fetchTool,
];

const strings = z.array(z.string()).optional();
const OPTIONS = z.strictObject({
  ...optionSchemas('workspace'),
  addDirs: strings,
  hookCommands: strings,
} satisfies Record<keyof WorkspaceOptions, z.ZodType>);

/** A folder as the agent's target: the file tools, `shell` and `git`, with rollback and undo. */
export function workspace(options: WorkspaceOptions = {}): TargetSource {
  checkOptionsOf('workspace', OPTIONS, options);
  return {
    protect: options.protect,
    protecting: (protect) => workspace({ ...options, protect }),
    async open(host) {
      const { dir = '.', addDirs = [], passEnv } = options;
      const root = existingFolder(dir, 'the workspace (--dir)');
      const extraRoots = addDirs.map((each) => existingFolder(each, 'an added folder (--add-dir)'));
      const envFiles = new EnvFiles([root, ...extraRoots], host);
      envFiles.search();
      const scratch = scratchFolder(root);
      const scope: WorkspaceScope = {
        root,
        extraRoots,
        envFiles,
        scratch,
        host: { ...host, isReadable: (path) => isInScratch(scratch, path) || host.isReadable(path) },
        executor: localExecutor,
        env: childEnvironment(host.secretVariables, passEnv),
        options,
        confinement: new Confinement(options.sandbox ?? 'off', () => scope),
      };
      return targetAt(scope, scope, createGuards(scope));
    },
  };
}

/**
 * `scope` is the `whole` workspace, or the subfolder that a sub-agent works in. The guards always watch the whole,
 * since protected globs start at its root and a command can reach outside the subfolder.
 */
function targetAt(scope: WorkspaceScope, whole: WorkspaceScope, guards: Guards): Target {
  const { traced, writes, ...checks } = guards;
  return {
    name: 'workspace',
    location: scope.root,
    tools: TOOLS.map((tool) => traced(tool(scope, writes))),
    protect: whole.options.protect,
    ...checks,
    instructions: async () => instructionsFor(scope, whole),
    status: describeProcesses,
    runCommand: (command) => runCommand(scope, command),
    runCheck: (command) => scope.confinement.runCheck(scope, command),
    sandbox: scope.confinement,
    async within(dir) {
      const root = confinePath(scope, dir);
      const problem = isWithin(scope.root, root) ? problemWithFolder(root) : 'it is outside the workspace';
      if (problem) throw new ToolError(`Can't work in ${dir}: ${problem}.`);
      return targetAt({ ...scope, root }, whole, guards);
    },
  };
}

function existingFolder(dir: string, role: string): string {
  const path = absolutePath(process.cwd(), dir);
  const problem = dir ? problemWithFolder(path) : 'its name is empty';
  if (problem) throw new BelayError('usage', `Can't use "${dir}" as ${role}: ${problem}.`);
  return realpathSync.native(path);
}

function problemWithFolder(path: string): string | undefined {
  try {
    return statSync(path).isDirectory() ? undefined : 'it is not a folder';
  } catch (error) {
    return codeOf(error) === 'ENOENT' ? "it doesn't exist" : messageOf(error);
  }
}

const FILE_NAME = 'AGENTS.md';
const TAG = 'project-instructions';
const MAX_CHARS = 32_000;
/** Enough for more than `MAX_CHARS` in any encoding. */
const MAX_BYTES = MAX_CHARS * 5;
const PLATFORMS: Record<string, string> = { linux: 'Linux', darwin: 'macOS', win32: 'Windows' };

/** An agent in a subfolder gets the AGENTS.md of the `whole` workspace as well as its own. */
function instructionsFor(scope: WorkspaceScope, whole: WorkspaceScope): string {
  const facts = [
    `The workspace is ${scope.root}. Relative paths start there, and so do commands.`,
    ...(scope.extraRoots.length > 0 ? [`File tools may also use: ${scope.extraRoots.join(', ')}.`] : []),
    `Have commands put temporary files in $TMPDIR (${scope.scratch}), where read can open them.`,
    `The platform is ${PLATFORMS[process.platform] ?? process.platform}, and the shell is ${SHELL_NAME}.`,
  ];
  const projects = [...new Set([whole.root, scope.root])].flatMap((folder) => projectInstructions(whole, folder) ?? []);
  return [facts.join('\n'), ...projects].join('\n\n');
}

function projectInstructions(scope: WorkspaceScope, folder: string): string | undefined {
  try {
    // Capitals sort first, so the usual spelling wins where there are several.
    const [name] = readdirSync(folder)
      .filter((each) => each.toLowerCase() === FILE_NAME.toLowerCase())
      .sort();
    const text = name && readInstructions(scope, join(folder, name));
    if (!text) return undefined;
    const escaped = text.replace(new RegExp(`<(?=[\\s/]*${TAG})`, 'gi'), '&lt;');
    return `Follow the project's instructions, from ${name} in ${folder}:\n<${TAG}>\n${escaped}\n</${TAG}>`;
  } catch (error) {
    scope.host.warn(`${FILE_NAME} is left out. ${fileError('read', join(folder, FILE_NAME), error).message}`);
    return undefined;
  }
}

function readInstructions(scope: WorkspaceScope, named: string): string {
  const path = confinePath(scope, named);
  requireFile(statSync(path), named);
  const bytes = readBytes(path, MAX_BYTES);
  const encoding = encodingOf(bytes, { isPartial: bytes.length === MAX_BYTES });
  if (!encoding) throw new ToolError(`${named} is not text. Save it as UTF-8.`);
  const text = scope.host.redactor.redact(toLf(decode(bytes, encoding))).toWellFormed();
  if (text.length <= MAX_CHARS) return text.trim();
  scope.host.warn(`Only the first ${MAX_CHARS} characters of ${named} go into the instructions.`);
  return `${head(text, MAX_CHARS)}\n[The file goes on. Read the rest if you need it.]`;
}
