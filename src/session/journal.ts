// Appends to one session's journal, and keeps its state in step with what is stored.

import { BelayError } from '../core/errors.ts';
import type { Entry, Event } from '../core/events.ts';
import { applyEntry } from '../core/fold.ts';
import type { Lease, Owner, Store } from '../core/ports/store.ts';
import type { Tracing } from '../core/ports/tracing.ts';
import { type Redactor, sanitize } from '../core/redaction.ts';
import type { AgentEvent } from '../core/run-events.ts';
import type { SessionTree } from '../core/session-tree.ts';
import type { SessionState } from '../core/state.ts';
import { type Repeats, trackRepeats } from '../policy/repeated-calls.ts';
import { type CallDetails, liveEvents } from './projection.ts';
import { advanceStateCache, loadSavepoint } from './read-tree.ts';
import { isStateCacheDue } from './state-cache.ts';

interface JournalServices {
  store: Store;
  redactor: Redactor;
  tracing?: Tracing;
  now(): number;
  /** The tree that the session belongs to, which gives a subagent's events their `agent`. */
  sessions: SessionTree;
  /** Receives the run events of each entry, once that is stored. */
  emit(event: AgentEvent): void;
}

/** Writes are queued. A function is called only when its write is next, so it sees the state after all earlier ones. */
type Events = Event | readonly Event[] | (() => readonly Event[]);

/** The highest `order` given out in each tree. Its entry may still be on its way to the store, and no other may share it. */
const lastOrders = new WeakMap<SessionTree, number>();

/** The only way to change a session. Each entry is stored, then applied to the state, then reported as run events. */
export class Journal {
  readonly state: SessionState;
  readonly repeats: Repeats;
  readonly #services: JournalServices;
  #lease: Lease | undefined;
  #cachedSeq = 0;
  /** Once a write has failed this stays rejected, so nothing more is written, and so nothing more runs. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(services: JournalServices, state: SessionState, repeats: Repeats, lease?: Lease) {
    this.#services = services;
    this.state = state;
    this.repeats = repeats;
    this.#lease = lease;
  }

  /** Appends entries that survive a crash of this process. `call` goes with a `call_started` or `call_finished`. */
  record(events: Events, call?: CallDetails): Promise<void> {
    return this.#enqueue(events, false, call);
  }

  /** Like `record`, but also survives a power cut. For an intent to change something, its result, and a run's outcome. */
  commit(events: Events, call?: CallDetails): Promise<void> {
    return this.#enqueue(events, true, call);
  }

  /** Call this between steps. The state cache only saves time, so a failure to write it is ignored. */
  async cacheState(): Promise<void> {
    const { id, seq } = this.state;
    const { store } = this.#services;
    if (!store.stateCache || !isStateCacheDue(seq, this.#cachedSeq)) return;
    this.#cachedSeq = seq;
    await advanceStateCache(store, id).catch(() => {});
  }

  async close(): Promise<void> {
    const written = this.#queue;
    this.#queue = Promise.reject(new BelayError('store', `The journal of session ${this.state.id} is closed.`));
    await Promise.allSettled([written, this.#queue]);
    await this.#lease?.release();
  }

  #enqueue(events: Events, sync: boolean, call?: CallDetails): Promise<void> {
    const written = this.#queue.then(() =>
      this.#write([typeof events === 'function' ? events() : events].flat(), sync, call),
    );
    this.#queue = written;
    return written;
  }

  async #write(events: readonly Event[], sync: boolean, call?: CallDetails): Promise<void> {
    if (events.length === 0) return;
    const { state, repeats } = this;
    const { redactor, sessions, emit } = this.#services;
    const at = this.#services.now();
    const lastOrder = Math.max(
      lastOrders.get(sessions) ?? 0,
      ...[state, ...sessions.values()].map(({ order }) => order),
    );
    lastOrders.set(sessions, lastOrder + events.length);
    const needsOrder = state.lineage !== undefined || lastOrder > state.seq;
    let entries = events.map((event, n): Entry => {
      const order = needsOrder && { order: lastOrder + 1 + n };
      return { seq: state.seq + 1 + n, at, ...order, ...sanitize(event, redactor) };
    });
    this.#lease ??= await takeLease(this.#services, state.id);
    if (this.#lease.appendInTree && (state.lineage || sessions.size > 1)) {
      entries = await this.#lease.appendInTree(state.lineage?.root ?? state.id, entries);
    } else await this.#lease.append(entries, sync);
    for (const entry of entries) {
      if (entry.type === 'rewound') await loadSavepoint(this.#services.store, state, entry.to);
      trackRepeats(repeats, state, entry);
      this.#services.tracing?.record(sessions, state, entry);
      applyEntry(state, entry);
      for (const event of liveEvents(sessions, state, entry, call)) emit(sanitize(event, redactor));
    }
  }
}

/** Takes the exclusive right to append to a session's journal, or throws if another run holds it. */
export async function takeLease({ store }: Pick<JournalServices, 'store'>, session: string): Promise<Lease> {
  const lease = await store.acquire(session);
  if (lease) return lease;
  throw alreadyRunning(session, await store.owner(session));
}

export function alreadyRunning(session: string, owner: Owner | undefined): BelayError {
  const where = owner?.pid ? `process ${owner.pid} on ${owner.host}` : (owner?.host ?? 'another process');
  return new BelayError('refused', `Session ${session} is running in ${where}. Wait for it to end, or stop it there.`);
}
