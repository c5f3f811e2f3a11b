// The `capabilities` tool: lists what the agent can do with the tools that it has, by group.

import { z } from 'zod';
import type { Capability, CapabilityGroup, Knowledge } from '../core/ports/knowledge.ts';
import type { Tool, ToolsetSource } from '../core/ports/tool.ts';
import { inputOf } from '../core/schema.ts';
import { pluralize } from '../util/text.ts';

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
  return [
    ...groups.map(({ title, summary, examples }) => ({ title, summary, examples })),
    ...groupOfOtherTools(others),
  ];
}

const prefixOf = (name: string): string => name.replace(/_.*/, '_');

function groupOfOtherTools(names: readonly string[]): Capability[] {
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

/** Provides the `capabilities` tool. */
export function capabilities(): ToolsetSource {
  return { open: async (_host, _location, knowledge) => ({ tools: [capabilitiesTool(knowledge)] }) };
}

function capabilitiesTool(knowledge: Knowledge | undefined): Tool {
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

const GROUPS: readonly CapabilityGroup[] = [
  {
    title: 'Explore',
    summary: 'Read and search the files of this folder, and explain what they do.',
    examples: ['Give me a tour of this project.', 'Find every TODO and tell me which matter most.'],
    needs: ['read', 'grep'],
  },
  {
    title: 'Build',
    summary: 'Write and change files. An edit that breaks a file is rolled back, and a whole run can be undone.',
    examples: ['Add a test for the least tested function.', 'Bring the README in line with the code.'],
    needs: ['write', 'edit'],
  },
  {
    title: 'Diagnose',
    summary: 'Run tests, builds and other commands, with your approval, and trace a failure to its cause.',
    examples: ['Run the tests and explain any failure.', 'Check that this project builds from scratch.'],
    needs: ['shell'],
  },
  {
    title: 'Review',
    summary: 'Read changes and history with git, and commit with your approval.',
    examples: ['Review my uncommitted changes.', 'Summarise the last ten commits.'],
    needs: ['git'],
  },
  {
    title: 'Look up',
    summary: 'Read web pages, with your approval.',
    examples: [
      "Read this project's home page and compare it with the README.",
      'Look up the changelog of our main dependency.',
    ],
    needs: ['fetch'],
  },
  {
    title: 'Remember',
    summary: 'Keep facts, references and recipes for this project or for you, and recall them in later sessions.',
    examples: ['Remember that I like short answers.', 'What do you remember about this project?'],
    needs: ['memory_save', 'memory_recall'],
  },
  {
    title: 'Delegate',
    summary: 'Split a large job among subagents that work side by side.',
    examples: [
      'Have two subagents look for problems, each in one half of this project.',
      'Have a subagent check your last answer.',
    ],
    needs: ['agent'],
  },
  {
    title: 'Use skills',
    summary: 'Follow written guides for special kinds of work.',
    examples: ['Which skills do you have?', 'Which of your skills fits this project best?'],
    needs: ['skill'],
  },
];

/** Tools that serve the groups above, or the run itself, and are no capability of their own. */
const SUPPORTING =
  /^(move|delete|glob|process|wait|ask_user|give_up|capabilities|tool_(batch|search)|agent_\w+|memory_forget)$/;
