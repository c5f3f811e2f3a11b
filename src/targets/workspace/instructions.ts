import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { ToolError } from '../../core/errors.ts';
import { head } from '../../core/text.ts';
import { SHELL_NAME } from '../../system/shell.ts';
import { decode, encodingOf } from './files/encoding.ts';
import { toLf } from './files/line-ends.ts';
import { readBytes, requireFile } from './files/open.ts';
import { confinePath, fileError } from './files/paths.ts';
import type { WorkspaceScope } from './scope.ts';

const FILE_NAME = 'AGENTS.md';
const TAG = 'project-instructions';
const MOST_CHARS = 32_000;
/** Enough for more than `MOST_CHARS` in any encoding. */
const MOST_BYTES = MOST_CHARS * 5;
const PLATFORMS: Record<string, string> = { linux: 'Linux', darwin: 'macOS', win32: 'Windows' };

/** A workspace that was narrowed to `scope` keeps the instructions of the `whole`. */
export function instructionsFor(scope: WorkspaceScope, whole: WorkspaceScope): string {
  const facts = [
    `The workspace is ${scope.root}. Relative paths start there, and so do commands.`,
    ...(scope.extraRoots.length > 0 ? [`File tools may also use: ${scope.extraRoots.join(', ')}.`] : []),
    `The platform is ${PLATFORMS[process.platform] ?? process.platform}, and the shell is ${SHELL_NAME}.`,
  ];
  const projects = [...new Set([whole.root, scope.root])].flatMap((folder) => projectInstructions(whole, folder) ?? []);
  return [facts.join('\n'), ...projects].join('\n\n');
}

function projectInstructions(scope: WorkspaceScope, folder: string): string | undefined {
  try {
    // Capitals sort first, so the usual spelling wins where there are several.
    const [name] = readdirSync(folder)
      .filter((each) => each.toLowerCase() === FILE_NAME.toLowerCase())
      .sort();
    const text = name && textOf(scope, join(folder, name));
    if (!text) return undefined;
    const inert = text.replace(new RegExp(`<(?=[\\s/]*${TAG})`, 'gi'), '&lt;');
    return `Follow the project's instructions, from ${name} in ${folder}:\n<${TAG}>\n${inert}\n</${TAG}>`;
  } catch (error) {
    scope.host.warn(`${FILE_NAME} is left out. ${fileError('read', join(folder, FILE_NAME), error).message}`);
    return undefined;
  }
}

function textOf(scope: WorkspaceScope, named: string): string {
  const path = confinePath(scope, named);
  requireFile(statSync(path), named);
  const bytes = readBytes(path, MOST_BYTES);
  const encoding = encodingOf(bytes);
  if (!encoding) throw new ToolError(`${named} is not text. Save it as UTF-8.`);
  const text = scope.host.redactor.redact(toLf(decode(bytes, encoding))).toWellFormed();
  if (text.length <= MOST_CHARS) return text.trim();
  scope.host.warn(`Only the first ${MOST_CHARS} characters of ${named} go into the instructions.`);
  return `${head(text, MOST_CHARS)}\n[The file goes on. Read the rest if you need it.]`;
}
