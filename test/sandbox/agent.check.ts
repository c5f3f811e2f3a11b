import { expect, test } from 'vitest';
import { withAgent } from '../other-agents/support.ts';
import { startServer } from '../support/server.ts';

test('an outside agent runs inside, and its own folder is no part of the changes', async () => {
  const server = await startServer(() => [200, 'reached']);
  const fetches = `node -e "fetch('${server.url}').then((r) => r.text()).then(console.log, () => console.log('refused'))"`;
  const turn = [{ run: `touch ../escaped; ${fetches} > out` }, { say: 'Done.' }];
  const t = withAgent({ turns: [turn, turn] });
  const walls = ['--sandbox', 'always', '--agent-dir', t.folder, '--json'];
  const job = await t.begin(...walls).done;
  expect(job.json().at(-1), job.stderr).toMatchObject({ outcome: 'completed', changed: ['out'] });
  expect([t.read('out'), t.read('../escaped')]).toEqual(['refused\n', undefined]);

  await t.begin(...walls, '--allow-host', new URL(server.url).host).done;
  expect([t.read('out'), t.methods()]).toEqual(['reached\n', expect.arrayContaining(['load'])]);
});
