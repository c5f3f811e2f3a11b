import { expect, onTestFinished, test } from 'vitest';
import { startWorker } from '../../src/fleet/index.ts';
import { workspace } from '../../src/index.ts';
import { scratch } from '../support/scratch.ts';
import { plan, use } from './agent.ts';
import { newFleet } from './support.ts';

test('changed checks pause a run on the workers, and an approval completes it', async () => {
  const target = workspace({ dir: scratch({ 'check.sh': 'exit 1\n' }) });
  const { agent, options, fleet } = await newFleet({ target, verify: 'sh check.sh', stopBlockCap: 0 });
  onTestFinished((await startWorker(agent, options)).stop);
  const task = plan(use('edit', { path: 'check.sh', old_string: '1', new_string: '0' }), 'Done.');
  const { session, reason, request } = await fleet.run(task).result;
  expect([reason, request.diff]).toEqual(['changed_checks', expect.stringContaining('-exit 1\n+exit 0\n')]);
  expect(await fleet.resume(session, request.actions[0].resume).result).toMatchObject({ verified: true });
});
