// A minimal target with a transaction: its files are in memory, and a batch that writes a broken one is reverted.

import { z } from 'zod';
import { Unavailable } from '../../src/core/errors.ts';
import type { Batch, BatchReport, Target, TargetSource } from '../../src/core/ports/target.ts';
import type { Tool } from '../../src/core/ports/tool.ts';
import { inputOf } from '../../src/core/schema.ts';
import type { Process } from './process.ts';

export const BROKEN = 'broken';

const input = inputOf(z.object({ item: z.string(), content: z.string() }));

export function targetOf(process: Process): TargetSource {
  const { universe } = process;
  const { files } = universe;

  const write: Tool<{ item: string; content: string }> = {
    name: 'write',
    description: 'Creates a file.',
    readOnly: false,
    ...input,
    assess: ({ item }) => ({ effect: 'idempotent', summary: item, edits: { paths: [item], allowErrors: false } }),
    async run({ item, content }) {
      await process.act('an edit', () => files.set(item, content));
      return { text: `Receipt for ${item}.` };
    },
  };

  async function transact(batch: Batch): Promise<BatchReport> {
    const paths = batch.calls.flatMap(({ edits }) => edits?.paths ?? []);
    const isAway = await process.ifAlive(() => universe.injects('toolFault'));
    for (const path of paths) universe.unchecked[isAway ? 'add' : 'delete'](path);
    if (isAway) throw new Unavailable('The target has stayed away.');
    const [baseline = paths.filter((path) => !files.has(path))] = batch.notes as string[][];
    if (batch.notes.length === 0) await batch.note(baseline);
    await batch.run();
    const created = baseline.filter((path) => files.has(path));
    const damage = created.filter((path) => files.get(path) === BROKEN).map((path) => ({ path, message: BROKEN }));
    if (damage.length === 0) {
      return { damage, changes: created.map((path) => ({ path, before: null, after: 'sound', by: 'edit' })) };
    }
    await process.act('a revert', () => created.map((path) => files.delete(path)));
    return { damage, changes: [], rollback: 'reverted', hint: 'The batch was rolled back.' };
  }

  const unused = (): never => {
    throw new Error('The simulator has no use for this.');
  };
  const target: Target = {
    name: 'memory',
    location: 'memory',
    tools: [write],
    instructions: async () =>
      `You work on files in memory.\n\nThese are the instructions of day ${universe.steps >> 2}.`,
    transact,
    regressions: async () => [],
    fingerprints: async (paths) => Object.fromEntries(paths.map((path) => [path, files.get(path) ?? 'absent'])),
    async runCommand({ signal }) {
      await process.spendTime('a check', signal);
      return { ended: 'exited', exitCode: universe.injectsFaults ? universe.random.between(0, 1) : 0, output: '' };
    },
    diff: unused,
    undo: unused,
    within: unused,
  };
  return { open: async () => target };
}
