import { expect, test, vi } from 'vitest';
import { simulateMerge } from './simulate.ts';

// A simulation wraps node:fs, so one that timed out on a busy machine would break the next.
vi.setConfig({ testTimeout: 300_000 });

test('a merge, its taking back and its undo survive crashes', async () => {
  const { tally } = await simulateMerge(1, { commit: true, extras: 0, isQuick: true });
  expect([...tally.keys()]).toEqual(
    expect.arrayContaining([
      'merge, crashed in merge',
      'merge, crashed in close',
      'merge and an edit, crashed in merge',
      'taking back, crashed in abort',
      'merge and a locked branch, crashed in merge',
      'undo, crashed in undo',
      'undo, crashed in opening',
    ]),
  );
});

test('the checks catch a merge that is recorded as done before its files are written', async () => {
  const sabotage = (worktree) =>
    worktree.save({ state: 'merged', merge: worktree.record.pending.merge, pending: { kind: 'close' } });
  await expect(simulateMerge(1, { commit: false, extras: 0, sabotage })).rejects.toThrow('not wholly merged');
});
