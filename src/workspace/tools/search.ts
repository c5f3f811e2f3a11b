// The glob and grep tools, both on ripgrep.

import { accessSync, constants, type Stats, statSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import * as z from 'zod';
import { ToolError } from '../../core/errors.ts';
import { LIMITS, MB } from '../../core/limits.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { type Encoding, encodingOf, isLegacy, WINDOWS_1252 } from '../../system/encoding.ts';
import { head, tail } from '../../util/text.ts';
import { absolutePath, confineFolder, confinePath, fileError, readBytes, requireFile } from '../files/paths.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { expandScratch } from '../scratch.ts';
import { lenientInput } from './arguments.ts';
import { type Found, report, ripgrep, type Search } from './ripgrep.ts';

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
      const start = confineFolder(scope, path);
      if (!isFolder(start, path)) throw new ToolError(`${path} is not a folder. List the workspace with read.`);
      const { base, rest } = splitPattern(sep === '\\' ? pattern.replaceAll('\\', '/') : pattern);
      const folder = base ? confineFolder(scope, absolutePath(start, expandScratch(scope.scratch, base))) : start;
      if (!isFolder(folder, base)) return { text: NO_FILES };

      const matches = await globMatcher(rest);
      const format = (file: string): string | undefined =>
        matches(file.split(sep).join('/')) ? displayPath(scope, join(folder, file)) : undefined;
      const search = { folder, args: ['--files'], terminator: '\0', format, maxLines: MAX_FILES } as const;
      return { text: report(await ripgrep(scope, search, signal), MAX_FILES, NO_FILES) };
    },
  };
}

/** Web frameworks name folders `(shop)` and `[id]`, so brackets also match themselves, and plain parentheses only so. */
async function globMatcher(glob: string): Promise<(path: string) => boolean> {
  if (glob.split(/[/,|]/).some((name) => name.split(/\*+/).length - 1 > MAX_STARS)) {
    throw new ToolError(`A name in a pattern may have ${MAX_STARS} stars at most. Use a simpler one.`);
  }
  const { default: picomatch } = await import('picomatch');
  const literal = (text: string, chars: RegExp): string => text.replace(chars, '\\$&');
  const withGroups = glob.replace(/(?<![\\@!?*+])\([^()|]*\)/g, (group) => literal(group, /(?<!\\)[()]/g));
  const forms = [withGroups, literal(withGroups, /(?<!\\)[[\]]/g), literal(glob, /(?<!\\)[()[\]]/g)];
  const matches = picomatch([...new Set(forms)], { dot: true, nonegate: true });
  return (path) => matches(path);
}

