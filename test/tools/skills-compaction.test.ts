import { expect, test } from 'vitest';
import { skills } from '../../src/index.ts';
import { served, spy } from '../runtime/harness.ts';
import { call } from '../support/provider.ts';

const files = {
  '.belay/skills/pdf.md': `---\ndescription: Forms.\ntriggers: [form]\n---\n${'Mind. '.repeat(200)}Flatten last.${' Mind.'.repeat(200)}`,
  '.belay/skills/sums.md': '---\ndescription: Sums.\n---\nAdd up.',
};
const REMINDER = 'Compaction removed these skills: pdf.';
const pages = (from, count) => Array.from({ length: count }, (_, n) => call('page', { id: `${from + n}` }));

/** For each request of the agent's own, whether it has the guide, and how many reminders. */
async function working(tasks, steps, size = () => 8000) {
  const page = spy('page', { effect: 'read', run: ({ id }) => `${id} ${'x'.repeat(size(id))}` });
  const script = ({ tools }) => (tools.length === 0 ? 'A summary.' : (steps.shift() ?? 'Done.'));
  const t = await served(script, { files, tools: [page, skills()], contextWindow: 20_000 });
  const stages = [];
  for (const task of tasks) stages.push(...(await t.run({}, task)).only('compaction').map(({ stage }) => stage));
  const seen = t.requests
    .filter(({ tools }) => tools.length > 0)
    .map(({ source }) => `${source.includes('Flatten last.') ? 'guide' : 'none'} ${source.split(REMINDER).length - 1}`);
  return { stages, seen: seen.filter((each, at) => each !== seen[at - 1]) };
}

test('the model is told to load a skill again, through every later compaction', async () => {
  const { stages, seen } = await working(['Go.'], [call('skill', { name: 'pdf' }), ...pages(0, 20)]);
  expect(stages.length).toBeGreaterThan(1);
  expect(seen).toEqual(['none 0', 'guide 0', 'none 1']);
});

test('and likewise where the skill was only shortened', async () => {
  const size = (id) => (Number(id) < 2 ? 19_000 : 2500);
  const { stages, seen } = await working(['Go.'], [call('skill', { name: 'pdf' }), ...pages(0, 10)], size);
  expect([stages, seen]).toEqual([['trim'], ['none 0', 'guide 0', 'none 1']]);
});

test("a triggered skill stays with its task, and is named once an earlier task's is removed", async () => {
  const { seen } = await working(['Fill the form.', 'Go on.'], [...pages(0, 10), 'Done.', ...pages(10, 7)]);
  expect(seen).toEqual(['guide 0', 'none 1']);
});
