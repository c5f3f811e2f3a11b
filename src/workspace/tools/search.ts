// The glob and grep tools, both on ripgrep.

import { accessSync, constants, existsSync, type Stats, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import * as z from 'zod';
import { ToolError } from '../../core/errors.ts';
import { LIMITS, MB } from '../../core/limits.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { localExecutor } from '../../exec/local.ts';
import { streamProgram } from '../../exec/run.ts';
import { type Encoding, encodingOf, isLegacy } from '../../system/encoding.ts';
import { isWithin } from '../../system/paths.ts';
import { head, tail } from '../../util/text.ts';
import { absolutePath, confinePath, fileError, readBytes, realHome, requireFile } from '../files/paths.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { lenientInput } from './arguments.ts';

const MAX_FILES = 1000;
/** Matching backtracks, and each further star in a name multiplies its time. */
const MAX_STARS = 5;
const NO_FILES = 'No files match. Ignored files are left out, unless the pattern or path names their folder.';

const globSchema = z.object({
  pattern: z.string().min(1).max(1000),
  path: z.string().optional().describe('The folder to search. Default: the workspace.'),
});
type GlobInput = z.infer<typeof globSchema>;

export function globTool(scope: WorkspaceScope): Tool<GlobInput> {
  return {
    name: 'glob',
    brief: 'Find files by name, as in *.js.',
    description:
      'Find files by name. A pattern with no slash matches at any depth. Ignored files are left out.\n' +
      'Example: {"pattern": "src/**/*.{ts,tsx}"}\n' +
      'The pattern is a glob, not a regular expression. To search inside files, use grep.',
    readOnly: true,
    ...lenientInput(globSchema),
    assess: ({ pattern, path }) => ({ effect: 'read', summary: path ? `${pattern} in ${path}` : pattern }),
    async run({ pattern, path = '.' }, { signal }) {
      const start = confinePath(scope, path);
      if (!isFolder(start, path)) throw new ToolError(`${path} is not a folder. List the workspace with read.`);
      const { base, rest } = splitPattern(sep === '\\' ? pattern.replaceAll('\\', '/') : pattern);
      const folder = base ? confinePath(scope, isAbsolute(base) ? base : absolutePath(start, base)) : start;
      if (!isFolder(folder, base)) return { text: NO_FILES };

      const { default: picomatch } = await import('picomatch');
      const matches = picomatch(rest, { dot: true, nonegate: true });
      const format = (file: string): string | undefined =>
        matches(file.split(sep).join('/')) ? displayPath(scope, join(folder, file)) : undefined;
      const search = { folder, args: ['--files'], format, maxLines: MAX_FILES, ifEmpty: NO_FILES };
      return { text: await ripgrep(scope, { ...search, terminator: '\0' }, signal) };
    },
  };
}

/** The folders that a pattern starts with, which are checked like any path, and the glob to match under them. */
function splitPattern(pattern: string): { base: string; rest: string } {
  if (pattern.split(/[/,|]/).some((name) => name.split(/\*+/).length - 1 > MAX_STARS)) {
    throw new ToolError(`A name in a pattern may have ${MAX_STARS} stars at most. Use a simpler one.`);
  }
  if (!pattern.includes('/')) return { base: '', rest: `**/${pattern}` };
  const base = /^[^*?[{(\\]*\//.exec(pattern)?.[0] ?? '';
  return { base, rest: pattern.slice(base.length).replace(/(^|\/)$/, '$1**') };
}

function isFolder(path: string, shown: string): boolean {
  try {
    return statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
  } catch (error) {
    throw fileError('search', shown, error);
  }
}

const MAX_MATCHES = 500;
const LINE_CHARS = 500;
const CHARS_BEFORE_MATCH = 100;
const NO_MATCHES = 'No matches. Ignored and binary files are left out, unless path names them.';
const FORMAT = ['--no-heading', '--with-filename', '--column', `--max-columns=${MB}`, '--max-columns-preview'];
const NON_ASCII = /[^\0-\x7f]/;
const RECORD = /^([^\0]*)\0(\d+):(\d+):(.*?)\r?$/s;

const grepSchema = z.object({
  pattern: z.string().min(1).max(10_000).describe('A regular expression. Start it with (?i) to ignore case.'),
  path: z.string().optional().describe('The file or folder to search. Default: the workspace.'),
});
type GrepInput = z.infer<typeof grepSchema>;

export function grepTool(scope: WorkspaceScope): Tool<GrepInput> {
  return {
    name: 'grep',
    brief: 'Find the lines of all files that match a regular expression.',
    description:
      'Search inside files. Gives each matching line as path:line:text. Ignored files are left out.\n' +
      'Example: {"pattern": "function \\\\w+Total", "path": "src"}\n' +
      'The pattern is a regular expression: escape ( [ { . to find them as text. path takes no wildcards.',
    readOnly: true,
    ...lenientInput(grepSchema),
    assess: ({ pattern, path }) => ({ effect: 'read', summary: path ? `${pattern} in ${path}` : pattern }),
    async run({ pattern, path = '.' }, { signal }) {
      if (/[\0\n]/.test(pattern)) throw new ToolError("grep matches line by line, so a pattern can't hold LF or NUL.");
      const real = confinePath(scope, path, { reading: true });
      const stats = statOf(real, path);
      scope.envFiles.refresh();
      if (!stats.isDirectory()) requireFile(stats, path);
      // Single files in Belay's own folder may be readable, but no folder there may be searched.
      const [folder, name] = stats.isDirectory()
        ? [confinePath(scope, path), '.']
        : [dirname(real), `./${basename(real)}`];
      const args = [...FORMAT, '--crlf', '--engine=auto', '--regexp', pattern, '--', name];
      const format = (record: string): string => matchLine(scope, folder, record);
      const search = { folder, args, format, maxLines: MAX_MATCHES, ifEmpty: NO_MATCHES, terminator: '\n' } as const;
      const text = await ripgrep(scope, search, signal);
      if (text !== NO_MATCHES || !NON_ASCII.test(pattern)) return { text };
      return { text: await grepLegacyFiles(scope, search, name, signal) };
    },
  };
}

/** `.` matches only valid UTF-8, so this lists the files with a line that isn't. */
const LIST_NOT_UTF8 = ['--files-with-matches', '--invert-match', '--regexp', '^.*$', '--'];

/** Repeats a search in each legacy encoding found under `name`, since the model searches for what `read` showed it. */
async function grepLegacyFiles(
  scope: WorkspaceScope,
  search: Search,
  name: string,
  signal: AbortSignal,
): Promise<string> {
  const encodings = new Map<string | undefined, string>();
  function detect(file: string): undefined {
    const encoding = encodingOfFile(join(search.folder, file));
    if (encoding && isLegacy(encoding)) encodings.set(file, encoding.name);
  }
  const timeoutNote = await ripgrep(
    scope,
    { ...search, args: [...LIST_NOT_UTF8, name], terminator: '\0', format: detect, ifEmpty: '' },
    signal,
  );

  const results: string[] = [];
  for (const encoding of new Set(encodings.values())) {
    const args = [`--encoding=${encoding}`, ...search.args];
    const format = (record: string): string | undefined =>
      encodings.get(RECORD.exec(record)?.[1]) === encoding ? search.format(record) : undefined;
    results.push(await ripgrep(scope, { ...search, args, format, ifEmpty: '' }, signal));
  }
  return [...results, timeoutNote].filter(Boolean).join('\n') || search.ifEmpty;
}

/** Undefined for a binary file, and for one that can't be read. */
function encodingOfFile(path: string): Encoding | undefined {
  try {
    const { size } = statSync(path);
    const bytes = readBytes(path, Math.min(size, LIMITS.editedFileBytes));
    return encodingOf(bytes, { isPartial: bytes.length < size });
  } catch {
    return undefined;
  }
}

function statOf(path: string, shown: string): Stats {
  try {
    accessSync(path, constants.R_OK);
    return statSync(path);
  } catch (error) {
    throw fileError('search', shown, error);
  }
}

function matchLine(scope: WorkspaceScope, folder: string, record: string): string {
  const [, file, line, column, found = ''] = RECORD.exec(record) ?? [];
  // Anything else is a message from ripgrep, such as that a binary file matches.
  if (file === undefined) return head(record.replace('\0', ': ').trim(), LINE_CHARS);
  scope.envFiles.notice(join(folder, file));
  // Secrets are hidden before the cut, which could leave half of one that nothing would recognise.
  const { redact } = scope.host.redactor;
  const text = redact(found);
  const place = `${displayPath(scope, join(folder, file))}:${line}:`;
  if (text.length <= LINE_CHARS) return place + text;

  const matchAt = redact(Buffer.from(found).toString('utf8', 0, Number(column) - 1)).length;
  const from = Math.max(0, Math.min(matchAt - CHARS_BEFORE_MATCH, text.length - LINE_CHARS));
  const rest = tail(text, text.length - from);
  return `${place}${from > 0 ? '…' : ''}${head(rest, LINE_CHARS)}${rest.length > LINE_CHARS ? '…' : ''}`;
}

// One search for `glob` and `grep`: in a fixed order, bounded, and never through a link or into Belay's own folder.

const TIMEOUT_MS = 60_000;
const RESULT_CHARS = LIMITS.resultChars - 2000;
const MAX_STDERR_CHARS = 1000;

interface Search {
  folder: string;
  args: readonly string[];
  /** What ends each record that ripgrep prints. */
  terminator: '\0' | '\n';
  /** The line of the result for a record, or undefined to leave it out. */
  format(record: string): string | undefined;
  maxLines: number;
  /** The result where nothing is found. */
  ifEmpty: string;
}

async function ripgrep(scope: WorkspaceScope, search: Search, signal: AbortSignal): Promise<string> {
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
      if (room < 0 || lines.length === search.maxLines) full.abort();
      else lines.push(line);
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

  if (full.signal.aborted) lines.push(`[Only the first ${lines.length} are shown. Narrow the pattern or the path.]`);
  else if (ended === 'timed_out') lines.push(`[The search was stopped after ${TIMEOUT_MS / 1000} s. Narrow the path.]`);
  else if (exitCode !== 0 && exitCode !== 1 && lines.length === 0 && stderr) {
    throw new ToolError(`The search failed:\n${stderr.trim()}`);
  }
  return lines.join('\n') || search.ifEmpty;
}

function commonArgs(scope: WorkspaceScope, folder: string): string[] {
  const args = ['--no-config', '--no-messages', '--color=never', '--sort=path', '--hidden', '--null', '--iglob=!.git'];
  if (!isInRepository(folder)) {
    // Honour .gitignore outside a repository too, but not those above the workspace, which belong to something else.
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
