// What a release stored in PostgreSQL stays readable. A fixture is `pg_dump --inserts` of such a database.
import { readFileSync } from 'node:fs';
import { describe, expect, inject, test } from 'vitest';
import { z } from 'zod';
import { createAgent } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { spy } from '../runtime/harness.ts';
import { cli } from '../support/cli.ts';
import { call } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';
import { newDatabase, sql } from './servers.ts';

async function databaseOfFormat1() {
  const url = await newDatabase(inject('postgres'));
  await sql(url, readFileSync(new URL('../fixtures/format-1-postgres.sql', import.meta.url), 'utf8'));
  return url;
}

describe('format 1 of the PostgreSQL store', () => {
  test('a finished tree replays, with its changes and its audit', async () => {
    const [belay, store] = [cli(), await databaseOfFormat1()];
    const [replay, audit] = await Promise.all(
      ['resume', 'audit'].map((command) => belay.run(command, 'fixed-postgres', '--json', '--store', store)),
    );
    expect(replay.json().at(-1)).toMatchObject({
      outcome: 'completed',
      text: 'The sum is fixed.',
      changed: ['made.txt', 'sum.js'],
    });
    expect(audit.json()).toMatchObject([{ action: 'retry', succeeded: true }]);
  });

  test('a paused run goes on, and its business keys still hold', async () => {
    const input = z.object({ order: z.string() });
    const refund = spy('refund', { description: 'Refund an order.', input, key: ({ order }) => order });
    const model = scriptedModel([call('refund', { order: '17' }), 'Done.']);
    const store = await databaseOfFormat1();
    const agent = createAgent({ model, tools: [refund], allow: ['refund'], store, home: scratch() });
    const { request } = await agent.inspect('paused-postgres');
    expect((await agent.resume('paused-postgres', request.actions[0].resume).result).outcome).toBe('completed');
    expect(refund.seen.map(({ order }) => order)).toEqual(['18']);
    expect(model.requests[1].lastResult).toContain('receipt for 17');

    const calls = ['17', '18'].flatMap((order) => [call('refund', { order }), call('refund', { order, amount: 5 })]);
    const stranger = scriptedModel([...calls, 'Done.']);
    await createAgent({ model: stranger, tools: [refund], allow: ['refund'], store, home: scratch() }).run('Go.')
      .result;
    const told = [
      expect.stringMatching(/done again\. Its result .* not shown\.$/),
      expect.stringContaining('had other arguments'),
    ];
    expect(stranger.requests.slice(1).map(({ lastResult }) => lastResult)).toEqual([...told, ...told]);
    expect(refund.seen).toHaveLength(1);
  });
});
