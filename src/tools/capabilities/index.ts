// What the agent can do with the tools that it really has.
import { z } from 'zod';
import type { Capability, Knowledge } from '../../core/ports/knowledge.ts';
import type { Tool } from '../../core/ports/tool.ts';
import type { ToolsetSource } from '../../core/ports/toolset.ts';
import { inputOf } from '../../core/schema.ts';
import { pluralize } from '../../core/text.ts';
import { GROUPS, SUPPORTING } from './groups.ts';

const MOST_NAMED_TOOLS = 12;

/** The target's groups come first, and last come the tools that no group speaks of, such as a server's. */
export function capabilitiesOf(tools: readonly { name: string }[], knowledge?: Knowledge): Capability[] {
  const names = new Set(tools.map(({ name }) => name));
  const known = [...(knowledge?.capabilities ?? []), ...GROUPS];
  const groups = known.filter(({ needs }) => needs.every((name) => names.has(name)));
  const claimed = new Set(known.flatMap(({ needs }) => needs));
  // A target's groups stand for all the tools that share a prefix with those that they name.
  const prefixes = new Set(knowledge?.capabilities?.flatMap(({ needs }) => needs.map(prefixOf)));
  const others = [...names].filter(
    (name) => !claimed.has(name) && !SUPPORTING.test(name) && !prefixes.has(prefixOf(name)),
  );
  return [...groups.map(({ title, summary, examples }) => ({ title, summary, examples })), ...reach(others)];
}

const prefixOf = (name: string): string => name.replace(/_.*/, '_');

function reach(names: readonly string[]): Capability[] {
  if (names.length === 0) return [];
  const more = names.length > MOST_NAMED_TOOLS ? ` and ${pluralize(names.length - MOST_NAMED_TOOLS, 'other')}` : '';
  return [
    {
      title: 'Reach',
      summary: `Use connected tools: ${names.slice(0, MOST_NAMED_TOOLS).join(', ')}${more}.`,
      examples: ['What can you do with your connected tools?', `Show me what ${names[0]} is good for.`],
    },
  ];
}

/** The index as a tool. */
export function capabilities(): ToolsetSource {
  return { open: async (_host, _location, knowledge) => ({ tools: [indexTool(knowledge)] }) };
}

function indexTool(knowledge: Knowledge | undefined): Tool {
  return {
    name: 'capabilities',
    description: 'List what you can do here, with example prompts. Use it when the user asks what you can do.',
    readOnly: true,
    ...inputOf(z.object({})),
    assess: () => ({ effect: 'read', summary: 'what can be done here' }),
    async run(_input, { tools }) {
      const groups = capabilitiesOf([...(tools?.values() ?? [])], knowledge).map(({ title, summary, examples }) =>
        [`${title}: ${summary}`, ...examples.map((example) => `- "${example}"`)].join('\n'),
      );
      return { text: groups.join('\n\n') || 'You have no other tools here, and can only answer from what you know.' };
    },
  };
}
