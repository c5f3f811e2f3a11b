import { expect, test } from 'vitest';
import { play } from './play.ts';

test.skipIf(process.platform === 'win32')('undo restores or names every path of a random run', async () => {
  const reached = new Set<string>();
  for (let seed = 1; seed <= 20; seed++) for (const what of await play(seed)) reached.add(what);
  expect([...reached]).toEqual(expect.arrayContaining(['git', 'crash', 'conflict', 'clean undo', 'clean rewind']));
});
