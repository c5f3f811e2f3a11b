import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call } from '../support/provider.ts';
import { MODEL, world } from './support.ts';

test.skipIf(process.platform === 'win32')("a command's last lines are sent while it runs, then cleared", async () => {
  const command = 'echo built; until [ -e go ]; do sleep 0.02; done';
  const { serve, dir } = await world([call('shell', { command }), 'Done.']);
  const api = await serve([...MODEL, '--yes']);
  const feed = await api.follow(await api.start('Build it.'));
  await feed.until(() => feed.all('output').length > 0);
  writeFileSync(join(dir, 'go'), '');
  await feed.rest();
  expect(feed.all('output').map(({ text }) => text)).toEqual(['built', '']);
});
