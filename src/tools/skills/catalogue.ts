// Finds the skills: folders that hold a SKILL.md, and single Markdown files.
import { statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { BelayError, messageOf } from '../../core/errors.ts';
import { isRecord } from '../../core/json.ts';
import { oneLine } from '../../core/text.ts';
import { descriptionOf, entriesIn, listField, MARKDOWN, readMarkdown, textField } from '../../system/markdown-file.ts';
import { type SourceDirectory, type SourceRoots, sourceDirectories } from '../shelves.ts';

export interface Skill {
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

export const skillKey = (name: string): string =>
  name
    .trim()
    .normalize('NFC')
    .toLowerCase()
    .replace(/[\s_]+/g, '-');

/** By `skillKey` their names. A broken one is named and skipped. */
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
  const file = await readMarkdown(path);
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
