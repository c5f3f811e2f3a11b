// The shell tool, and `runCommand`, which also runs the workspace's hooks and its `--verify` command.

import * as z from 'zod';
import { ToolError } from '../../core/errors.ts';
import type { Command, CommandResult } from '../../core/ports/process.ts';
import type { Assessment, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { REDACTED } from '../../core/redaction.ts';
import type { ProgramResult } from '../../exec/run.ts';
import { runShell, SHELL_NAME } from '../../exec/shell.ts';
import { secretFinder } from '../printed-secrets.ts';
import { DEFAULT_SHELL_TIMEOUT_SECONDS, type WorkspaceScope } from '../scope.ts';
import { lenientInput } from './arguments.ts';

const MAX_ANALYSED_CHARS = 50_000;

const schema = z.object({
  command: z.string().refine((command) => command.trim() !== '', 'is empty'),
  timeout_seconds: z.number().positive().optional().describe('Raise it for a command that takes minutes.'),
});
type Input = z.infer<typeof schema>;

export function shellTool(scope: WorkspaceScope): Tool<Input> {
  return {
    name: 'shell',
    brief: `Run a ${SHELL_NAME} command, and get its output.`,
    description:
      `Run a ${SHELL_NAME} command in the workspace, and get its output and exit code.\n` +
      'Example: {"command": "npm test", "timeout_seconds": 300}\n' +
      'Each call starts afresh: cd and variables are not kept. There is no input, so pass flags such as --yes, and ' +
      'start a server in the background with its output in a file. Change files with edit or write, which can be undone.',
    readOnly: false,
    modelSettlesDoubt: true,
    ...lenientInput(schema),
    checkPattern: (pattern) =>
      /^[^"'\\]*(&&|[|;])/.test(pattern)
        ? 'Each command of a chain is matched by itself, so give each a rule'
        : undefined,
    async assess({ command }) {
      if (command.includes('\0')) throw new ToolError("A command can't hold a NUL character. Write it as an escape.");
      if (command.includes(REDACTED)) {
        throw new ToolError(
          `${REDACTED} only stands for a secret, so the command was not run. Use the variable that holds the secret, ` +
            'as commands inherit the environment and can load .env. To change a file around it, use edit.',
        );
      }
      return { effect: 'once', summary: command, needsApproval: true, ...(await analyse(command)) };
    },
    async run({ command, timeout_seconds }, { signal, processes, outputPath }) {
      const seconds = timeout_seconds ?? scope.options.shellTimeout ?? DEFAULT_SHELL_TIMEOUT_SECONDS;
      const result = await runCommand(
        scope,
        { line: command, timeoutMs: seconds * 1000, signal, processes },
        outputPath,
      );
      return { ...report(result, seconds), spilled: result.spilled };
    },
  };
}

/** Looks for `.env` files again afterwards, since a command may print the secrets of one that it has just made. */
export function runCommand(scope: WorkspaceScope, command: Command, spillPath?: string): Promise<ProgramResult> {
  const { root, executor, env, host, envFiles } = scope;
  envFiles.refresh();
  return runShell(command, {
    executor,
    cwd: root,
    env,
    redactor: host.redactor,
    spillPath,
    findSecrets: () => envFiles.search(),
    onOutput: secretFinder(host.redactor, command.line),
  });
}

/** A command that can't be analysed matches no approval rule's pattern, and isn't taken to sleep. */
async function analyse(command: string): Promise<Pick<Assessment, 'subjects' | 'waitsMs'>> {
  if (command.length > MAX_ANALYSED_CHARS) return {};
  const { subjectsOf, sleepMsOf } =
    SHELL_NAME === 'bash' ? await import('./shell-syntax/bash.ts') : await import('./shell-syntax/powershell.ts');
  try {
    return { subjects: subjectsOf(command), waitsMs: sleepMsOf(command) || undefined };
  } catch (error) {
    // It nests deeper than the stack.
    if (error instanceof RangeError) return {};
    throw error;
  }
}

function report({ ended, exitCode, output }: CommandResult, seconds: number): ToolOutput {
  if (ended === 'unstartable') throw new ToolError(output);
  const withNote = (note: string): string => `${output}${output && !output.endsWith('\n') ? '\n' : ''}[${note}]`;
  if (ended === 'aborted') {
    return { status: 'interrupted', text: withNote('The command was interrupted, and its effect is unknown.') };
  }
  if (ended === 'timed_out') {
    const advice = 'Raise timeout_seconds, or run it in the background.';
    return { status: 'error', text: withNote(`The command timed out after ${seconds} s and was ended. ${advice}`) };
  }
  if (exitCode !== 0) return { text: withNote(`exit code ${exitCode}`) };
  return { text: output.trim() ? output : '[exit code 0, no output]' };
}
