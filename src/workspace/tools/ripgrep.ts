// Runs ripgrep for `glob` and `grep`: in a fixed order, bounded, and never through a link or into Belay's own folder.

import { dirname, join, relative, sep } from 'node:path';
import { ToolError } from '../../core/errors.ts';
import { LIMITS } from '../../core/limits.ts';
import { localExecutor } from '../../exec/local.ts';
import { streamProgram } from '../../exec/run.ts';
import { isWithin, repositoryRootOf } from '../../system/paths.ts';
import { head } from '../../util/text.ts';
import { statOf } from '../changes/file-state.ts';
import { IGNORE_FILE_BYTES, IGNORE_FILES } from '../changes/snapshots/ignore-rules.ts';
import { realHome } from '../files/paths.ts';
import type { WorkspaceScope } from '../scope.ts';

const TIMEOUT_MS = 60_000;
const RESULT_CHARS = LIMITS.resultChars - 2000;
const MAX_STDERR_CHARS = 1000;

export interface Search {
  folder: string;
  args: readonly string[];
  /** What ends each record that ripgrep prints. */
  terminator: '\0' | '\n';
  /** The line of the result for a record, or undefined to leave it out. */
  format(record: string): string | undefined;
  maxLines: number;
}

export interface Found {
  lines: string[];
  /** Why there may be more. */
  gaps: string[];
}

/** The result of one or more searches, as the model gets it. */
export function report({ lines, gaps }: Found, maxLines: number, ifEmpty: string): string {
  let room = RESULT_CHARS;
  const shown = lines.slice(0, maxLines).filter((line) => {
    room -= line.length + 1;
    return room >= 0;
  });
  const cut =
    shown.length < lines.length ? [`[Only the first ${shown.length} are shown. Narrow the pattern or the path.]`] : [];
  return [shown.join('\n') || ifEmpty, ...cut, ...new Set(gaps)].join('\n');
}

/** Stops one line past what a result can hold. Throws if ripgrep fails, so that this never looks like no match. */
export async function ripgrep(scope: WorkspaceScope, search: Search, signal: AbortSignal): Promise<Found> {
  const { rgPath } = await import('@vscode/ripgrep');
  const full = new AbortController();
  const lines: string[] = [];
  let room = RESULT_CHARS;
  let partialRecord = '';
  let stderr = '';

  function take(text: string): void {
    const records = text.split(search.terminator);
    records[0] = partialRecord + records[0];
    partialRecord = records.pop() as string;
    for (const record of records) {
      const line = full.signal.aborted ? undefined : search.format(record);
      if (line === undefined) continue;
      room -= line.length + 1;
      if (lines.push(line) > search.maxLines || room < 0) full.abort();
    }
  }

  const { ended, exitCode } = await streamProgram(rgPath, [...commonArgs(scope, search.folder), ...search.args], {
    // Belay's own ripgrep runs nothing that the model wrote, and its folder has been checked like any path.
    executor: localExecutor,
    cwd: search.folder,
    env: scope.env,
    timeoutMs: TIMEOUT_MS,
    signal: AbortSignal.any([signal, full.signal]),
    onStdout: take,
    onStderr: (text) => {
      stderr = head(stderr + text, MAX_STDERR_CHARS);
    },
  });
  signal.throwIfAborted();

  if (full.signal.aborted) return { lines, gaps: [] };
  if (ended === 'timed_out')
    return { lines, gaps: [`[The search was stopped after ${TIMEOUT_MS / 1000} s. Narrow the path.]`] };
  if (exitCode === 0 || exitCode === 1) return { lines, gaps: [] };
  // With --no-messages, this is all that ripgrep says of files that it couldn't open.
  if (exitCode === 2 && (!stderr || lines.length > 0)) return { lines, gaps: ["[Some files couldn't be searched.]"] };
  const cause =
    stderr.trim() || `ripgrep ${typeof exitCode === 'number' ? `ended with code ${exitCode}` : 'was killed'}.`;
  throw new ToolError(`The search failed:\n${cause}`);
}

function commonArgs(scope: WorkspaceScope, folder: string): string[] {
  const args = ['--no-config', '--no-messages', '--color=never', '--sort=path', '--hidden', '--null', '--iglob=!.git'];
  if (!repositoryRootOf(folder)) {
    // Honour .gitignore outside a repository too, but not those above the workspace, which belong to something else.
    args.push('--no-require-git', ...(folder === scope.root ? ['--no-ignore-parent'] : []));
  }
  // ripgrep would take gigabytes for such a file, whose rules a scan refuses too.
  if (hasHugeIgnoreFile(scope.root, folder)) args.push('--no-ignore-vcs', '--no-ignore-dot');
  const home = realHome(scope);
  if (isWithin(folder, home)) {
    const steps = relative(folder, home).split(sep);
    args.push(`--iglob=!/${steps.map((step) => step.replace(/[\\*?[\]{} ]/g, '\\$&')).join('/')}`);
  }
  return args;
}

function hasHugeIgnoreFile(root: string, folder: string): boolean {
  const isHuge = IGNORE_FILES.some((name) => (statOf(join(folder, name))?.size ?? 0) > IGNORE_FILE_BYTES);
  return isHuge || (folder !== root && isWithin(root, folder) && hasHugeIgnoreFile(root, dirname(folder)));
}
