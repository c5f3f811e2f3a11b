import { realpathSync, statSync } from 'node:fs';
import * as z from 'zod';
import { BelayError, codeOf, messageOf, ToolError } from '../../core/errors.ts';
import { checkOptionsOf } from '../../core/options.ts';
import type { Target, TargetSource } from '../../core/ports/target.ts';
import { isWithin } from '../../system/paths.ts';
import { childEnvironment } from '../../system/shell-environment.ts';
import { EnvFiles } from './env-files.ts';
import { absolutePath, confinePath } from './files/paths.ts';
import { gitTool } from './git/tool.ts';
import { createGuards, type Guards } from './guards/guards.ts';
import { instructionsFor } from './instructions.ts';
import type { WorkspaceOptions, WorkspaceScope } from './scope.ts';
import { editTool } from './tools/edit.ts';
import { globTool } from './tools/glob.ts';
import { grepTool } from './tools/grep.ts';
import { readTool } from './tools/read.ts';
import { runCommand, shellTool } from './tools/shell.ts';
import { writeTool } from './tools/write.ts';

const TOOLS = [readTool, writeTool, editTool, globTool, grepTool, shellTool, gitTool];

const strings = z.array(z.string()).optional();
const OPTIONS = z.strictObject({
  dir: z.string().optional(),
  addDirs: strings,
  protect: strings,
  shellTimeout: z.number().positive().optional(),
  passEnv: strings,
  rollback: z.boolean().optional(),
  checkers: z.record(z.string(), z.string()).optional(),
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
      const scope: WorkspaceScope = {
        root,
        extraRoots,
        envFiles,
        host,
        env: childEnvironment(host.secretVariables, passEnv),
        options,
      };
      return targetAt(scope, scope, createGuards(scope));
    },
  };
}

/** The guards are always those of the `whole` workspace: its globs start at its root, and a command can leave `scope`. */
function targetAt(scope: WorkspaceScope, whole: WorkspaceScope, guards: Guards): Target {
  const { traced, writes, ...checks } = guards;
  return {
    name: 'workspace',
    location: scope.root,
    tools: TOOLS.map((tool) => traced(tool(scope, writes))),
    protect: whole.options.protect,
    ...checks,
    instructions: async () => instructionsFor(scope, whole),
    runCommand: (command) => runCommand(scope, command),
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
