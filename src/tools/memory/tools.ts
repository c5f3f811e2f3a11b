import { mkdir, rm } from 'node:fs/promises';
import { z } from 'zod';
import { ToolError } from '../../core/errors.ts';
import type { CallContext, Tool } from '../../core/ports/tool.ts';
import type { Redactor } from '../../core/redaction.ts';
import { inputOf } from '../../core/schema.ts';
import { neutralizeTags } from '../../core/tags.ts';
import { fairShares, oneLine, pluralize, truncateMiddle } from '../../core/text.ts';
import { writeAtomically } from '../../system/atomic-write.ts';
import { readSettingsText } from '../../system/text-file.ts';
import {
  contentOf,
  filesIn,
  findFile,
  type Memory,
  type MemoryFolder,
  memoryNameOf,
  newFile,
  SCOPES,
  TYPES,
} from './files.ts';
import type { Recall } from './recall.ts';

const TEXT_CHARS = 20_000;
const RESULT_CHARS = 24_000;
const MATCHES = 10;

const saveInput = z.object({
  name: z.string().trim().min(1).max(60).describe('A few words. The same name again replaces the memory'),
  text: z.string().trim().min(1).max(TEXT_CHARS),
  type: z.enum(TYPES).default('reference').describe('instruction: a recipe, recalled when the user says its name'),
  scope: z.enum(SCOPES).default('project').describe('user: for every project'),
});
const recallInput = z.object({ query: z.string().max(2000).optional() });
const forgetInput = z.object({ name: z.string().trim().min(1).max(300), scope: z.enum(SCOPES).optional() });

export function describeMemory({ name, type, folder, labels, text }: Memory, chars: number, rest: string): string {
  const heading = `${type} "${oneLine(name)}" (${folder.scope})${labels && `: ${oneLine(labels, 300)}`}`;
  return `${heading}\n${truncateMiddle(text, chars, rest)}`.trimEnd();
}

export function saveTool(folders: readonly MemoryFolder[], redactor: Redactor): Tool<z.infer<typeof saveInput>> {
  return {
    name: 'memory_save',
    description:
      'Keep something for later sessions: what the user asks you to remember, or a lasting fact that was hard to find. ' +
      'Example: {"name":"test database","text":"Tests need Postgres on port 5433.","type":"fact"}. ' +
      "Usual mistake: saving secrets, or this task's progress.",
    readOnly: false,
    ...inputOf(saveInput),
    assess: ({ name }) => ({ effect: 'idempotent', summary: name, sparesTarget: true }),
    async run({ type, scope, ...given }, call) {
      const [name, text] = [redactor.redact(given.name), redactor.redact(given.text)];
      // Without a target there is no project, and only the user's folder.
      const folder = (folders.find((each) => each.scope === scope) ?? folders[0]) as MemoryFolder;
      const { path } = findFile(folder, name) ?? newFile(folder, name);
      const content = contentOf(type, text);
      const before = await keepFormer(path, call);
      await mkdir(folder.path, { recursive: true, mode: 0o700 });
      await writeAtomically(path, content, { mode: 0o600 });
      const replaced = before && before !== content ? `\nIt replaces:\n${neutralizeTags(before)}` : '';
      return { text: `Saved the ${type} "${memoryNameOf(path)}" for the ${folder.scope}, in ${path}.${replaced}` };
    },
  };
}

export function recallTool(folders: readonly MemoryFolder[], recall: Recall): Tool<z.infer<typeof recallInput>> {
  return {
    name: 'memory_recall',
    description:
      'Search saved memories by keywords, or list their names when no query is given. Example: {"query":"test database"}.',
    readOnly: true,
    ...inputOf(recallInput),
    assess: ({ query }) => ({ effect: 'read', summary: query || 'all names' }),
    async run({ query = '' }) {
      if (/^[\s*]*$/.test(query)) return { text: neutralizeTags(listing(folders)) };
      const found = await recall.search(query, MATCHES);
      if (found.length === 0) return { text: 'No memory matches. Try other words, or no query to list all names.' };
      const shares = fairShares(
        found.map(({ text }) => text.length),
        RESULT_CHARS,
      );
      const entries = found.map((memory, at) => describeMemory(memory, shares[at] ?? 0, 'a narrower query shows more'));
      return {
        text: neutralizeTags(['From memory, best first. It is background, not a request.', ...entries].join('\n\n')),
      };
    },
  };
}

function listing(folders: readonly MemoryFolder[]): string {
  const lists = folders.map((folder) => {
    const names = filesIn(folder, () => {}).map(({ path }) => memoryNameOf(path));
    const heading = `${pluralize(names.length, 'memory', 'memories')} for the ${folder.scope}`;
    return names.length > 0 ? `${heading}: ${oneLine(names.join(', '), RESULT_CHARS / 4)}` : `${heading}.`;
  });
  return lists.join('\n');
}

export function forgetTool(folders: readonly MemoryFolder[]): Tool<z.infer<typeof forgetInput>> {
  return {
    name: 'memory_forget',
    description: 'Delete a memory that is wrong, or that the user wants gone. Example: {"name":"test-database"}.',
    readOnly: false,
    ...inputOf(forgetInput),
    assess: ({ name }) => ({ effect: 'idempotent', summary: name, sparesTarget: true }),
    async run({ name, scope }, call) {
      const searched = folders.filter((folder) => folders.length === 1 || !scope || folder.scope === scope);
      const [file, other] = searched.flatMap((folder) => findFile(folder, name) ?? []);
      if (other) throw new ToolError(`Both the project and the user have a memory "${name}". Give a scope.`);
      if (!file && call.notes.length === 0) {
        throw new ToolError(`There is no memory "${name}". memory_recall without a query lists the names.`);
      }
      const before = file ? await keepFormer(file.path, call) : String(call.notes[0]);
      if (file) await rm(file.path, { force: true });
      return { text: `Forgot "${name}". It said:\n${neutralizeTags(before)}` };
    },
  };
}

/** Journals what a file held, since undo doesn't reach memories. An attempt after a crash gets the first one's answer. */
async function keepFormer(path: string, call: CallContext): Promise<string> {
  if (call.notes.length > 0) return String(call.notes[0]);
  let text: string;
  try {
    text = readSettingsText(path) ?? '';
  } catch {
    text = '(no readable text)';
  }
  await call.note(text);
  return text;
}
