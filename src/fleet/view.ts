// A tree as one machine sees it while others work on it, and what follows from that for each of its agents.
import type { Entry } from '../core/events.ts';
import { applyEntry } from '../core/fold.ts';
import type { Store } from '../core/ports/store.ts';
import { emptyState, openRunOf, type SessionState } from '../core/state.ts';
import { backoffLeftMs, hasWork } from '../policy/decide.ts';
import { StopSignal } from '../runtime/abort.ts';
import { SerialQueue } from '../util/queue.ts';
import type { Assignment, Notice, NoticeBoard } from './notices.ts';

/** A shorter back-off is waited out on the worker, as handing it over would cost more. */
const LONG_BACKOFF_MS = 3000;

type Observer = (state: SessionState, entry: Entry) => Promise<void>;

export class FleetView {
  readonly root: SessionState;
  readonly sessions: Map<string, SessionState>;
  readonly #store: Store;
  readonly #board: NoticeBoard;
  /** The state that this process writes, which is never behind. */
  readonly #own: SessionState | undefined;
  readonly #refreshes = new SerialQueue();
  #notices: Notice[] = [];
  #owned = new Set<string>();

  constructor(store: Store, board: NoticeBoard, tree: Pick<FleetView, 'root' | 'sessions'>, own?: SessionState) {
    this.root = tree.root;
    this.sessions = tree.sessions;
    this.#store = store;
    this.#board = board;
    this.#own = own;
  }

  static async read(store: Store, board: NoticeBoard, session: string): Promise<FleetView> {
    const root = emptyState(session);
    const fleetView = new FleetView(store, board, { root, sessions: new Map([[session, root]]) });
    await fleetView.refresh();
    return fleetView;
  }

  /** One query, and one more for each journal that has grown. `observe` sees each entry once it is applied. */
  refresh(observe?: Observer): Promise<void> {
    return this.#refreshes.run(() => this.#catchUp(observe));
  }

  notices<Kind extends Notice['kind']>(kind: Kind): Extract<Notice, { kind: Kind }>[] {
    return this.#notices.filter((notice): notice is Extract<Notice, { kind: Kind }> => notice.kind === kind);
  }

  get assignment(): Assignment | undefined {
    return this.notices('commission')[0];
  }

  /** Whether the workers still have something to do, now or after a back-off. */
  get isUnderWay(): boolean {
    return [...this.sessions.values()].some((state) => this.dueInMs(state) !== undefined);
  }

  /** The same, unless it was stopped while no worker had it: it may wait in a queue that none serves. */
  get isWithWorkers(): boolean {
    // The root's own lease keeps others out, and may be held by the one who asks.
    const isAttended = [...this.#owned].some((session) => session !== this.root.id);
    return this.isUnderWay && (isAttended || this.notices('halt').length === 0);
  }

  get isIdle(): boolean {
    return !this.isUnderWay && this.#owned.size === 0;
  }

  /** The agents that need a worker now and have none. */
  get unattended(): SessionState[] {
    return [...this.sessions.values()].filter((state) => !this.#owned.has(state.id) && this.dueInMs(state) === 0);
  }

  isRefused({ id }: SessionState): boolean {
    return this.notices('refusal').some(({ session }) => session === id);
  }

  queuedMessagesFor(state: SessionState): Extract<Notice, { kind: 'letter' }>[] {
    const run = openRunOf(state);
    const canRead = state === this.root && run !== undefined && !run.suspension;
    return canRead ? this.notices('letter').filter(({ id }) => !state.delivered.has(id)) : [];
  }

  /** How soon the agent needs a worker. Undefined where only news could give it something to do. */
  dueInMs(state: SessionState): number | undefined {
    if (!this.assignment || this.isRefused(state)) return undefined;
    if (this.stopFor(state) || this.queuedMessagesFor(state).length > 0) return 0;
    if (!hasWork(this.sessions, state)) return undefined;
    const [run, now] = [openRunOf(state), Date.now()];
    const leftMs = run ? backoffLeftMs(run, now) : 0;
    return leftMs > LONG_BACKOFF_MS ? Math.max(0, Math.min(leftMs, this.#deadlineAt - now)) : 0;
  }

  /** The stop that the agent's open run has to obey. */
  stopFor(state: SessionState): StopSignal | undefined {
    const run = openRunOf(state);
    const order = this.notices('stop').find((stop) => stop.session === state.id && stop.run === run?.number);
    if (order) return new StopSignal(order.by, order.message);
    if (!run || run.suspension) return undefined;
    if (this.notices('halt').length + this.notices('refusal').length > 0 || this.#isStranded(state)) {
      return new StopSignal('user', 'The run was stopped.');
    }
    const isLate = Date.now() >= this.#deadlineAt && hasWork(this.sessions, state);
    return isLate ? new StopSignal('deadline', 'The deadline has passed.') : undefined;
  }

  get #deadlineAt(): number {
    return this.assignment?.deadlineAt ?? Number.POSITIVE_INFINITY;
  }

  /** A root that waits for paused subagents wasn't cut off by a crash, and its journal should say so. */
  #isStranded(state: SessionState): boolean {
    if (state !== this.root || this.queuedMessagesFor(state).length > 0) return false;
    return ![...this.sessions.values()].some((other) => hasWork(this.sessions, other));
  }

  async #catchUp(observe: Observer | undefined): Promise<void> {
    const { sessions } = this;
    const surveyed = [...sessions.keys()];
    const { notices, heads } = await this.#board.survey(this.root.id, surveyed);
    const lastSeqs = new Map(heads.map(({ session, lastSeq }) => [session, lastSeq]));
    const nextUpdate: [SessionState, Entry[]][] = [];
    // New subagents are read too, as the loop reaches those that it adds.
    const states = [...sessions.values()].filter(({ id, seq }) => (lastSeqs.get(id) ?? 0) > seq);
    for (const state of states) {
      if (state === this.#own) continue;
      const { entries } = await this.#store.read(state.id, state.seq);
      nextUpdate.push([state, entries]);
      for (const entry of entries) {
        if (entry.type === 'agent_spawned') states.push(emptyState(entry.session, entry.lineage));
      }
    }
    for (const [state] of nextUpdate) if (!sessions.has(state.id)) sessions.set(state.id, state);
    for (const [state, entries] of nextUpdate) {
      for (const entry of entries) {
        applyEntry(state, entry);
        if (observe) await observe(state, entry);
      }
    }
    this.#notices = notices;
    this.#owned = new Set(heads.flatMap(({ session, isOwned }) => (isOwned ? session : [])));
    // Who owns a subagent that has only just been seen is not known yet.
    if (sessions.size > surveyed.length) await this.#catchUp(observe);
  }
}
