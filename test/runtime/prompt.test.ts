// What Belay itself tells the model.
import { expect, test } from 'vitest';
import { z } from 'zod';
import { createAgent, defineTool } from '../../src/index.ts';
import { tokensOfText } from '../../src/policy/compaction.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { world as command } from '../cli/world.ts';
import { scratch } from '../support/scratch.ts';
import { BROKEN, batch, edit, GOOD, world, write } from '../workspace/changes/world.ts';

test("the command line's prompt and tools stay under 4,000 tokens", async () => {
  const t = await command(['Done.']);
  await t.task();
  const { messages, tools } = JSON.parse(t.requests[0].source);
  expect(tools.map((tool) => tool.function.name)).toEqual(expect.arrayContaining(['shell', 'fetch', 'agent']));
  expect(tokensOfText(JSON.stringify([messages[0], tools]))).toBeLessThan(4000);
});

test('only an agent with a target is told that nobody may be watching', async () => {
  const model = scriptedModel(['Hello.']);
  await createAgent({ model, home: scratch(), instructions: 'Help our customers.' }).run('Hi.').result;
  expect(model.requests[0].system).not.toMatch(/watching|unattended/);
  expect((await world().run([])).requests[0].system).toContain('Nobody may be watching');
});

test('no call of a rolled-back batch claims to have changed a file', async () => {
  const w = world({ 'a.js': GOOD });
  const { requests } = await w.run([batch(edit('a.js', '42', '43'), write('b.txt', 'b'), write('c.js', BROKEN))]);
  const told = JSON.stringify(requests[1].messages);
  expect(told.match(/Not applied \(.*?\)/g)).toEqual(['a.js', 'b.txt', 'c.js'].map((name) => `Not applied (${name})`));
  expect(told).not.toMatch(/Edited|Created|Wrote/);
  expect(told.match(/allow_errors/g)).toHaveLength(1);
});

test.each(['fetch', 'process'])("a program's own %s replaces the workspace's, for subagents too", async (name) => {
  const own = defineTool({ name, description: 'Ours.', input: z.object({}), effect: 'read', run: () => 'from ours' });
  const results = new Set();
  const step = ({ system, lastResult, messages }) => {
    const who = system.includes('You are the subagent') ? 'child' : 'root';
    if (lastResult === 'from ours') results.add(who);
    if (messages.some(({ role }) => role === 'tool')) return 'Done.';
    const spawn = { tool: 'agent', args: { name: 'a', prompt: 'Go.' } };
    return batch(...(who === 'root' ? [spawn] : []), { tool: name });
  };
  await world().run(Array(8).fill(step), { tools: [own], subagents: true });
  expect([...results].sort()).toEqual(['child', 'root']);
});
