import type { CapabilityGroup } from '../../core/ports/knowledge.ts';

export const GROUPS: readonly CapabilityGroup[] = [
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
export const SUPPORTING = /^(glob|wait|ask_user|give_up|capabilities|tool_(batch|search)|agent_\w+|memory_forget)$/;
