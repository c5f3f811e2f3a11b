import type { Compacted, ShownText, ToolsetSource } from '../../core/ports/toolset.ts';
import { neutralizeTags } from '../../core/tags.ts';
import { fairShares, oneLine, truncateMiddle } from '../../core/text.ts';
import { isWithin } from '../../system/paths.ts';
import { normalizePhrase, ownWords } from '../wording.ts';
import { loadSkills, type Skill } from './catalogue.ts';
import { headingOf, renderSkill, skillMemo, skillTool } from './tool.ts';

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
  const said = normalizePhrase(ownWords(task));
  const isSaid = (trigger: string): boolean => {
    const start = normalizePhrase(trigger).trimEnd();
    const endings = start.length > 3 ? [' ', 's ', 'es '] : [' '];
    return start !== '' && endings.some((ending) => said.includes(start + ending));
  };
  // The later shelves are the nearer to the work.
  return all.filter(({ triggers }) => triggers.some(isSaid)).slice(-MOST_TRIGGERED);
}
