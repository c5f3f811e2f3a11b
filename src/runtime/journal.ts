import { BelayError } from '../core/errors.ts';
import type { Entry, Event } from '../core/events.ts';
import { apply } from '../core/fold/fold.ts';
import type { Lease, Owner } from '../core/ports/store.ts';
import { sanitize } from '../core/redaction.ts';
import type { SessionState } from '../core/state.ts';
import { observe, type Repeats } from '../policy/repeats.ts';
import { isBookmarkDue } from './bookmark.ts';
import { moveBookmark } from './family.ts';
import type { World } from './setup.ts';

/** A function is called when its turn comes, so it sees every earlier write. */
type Events = Event | readonly Event[] | (() => readonly Event[]);

/** The one way to change a session: written first, applied to the state after. */
export class Journal {
  readonly state: SessionState;
  readonly repeats: Repeats;
  readonly #world: World;
  #lease: Lease | undefined;
  #bookmarkedSeq = 0;
  /** Once a write has failed this stays rejected, so nothing more is written, and so nothing more runs. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(world: World, state: SessionState, repeats: Repeats, lease?: Lease) {
    this.#world = world;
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
  async bookmark(): Promise<void> {
    const { id, seq } = this.state;
    const { store } = this.#world;
    if (!store.bookmarks || !isBookmarkDue(seq, this.#bookmarkedSeq)) return;
    this.#bookmarkedSeq = seq;
    await moveBookmark(store, id).catch(() => {});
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
    const { redactor } = this.#world;
    const at = this.#world.now();
    const entries = events.map((event, n): Entry => ({ seq: state.seq + 1 + n, at, ...sanitize(event, redactor) }));
    this.#lease ??= await takeLease(this.#world, state.id);
    await this.#lease.append(entries, sync);
    for (const entry of entries) {
      observe(repeats, state, entry);
      apply(state, entry);
    }
  }
}

export async function takeLease({ store }: Pick<World, 'store'>, session: string): Promise<Lease> {
  const lease = await store.acquire(session);
  if (lease) return lease;
  throw alreadyRunning(session, await store.owner(session));
}

export function alreadyRunning(session: string, owner: Owner | undefined): BelayError {
  const where = owner?.pid ? `process ${owner.pid} on ${owner.host}` : (owner?.host ?? 'another process');
  return new BelayError('refused', `Session ${session} is running in ${where}. Wait for it to end, or stop it there.`);
}
