import { describe, expect, test, vi } from 'vitest';
import type { Entry } from '../../src/core/events.ts';
import type { Outgoing } from '../../src/core/ports/inbox.ts';
import { ProviderError } from '../../src/core/ports/model.ts';
import type { Store } from '../../src/core/ports/store.ts';
import { classifyFailure } from '../../src/policy/recovery/classify.ts';
import { FAULTS } from './provider.ts';
import { simulate, sweep } from './simulate.ts';
import type { Options } from './universe.ts';

// A simulation replaces the global timers, so one that timed out on a busy machine would break the next.
vi.setConfig({ testTimeout: 300_000 });

const SEEDS = Array.from({ length: 10 }, (_, n) => n + 1);

describe('through crashes and faults, the guarantees hold', () => {
  test('for a handful of seeds', async () => {
    let crashes = 0;
    for (const seed of SEEDS) crashes += (await simulate(seed)).crashes;
    expect(crashes).toBeGreaterThan(40);
  });

  test.each(['sqlite', 'file'] as const)(
    'with a crash at each point of a short run, on the %s store',
    async (store) => {
      const short = { sessions: ['only'], steps: 1, hasSubagents: false, hasHooks: false };
      const scenario = { ...short, store, visits: 2, notifiers: ['first'] };
      const crashes: number[] = [];
      for await (const report of sweep(2, { scenario })) crashes.push(report.crashes);
      expect(crashes.length).toBeGreaterThan(20);
      expect(new Set(crashes)).toEqual(new Set([1]));
    },
  );
});

test('a seed plays out the same way twice', async () => {
  const [first, second] = [await simulate(2), await simulate(2)];
  expect([second.crashPoints, second.tally]).toEqual([first.crashPoints, first.tally]);
});

test('each provider fault is of the category that it is meant to be', () => {
  const origin = { source: 'model', attempt: 1, nowMs: 0 } as const;
  const categories = Object.values(FAULTS).map(
    (fault) => classifyFailure(new ProviderError('', fault), origin).category,
  );
  expect(categories).toEqual(Object.keys(FAULTS));
});

describe('the simulator catches a store that', () => {
  /** The runtime is untouched: only what it reads back after a crash is wrong. */
  const misreading = (change: (entry: Entry) => Entry) => (store: Store) => ({
    ...store,
    async read(session: string) {
      const read = await store.read(session);
      return { ...read, entries: read.entries.map(change) };
    },
  });
  const dropping = (type: Entry['type']) =>
    misreading((entry) => (entry.type === type ? { seq: entry.seq, at: entry.at, type: 'check_started' } : entry));
  const posting = (change: (notice: Outgoing) => Outgoing) => (store: Store) => {
    const post: Store['inbox']['post'] = (root, notice) =>
      store.inbox.post(root, notice.kind === 'outgoing' ? change(notice) : notice);
    return { ...store, inbox: { ...store.inbox, post } };
  };
  function withNewId({ notification, ...rest }: Outgoing): Outgoing {
    return { ...rest, notification: notification && { ...notification, id: `${notification.id}+` } };
  }

  async function violationsWith(options: Options, sought: RegExp): Promise<string[]> {
    const violations: string[] = [];
    for (let seed = 1; seed <= 200 && !violations.some((message) => sought.test(message)); seed++) {
      await simulate(seed, options).catch((error: Error) => violations.push(error.message));
    }
    return violations;
  }

  test.each<[string, Options, RegExp]>([
    [
      'forgets that a call began',
      { wrapStore: dropping('call_started'), scenario: { hasSubagents: false } },
      /The effect of \S+ happened twice/,
    ],
    [
      'gives a business key to all who ask',
      { wrapStore: (store) => ({ ...store, claim: async (_, claim) => claim }), scenario: { hasSubagents: false } },
      /The effect of \S+-order-\d happened twice/,
    ],
    [
      'forgets what a result said',
      {
        wrapStore: misreading((entry) =>
          entry.type === 'call_finished' ? { ...entry, result: { ...entry.result, text: '' } } : entry,
        ),
      },
      /has lost the result of/,
    ],
    [
      'loses what is posted to the inbox',
      {
        wrapStore: (store) => ({ ...store, inbox: { ...store.inbox, post: async () => {} } }),
        scenario: { visits: 5 },
      },
      /was accepted, and was delivered 0 times/,
    ],
    [
      'takes a queued notification for sent',
      { wrapStore: posting(({ kind, id }) => ({ kind, id })), scenario: { notifiers: ['first'] } },
      /A notification was lost/,
    ],
    [
      'gives a queued notification a new id',
      { wrapStore: posting(withNewId), scenario: { notifiers: ['first'] } },
      /was repeated with a new id/,
    ],
    [
      'forgets that a message was delivered',
      {
        wrapStore: misreading((entry) =>
          entry.type === 'run_started' ? { ...entry, input: { ...entry.input, delivers: undefined } } : entry,
        ),
        scenario: { hasSubagents: true, sessions: ['only'], steps: 4 },
      },
      /was delivered \d+ times/,
    ],
  ])('%s', async (_, options, violation) => {
    expect(await violationsWith(options, violation)).toContainEqual(expect.stringMatching(violation));
  });
});
