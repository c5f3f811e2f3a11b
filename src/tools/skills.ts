// Skills: finds them, lists them for the model and loads one on request.

import { existsSync, statSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { z } from 'zod';
import { BelayError, messageOf, ToolError } from '../core/errors.ts';
import type { Compacted, ShownText, Tool, ToolsetSource } from '../core/ports/tool.ts';
import { inputOf } from '../core/schema.ts';
import { descriptionOf, entriesIn, listField, MARKDOWN, readMarkdown, textField } from '../system/markdown-file.ts';
import { isWithin } from '../system/paths.ts';
import { readSettingsText } from '../system/text-file.ts';
import { isRecord } from '../util/json.ts';
import { neutralizeTags } from '../util/prompt-tags.ts';
import { fairShares, oneLine, truncateMiddle } from '../util/text.ts';
import { type SourceDirectory, type SourceRoots, sourceDirectories } from './source-directories.ts';
import { normalizePhrase, ownWords } from './words.ts';

const LIST_CHARS = 16_000;
const DESCRIPTION_CHARS = { least: 40, most: 1024 };
const MOST_TRIGGERED = 3;
const TRIGGERED_CHARS = 30_000;

/** Guides in the SKILL.md form, from the user's folder, the workspace and the target. With none, it adds nothing. */
export function skills(): ToolsetSource {
  return {
    async open({ home, warn }, dir, knowledge) {
      const catalogue = await loadSkills({ home, dir, knowledge, warn });
      const all = [...catalogue.values()];
      const listed = all.filter(({ isHidden }) => !isHidden);
      return {
        tools: listed.length > 0 ? [skillTool(catalogue)] : [],
        instructions: listed.length > 0 ? listing(listed) : undefined,
        background: async (task) =>
          triggeredBy(task, all).map((skill) => ({
            kind: 'skill',
            text: `A word of the task loaded this skill. Use it where it fits.\n${truncateMiddle(renderSkill(skill), TRIGGERED_CHARS, 'the skill tool gives more')}`,
          })),
        afterCompaction: (compacted) => reminderOf(listed, compacted),
        // The workspace's own skills can be read where they are.
        lends: (path) => all.some(({ folder, directory }) => folder && !directory.isForeign && isWithin(folder, path)),
      };
    },
  };
}

function listing(listed: readonly Skill[]): string {
  const sizes = listed.map(({ description }) => Math.min(description.length, DESCRIPTION_CHARS.most));
  const shares = fairShares(sizes, LIST_CHARS).map((share) => Math.max(share, DESCRIPTION_CHARS.least));
  const lines = listed.map(({ name, description }, at) => `- ${name}: ${oneLine(description, shares[at])}`);
  const list = neutralizeTags(truncateMiddle(lines.join('\n'), 2 * LIST_CHARS));
  return `Skills are guides to special kinds of work. Where one fits the task, load it with the skill tool first.\n${list}`;
}

function reminderOf(listed: readonly Skill[], { before, after, memos }: Compacted): string | undefined {
  const isIn = (shown: ShownText[], skill: Skill): boolean =>
    shown.some(({ source, text }) => source === 'skill' && text.includes(headingOf(skill)));
  const lost = listed.filter((skill) => (memos.has(skillMemo(skill)) || isIn(before, skill)) && !isIn(after, skill));
  if (lost.length === 0) return undefined;
  const names = lost.map(({ name }) => name).join(', ');
  return `Compaction removed these skills: ${names}. Load each again with the skill tool before you rely on it.`;
}

/** A trigger counts as whole words, in any letter case, and as an English plural. */
function triggeredBy(task: string, all: readonly Skill[]): Skill[] {
  if (all.every(({ triggers }) => triggers.length === 0)) return [];
  const taskWords = normalizePhrase(ownWords(task));
  const isMentioned = (trigger: string): boolean => {
    const start = normalizePhrase(trigger).trimEnd();
    const endings = start.length > 3 ? [' ', 's ', 'es '] : [' '];
    return start !== '' && endings.some((ending) => taskWords.includes(start + ending));
  };
  // The last ones win, since the workspace's skills come after the user's and the shipped ones.
  return all.filter(({ triggers }) => triggers.some(isMentioned)).slice(-MOST_TRIGGERED);
}

const MOST_LISTED_FILES = 60;

const input = z.object({
  name: z.string().min(1).max(200),
  file: z.string().max(1000).optional().describe("One of the skill's other files, instead of its guide"),
});

function skillTool(catalogue: ReadonlyMap<string, Skill>): Tool<z.infer<typeof input>> {
  const listed = new Map([...catalogue].filter(([, { isHidden }]) => !isHidden));
  return {
    name: 'skill',
    description: 'Load one of the listed skills, or a file that it refers to. Example: {"name":"pdf-forms"}.',
    readOnly: true,
    ...inputOf(input),
    assess: ({ name, file }) => ({ effect: 'read', summary: file ? `${name}: ${file}` : name }),
    async run({ name, file }) {
      const skill = (file ? catalogue : listed).get(skillKey(name));
      if (!skill) {
        const names = oneLine([...listed.values()].map((each) => each.name).join(', '), 4000);
        throw new ToolError(`There is no skill "${name}". There are: ${names}.`);
      }
      if (file) return { text: neutralizeTags(readFileOf(skill, file)) };
      return { text: neutralizeTags(renderSkill(skill)), memos: [[skillMemo(skill), 'loaded']] };
    },
  };
}

/** Marks a skill as loaded for the rest of the session, however many compactions follow. */
function skillMemo({ name }: Skill): string {
  return `skill:${name}`;
}

function headingOf({ name }: Skill): string {
  return `Skill ${name}:\n\n`;
}

function renderSkill(skill: Skill): string {
  const files = filesOf(skill);
  const where = files && `\n\nThe skill's files, in ${skill.folder}: ${files}`;
  return headingOf(skill) + skill.body + where;
}

/** Two levels deep, which covers `references/` and `scripts/`. */
function filesOf({ folder, directory }: Skill): string {
  if (!folder) return '';
  const entriesOf = (path: string): string[] => {
    try {
      return isWithin(folder, directory.resolve(path)) ? entriesIn(path, () => {}) : [];
    } catch {
      return [];
    }
  };
  const files = entriesOf(folder).flatMap((entry) => {
    const inner = entriesOf(join(folder, entry));
    return inner.length > 0 ? inner.map((name) => `${entry}/${name}`) : entry;
  });
  const more = files.length > MOST_LISTED_FILES ? ' and more' : '';
  return files.length > 1 ? files.slice(0, MOST_LISTED_FILES).join(', ') + more : '';
}

function readFileOf(skill: Skill, file: string): string {
  const { folder, directory, name } = skill;
  const path = folder && resolve(folder, file.replaceAll('\\', '/'));
  try {
    const real = path && existsSync(path) && directory.resolve(path);
    const text = folder && real && isWithin(folder, real) ? readSettingsText(real) : undefined;
    if (text !== undefined) return text;
  } catch (error) {
    throw new ToolError(messageOf(error), { cause: error });
  }
  throw new ToolError(`The skill ${name} has no file ${file} in its folder. It has: ${filesOf(skill) || 'no others'}.`);
}

// Finds the skills: folders that hold a SKILL.md, and single Markdown files.

interface Skill {
  name: string;
  description: string;
  body: string;
  triggers: string[];
  /** Its author keeps the model from choosing it. */
  isHidden: boolean;
  /** With links resolved. A skill that is a single file has none. */
  folder: string | undefined;
  directory: SourceDirectory;
}

/** Notepad adds `.txt`. */
const SKILL_FILE = /^skill\.(md|markdown)(\.txt)?$/i;

const skillKey = (name: string): string =>
  name
    .trim()
    .normalize('NFC')
    .toLowerCase()
    .replace(/[\s_]+/g, '-');

/** Keyed by the `skillKey` of their names. A broken skill is skipped with a warning. */
export async function loadSkills(sources: SourceRoots): Promise<Map<string, Skill>> {
  const skills = new Map<string, Skill>();

  async function add(directory: SourceDirectory, path: string, isGrouped: boolean): Promise<void> {
    try {
      const real = directory.resolve(path);
      const isFolder = statSync(real, { throwIfNoEntry: false })?.isDirectory();
      const entries = isFolder ? entriesIn(path, sources.warn) : [];
      const main = entries.find((entry) => SKILL_FILE.test(entry));
      if (main || (!isFolder && !isGrouped && MARKDOWN.test(path))) {
        const skill = await readSkill(directory, main ? join(path, main) : path, basename(path).replace(MARKDOWN, ''));
        skills.set(skillKey(skill.name), { ...skill, folder: main && real });
      } else if (!isGrouped) {
        // Collections sort their skills into folders by subject.
        for (const entry of entries) await add(directory, join(path, entry), true);
      }
    } catch (error) {
      sources.warn(`${messageOf(error)} This skill is skipped.`);
    }
  }

  for (const directory of sourceDirectories('skills', sources)) {
    for (const entry of entriesIn(directory.folder, sources.warn))
      await add(directory, join(directory.folder, entry), false);
  }
  return skills;
}

async function readSkill(
  directory: SourceDirectory,
  path: string,
  defaultName: string,
): Promise<Omit<Skill, 'folder'>> {
  directory.resolve(path);
  const file = await readMarkdown(path, /^(name|description|triggers?|disable-model-invocation)$/i);
  const { fields, body } = file;
  if (!body)
    throw new BelayError('usage', `${file.placeOf()} it has no instructions. Write them below the front matter.`);
  // The common form keeps fields of its own under `metadata`.
  const metadata = { ...file, fields: isRecord(fields.metadata) ? fields.metadata : {} };
  return {
    name: oneLine(textField(file, 'name') ?? defaultName, 100),
    description: descriptionOf(file),
    body,
    triggers: [...listField(file, 'triggers'), ...listField(file, 'trigger'), ...listField(metadata, 'triggers')],
    isHidden: /^(true|yes)$/i.test(textField(file, 'disable-model-invocation') ?? ''),
    directory,
  };
}
