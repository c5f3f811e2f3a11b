// A tree as one machine sees it while others work on it, and what follows from that for each of its agents.
import type { Entry } from '../core/events.ts';
import { apply } from '../core/fold/fold.ts';
import type { Store } from '../core/ports/store.ts';
import { Queue } from '../core/queue.ts';
import { emptyState, openRunOf, type SessionState } from '../core/state.ts';
import { backoffLeftMs, hasWork } from '../policy/decide.ts';
import { Stop } from '../runtime/abort.ts';
import type { Commission, Notice, NoticeBoard } from './notices.ts';

/** A shorter back-off is waited out on the worker, as handing it over would cost more. */
const LONG_BACKOFF_MS = 3000;

type Observer = (state: SessionState, entry: Entry) => Promise<void>;

export class Outlook {
  readonly root: SessionState;
  readonly family: Map<string, SessionState>;
  readonly #store: Store;
  readonly #board: NoticeBoard;
  /** The state that this process writes, which is never behind. */
  readonly #own: SessionState | undefined;
  readonly #refreshes = new Queue();
  #notices: Notice[] = [];
  #owned = new Set<string>();

  constructor(store: Store, board: NoticeBoard, tree: Pick<Outlook, 'root' | 'family'>, own?: SessionState) {
    this.root = tree.root;
    this.family = tree.family;
    this.#store = store;
    this.#board = board;
    this.#own = own;
  }

  static async read(store: Store, board: NoticeBoard, session: string): Promise<Outlook> {
    const root = emptyState(session);
    const outlook = new Outlook(store, board, { root, family: new Map([[session, root]]) });
    await outlook.refresh();
    return outlook;
  }

  /** One query, and one more for each journal that has grown. `observe` sees each entry once it is applied. */
  refresh(observe?: Observer): Promise<void> {
    return this.#refreshes.run(() => this.#catchUp(observe));
  }

  notices<Kind extends Notice['kind']>(kind: Kind): Extract<Notice, { kind: Kind }>[] {
    return this.#notices.filter((notice): notice is Extract<Notice, { kind: Kind }> => notice.kind === kind);
  }

  get commission(): Commission | undefined {
    return this.notices('commission')[0];
  }

  /** Whether the workers still have something to do, now or after a back-off. */
  get isUnderWay(): boolean {
    return [...this.family.values()].some((state) => this.dueInMs(state) !== undefined);
  }

  /** The same, unless it was stopped while no worker had it: it may wait in a queue that none serves. */
  get isWithWorkers(): boolean {
    // The root's own lease keeps others out, and may be held by the one who asks.
    const isAttended = [...this.#owned].some((session) => session !== this.root.id);
    return this.isUnderWay && (isAttended || this.notices('halt').length === 0);
  }

  get isAtRest(): boolean {
    return !this.isUnderWay && this.#owned.size === 0;
  }

  /** The agents that need a worker now and have none. */
  get unattended(): SessionState[] {
    return [...this.family.values()].filter((state) => !this.#owned.has(state.id) && this.dueInMs(state) === 0);
  }

  isRefused({ id }: SessionState): boolean {
    return this.notices('refusal').some(({ session }) => session === id);
  }

  lettersFor(state: SessionState): Extract<Notice, { kind: 'letter' }>[] {
    const run = openRunOf(state);
    const canRead = state === this.root && run !== undefined && !run.suspension;
    return canRead ? this.notices('letter').filter(({ id }) => !state.delivered.has(id)) : [];
  }

  /** How soon the agent needs a worker. Undefined where only news could give it something to do. */
  dueInMs(state: SessionState): number | undefined {
    if (!this.commission || this.isRefused(state)) return undefined;
    if (this.stopFor(state) || this.lettersFor(state).length > 0) return 0;
    if (!hasWork(this.family, state)) return undefined;
    const [run, now] = [openRunOf(state), Date.now()];
    const leftMs = run ? backoffLeftMs(run, now) : 0;
    return leftMs > LONG_BACKOFF_MS ? Math.max(0, Math.min(leftMs, this.#deadlineAt - now)) : 0;
  }

  /** The stop that the agent's open run has to obey. */
  stopFor(state: SessionState): Stop | undefined {
    const run = openRunOf(state);
    const order = this.notices('stop').find((stop) => stop.session === state.id && stop.run === run?.number);
    if (order) return new Stop(order.by, order.message);
    if (!run || run.suspension) return undefined;
    if (this.notices('halt').length + this.notices('refusal').length > 0 || this.#isStranded(state)) {
      return new Stop('user', 'The run was stopped.');
    }
    const isLate = Date.now() >= this.#deadlineAt && hasWork(this.family, state);
    return isLate ? new Stop('deadline', 'The deadline has passed.') : undefined;
  }

  get #deadlineAt(): number {
    return this.commission?.deadlineAt ?? Number.POSITIVE_INFINITY;
  }

  /** A root that waits for paused subagents wasn't cut off by a crash, and its journal should say so. */
  #isStranded(state: SessionState): boolean {
    if (state !== this.root || this.lettersFor(state).length > 0) return false;
    return ![...this.family.values()].some((other) => hasWork(this.family, other));
  }

  async #catchUp(observe: Observer | undefined): Promise<void> {
    const { family } = this;
    const surveyed = [...family.keys()];
    const { notices, heads } = await this.#board.survey(this.root.id, surveyed);
    const lastSeqs = new Map(heads.map(({ session, lastSeq }) => [session, lastSeq]));
    const news: [SessionState, Entry[]][] = [];
    // New subagents are read too, as the loop reaches those that it adds.
    const states = [...family.values()].filter(({ id, seq }) => (lastSeqs.get(id) ?? 0) > seq);
    for (const state of states) {
      if (state === this.#own) continue;
      const { entries } = await this.#store.read(state.id, state.seq);
      news.push([state, entries]);
      for (const entry of entries) {
        if (entry.type === 'agent_spawned') states.push(emptyState(entry.session, entry.lineage));
      }
    }
    for (const [state] of news) if (!family.has(state.id)) family.set(state.id, state);
    for (const [state, entries] of news) {
      for (const entry of entries) {
        apply(state, entry);
        if (observe) await observe(state, entry);
      }
    }
    this.#notices = notices;
    this.#owned = new Set(heads.flatMap(({ session, isOwned }) => (isOwned ? session : [])));
    // Who owns a subagent that has only just been seen is not known yet.
    if (family.size > surveyed.length) await this.#catchUp(observe);
  }
}
