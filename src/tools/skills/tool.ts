import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { messageOf, ToolError } from '../../core/errors.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { neutralizeTags } from '../../core/tags.ts';
import { oneLine } from '../../core/text.ts';
import { entriesIn } from '../../system/markdown-file.ts';
import { isWithin } from '../../system/paths.ts';
import { readSettingsText } from '../../system/text-file.ts';
import { type Skill, skillKey } from './catalogue.ts';

const MOST_LISTED_FILES = 60;

const input = z.object({
  name: z.string().min(1).max(200),
  file: z.string().max(1000).optional().describe("One of the skill's other files, instead of its guide"),
});

export function skillTool(catalogue: ReadonlyMap<string, Skill>): Tool<z.infer<typeof input>> {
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
export function skillMemo({ name }: Skill): string {
  return `skill:${name}`;
}

export function headingOf({ name }: Skill): string {
  return `Skill ${name}:\n\n`;
}

export function renderSkill(skill: Skill): string {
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
