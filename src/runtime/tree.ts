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

/**
 * A session and its subagents in this process: their states, their resources and, if it holds the lease, their
 * journals.
 */
export class OpenTree {
  readonly invocation: Invocation;
  readonly root: SessionState;
  readonly sessions: Map<string, SessionState>;
  readonly warnings: string[];
  readonly settings: RunSettings;
  readonly #journals = new Map<string, Journal>();
  readonly #resourcesById = new Map<string, Promise<AgentResources>>();

  private constructor(invocation: Invocation, { root, sessions, warnings }: StoredSessionTree, keepsSettings: boolean) {
    this.invocation = invocation;
    this.root = root;
    this.sessions = sessions;
    this.warnings = warnings;
    invocation.shareOutputsOf(sessions);
    this.settings = { ...(keepsSettings && root.runs.at(-1)?.ownership.settings), ...invocation.config.settings };
  }

  /** Opens the tree read-only, with the settings that a resume would use. */
  static async read(invocation: Invocation, session: string): Promise<OpenTree> {
    return new OpenTree(invocation, await readSessionTree(invocation.services.store, session), true);
  }

  /** Like `read`, but without the conversation, which `inspect` doesn't need. */
  static async readSummary(invocation: Invocation, session: string): Promise<OpenTree> {
    return new OpenTree(invocation, await readTreeSummary(invocation.services.store, session), true);
  }

  /**
   * Opens the tree for writing, and takes over `lease`. A new run uses the agent's settings, and a resumed run adds
   * them to its saved ones. `earlier` is the tree from when we last held the lease: it is reused if nobody has written
   * since. `leased` names the session that the lease is for, if that is a subagent's.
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
      invocation.services.tracing?.recall(state, entry);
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
      this.#resourcesById.get(state.id) ??
      this.#createResources(state).then((resources) => fitToModel(resources, this.invocation.config));
    this.#resourcesById.set(state.id, resources);
    return resources;
  }

  /** Like `resourcesOf`, once the toolsets have brought their tools up to date. */
  async currentResourcesOf(state: SessionState): Promise<AgentResources> {
    const { toolsets } = await this.invocation.sharedResources();
    const changes = await Promise.all(toolsets.map((toolset) => toolset.refresh?.()));
    if (changes.includes(true)) this.#resourcesById.clear();
    return this.resourcesOf(state);
  }

  /** Adds a subagent, once its parent has journaled `agent_spawned`. */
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
      notifies: this.invocation.config.notify && true,
      launch: state.lineage ? undefined : this.invocation.config.launch,
      messageId: this.invocation.cause?.messageId,
    };
  }

  /** Closes the root's journal last, because its lease protects the whole tree. */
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

  async #createResources(state: SessionState): Promise<AgentResources> {
    const { config } = this.invocation;
    const parent = parentOf(this.sessions, state);
    if (!parent || !state.lineage) return rootResources(config, await this.invocation.sharedResources(), this.settings);
    const { lineage } = state;
    const inherited = await this.resourcesOf(parent);
    return childResources(config, inherited, lineage, this.settings).catch((error: unknown) => {
      if (!(error instanceof ToolError)) throw error;
      // The subagent's folder is gone. Leave it without a target or tools, so that the rest of the session still works.
      return childResources(config, { ...inherited, target: undefined, tools: new Map() }, lineage, this.settings);
    });
  }
}

/**
 * Settings are stored unredacted, because a resume has to run their commands. So a setting that holds a secret is
 * refused, unless the session has already `stored` that value.
 */
function refuseSecretsIn(settings: RunSettings, { config, services }: Invocation, stored?: RunOwnership): void {
  const { redact } = services.redactor;
  const before = mergeSettings(stored?.settings, stored?.launch?.settings);
  for (const [name, value] of Object.entries(mergeSettings(settings, config.launch?.settings))) {
    const text = JSON.stringify(value) ?? '';
    if (text === JSON.stringify(before[name]) || redact(text, 'distinctive') === redact(text, 'keys')) continue;
    throw new BelayError(
      'usage',
      `The setting "${name}" holds a secret from the environment or a .env file, and settings are stored. ` +
        'Name its variable instead, in single quotes so that your shell leaves it alone.',
    );
  }
}

function mergeSettings(ofRun: RunSettings | undefined, ofLaunch: unknown): Record<string, unknown> {
  return { ...(isRecord(ofLaunch) && ofLaunch), ...ofRun };
}
