// The sessions of one run: the root agent and its sub-agents.

import { randomUUID } from 'node:crypto';
import { BelayError, ToolError } from '../core/errors.ts';
import type { Ancestry, RunOwnership } from '../core/events.ts';
import type { Lease } from '../core/ports/store.ts';
import { parentOf } from '../core/session-tree.ts';
import type { RunSettings } from '../core/settings.ts';
import { emptyState, type SessionState } from '../core/state.ts';
import { noRepeats, type Repeats, trackRepeats } from '../policy/repeated-calls.ts';
import { Journal } from '../session/journal.ts';
import { readSessionTree, readTreeSummary, type StoredSessionTree } from '../session/read-tree.ts';
import { isRecord } from '../util/json.ts';
import type { Invocation } from './config.ts';
import { type AgentResources, childResources, fitToModel } from './resources.ts';
import { rootResources } from './root-resources.ts';

/** A session and its subagents as one process sees them: their states, their kits and, for an owner, their journals. */
export class OpenTree {
  readonly invocation: Invocation;
  readonly root: SessionState;
  readonly sessions: Map<string, SessionState>;
  readonly warnings: string[];
  readonly settings: RunSettings;
  readonly #journals = new Map<string, Journal>();
  readonly #kits = new Map<string, Promise<AgentResources>>();

  private constructor(invocation: Invocation, { root, sessions, warnings }: StoredSessionTree, keepsSettings: boolean) {
    this.invocation = invocation;
    this.root = root;
    this.sessions = sessions;
    this.warnings = warnings;
    this.settings = { ...(keepsSettings && root.runs.at(-1)?.ownership.settings), ...invocation.config.settings };
  }

  /** To look at, as a resume would find it. */
  static async read(invocation: Invocation, session: string): Promise<OpenTree> {
    return new OpenTree(invocation, await readSessionTree(invocation.services.store, session), true);
  }

  /** The same, for an inspection, which has no use for the conversation. */
  static async readSummary(invocation: Invocation, session: string): Promise<OpenTree> {
    return new OpenTree(invocation, await readTreeSummary(invocation.services.store, session), true);
  }

  /**
   * To run. The tree takes over the lease. A new run starts from the agent's settings, a resumed one from its own.
   * `earlier` is the tree of our last tenure, which saves reading the journal again if nobody has written since.
   * `leased` names the subagent whose lease it is, where that is not the root's.
   */
  static async own(
    invocation: Invocation,
    session: string,
    lease: Lease,
    purpose: 'run' | 'resume',
    { earlier, leased = session }: { earlier?: OpenTree; leased?: string } = {},
  ): Promise<OpenTree> {
    if (earlier?.sessions.size === 1 && (await earlier.#isCurrent())) {
      const { root, sessions } = earlier;
      const tree = new OpenTree(invocation, { root, sessions, warnings: [] }, purpose === 'resume');
      tree.#openJournal(root, earlier.journalOf(root).repeats, lease);
      return tree;
    }
    const repeats = new Map<string, Repeats>();
    const stored = await readSessionTree(invocation.services.store, session, (state, entry) => {
      if (!repeats.has(state.id)) repeats.set(state.id, noRepeats());
      trackRepeats(repeats.get(state.id) as Repeats, state, entry);
    });
    const tree = new OpenTree(invocation, stored, purpose === 'resume');
    for (const [id, state] of stored.sessions) {
      tree.#openJournal(state, repeats.get(id) ?? noRepeats(), id === leased ? lease : undefined);
    }
    return tree;
  }

  journalOf(state: SessionState): Journal {
    const journal = this.#journals.get(state.id);
    if (!journal) throw new Error(`session ${state.id} is not owned`);
    return journal;
  }

  resourcesOf(state: SessionState): Promise<AgentResources> {
    const resources =
      this.#kits.get(state.id) ??
      this.#makeKit(state).then((resources) => fitToModel(resources, this.invocation.config));
    this.#kits.set(state.id, resources);
    return resources;
  }

  /** Takes in a subagent whose birth its parent has journaled. */
  adopt(id: string, lineage: Ancestry): SessionState {
    const state = emptyState(id, lineage);
    this.sessions.set(id, state);
    this.#openJournal(state, noRepeats());
    return state;
  }

  async ownershipOf(state: SessionState): Promise<RunOwnership> {
    const { target } = await this.resourcesOf(state);
    refuseSecretsIn(this.settings, this.invocation, this.root.runs.at(-1)?.ownership);
    const { deny, target: source } = this.invocation.config;
    return {
      marker: randomUUID(),
      settings: this.settings,
      target: target && { name: target.name, location: target.location },
      deny: deny.length > 0 ? deny : undefined,
      protect: source?.protect,
      launch: state.lineage ? undefined : this.invocation.config.launch,
    };
  }

  /** The root's lease guards the tree, so it goes last. */
  async close(): Promise<void> {
    for (const journal of [...this.#journals.values()].reverse()) await Promise.allSettled([journal.close()]);
  }

  #openJournal(state: SessionState, repeats: Repeats, lease?: Lease): void {
    const { services, emit } = this.invocation;
    this.#journals.set(state.id, new Journal({ ...services, sessions: this.sessions, emit }, state, repeats, lease));
  }

  async #isCurrent(): Promise<boolean> {
    const { id, seq } = this.root;
    return seq > 0 && (await this.invocation.services.store.read(id, seq - 1)).entries.length === 1;
  }

  async #makeKit(state: SessionState): Promise<AgentResources> {
    const { config } = this.invocation;
    const parent = parentOf(this.sessions, state);
    if (!parent || !state.lineage) return rootResources(config, await this.invocation.sharedResources(), this.settings);
    const { lineage } = state;
    const inherited = await this.resourcesOf(parent);
    return childResources(config, inherited, lineage, this.settings).catch((error: unknown) => {
      if (!(error instanceof ToolError)) throw error;
      // Its folder has gone. It is left with nothing to work on, rather than making the whole session unusable.
      return childResources(config, { ...inherited, target: undefined, tools: new Map() }, lineage, this.settings);
    });
  }
}

/**
 * Settings are stored as they are, since a resume runs their commands. So none may hold a secret, unless the session
 * has `stored` it already.
 */
function refuseSecretsIn(settings: RunSettings, { config, services }: Invocation, stored?: RunOwnership): void {
  const { redact } = services.redactor;
  const before = allOf(stored?.settings, stored?.launch?.settings);
  for (const [name, value] of Object.entries(allOf(settings, config.launch?.settings))) {
    const text = JSON.stringify(value) ?? '';
    if (text === JSON.stringify(before[name]) || redact(text, 'distinctive') === redact(text, 'keys')) continue;
    throw new BelayError(
      'usage',
      `The setting "${name}" holds a secret from the environment or a .env file, and settings are stored. ` +
        'Name its variable instead, in single quotes so that your shell leaves it alone.',
    );
  }
}

function allOf(ofRun: RunSettings | undefined, ofLaunch: unknown): Record<string, unknown> {
  return { ...(isRecord(ofLaunch) && ofLaunch), ...ofRun };
}
