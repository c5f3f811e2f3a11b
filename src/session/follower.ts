// Follows the journals of a tree as they grow, whichever process writes them. For Belay's own faces.

import type { Entry } from '../core/events.ts';
import { applyEntry } from '../core/fold.ts';
import type { Outcome, PauseRequest } from '../core/outcome.ts';
import type { Store } from '../core/ports/store.ts';
import type { DeniedCall, Inspection } from '../core/run-events.ts';
import {
  agentPathOf,
  deniedInTask,
  runsOfTask,
  totalsOf,
  treeStateOf,
  unownedAgentState,
  warningsOfTask,
} from '../core/session-tree.ts';
import { emptyState, runOf, type SessionState } from '../core/state.ts';
import type { Usage } from '../core/usage.ts';
import { pendingPause } from '../policy/pauses.ts';
import { nextRedo } from './history.ts';

export interface SessionStatus {
  /** The root of the tree. */
  session: string;
  state: Inspection['state'];
  /** Rises with every entry of the tree. */
  revision: number;
  /** The target's name, and where it is. */
  target?: string;
  location?: string;
  model?: string;
  /** Steps and usage cover every run, and the subagents. */
  steps: number;
  usage: Usage;
  request?: PauseRequest;
  /** What can be done with the changes of the last task. */
  changes: 'none' | 'made' | 'undone';
  /** As in the result of the last task. */
  verified: boolean;
  warnings: string[];
  denied: DeniedCall[];
}

export interface SubagentStatus {
  session: string;
  /** From the root, as in `scout/reader`. */
  path: string;
  type: string;
  state: Inspection['state'] | Outcome;
  steps: number;
  /** The tools of its latest step. */
  tools: string[];
}

export class SessionFollower {
  readonly #store: Store;
  readonly #root: SessionState;
  readonly #sessions: Map<string, SessionState>;
  #isOwned = false;

  constructor(store: Store, root: string) {
    this.#store = store;
    this.#root = emptyState(root);
    this.#sessions = new Map([[root, this.#root]]);
  }

  /** The entries that are new since the last call, by session. */
  async advance(): Promise<Map<string, Entry[]>> {
    const news = new Map<string, Entry[]>();
    // Asked on both sides of the read, so that a run that starts or ends meanwhile isn't taken for a crashed one.
    const owner = await this.#store.owner(this.#root.id);
    for (const state of this.#sessions.values()) {
      const { entries } = await this.#store.read(state.id, state.seq);
      for (const entry of entries) {
        applyEntry(state, entry);
        if (entry.type === 'agent_spawned') this.#sessions.set(entry.session, emptyState(entry.session, entry.lineage));
      }
      if (entries.length > 0) news.set(state.id, entries);
    }
    this.#isOwned = (owner ?? (await this.#store.owner(this.#root.id))) !== undefined;
    return news;
  }

  seqOf(session: string): number {
    return this.#sessions.get(session)?.seq ?? 0;
  }

  /** Whether this is the step whose reply the root's journal will hold next. */
  awaits({ run, step }: { run: number; step: number }): boolean {
    const { number, steps } = runOf(this.#root);
    return run === number && step === steps + 1;
  }

  sessionStatus(): SessionStatus {
    const [root, sessions] = [this.#root, this.#sessions];
    const states = [...sessions.values()];
    const { task, ownership, end, verified } = runOf(root);
    const changedAt = Math.max(0, ...runsOfTask(sessions, task).map(({ changes }) => changes.at(-1)?.at ?? 0));
    const isUndone = (nextRedo(root)?.undo.at ?? 0) >= changedAt;
    return {
      session: root.id,
      state: this.#isOwned ? 'running' : treeStateOf(sessions, root),
      revision: states.reduce((sum, { seq }) => sum + seq, 0),
      target: ownership.target?.name,
      location: ownership.target?.location,
      model: root.measured?.model,
      ...totalsOf(states.flatMap(({ runs }) => runs)),
      request: pendingPause(sessions)?.pause.request,
      changes: changedAt === 0 ? 'none' : isUndone ? 'undone' : 'made',
      verified: end?.outcome === 'completed' && verified,
      warnings: warningsOfTask(sessions, task),
      denied: deniedInTask(sessions, task),
    };
  }

  subagents(): SubagentStatus[] {
    return [...this.#sessions.values()].flatMap((state) => {
      if (!state.lineage) return [];
      const run = state.runs.at(-1);
      const isLive = this.#isOwned && !run?.suspension;
      return {
        session: state.id,
        path: agentPathOf(this.#sessions, state) ?? state.lineage.name,
        type: state.lineage.type,
        state: run?.end?.outcome ?? (isLive ? 'running' : run ? unownedAgentState(run) : 'interrupted'),
        steps: totalsOf(state.runs).steps,
        tools: [...new Set(run?.lastStep?.tools)],
      };
    });
  }
}
