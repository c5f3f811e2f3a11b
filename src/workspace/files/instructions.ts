// The project's instructions for the model: each folder's AGENTS.md, or else its CLAUDE.md.

import { existsSync, statSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { ToolError } from '../../core/errors.ts';
import { decode, encodingOf } from '../../system/encoding.ts';
import { toLf } from '../../system/line-endings.ts';
import { MARKDOWN } from '../../system/markdown-file.ts';
import { expandHome, isWithin, repositoryRootOf } from '../../system/paths.ts';
import { head } from '../../util/text.ts';
import { listNames } from '../changes/file-state.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { confinePath, fileError, readBytes, requireFile, resolveLinks } from './paths.ts';

const FILE_NAMES = ['agents.md', 'claude.md'];
const NESTED_FILE = '.claude/CLAUDE.md';
/** What an installed package says is not the project's word. */
const PACKAGES = /(^|\/)(node_modules|site-packages|vendor|\.git)(\/|$)/;
const TAG = 'project-instructions';
const MAX_IMPORTS = 10;
const MAX_CHARS = 32_000;
/** Enough for more than `MAX_CHARS` in any encoding. */
const MAX_BYTES = MAX_CHARS * 5;

/** The folders under `top` that lead to `folder`, outermost first, with `folder` itself. */
function foldersBelow(top: string, folder: string): string[] {
  return folder === top || !isWithin(top, folder) ? [] : [...foldersBelow(top, dirname(folder)), folder];
}

/** Those of each folder from the root of the workspace's repository down to `folder`. */
export function instructionsDownTo(scope: WorkspaceScope, folder: string): string[] {
  const top = repositoryRootOf(scope.root) ?? scope.root;
  return [top, ...foldersBelow(top, folder)].flatMap((each) => instructionsIn(scope, each, scope.host.warn));
}

/** Returns a function that gives those of the folders between `root` and some files. */
export function subfolderInstructions(scope: WorkspaceScope, root: string): (paths: readonly string[]) => string[] {
  const warned = new Set<string>();
  function warnOnce(message: string): void {
    if (!warned.has(message)) scope.host.warn(message);
    warned.add(message);
  }
  return (paths) =>
    [...new Set(paths.filter(isAbsolute).flatMap((path) => foldersBelow(root, dirname(path))))]
      .filter((folder) => !PACKAGES.test(displayPath({ root }, folder)))
      .flatMap((folder) => instructionsIn(scope, folder, warnOnce));
}

function instructionFileIn(folder: string): string | undefined {
  // Capitals sort first, so the usual spelling wins where there are several.
  const names = listNames(folder).sort();
  const [name] = FILE_NAMES.flatMap((wanted) => names.filter((each) => each.toLowerCase() === wanted));
  return name ?? (names.includes('.claude') && existsSync(join(folder, NESTED_FILE)) ? NESTED_FILE : undefined);
}

function instructionsIn(scope: WorkspaceScope, folder: string, warn: (message: string) => void): string[] {
  const first = instructionFileIn(folder);
  if (!first) return [];
  const blocks: string[] = [];
  const paths = new Set([join(folder, first)]);
  for (const path of paths) {
    const name = displayPath({ root: folder }, path);
    try {
      const text = readInstructions(scope, path, warn).replace(new RegExp(`<(?=[\\s/]*${TAG})`, 'gi'), '&lt;');
      if (!text) continue;
      blocks.push(
        `For work in ${folder}, follow the project's instructions, from its ${name}:\n<${TAG}>\n${text}\n</${TAG}>`,
      );
      for (const imported of /claude\.md$/i.test(first) ? importsOf(text, dirname(path)) : []) {
        if (paths.size <= MAX_IMPORTS) paths.add(imported);
        else if (!paths.has(imported)) warn(`${imported} is left out, as ${first} imports over ${MAX_IMPORTS} files.`);
      }
    } catch (error) {
      warn(`${name} is left out. ${fileError('read', path, error).message}`);
    }
  }
  return blocks;
}

/** The Markdown files that a CLAUDE.md names as `@docs/style.md`, outside code. */
function importsOf(text: string, folder: string): string[] {
  const prose = text.replace(/(`+)[\s\S]*?\1/g, '');
  return [...prose.matchAll(/(?<=^|[\s(])@(\S+?\.md)\b/gi)].map(([, name = '']) => resolve(folder, expandHome(name)));
}

function readInstructions(scope: WorkspaceScope, named: string, warn: (message: string) => void): string {
  // The file may be a link. Outside the workspace, it may lead only to the repository's Markdown.
  const top = MARKDOWN.test(resolveLinks(named)) ? repositoryRootOf(scope.root) : undefined;
  const path = confinePath({ ...scope, root: top ?? scope.root }, named);
  requireFile(statSync(path), named);
  const bytes = readBytes(path, MAX_BYTES);
  const encoding = encodingOf(bytes, { isPartial: bytes.length === MAX_BYTES });
  if (!encoding) throw new ToolError(`${named} is not text. Save it as UTF-8.`);
  const text = scope.host.redactor.redact(toLf(decode(bytes, encoding))).toWellFormed();
  if (text.length <= MAX_CHARS) return text.trim();
  warn(`Only the first ${MAX_CHARS} characters of ${named} go into the instructions.`);
  return `${head(text, MAX_CHARS)}\n[The file goes on. Read the rest if you need it.]`;
}
