// Reads a session tree (a root session and its subagents) from the store. Reading takes no lock.

import { BelayError } from '../core/errors.ts';
import type { Ancestry, Entry } from '../core/events.ts';
import { applyEntry } from '../core/fold.ts';
import { SESSION_ID } from '../core/limits.ts';
import type { Store } from '../core/ports/store.ts';
import { emptyState, type SessionState } from '../core/state.ts';
import { withoutPasswords } from '../core/store-choice.ts';
import { oneLine, pluralize } from '../util/text.ts';
import { readStateCache, writeStateCache } from './state-cache.ts';

export interface StoredSessionTree {
  root: SessionState;
  /** By session id, parents before their children. */
  sessions: Map<string, SessionState>;
  /** One for each journal that ends in an unfinished write. */
  warnings: string[];
}

interface CatchUpOptions {
  /** Leaves a journal unread: the one that this process writes, say, or one that is known not to have grown. */
  skip?(state: SessionState): boolean;
  /**
   * Reads every journal before changing any state, so that code which uses the tree meanwhile never finds a subagent
   * missing from it. Otherwise entries are applied a page at a time, which keeps a long journal out of memory.
   */
  readFirst?: boolean;
  beforeEntry?(state: SessionState, entry: Entry): void;
  afterEntry?(state: SessionState, entry: Entry): Promise<void>;
}

const PAGE_ENTRIES = 500;

/** Folds a tree's journals into their states, and keeps those up to date whichever process writes the journals. */
export class TreeReader implements StoredSessionTree {
  readonly root: SessionState;
  readonly sessions: Map<string, SessionState>;
  warnings: string[] = [];
  readonly #store: Store;
  #usesStateCache = false;

  /** Give a root's id to read from the start, or states that are already folded, which are then advanced in place. */
  constructor(store: Store, from: string | Pick<StoredSessionTree, 'root' | 'sessions'>) {
    this.#store = store;
    this.root = typeof from === 'string' ? emptyState(from) : from.root;
    this.sessions = typeof from === 'string' ? new Map([[from, this.root]]) : from.sessions;
  }

  /** Starts each session from its state cache, where it has one. */
  static async fromStateCache(store: Store, session: string): Promise<TreeReader> {
    const root = (await readStateCache(store, session)) ?? emptyState(session);
    const reader = new TreeReader(store, { root, sessions: new Map([[session, root]]) });
    reader.#usesStateCache = true;
    return reader;
  }

  /** Applies the entries written since the last call, and adds any new subagents. Calls must not overlap. */
  async catchUp(options: CatchUpOptions = {}): Promise<void> {
    const { sessions } = this;
    const pages: [SessionState, Entry[]][] = [];
    const warnings: string[] = [];
    // New subagents join this list as they are found, so the loop reaches them too.
    const states = [...sessions.values()].filter((state) => !options.skip?.(state));
    for (const state of states) {
      const children = new Map([...state.formerChildren, ...state.children]);
      const tornBytes = await readPages(this.#store, state, async (entries) => {
        for (const entry of entries) if (entry.type === 'agent_spawned') children.set(entry.session, entry.lineage);
        if (options.readFirst) pages.push([state, entries]);
        else await applyEntries(this.#store, state, entries, options);
      });
      if (tornBytes > 0) warnings.push(tornWriteWarning(state.id, tornBytes));
      for (const [id, ancestry] of children) {
        if (sessions.has(id)) continue;
        const child = await this.#initialState(id, ancestry);
        states.push(child);
        if (!options.readFirst) sessions.set(id, child);
      }
    }
    for (const state of states) if (!sessions.has(state.id)) sessions.set(state.id, state);
    for (const [state, entries] of pages) await applyEntries(this.#store, state, entries, options);
    this.warnings = warnings;
  }

  async #initialState(id: string, ancestry: Ancestry): Promise<SessionState> {
    const cached = this.#usesStateCache ? await readStateCache(this.#store, id) : undefined;
    return cached ?? emptyState(id, ancestry);
  }
}

