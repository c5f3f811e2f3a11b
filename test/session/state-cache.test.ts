import fs from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { prune } from '../../src/app/prune.ts';
import { createAgent } from '../../src/index.ts';
import { FOLD_EDITION } from '../../src/session/state-cache.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { fingerprint } from '../../src/util/hash.ts';
import { spy } from '../runtime/harness.ts';
import { scratch } from '../support/scratch.ts';

const STEPS = 22;
const CALLS = 50;

/** Long enough for a bookmark, and paused for the approval of a payment. */
async function longSession(store) {
  const home = scratch();
  const look = (step, n) => ({ tool: 'look', args: { id: `${step}-${n}` } });
  const looks = Array.from({ length: STEPS }, (_, step) => ({
    calls: Array.from({ length: CALLS }, (_, n) => look(step, n)),
  }));
  const model = scriptedModel([...looks, { calls: [{ tool: 'pay', args: { id: '7' } }] }, 'Paid.']);
  const tools = [spy('look', { effect: 'read' }), spy('pay', { effect: 'once' })];
  const agent = createAgent({ model, tools, store, home });
  expect(await agent.run('Look, then pay.', { session: 's' }).result).toMatchObject({ reason: 'approval' });
  const folder = join(home, store, 'sessions', fs.readdirSync(join(home, store, 'sessions'))[0]);
  return { agent, home, folder, cacheState: join(folder, 'bookmark') };
}

async function inspected(agent, words = {}) {
  const parse = vi.spyOn(JSON, 'parse');
  onTestFinished(() => parse.mockRestore());
  parse.mockClear();
  return { inspection: await agent.inspect('s', words), parsed: parse.mock.calls.length };
}

const DAMAGE = {
  file({ folder }) {
    const path = join(folder, 'journal.jsonl');
    fs.writeFileSync(path, fs.readFileSync(path, 'utf8').replace('{"seq":40,', '{"seq":40;'));
  },
  sqlite({ home }) {
    const database = new DatabaseSync(join(home, 'sqlite', 'belay.db'));
    database.exec(`UPDATE entries SET entry = replace(entry, '{"seq":40,', '{"seq":40;')`);
    database.close();
  },
};

describe.each(['sqlite', 'file'])('a long session in the %s store', (store) => {
  test('is inspected from its bookmark, and says the same where that is spoilt or gone', async () => {
    const { agent, cacheState, home, folder } = await longSession(store);
    const whole = fs.readFileSync(cacheState);
    const flipped = Buffer.from(whole).fill(0, 60, 70);
    for (const words of [{}, { approve: true }]) {
      fs.writeFileSync(cacheState, whole);
      const quick = await inspected(agent, words);
      expect(quick.inspection).toMatchObject({ step: STEPS + 1, state: 'paused' });
      expect(quick.parsed).toBeLessThan(5 * CALLS);
      for (const spoilt of [flipped, whole.subarray(0, 20), undefined]) {
        if (spoilt) fs.writeFileSync(cacheState, spoilt);
        else fs.rmSync(cacheState);
        const slow = await inspected(agent, words);
        expect(slow.parsed).toBeGreaterThan(STEPS * CALLS);
        expect(slow.inspection).toEqual(quick.inspection);
      }
    }
    expect(fs.existsSync(cacheState)).toBe(false);

    expect(await agent.resume('s', { approve: true }).result).toMatchObject({ text: 'Paid.', steps: STEPS + 2 });
    expect(await inspected(agent)).toSatisfy(({ parsed }) => parsed < 5 * CALLS);
    await prune({ home, store }, { olderThanMs: -1, dryRun: false });
    expect(fs.existsSync(folder)).toBe(false);
  });

  test('that is damaged behind its bookmark is refused by inspect as by resume', async () => {
    const session = await longSession(store);
    DAMAGE[store](session);
    const refusal = await session.agent.resume('s', { approve: true }).result.catch((error) => error);
    expect(refusal.message).toMatch(/damaged.* 40 is not JSON/);
    await expect(session.agent.inspect('s', { approve: true })).rejects.toThrow(refusal.message);
  });
});

test('FOLD_EDITION changes with the fold, so that older bookmarks are passed over', () => {
  const sources = [
    'core/fold.ts',
    'core/compaction.ts',
    'core/state.ts',
    'core/calls.ts',
    'core/usage.ts',
    'session/state-cache.ts',
  ];
  const text = sources.map((path) => fs.readFileSync(join('src', path), 'utf8')).join('');
  expect(FOLD_EDITION).toBe(fingerprint(text.replace(/FOLD_EDITION = '\w*'|\r/g, '')));
});
