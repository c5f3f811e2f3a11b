// The status of a session tree, kept up to date as its journals grow, whichever process writes them.

import type { Entry } from '../core/events.ts';
import type { Outcome, PauseRequest } from '../core/outcome.ts';
import type { Store } from '../core/ports/store.ts';
import type { DeniedCall, Inspection } from '../core/run-events.ts';
import {
  agentPathOf,
  deniedInTask,
  parentOf,
  revisionOf,
  totalsOf,
  totalsOfTree,
  treeStateOf,
  unownedAgentState,
  warningsOfTask,
} from '../core/session-tree.ts';
import { runOf } from '../core/state.ts';
import type { Usage } from '../core/usage.ts';
import { pendingRequests } from '../policy/pauses.ts';
import { changeStatus } from './history.ts';
import { TreeReader } from './read-tree.ts';

export interface SessionStatus {
  /** The root of the tree. */
  session: string;
  state: Inspection['state'];
  /** The number of entries in the whole tree. A client sends it back to show which state it acted on. */
  revision: number;
  /** The target's name, and where it is. */
  target?: string;
  location?: string;
  model?: string;
  /** Steps and usage cover every run, and the subagents. */
  steps: number;
  usage: Usage;
  request?: PauseRequest;
  /** What other agents wait for meanwhile, where that is of another kind, such as a question beside an approval. */
  otherRequests: PauseRequest[];
  /** Whether the session has changed anything, and whether that has been undone. */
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
  readonly #tree: TreeReader;
  #isOwned = false;

  constructor(store: Store, root: string) {
    this.#store = store;
    this.#tree = new TreeReader(store, root);
  }

  /** Reads the journals, and returns the entries that are new since the last call, by session. */
  async advance(): Promise<Map<string, Entry[]>> {
    const { id } = this.#tree.root;
    const added = new Map<string, Entry[]>();
    // The owner is looked up before and after the read, so a run that starts or ends meanwhile doesn't look crashed.
    const owner = await this.#store.owner(id);
    await this.#tree.catchUp({
      beforeEntry(state, entry) {
        const entries = added.get(state.id) ?? [];
        entries.push(entry);
        added.set(state.id, entries);
      },
    });
    this.#isOwned = (owner ?? (await this.#store.owner(id))) !== undefined;
    return added;
  }

  seqOf(session: string): number {
    return this.#tree.sessions.get(session)?.seq ?? 0;
  }

  /** Whether this is the root's next step, whose reply the journal doesn't hold yet. */
  isNextStep({ run, step }: { run: number; step: number }): boolean {
    const { number, steps } = runOf(this.#tree.root);
    return run === number && step === steps + 1;
  }

  sessionStatus(): SessionStatus {
    const { root, sessions } = this.#tree;
    const { task, ownership, end, verified } = runOf(root);
    const [request, ...otherRequests] = pendingRequests(sessions);
    return {
      session: root.id,
      state: this.#isOwned ? 'running' : treeStateOf(sessions, root),
      revision: revisionOf(sessions),
      target: ownership.target?.name,
      location: ownership.target?.location,
      model: root.measured?.model,
      ...totalsOfTree([...sessions.values()]),
      request,
      otherRequests,
      changes: changeStatus(sessions, root),
      verified: end?.outcome === 'completed' && verified,
      warnings: warningsOfTask(sessions, task),
      denied: deniedInTask(sessions, task),
    };
  }

  subagents(): SubagentStatus[] {
    return [...this.#tree.sessions.values()].flatMap((state) => {
      if (!state.lineage || !parentOf(this.#tree.sessions, state)?.children.has(state.id)) return [];
      const run = state.runs.at(-1);
      const isLive = this.#isOwned && !run?.suspension;
      return {
        session: state.id,
        path: agentPathOf(this.#tree.sessions, state) ?? state.lineage.name,
        type: state.lineage.type,
        state: run?.end?.outcome ?? (isLive ? 'running' : run ? unownedAgentState(run) : 'interrupted'),
        steps: totalsOf(state.runs).steps,
        tools: [...new Set(run?.lastStep?.tools)],
      };
    });
  }
}
