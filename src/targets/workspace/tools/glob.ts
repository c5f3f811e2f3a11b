import { statSync } from 'node:fs';
import { isAbsolute, join, sep } from 'node:path';
import * as z from 'zod';
import { ToolError } from '../../../core/errors.ts';
import type { Tool } from '../../../core/ports/tool.ts';
import { absolutePath, confinePath, fileError } from '../files/paths.ts';
import { ripgrep } from '../files/ripgrep.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { lenientInput } from './arguments.ts';

const MOST_FILES = 1000;
/** Matching backtracks, and each further star in a name multiplies its time. */
const MOST_STARS = 5;
const NOTHING = 'No files match. Ignored files are left out, unless the pattern or path names their folder.';

const schema = z.object({
  pattern: z.string().min(1).max(1000),
  path: z.string().optional().describe('The folder to search. Default: the workspace.'),
});
type Input = z.infer<typeof schema>;

export function globTool(scope: WorkspaceScope): Tool<Input> {
  return {
    name: 'glob',
    brief: 'Find files by name, as in *.js.',
    description:
      'Find files by name. A pattern with no slash matches at any depth. Ignored files are left out.\n' +
      'Example: {"pattern": "src/**/*.{ts,tsx}"}\n' +
      'The pattern is a glob, not a regular expression. To search inside files, use grep.',
    readOnly: true,
    ...lenientInput(schema),
    assess: ({ pattern, path }) => ({ effect: 'read', summary: path ? `${pattern} in ${path}` : pattern }),
    async run({ pattern, path = '.' }, { signal }) {
      const start = confinePath(scope, path);
      if (!isFolder(start, path)) throw new ToolError(`${path} is not a folder. List the workspace with read.`);
      const { base, rest } = split(sep === '\\' ? pattern.replaceAll('\\', '/') : pattern);
      const folder = base ? confinePath(scope, isAbsolute(base) ? base : absolutePath(start, base)) : start;
      if (!isFolder(folder, base)) return { text: NOTHING };

      const { default: picomatch } = await import('picomatch');
      const matches = picomatch(rest, { dot: true, nonegate: true });
      const present = (file: string): string | undefined =>
        matches(file.split(sep).join('/')) ? displayPath(scope, join(folder, file)) : undefined;
      const search = { folder, args: ['--files'], present, mostLines: MOST_FILES, nothing: NOTHING };
      return { text: await ripgrep(scope, { ...search, terminator: '\0' }, signal) };
    },
  };
}

/** The folders that a pattern starts with, which are checked like any path, and the glob to match under them. */
function split(pattern: string): { base: string; rest: string } {
  if (pattern.split(/[/,|]/).some((name) => name.split(/\*+/).length - 1 > MOST_STARS)) {
    throw new ToolError(`A name in a pattern may have ${MOST_STARS} stars at most. Use a simpler one.`);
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
