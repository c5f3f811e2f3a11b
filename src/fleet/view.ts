// A session tree as one machine sees it while others work on it, and when each of its agents needs a worker.
import { BelayError } from '../core/errors.ts';
import type { Entry } from '../core/events.ts';
import { type Assignment, type Notice, noticesOfKind } from '../core/ports/inbox.ts';
import type { Store, Survey } from '../core/ports/store.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { backoffLeftMs, hasWork } from '../policy/decide.ts';
import type { StopSignal } from '../runtime/abort.ts';
import { stopFor, stopIfStranded, undeliveredMessages } from '../runtime/inbox.ts';
import { TreeReader } from '../session/read-tree.ts';
import { SerialQueue } from '../util/queue.ts';

/** A shorter back-off is waited out on the worker, as handing the agent over would cost more. */
const LONG_BACKOFF_MS = 3000;

type AfterEntry = (state: SessionState, entry: Entry) => Promise<void>;

export class FleetView {
  readonly root: SessionState;
  readonly sessions: Map<string, SessionState>;
  readonly #store: Store;
  readonly #reader: TreeReader;
  readonly #own: SessionState | undefined;
  readonly #refreshes = new SerialQueue();
  #notices: Notice[] = [];
  /** The sessions whose lease a live process holds. */
  #leased = new Set<string>();

  /** `tree` is a root's id, or states to advance in place. `own` is the one that this process writes, if any. */
  constructor(store: Store, tree: string | Pick<FleetView, 'root' | 'sessions'>, own?: SessionState) {
    this.#store = store;
    this.#reader = new TreeReader(store, tree);
    this.root = this.#reader.root;
    this.sessions = this.#reader.sessions;
    this.#own = own;
  }

  static async read(store: Store, root: string): Promise<FleetView> {
    const view = new FleetView(store, root);
    await view.refresh();
    return view;
  }

  /** Costs one query, and one more for each journal that has grown. `afterEntry` sees each entry once it is applied. */
  refresh(afterEntry?: AfterEntry): Promise<void> {
    return this.#refreshes.run(() => this.#catchUp(afterEntry));
  }

  notices<Kind extends Notice['kind']>(kind: Kind): Extract<Notice, { kind: Kind }>[] {
    return noticesOfKind(this.#notices, kind);
  }

  get assignment(): Assignment | undefined {
    return this.notices('commission')[0];
  }

  /** Whether the workers still have something to do, now or after a back-off. */
  get isUnderWay(): boolean {
    return [...this.sessions.values()].some((state) => this.dueInMs(state) !== undefined);
  }

  /**
   * Whether a client must leave the tree to the workers. It needn't if the tree was stopped while no worker had it:
   * it may be waiting in a queue that none serves.
   */
  get isWithWorkers(): boolean {
    // The root's lease doesn't count: it keeps others out by itself, and the caller may be the one who holds it.
    const hasWorker = [...this.#leased].some((session) => session !== this.root.id);
    return this.isUnderWay && (hasWorker || this.notices('halt').length === 0);
  }

  get isIdle(): boolean {
    return !this.isUnderWay && this.#leased.size === 0;
  }

  /** The agents that need a worker now and have none. */
  get unattended(): SessionState[] {
    return [...this.sessions.values()].filter((state) => !this.#leased.has(state.id) && this.dueInMs(state) === 0);
  }

  isRefused({ id }: SessionState): boolean {
    return this.notices('refusal').some(({ session }) => session === id);
  }

  /** How soon the agent needs a worker. Undefined if it has nothing to do until someone else acts. */
  dueInMs(state: SessionState): number | undefined {
    if (!this.assignment || this.isRefused(state)) return undefined;
    if (this.stopFor(state) || undeliveredMessages(state, this.#notices).length > 0) return 0;
    if (!hasWork(this.sessions, state)) return undefined;
    const [run, now] = [openRunOf(state), Date.now()];
    const leftMs = run ? backoffLeftMs(run, now) : 0;
    return leftMs > LONG_BACKOFF_MS ? Math.max(0, Math.min(leftMs, this.#deadlineAt - now)) : 0;
  }

  /** The stop that the agent's open run must obey now, if any. */
  stopFor(state: SessionState): StopSignal | undefined {
    const isPastDeadline = Date.now() >= this.#deadlineAt;
    const conditions = { sessions: this.sessions, notices: this.#notices, isPastDeadline };
    return stopFor(state, conditions) ?? stopIfStranded(state, conditions);
  }

  get #deadlineAt(): number {
    return this.assignment?.deadlineAt ?? Number.POSITIVE_INFINITY;
  }

  async #catchUp(afterEntry: AfterEntry | undefined): Promise<void> {
    const surveyed = [...this.sessions.keys()];
    const { notices, heads } = await survey(this.#store, this.root.id, surveyed);
    const lastSeqs = new Map(heads.map(({ session, lastSeq }) => [session, lastSeq]));
    const skip = (state: SessionState): boolean => state === this.#own || (lastSeqs.get(state.id) ?? 0) <= state.seq;
    await this.#reader.catchUp({ skip, readFirst: true, afterEntry });
    this.#notices = notices;
    this.#leased = new Set(heads.flatMap(({ session, isOwned }) => (isOwned ? session : [])));
    // The survey didn't cover the leases of subagents that have only just been found.
    if (this.sessions.size > surveyed.length) await this.#catchUp(afterEntry);
  }
}

export function survey(store: Store, root: string, sessions: readonly string[]): Promise<Survey> {
  if (!store.survey) throw new BelayError('usage', 'Workers need a store that they all reach.');
  return store.survey(root, sessions);
}
