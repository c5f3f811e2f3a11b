import { accessSync, constants, type Stats, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import * as z from 'zod';
import { ToolError } from '../../../core/errors.ts';
import { MB } from '../../../core/limits.ts';
import type { Tool } from '../../../core/ports/tool.ts';
import { head, tail } from '../../../core/text.ts';
import { requireFile } from '../files/open.ts';
import { confinePath, fileError } from '../files/paths.ts';
import { ripgrep } from '../files/ripgrep.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { lenientInput } from './arguments.ts';

const MOST_MATCHES = 500;
const LINE_CHARS = 500;
const CHARS_BEFORE_MATCH = 100;
const NOTHING = 'No matches. Ignored and binary files are left out, unless path names them.';
const FORMAT = ['--no-heading', '--with-filename', '--column', `--max-columns=${MB}`, '--max-columns-preview'];
const LATIN_LETTER = /[\u00a1-\u00ff]/;
const RECORD = /^([^\0]*)\0(\d+):(\d+):(.*?)\r?$/s;

const schema = z.object({
  pattern: z.string().min(1).max(10_000).describe('A regular expression. Start it with (?i) to ignore case.'),
  path: z.string().optional().describe('The file or folder to search. Default: the workspace.'),
});
type Input = z.infer<typeof schema>;

export function grepTool(scope: WorkspaceScope): Tool<Input> {
  return {
    name: 'grep',
    brief: 'Find the lines of all files that match a regular expression.',
    description:
      'Search inside files. Gives each matching line as path:line:text. Ignored files are left out.\n' +
      'Example: {"pattern": "function \\\\w+Total", "path": "src"}\n' +
      'The pattern is a regular expression: escape ( [ { . to find them as text. path takes no wildcards.',
    readOnly: true,
    ...lenientInput(schema),
    assess: ({ pattern, path }) => ({ effect: 'read', summary: path ? `${pattern} in ${path}` : pattern }),
    async run({ pattern, path = '.' }, { signal }) {
      if (/[\0\n]/.test(pattern)) throw new ToolError("grep matches line by line, so a pattern can't hold LF or NUL.");
      const real = confinePath(scope, path, { reading: true });
      const stats = statOf(real, path);
      scope.envFiles.refresh();
      if (!stats.isDirectory()) requireFile(stats, path);
      // A search of a folder of results would be one of Belay's own folder.
      const [folder, name] = stats.isDirectory()
        ? [confinePath(scope, path), '.']
        : [dirname(real), `./${basename(real)}`];
      const args = [...FORMAT, '--crlf', '--engine=auto', '--regexp', pattern, '--', name];
      const present = (record: string): string => matchLine(scope, folder, record);
      const search = { folder, args, present, mostLines: MOST_MATCHES, nothing: NOTHING, terminator: '\n' } as const;
      const text = await ripgrep(scope, search, signal);
      if (text !== NOTHING || !LATIN_LETTER.test(pattern)) return { text };
      // `read` shows text that isn't UTF-8 as Windows-1252, and the model may search for what it saw there.
      return { text: await ripgrep(scope, { ...search, args: ['--encoding=windows-1252', ...args] }, signal) };
    },
  };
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
  // Anything else is a remark, such as that a binary file matches.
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
