// Reads every memory, skill and command as a run would.
import { pluralize } from '../../core/text.ts';
import { loadCommands } from '../../tools/commands/commands.ts';
import { filesIn, memoryFolders, readMemory, skipped } from '../../tools/memory/files.ts';
import type { SourceRoots } from '../../tools/shelves.ts';
import { loadSkills } from '../../tools/skills/catalogue.ts';
import type { Diagnostic } from './finding.ts';

type Warn = SourceRoots['warn'];

export async function diagnoseKnowledge(sources: Omit<SourceRoots, 'warn'>): Promise<Diagnostic[]> {
  const folders = memoryFolders(sources.home, sources.dir);

  async function memories(warn: Warn): Promise<string> {
    const counts: string[] = [];
    for (const folder of folders) {
      let sound = 0;
      for (const file of filesIn(folder, warn)) {
        await readMemory(file).then(
          () => sound++,
          (error) => warn(skipped(error)),
        );
      }
      counts.push(`${pluralize(sound, 'memory', 'memories')} for the ${folder.scope}, in ${folder.path}`);
    }
    return counts.join('; ');
  }

  return [
    ...(await examine('memory', memories)),
    ...(await examine('skills', async (warn) => pluralize((await loadSkills({ ...sources, warn })).size, 'skill'))),
    ...(await examine('commands', async (warn) =>
      pluralize((await loadCommands({ ...sources, warn })).length, 'command'),
    )),
  ];
}

async function examine(area: Diagnostic['area'], load: (warn: Warn) => Promise<string>): Promise<Diagnostic[]> {
  const problems: Diagnostic[] = [];
  const loaded = await load((message) =>
    problems.push({ area, state: 'broken', message, cure: 'Mend it, or remove it.' }),
  );
  return [{ area, state: 'ok', message: `${loaded}.` }, ...problems];
}
