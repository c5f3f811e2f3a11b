// The workspace target: a folder, with tools to read and change it.

import { realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { BelayError, checkOptionsOf, codeOf, messageOf, ToolError } from '../core/errors.ts';
import type { Target, TargetSource } from '../core/ports/target.ts';
import { optionSchemas } from '../core/setting-types.ts';
import { childEnvironment, distrustPrograms } from '../exec/environment.ts';
import { takeCrashNotes } from '../exec/sandbox/crashes.ts';
import { describeShell } from '../exec/shell.ts';
import { EnvFiles } from '../system/env-files.ts';
import { isWithin } from '../system/paths.ts';
import { createGuards, type Guards } from './changes/guards.ts';
import { Confinement, confined, creating } from './confinement.ts';
import { instructionsDownTo, subfolderInstructions } from './files/instructions.ts';
import { absolutePath, confinePath } from './files/paths.ts';
import { gitTool } from './git/tool.ts';
import { secretFinder } from './printed-secrets.ts';
import type { WorkspaceOptions, WorkspaceScope } from './scope.ts';
import { isInScratch, scratchFolder } from './scratch.ts';
import { editTool } from './tools/edit.ts';
import { fetchTool } from './tools/fetch.ts';
import { deleteTool, moveTool } from './tools/move-delete.ts';
import { describeProcesses, processTool } from './tools/process.ts';
import { readTool } from './tools/read.ts';
import { globTool, grepTool } from './tools/search.ts';
import { runCommand, shellTool } from './tools/shell.ts';
import { writeTool } from './tools/write.ts';

/** The most useful come first, since a small model is shown only the first six. */
const TOOLS = [
  readTool,
  creating(writeTool),
  editTool,
  globTool,
  grepTool,
  confined(shellTool),
  creating(moveTool),
  deleteTool,
  confined(gitTool),
  processTool,
  fetchTool,
];

const OPTIONS = z.lazy(() => {
  const strings = z.array(z.string()).optional();
  return z.strictObject({
    ...optionSchemas('workspace'),
    addDirs: strings,
    agentDirs: strings,
    hookCommands: strings,
  } satisfies Record<keyof WorkspaceOptions, z.ZodType>);
});

/** A folder as the agent's target: the file tools, `shell` and `git`, with rollback and undo. */
export function workspace(options: WorkspaceOptions = {}): TargetSource {
  checkOptionsOf('workspace', OPTIONS, options);
  return launchedWorkspace(options);
}

/** `workspace` for the front ends, which have checked the options already. */
export function launchedWorkspace(options: WorkspaceOptions): TargetSource {
  return {
    protect: options.protect,
    needsSandbox: options.sandbox === 'always',
    protecting: (protect) => workspace({ ...options, protect }),
    async open(host) {
      const { dir = '.', addDirs = [], passEnv } = options;
      const root = existingFolder(dir, 'the workspace (--dir)');
      const extraRoots = addDirs.map((each) => existingFolder(each, 'an added folder (--add-dir)'));
      const agentDirs = options.agentDirs?.map((each) => existingFolder(each, "the agent's folder (--agent-dir)"));
      for (const note of await takeCrashNotes(host.home)) host.warn(note);
      const envFiles = new EnvFiles([root, ...extraRoots], host);
      envFiles.search();
      const scratch = scratchFolder(root);
      distrustPrograms([root, ...extraRoots, scratch, join(host.home, 'sandbox')]);
      const scope: WorkspaceScope = {
        root,
        extraRoots,
        envFiles,
        scratch,
        host: { ...host, isReadable: (path) => isInScratch(scratch, path) || host.isReadable(path) },
        executor: { start: (request) => scope.confinement.startOutside(request) },
        env: childEnvironment(host.secretVariables, passEnv),
        options: { ...options, agentDirs },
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
  const { traced, trace, writes, ...checks } = guards;
  return {
    name: 'workspace',
    location: scope.root,
    tools: TOOLS.map((tool) => traced(tool(scope, writes))),
    protect: whole.options.protect,
    ...checks,
    instructions: async () => instructionsFor(scope, whole),
    status: describeProcesses,
    instructionsAt: subfolderInstructions(whole, scope.root),
    copy: async (request) => (await import('./copy.ts')).copyWorkspace(whole, request),
    runCommand: (command) => runCommand(scope, command, { onLastLines: command.onLastLines }),
    runCheck(command) {
      if (command.processes) trace(command.processes.marker);
      return scope.confinement.runCheck(scope, command);
    },
    async startAgent(command) {
      trace(command.processes.marker);
      const where = { executor: scope.confinement.executorForAgent, cwd: scope.root, env: scope.env };
      return (await import('../exec/interactive.ts')).startInteractive(command, where);
    },
    learnSecrets(command, output) {
      scope.envFiles.search();
      secretFinder(scope.host.redactor, command)(`${output}\n`);
    },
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

const PLATFORMS: Record<string, string> = { linux: 'Linux', darwin: 'macOS', win32: 'Windows' };

function instructionsFor(scope: WorkspaceScope, whole: WorkspaceScope): string {
  const facts = [
    `The workspace is ${scope.root}. Relative paths start there, and so do commands.`,
    ...(scope.extraRoots.length > 0 ? [`File tools may also use: ${scope.extraRoots.join(', ')}.`] : []),
    `The platform is ${PLATFORMS[process.platform] ?? process.platform}, and the shell is ${describeShell()}.`,
  ];
  return [facts.join('\n'), ...instructionsDownTo(whole, scope.root)].join('\n\n');
}
