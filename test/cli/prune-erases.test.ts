import { expect, test } from 'vitest';
import { filesHolding } from '../support/holding.ts';
import { shell, world, write } from './world.ts';

test.skipIf(process.platform === 'win32').each(['sqlite', 'file'])(
  'no file holds what prune has deleted from the %s store',
  async (store) => {
    const steps = [write('a.txt', 'zebra-file'), shell('yes zebra-output | head -9000'), 'zebra-answer'];
    const w = await world([shell('touch waits'), ...steps, 'Done.']);
    const run = (task, ...flags) => w.run('run', task, '--model', 'openai/main', '--store', store, ...flags);
    expect((await run('kept-task', '--session', 'paused')).code).toBe(3);
    expect((await run('zebra-task', '--yes')).code).toBe(0);
    expect(filesHolding(w.home, 'zebra').length).toBeGreaterThan(3);

    expect((await w.run('prune', '--older-than', '0')).code).toBe(0);
    expect(filesHolding(w.home, 'zebra')).toEqual([]);
    expect((await w.run('resume', 'paused', '--approve')).code).toBe(0);
  },
);
