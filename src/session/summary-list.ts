// The summaries of all sessions in a store, from its index where it has one.

import { BelayError } from '../core/errors.ts';
import type { Store } from '../core/ports/store.ts';
import { SerialQueue } from '../util/queue.ts';
import { readTreeSummary } from './read-tree.ts';
import { type SessionSummary, summarize } from './summary.ts';
import { createYielder, type Listed, SummaryIndex } from './summary-index.ts';

/** A summary, with the last `seq` of each journal that it was made from. Subagents have no summary. */
interface ReadTree {
  summary: SessionSummary | undefined;
  members: Map<string, number>;
}

/** Lists one open store. After the first time, it reads only the journals that have changed. */
export class SummaryList {
  readonly #store: Store;
  readonly #index: SummaryIndex | undefined;
  readonly #queue = new SerialQueue();
  #trees = new Map<string, ReadTree>();

  constructor(store: Store) {
    this.#store = store;
    this.#index = store.summaries && new SummaryIndex(store, store.summaries);
  }

  /** The top-level sessions, in no order. */
  list(): Promise<Listed[]> {
    return this.#queue.run(() => this.#index?.list() ?? this.#listOneByOne());
  }

  async #listOneByOne(): Promise<Listed[]> {
    const store = this.#store;
    const trees = new Map<string, ReadTree>();
    const listed: Listed[] = [];
    const yieldIfDue = createYielder();
    for (const session of await store.sessions()) {
      await yieldIfDue();
      try {
        const known = this.#trees.get(session);
        const tree = known && (await isUnchanged(store, known)) ? known : await readTree(store, session);
        trees.set(session, tree);
        if (tree.summary) listed.push({ summary: tree.summary, isOwned: Boolean(await store.owner(session)) });
      } catch (error) {
        if (!(error instanceof BelayError)) throw error;
        listed.push({ session, problem: error.message });
      }
    }
    this.#trees = trees;
    return listed;
  }
}

async function readTree(store: Store, session: string): Promise<ReadTree> {
  const tree = await readTreeSummary(store, session);
  return { summary: summarize(tree), members: new Map([...tree.sessions.values()].map(({ id, seq }) => [id, seq])) };
}

async function isUnchanged(store: Store, { members }: ReadTree): Promise<boolean> {
  for (const [session, seq] of members) if ((await store.read(session, seq)).entries.length > 0) return false;
  return true;
}
