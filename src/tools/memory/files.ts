// Memories on disk: one Markdown file each, named after the memory. The search index is only a cache of these files.
import { basename, join } from 'node:path';
import { BelayError, messageOf, ToolError } from '../../core/errors.ts';
import { entriesIn, listField, MARKDOWN, readMarkdown, textField } from '../../system/markdown-file.ts';
import { projectFolder } from '../../system/worktrees.ts';
import { fingerprint, sha256 } from '../../util/hash.ts';
import { head, oneLine } from '../../util/text.ts';

export const TYPES = ['fact', 'reference', 'instruction'] as const;
export const SCOPES = ['project', 'user'] as const;

type MemoryType = (typeof TYPES)[number];

export interface MemoryFolder {
  scope: (typeof SCOPES)[number];
  path: string;
}

export interface MemoryFile {
  folder: MemoryFolder;
  path: string;
}

export interface Memory extends MemoryFile {
  name: string;
  type: MemoryType;
  /** Its title, description and tags, where a person gave any. */
  labels: string;
  text: string;
}

/** Windows keeps these for its devices, and a README is no memory. */
const RESERVED = /^(con|prn|aux|nul|(com|lpt)[\d¹²³]|readme)$/;

/** The project's, where there is a target, and then the user's. */
export function memoryFolders(home: string, location: string | undefined, owner?: string): MemoryFolder[] {
  const own = owner === undefined ? [] : ['owners', sha256(owner).slice(0, 32)];
  const user: MemoryFolder = { scope: 'user', path: join(home, 'memory', ...own) };
  if (location === undefined) return [user];
  const project = projectFolder(home, location);
  const key = `${head(slugOf(basename(project)), 40) || 'project'}-${fingerprint(project)}`;
  return [{ scope: 'project', path: join(user.path, 'projects', key) }, user];
}

/** Only letters, digits and a few signs are kept, so no name leads out of its folder. */
function slugOf(name: string): string {
  // Every run comes here, and compiling the Unicode pattern would slow its start.
  const word = /^[ -~]*$/.test(name) ? /[a-z\d][a-z\d+#]*/g : /[\p{L}\p{N}][\p{L}\p{M}\p{N}+#]*/gu;
  const words = name.normalize('NFC').toLowerCase().match(word);
  const slug = words?.join('-') ?? '';
  return RESERVED.test(slug) ? `${slug}-note` : slug;
}

export const memoryNameOf = (path: string): string => basename(path).replace(MARKDOWN, '');

export function filesIn(folder: MemoryFolder, warn: (message: string) => void): MemoryFile[] {
  const entries = entriesIn(folder.path, warn).filter((entry) => MARKDOWN.test(entry));
  return entries.map((entry) => ({ folder, path: join(folder.path, entry) }));
}

/** The file of that name, however a person spelled it. */
export function findFile(folder: MemoryFolder, name: string): MemoryFile | undefined {
  const files = filesIn(folder, () => {});
  const slug = slugOf(name.replace(MARKDOWN, ''));
  return (
    files.find(({ path }) => memoryNameOf(path) === name) ??
    files.find(({ path }) => slug && slugOf(memoryNameOf(path)) === slug)
  );
}

export function newFile(folder: MemoryFolder, name: string): MemoryFile {
  const slug = slugOf(name.replace(MARKDOWN, ''));
  if (!slug) throw new ToolError('The name needs a letter or a digit. Name the memory in a few words.');
  return { folder, path: join(folder.path, `${slug}.md`) };
}

export const contentOf = (type: MemoryType, text: string): string => `---\ntype: ${type}\n---\n\n${text}\n`;

export async function readMemory(place: MemoryFile): Promise<Memory> {
  const file = await readMarkdown(place.path);
  const given = textField(file, 'type') ?? 'reference';
  const type = TYPES.find((each) => each === given.toLowerCase());
  // Guessing could turn a misspelt instruction into something that is recalled unasked.
  if (!type) {
    const problem = `"${oneLine(given, 40)}" is no type. Write fact, reference or instruction.`;
    throw new BelayError('usage', `${file.placeOf('type')} ${problem}`);
  }
  const labels = [...['name', 'title', 'description'].map((key) => textField(file, key)), ...listField(file, 'tags')];
  return { ...place, name: memoryNameOf(place.path), type, labels: labels.filter(Boolean).join('; '), text: file.body };
}

export const skipped = (error: unknown): string => `${messageOf(error)} This memory is skipped.`;
