// The shell tool, and `runCommand`, which also runs the workspace's hooks and its `--verify` command.

import { statSync } from 'node:fs';
import * as z from 'zod';
import { ToolError } from '../../core/errors.ts';
import type { Command, CommandResult } from '../../core/ports/process.ts';
import type { Assessment, CallContext, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { REDACTED } from '../../core/redaction.ts';
import { BackgroundProcess } from '../../exec/background.ts';
import { recoverOutput } from '../../exec/output.ts';
import { onlyReads } from '../../exec/read-only.ts';
import type { Placement, ProgramResult } from '../../exec/run.ts';
import { runShell, SHELL_NAME } from '../../exec/shell.ts';
import { fingerprint } from '../../util/hash.ts';
import { withNote } from '../../util/text.ts';
import { confineFolder } from '../files/paths.ts';
import { checkKeepsOffStash } from '../git/shared-stash.ts';
import { secretFinder } from '../printed-secrets.ts';
import { DEFAULT_SHELL_TIMEOUT_SECONDS, displayPath, type WorkspaceScope } from '../scope.ts';
import { makeScratch, scratchVariables } from '../scratch.ts';
import { lenientInput } from './arguments.ts';
import { startNamed } from './process.ts';

const MAX_ANALYSED_CHARS = 50_000;
const isProcessName = (text: string): boolean => /^[\p{L}\p{N} ._:/-]{1,40}$/u.test(text);

const schema = z.object({
  command: z.string().refine((command) => command.trim() !== '', 'is empty'),
  timeout_seconds: z.number().positive().optional().describe('Raise it for a command that takes minutes.'),
  cwd: z.string().optional(),
  background: z.boolean().optional(),
  name: z.string().optional(),
  // These two are read by `confinement.ts`.
  outside: z.boolean().optional(),
  hosts: z.array(z.string()).optional(),
});
type Input = z.infer<typeof schema>;

export function shellTool(scope: WorkspaceScope): Tool<Input> {
  return {
    name: 'shell',
    brief: `Run a ${SHELL_NAME} command, and get its output.`,
    description:
      `Run a ${SHELL_NAME} command in the workspace, and get its output and exit code.\n` +
      'Example: {"command": "npm test", "timeout_seconds": 300}\n' +
      'Each call starts afresh: cd and variables are not kept. There is no input, so pass flags such as --yes. ' +
      'Start a server with background and a name, for the process tool. Change files with edit or write, which can be undone. ' +
      'Put temporary files in $TMPDIR: read opens them, as $TMPDIR/NAME.',
    readOnly: false,
    modelSettlesDoubt: true,
    ...lenientInput(schema),
    checkPattern: (pattern) =>
      /^[^"'\\]*(&&|[|;])/.test(pattern)
        ? 'Each command of a chain is matched by itself, so give each a rule'
        : undefined,
    async assess({ command, cwd, background, name }) {
      if (command.includes('\0')) throw new ToolError("A command can't hold a NUL character. Write it as an escape.");
      if (command.includes(REDACTED)) {
        throw new ToolError(
          `${REDACTED} only stands for a secret, so the command was not run. Use the variable that holds the secret, ` +
            'as commands inherit the environment and can load .env. To change a file around it, use edit.',
        );
      }
      if (name && !background) throw new ToolError('A name is only for background: true. Set that, or give no name.');
      if (name && !isProcessName(name)) throw new ToolError('A name has up to 40 letters, digits, spaces or . _ : / -');
      const folder = folderOf(scope, cwd);
      // A rule that allows a command doesn't allow it anywhere, so another folder counts as a `cd`.
      const cd = folder === scope.root ? [] : [`cd ${displayPath(scope, folder)}`];
      const { subjects, waitsMs } = await analyse(command);
      checkKeepsOffStash(scope, subjects ?? command.split(/[;&|(`\n]/));
      return {
        effect: 'once',
        summary: [...cd, command].join(' && '),
        needsApproval: true,
        subjects: subjects?.length ? [...cd, ...subjects] : subjects,
        changesNothing: onlyReads(subjects, scope.env),
        waitsMs: background ? undefined : waitsMs,
      };
    },
    run: (input, call) => (input.background ? runInBackground : runToEnd)(scope, input, call),
    async readBack(_, { outputPath }) {
      const { output, spilled } = recoverOutput(scope.host.redactor, outputPath);
      return output ? { happened: true, output: { status: 'interrupted', text: output, spilled } } : undefined;
    },
  };
}

async function runToEnd(scope: WorkspaceScope, input: Input, call: CallContext): Promise<ToolOutput> {
  const { signal, processes, outputPath, showOutput } = call;
  const seconds = input.timeout_seconds ?? scope.options.shellTimeout ?? DEFAULT_SHELL_TIMEOUT_SECONDS;
  const { subjects } = await analyse(input.command);
  const result = await runCommand(
    scope,
    { line: input.command, timeoutMs: seconds * 1000, signal, processes },
    {
      ...placeOf(scope, input),
      onlyReads: onlyReads(subjects, scope.env),
      spillPath: outputPath,
      savesAtOnce: true,
      onLastLines: showOutput,
    },
  );
  return { ...report(result, seconds), spilled: result.spilled };
}

function runInBackground(scope: WorkspaceScope, input: Input, call: CallContext): Promise<ToolOutput> {
  const { command: line, timeout_seconds: seconds = Number.POSITIVE_INFINITY } = input;
  const { processes, outputPath } = call;
  const place = placeOf(scope, input);
  const start = (): BackgroundProcess =>
    new BackgroundProcess({
      marker: processes.marker,
      redactor: scope.host.redactor,
      spillPath: (n) => outputPath.replace(/(?=\.txt$)|$/, `-${n}`),
      run: ({ signal, ...options }) =>
        runCommand(
          scope,
          { line, timeoutMs: seconds * 1000, signal, processes },
          { ...place, ...options, background: true },
        ),
    });
  return startNamed(scope, input.name || `process-${fingerprint(line + place.cwd).slice(0, 4)}`, call, start);
}

/** It need not exist yet when a call is assessed, since an earlier call of the batch may create it. */
function folderOf(scope: WorkspaceScope, cwd: string | undefined): string {
  return cwd ? confineFolder(scope, cwd) : scope.root;
}

function placeOf(scope: WorkspaceScope, { cwd }: Input): Pick<Placement, 'cwd' | 'env'> {
  const env = makeScratch(scope.scratch) ? { ...scope.env, ...scratchVariables(scope.scratch) } : scope.env;
  const folder = folderOf(scope, cwd);
  if (cwd && !statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new ToolError(`The command was not run, as its cwd is not a folder: ${cwd}`);
  }
  return { cwd: folder, env };
}

/** Looks for `.env` files again afterwards, since a command may print the secrets of one that it has just made. */
export function runCommand(
  scope: WorkspaceScope,
  command: Command,
  options?: Partial<Parameters<typeof runShell>[1]>,
): Promise<ProgramResult> {
  const { root, executor, env, host, envFiles } = scope;
  envFiles.refresh();
  host.refreshSecrets?.();
  return runShell(command, {
    executor,
    cwd: root,
    env,
    redactor: host.redactor,
    collapsesProgress: true,
    findSecrets: () => envFiles.search(),
    onOutput: secretFinder(host.redactor, command.line),
    ...options,
  });
}

/** A command that can't be analysed matches no approval rule's pattern, and isn't taken to sleep. */
export async function analyse(command: string): Promise<Pick<Assessment, 'subjects' | 'waitsMs'>> {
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
  if (ended === 'aborted') {
    return { status: 'interrupted', text: withNote(output, 'The command was interrupted, and its effect is unknown.') };
  }
  if (ended === 'timed_out') {
    const advice = 'Raise timeout_seconds, or set background for a server.';
    return {
      status: 'error',
      text: withNote(output, `The command timed out after ${seconds} s and was ended. ${advice}`),
    };
  }
  if (exitCode !== 0) return { text: withNote(output, `exit code ${exitCode}`) };
  return { text: output.trim() ? output : '[exit code 0, no output]' };
}