/** Reads a whole tree once. An unknown session gives a root with no runs. */
export async function readSessionTree(
  store: Store,
  session: string,
  beforeEntry?: CatchUpOptions['beforeEntry'],
): Promise<StoredSessionTree> {
  checkSessionId(session);
  const reader = new TreeReader(store, session);
  await reader.catchUp({ beforeEntry });
  return reader;
}

/** Quicker than `readSessionTree` for a long session. It has each agent's status, but not the earlier conversation. */
export async function readTreeSummary(store: Store, session: string): Promise<StoredSessionTree> {
  checkSessionId(session);
  const reader = await TreeReader.fromStateCache(store, session);
  await reader.catchUp();
  return reader;
}

/** Folds the stored journal instead of saving the writer's state, so the cache covers only entries that can be read. */
export async function advanceStateCache(store: Store, session: string): Promise<void> {
  const state = (await readStateCache(store, session)) ?? emptyState(session);
  await readPages(store, state, (entries) => applyEntries(store, state, entries));
  await writeStateCache(store, state);
}

/** Reads the entries that `state` lacks. Returns the size in bytes of an unfinished last write, or 0. */
async function readPages(
  store: Store,
  state: SessionState,
  onPage: (entries: Entry[]) => Promise<void>,
): Promise<number> {
  for (let afterSeq = state.seq; ; ) {
    const { entries, tornBytes } = await store.read(state.id, afterSeq, PAGE_ENTRIES);
    await onPage(entries);
    if (entries.length < PAGE_ENTRIES) return tornBytes;
    afterSeq += entries.length;
  }
}

async function applyEntries(
  store: Store,
  state: SessionState,
  entries: readonly Entry[],
  { beforeEntry, afterEntry }: CatchUpOptions = {},
): Promise<void> {
  for (const entry of entries) {
    if (entry.type === 'rewound') await loadSavepoint(store, state, entry.to);
    beforeEntry?.(state, entry);
    applyEntry(state, entry);
    if (afterEntry) await afterEntry(state, entry);
  }
}

/**
 * Gives `state` the savepoint that a stored rewind returns to, by folding the journal again. That one pass also serves
 * the journal's later rewinds.
 */
export async function loadSavepoint(store: Store, state: SessionState, seq: number): Promise<void> {
  if (seq === 0 || state.savepoints.get(seq)) return;
  const { entries } = await store.read(state.id);
  const replayed = stateToReplay(state.id, state.lineage, entries);
  for (const entry of entries.slice(0, state.seq)) applyEntry(replayed, entry);
  state.savepoints = replayed.savepoints;
}

/** An empty state that will save each point that a rewind among `entries` returns to. */
export function stateToReplay(id: string, lineage: Ancestry | undefined, entries: readonly Entry[]): SessionState {
  const state = emptyState(id, lineage);
  for (const entry of entries) if (entry.type === 'rewound') state.savepoints.set(entry.to, undefined);
  return state;
}

function tornWriteWarning(session: string, bytes: number): string {
  const torn = `The journal of ${session} ends in a torn write (${pluralize(bytes, 'byte')}), which nothing acted on.`;
  return `${torn} It is repaired when the run goes on.`;
}

export function checkSessionId(session: string): void {
  if (typeof session === 'string' && SESSION_ID.test(session)) return;
  const shown = oneLine(withoutPasswords(String(session)), 40);
  throw new BelayError('usage', `"${shown}" is no session id. Use 1 to 100 letters, digits, "_" or "-".`);
}

export function unknownSession(session: string): BelayError {
  return new BelayError('usage', `There is no session called ${session}. "belay sessions" lists them.`);
}

export function sessionExists(session: string): BelayError {
  return new BelayError('usage', `There is already a session called ${session}. Choose another name for the fork.`);
}

/** A subagent can only be run, resumed or undone as part of its tree. */
export function checkIsRoot({ id, lineage }: SessionState): void {
  if (lineage) {
    throw new BelayError('usage', `Session ${id} is a subagent. Use the session of its tree, ${lineage.root}.`);
  }
}

export function checkIsKnownRoot(state: SessionState): void {
  if (state.runs.length === 0) throw unknownSession(state.id);
  checkIsRoot(state);
}
