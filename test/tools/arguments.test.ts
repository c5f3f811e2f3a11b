import { expect, test } from 'vitest';
import { memory } from '../../src/index.ts';
import { batch, world } from '../workspace/changes/world.ts';

const create = { tool: 'write', args: { path: 'a.txt', content: 'new' } };

test.each([
  [{ tool: 'write', args: { ...create.args, append: true } }, /unknown: append\b.*are: path, content/],
  [{ tool: 'wait', args: { seconds: 1, minutes: 5 } }, /unknown: minutes/],
  [{ tool: 'memory_recall', args: { query: 'x', scope: 'user' } }, /unknown: scope/],
  [{ tool: 'tool_batch', args: { calls: [{ ...create, cwd: 'sub' }] } }, /only "tool" and "args"/],
  [{ tool: 'tool_batch', args: { calls: [create], dry_run: true } }, /takes only "calls"/],
])('an unknown argument is refused: %j', async (call, refusal) => {
  const w = world({ 'a.txt': 'old' });
  const { told } = await w.run([batch(call)], { tools: [memory()] });
  expect(told[0]).toMatch(refusal);
  expect(w.text('a.txt')).toBe('old');
});
