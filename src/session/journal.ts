import { BelayError } from '../core/errors.ts';
import type { Entry, Event } from '../core/events.ts';
import { applyEntry } from '../core/fold.ts';
import type { Lease, Owner, Store } from '../core/ports/store.ts';
import { type Redactor, sanitize } from '../core/redaction.ts';
import type { SessionState } from '../core/state.ts';
import { type Repeats, trackRepeats } from '../policy/repeated-calls.ts';
import { advanceStateCache } from './read-tree.ts';
import { isStateCacheDue } from './state-cache.ts';

interface JournalServices {
  store: Store;
  redactor: Redactor;
  now(): number;
}

/** A function is called when its turn comes, so it sees every earlier write. */
type Events = Event | readonly Event[] | (() => readonly Event[]);

/** The one way to change a session: written first, applied to the state after. */
export class Journal {
  readonly state: SessionState;
  readonly repeats: Repeats;
  readonly #services: JournalServices;
  #lease: Lease | undefined;
  #bookmarkedSeq = 0;
  /** Once a write has failed this stays rejected, so nothing more is written, and so nothing more runs. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(services: JournalServices, state: SessionState, repeats: Repeats, lease?: Lease) {
    this.#services = services;
    this.state = state;
    this.repeats = repeats;
    this.#lease = lease;
  }

  /** Survives the death of this process. */
  record(events: Events): Promise<void> {
    return this.#enqueue(events, false);
  }

  /** Survives the death of the machine. For intents to change something, their results, and outcomes. */
  commit(events: Events): Promise<void> {
    return this.#enqueue(events, true);
  }

  /** To be called between steps. A bookmark only saves time, so a run never fails for want of one. */
  async cacheState(): Promise<void> {
    const { id, seq } = this.state;
    const { store } = this.#services;
    if (!store.stateCache || !isStateCacheDue(seq, this.#bookmarkedSeq)) return;
    this.#bookmarkedSeq = seq;
    await advanceStateCache(store, id).catch(() => {});
  }

  async close(): Promise<void> {
    const written = this.#queue;
    this.#queue = Promise.reject(new BelayError('store', `The journal of session ${this.state.id} is closed.`));
    await Promise.allSettled([written, this.#queue]);
    await this.#lease?.release();
  }

  #enqueue(events: Events, sync: boolean): Promise<void> {
    const written = this.#queue.then(() =>
      this.#write([typeof events === 'function' ? events() : events].flat(), sync),
    );
    this.#queue = written;
    return written;
  }

  async #write(events: readonly Event[], sync: boolean): Promise<void> {
    if (events.length === 0) return;
    const { state, repeats } = this;
    const { redactor } = this.#services;
    const at = this.#services.now();
    const entries = events.map((event, n): Entry => ({ seq: state.seq + 1 + n, at, ...sanitize(event, redactor) }));
    this.#lease ??= await takeLease(this.#services, state.id);
    await this.#lease.append(entries, sync);
    for (const entry of entries) {
      trackRepeats(repeats, state, entry);
      applyEntry(state, entry);
    }
  }
}

export async function takeLease({ store }: Pick<JournalServices, 'store'>, session: string): Promise<Lease> {
  const lease = await store.acquire(session);
  if (lease) return lease;
  throw alreadyRunning(session, await store.owner(session));
}

export function alreadyRunning(session: string, owner: Owner | undefined): BelayError {
  const where = owner?.pid ? `process ${owner.pid} on ${owner.host}` : (owner?.host ?? 'another process');
  return new BelayError('refused', `Session ${session} is running in ${where}. Wait for it to end, or stop it there.`);
}
