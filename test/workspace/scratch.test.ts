import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { prune } from '../../src/app/prune.ts';
import { batch, onWindows, shell, world } from './changes/world.ts';

test.skipIf(onWindows)('prune clears the scratch folder, once no run in the workspace is open', async () => {
  const w = world();
  const pruneAll = (dryRun = false) => prune({ home: w.home, store: 'file' }, { olderThanMs: 0, dryRun });
  await w.run([batch(shell('echo x > "$TMPDIR/log"; printf %s "$TMPDIR/log" > where'))], { session: 'ended' });
  expect((await w.run([batch(shell('true'))], { allow: [] })).outcome).toBe('paused');
  expect([(await pruneAll()).sessions, existsSync(w.text('where'))]).toEqual([['ended'], true]);

  await w.resume([], { approve: true });
  expect([(await pruneAll(true)).sessions, existsSync(w.text('where'))]).toEqual([['s'], true]);
  expect([(await pruneAll()).sessions, existsSync(w.text('where'))]).toEqual([['s'], false]);
});
