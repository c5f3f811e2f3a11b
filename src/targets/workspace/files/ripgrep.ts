// One search for `glob` and `grep`: in a fixed order, bounded, and never through a link or into Belay's own folder.
import { existsSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { ToolError } from '../../../core/errors.ts';
import { LIMITS } from '../../../core/limits.ts';
import { head } from '../../../core/text.ts';
import { isWithin } from '../../../system/paths.ts';
import { superviseChild } from '../../../system/shell-child.ts';
import type { WorkspaceScope } from '../scope.ts';
import { realHome } from './paths.ts';

const TIMEOUT_MS = 60_000;
const RESULT_CHARS = LIMITS.resultChars - 2000;
const COMPLAINT_CHARS = 1000;

interface Search {
  folder: string;
  args: readonly string[];
  /** What ends each record that ripgrep prints. */
  terminator: '\0' | '\n';
  /** The line of the result for a record, or undefined to leave it out. */
  present(record: string): string | undefined;
  mostLines: number;
  /** The result where nothing is found. */
  nothing: string;
}

export async function ripgrep(scope: WorkspaceScope, search: Search, signal: AbortSignal): Promise<string> {
  const { rgPath } = await import('@vscode/ripgrep');
  const full = new AbortController();
  const lines: string[] = [];
  let room = RESULT_CHARS;
  let unfinished = '';
  let complaint = '';

  function take(text: string): void {
    const records = text.split(search.terminator);
    records[0] = unfinished + records[0];
    unfinished = records.pop() as string;
    for (const record of records) {
      const line = full.signal.aborted ? undefined : search.present(record);
      if (line === undefined) continue;
      room -= line.length + 1;
      if (room < 0 || lines.length === search.mostLines) full.abort();
      else lines.push(line);
    }
  }

  const { ended, exitCode } = await superviseChild(rgPath, [...commonArgs(scope, search.folder), ...search.args], {
    cwd: search.folder,
    env: scope.env,
    timeoutMs: TIMEOUT_MS,
    signal: AbortSignal.any([signal, full.signal]),
    onStdout: take,
    onStderr: (text) => {
      complaint = head(complaint + text, COMPLAINT_CHARS);
    },
  });
  signal.throwIfAborted();

  if (full.signal.aborted) lines.push(`[Only the first ${lines.length} are shown. Narrow the pattern or the path.]`);
  else if (ended === 'timed_out') lines.push(`[The search was stopped after ${TIMEOUT_MS / 1000} s. Narrow the path.]`);
  else if (exitCode !== 0 && exitCode !== 1 && lines.length === 0 && complaint) {
    throw new ToolError(`The search failed:\n${complaint.trim()}`);
  }
  return lines.join('\n') || search.nothing;
}

function commonArgs(scope: WorkspaceScope, folder: string): string[] {
  const args = ['--no-config', '--no-messages', '--color=never', '--sort=path', '--hidden', '--null', '--iglob=!.git'];
  if (!isInRepository(folder)) {
    // Ignore files count without git too, but no repository's edge then keeps out those above the workspace.
    args.push('--no-require-git', ...(folder === scope.root ? ['--no-ignore-parent'] : []));
  }
  const home = realHome(scope);
  if (isWithin(folder, home)) {
    const steps = relative(folder, home).split(sep);
    args.push(`--iglob=!/${steps.map((step) => step.replace(/[\\*?[\]{} ]/g, '\\$&')).join('/')}`);
  }
  return args;
}

function isInRepository(folder: string): boolean {
  return existsSync(join(folder, '.git')) || (dirname(folder) !== folder && isInRepository(dirname(folder)));
}
