// Rules that the user has given one project, by answering "always" to an approval. They live under `projects` in the
// user's own config.json, where no workspace can change them, and are never stored with a run.

import { mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { ProjectRules } from '../../core/outcome.ts';
import { writeAtomically } from '../../system/atomic-write.ts';
import { expandHome, realPathIfExists } from '../../system/paths.ts';
import { readSettingsText } from '../../system/text-file.ts';
import { projectFolder } from '../../system/worktrees.ts';
import { jsonc, parseSettings } from './json-file.ts';

const KINDS = ['allow', 'allowHost'] as const;

export const configFile = (home: string): string => join(home, 'config.json');

/** Reads the file each time, so that a chat sees the rules that were added or removed since it began. */
export function projectRules(home: string, dir = '.'): Required<ProjectRules> {
  try {
    const entries = entriesFor(readSettingsText(configFile(home)) ?? '', home, dir).map(([, rules]) => rules);
    return {
      allow: entries.flatMap(({ allow = [] }) => allow),
      allowHost: entries.flatMap(({ allowHost = [] }) => allowHost),
    };
  } catch {
    // Loading the settings reports a broken file. A resume doesn't need it, and only asks more without it.
    return { allow: [], allowHost: [] };
  }
}

/** Keeps the file's comments and layout. */
export async function saveProjectRules(home: string, dir: string | undefined, rules: ProjectRules): Promise<void> {
  const file = realPathIfExists(configFile(home));
  let text = readSettingsText(file) ?? '';
  const [name, saved] = entriesFor(text, home, dir ?? '.')[0] ?? [
    projectFolder(home, realPathIfExists(resolve(dir ?? '.'))),
    {},
  ];
  const { applyEdits, modify } = jsonc();
  const formattingOptions = { insertSpaces: !/^\t/m.test(text), tabSize: 2 };
  for (const kind of KINDS.filter((each) => rules[each]?.length)) {
    const all = [...new Set([...(saved[kind] ?? []), ...(rules[kind] ?? [])])];
    text = applyEdits(text, modify(text, ['projects', name, kind], all, { formattingOptions }));
  }
  mkdirSync(home, { recursive: true, mode: 0o700 });
  await writeAtomically(file, text.endsWith('\n') ? text : `${text}\n`);
}

function entriesFor(text: string, home: string, dir: string): [string, ProjectRules][] {
  const { projects = {} } = parseSettings(text, configFile(home), () => {});
  const wanted = projectFolder(home, realPathIfExists(resolve(dir)));
  return Object.entries(projects).filter(([folder]) => realPathIfExists(expandHome(folder)) === wanted);
}