/** The folders that a pattern starts with, which are checked like any path, and the glob to match under them. */
function splitPattern(pattern: string): { base: string; rest: string } {
  if (!pattern.includes('/')) return { base: '', rest: `**/${pattern}` };
  const base = /^(?:[^*?[{(\\]|(?<![@!+])\([^*?[{(\\|)]*\))*\//.exec(pattern)?.[0] ?? '';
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
/** A line of context has no column, and dashes for colons. */
const RECORD = /^([^\0]*)\0(\d+)(?::(\d+):|-)(.*?)\r?$/s;

const grepSchema = z.object({
  pattern: z.string().min(1).max(10_000),
  path: z.string().optional().describe('The file or folder to search. Default: the workspace.'),
  glob: z.string().max(1000).optional().describe('Only such files, as in *.ts.'),
  ignore_case: z.boolean().optional(),
  context: z.int().min(0).max(100).optional().describe('Lines around each match.'),
  files_only: z.boolean().optional(),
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
    run: async (input, { signal }) => ({ text: await grep(scope, input, signal) }),
  };
}

/** Files in a legacy encoding are searched apart, in that encoding, so that `grep` sees the text that `read` shows. */
async function grep(scope: WorkspaceScope, input: GrepInput, signal: AbortSignal): Promise<string> {
  const { pattern, path = '.', files_only: filesOnly } = input;
  if (/[\0\n]/.test(pattern)) throw new ToolError("grep matches line by line, so a pattern can't hold LF or NUL.");
  const real = confinePath(scope, path, { reading: true });
  const stats = statOf(real, path);
  scope.envFiles.refresh();
  if (!stats.isDirectory()) requireFile(stats, path);
  // Single files in Belay's own folder may be readable, but no folder there may be searched.
  const [folder, name] = stats.isDirectory()
    ? [confineFolder(scope, path), '.']
    : [dirname(real), `./${basename(real)}`];
  const isWanted = await fileFilter(scope, folder, input.glob);

  const options = [
    ...(filesOnly
      ? ['--files-with-matches']
      : [...FORMAT, `--context=${input.context ?? 0}`, '--no-context-separator']),
    ...(input.ignore_case ? ['--ignore-case'] : []),
    ...['--crlf', '--engine=auto', '--regexp', pattern],
  ];
  const linesByFile = new Map<string, string[]>();
  const gaps: string[] = [];
  let encodings = new Map<string, string>();
  let foundNonAscii = false;
  async function search(files: string[], encoding?: string): Promise<void> {
    function format(record: string): string | undefined {
      const file = filesOnly ? record : (record.split(/\0|: (?:WARNING|binary file)/, 1)[0] as string);
      if (encodings.get(file) !== encoding || !isWanted(file)) return undefined;
      foundNonAscii ||= /[^\0-\x7f]/.test(record);
      const line = filesOnly ? displayPath(scope, join(folder, file)) : matchLine(scope, folder, record);
      linesByFile.set(file, [...(linesByFile.get(file) ?? []), line]);
      return line;
    }
    const args = [...options, `--encoding=${encoding ?? 'auto'}`, '--', ...files];
    const terminator = filesOnly ? '\0' : '\n';
    gaps.push(...(await ripgrep(scope, { folder, args, terminator, format, maxLines: MAX_MATCHES }, signal)).gaps);
  }

  // Finding the legacy files costs ten times a plain search. ASCII words in ASCII lines are the same in any encoding.
  const isPlain = !filesOnly && ASCII_WORDS.test(pattern);
  if (isPlain) await search([name]);
  if (!isPlain || foundNonAscii) {
    const legacy = await legacyFiles(scope, { folder, name, isWanted }, signal);
    gaps.push(...legacy.gaps);
    encodings = legacy.encodings;
    linesByFile.clear();
    await search([name]);
    for (const encoding of new Set(encodings.values())) {
      const files = [...encodings.keys()].filter((file) => encodings.get(file) === encoding);
      await search(files.length > MAX_NAMED_FILES ? [name] : files, encoding);
    }
  }

  // As ripgrep sorts: a folder's files come before a longer name that begins like it.
  const order = (file: string): string => file.replace(/[\\/]/g, '\0');
  const sorted = [...linesByFile].sort(([a], [b]) => (order(a) < order(b) ? -1 : 1));
  const none = sorted.length > 0 ? '' : await whyNone(scope, input, { folder, name, isWanted }, signal);
  return report({ lines: sorted.flatMap(([, lines]) => lines), gaps }, MAX_MATCHES, none);
}

interface Place {
  folder: string;
  name: string;
  isWanted(file: string): boolean;
}

/** A plain "No matches" would tell the model that the text isn't there, though the call could never have found it. */
async function whyNone(
  scope: WorkspaceScope,
  { pattern, glob }: GrepInput,
  { folder, name, isWanted }: Place,
  signal: AbortSignal,
): Promise<string> {
  if (pattern.replace(/\\[^n]|\[\^[^\]]*\]/g, '').includes('\\n')) {
    return 'No line matches. grep goes line by line, so \\n matches nothing. Search for one line, with context.';
  }
  if (!glob) return NO_MATCHES;
  const format = (file: string): string | undefined => (isWanted(file) ? file : undefined);
  const search: Search = { folder, args: ['--files', '--', name], terminator: '\0', format, maxLines: 1 };
  const { lines } = await ripgrep(scope, search, signal);
  return lines.length > 0
    ? NO_MATCHES
    : `Nothing was searched, as no file matches ${glob}. Ignored files are left out, unless path names them.`;
}

/** Literal text, or several with `|` between them. */
const ASCII_WORDS = /^(?:[\w |"'=:;,<>/@#-]|\\[.()[\]{}$])+$/;
/** More might not fit on a command line. */
const MAX_NAMED_FILES = 50;

/** Not ripgrep's own --glob, which would bring ignored files back. The glob may start at `folder` or the workspace. */
async function fileFilter(scope: WorkspaceScope, folder: string, glob?: string): Promise<(file: string) => boolean> {
  if (!glob) return () => true;
  const excludes = /^!(?!\()/.test(glob);
  // Models also write a list, as in `*.ts, *.tsx`, or a folder's bare name.
  const whole = glob.slice(Number(excludes));
  const listed = whole.split(/(?:,\s*|\s+(?=\*))(?![^{]*\})/).filter(Boolean);
  const patterns = [...new Set([whole, ...listed])].flatMap((each) =>
    /[*/]/.test(each) ? each : [each, `**/${each}/`],
  );
  const matchers = await Promise.all(
    patterns.map((each) => globMatcher((each.includes('/') ? each : `**/${each}`).replace(/\/$/, '/**'))),
  );
  const matches = (path: string): boolean => matchers.some((each) => each(path));
  return (file) => {
    const path = join(folder, file);
    return excludes !== [displayPath({ root: folder }, path), displayPath(scope, path), path].some(matches);
  };
}

/** `.` matches only valid UTF-8, so this lists the files with a line that isn't. */
const LIST_NOT_UTF8 = ['--files-with-matches', '--invert-match', '--regexp', '^.*$', '--'];

async function legacyFiles(
  scope: WorkspaceScope,
  { folder, name, isWanted }: Place,
  signal: AbortSignal,
): Promise<Pick<Found, 'gaps'> & { encodings: Map<string, string> }> {
  const encodings = new Map<string, string>();
  function format(file: string): undefined {
    const encoding = isWanted(file) && encodingOfFile(join(folder, file));
    if (encoding && isLegacy(encoding)) encodings.set(file, ripgrepName(encoding));
  }
  const search: Search = { folder, args: [...LIST_NOT_UTF8, name], terminator: '\0', format, maxLines: 0 };
  return { encodings, gaps: (await ripgrep(scope, search, signal)).gaps };
}

/** ripgrep knows the encodings that browsers know. In any other, such as DOS's, it can still find ASCII. */
function ripgrepName({ name }: Encoding): string {
  try {
    return new TextDecoder(name).encoding;
  } catch {
    return WINDOWS_1252.name;
  }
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
  const separator = column ? ':' : '-';
  const place = displayPath(scope, join(folder, file)) + separator + line + separator;
  if (text.length <= LINE_CHARS) return place + text;

  const matchAt = redact(Buffer.from(found).toString('utf8', 0, Number(column ?? 1) - 1)).length;
  const from = Math.max(0, Math.min(matchAt - CHARS_BEFORE_MATCH, text.length - LINE_CHARS));
  const rest = tail(text, text.length - from);
  return `${place}${from > 0 ? '…' : ''}${head(rest, LINE_CHARS)}${rest.length > LINE_CHARS ? '…' : ''}`;
}
