import { randomUUID } from 'node:crypto';
import { ToolError } from '../core/errors.ts';
import type { Lineage, Takeover } from '../core/events.ts';
import { parentOf } from '../core/family.ts';
import type { Lease } from '../core/ports/store.ts';
import type { RunSettings } from '../core/settings.ts';
import { emptyState, type SessionState } from '../core/state.ts';
import { noRepeats, observe, type Repeats } from '../policy/repeats.ts';
import { glanceAtFamily, readFamily, type StoredFamily } from './family.ts';
import { Journal } from './journal.ts';
import { childKit, type Kit, rootKit } from './kit.ts';
import { refuseSecretsIn } from './secret-settings.ts';
import type { Setup } from './setup.ts';
import { fitToModel } from './small-kit.ts';

/** A session and its subagents as one process sees them: their states, their kits and, for an owner, their journals. */
export class Tree {
  readonly setup: Setup;
  readonly root: SessionState;
  readonly family: Map<string, SessionState>;
  readonly warnings: string[];
  readonly settings: RunSettings;
  readonly #journals = new Map<string, Journal>();
  readonly #kits = new Map<string, Promise<Kit>>();

  private constructor(setup: Setup, { root, family, warnings }: StoredFamily, keepsSettings: boolean) {
    this.setup = setup;
    this.root = root;
    this.family = family;
    this.warnings = warnings;
    this.settings = { ...(keepsSettings && root.runs.at(-1)?.takeover.settings), ...setup.blueprint.settings };
  }

  /** To look at, as a resume would find it. */
  static async read(setup: Setup, session: string): Promise<Tree> {
    return new Tree(setup, await readFamily(setup.world.store, session), true);
  }

  /** The same, for an inspection, which has no use for the conversation. */
  static async glance(setup: Setup, session: string): Promise<Tree> {
    return new Tree(setup, await glanceAtFamily(setup.world.store, session), true);
  }

  /**
   * To run. The tree takes over the lease. A new run starts from the agent's settings, a resumed one from its own.
   * `earlier` is the tree of our last tenure, which saves reading the journal again if nobody has written since.
   * `leased` names the subagent whose lease it is, where that is not the root's.
   */
  static async own(
    setup: Setup,
    session: string,
    lease: Lease,
    purpose: 'run' | 'resume',
    { earlier, leased = session }: { earlier?: Tree; leased?: string } = {},
  ): Promise<Tree> {
    if (earlier?.family.size === 1 && (await earlier.#isCurrent())) {
      const { root, family } = earlier;
      const tree = new Tree(setup, { root, family, warnings: [] }, purpose === 'resume');
      tree.#journals.set(session, new Journal(setup.world, root, earlier.journalOf(root).repeats, lease));
      return tree;
    }
    const repeats = new Map<string, Repeats>();
    const stored = await readFamily(setup.world.store, session, (state, entry) => {
      if (!repeats.has(state.id)) repeats.set(state.id, noRepeats());
      observe(repeats.get(state.id) as Repeats, state, entry);
    });
    const tree = new Tree(setup, stored, purpose === 'resume');
    for (const [id, state] of stored.family) {
      tree.#journals.set(
        id,
        new Journal(setup.world, state, repeats.get(id) ?? noRepeats(), id === leased ? lease : undefined),
      );
    }
    return tree;
  }

  journalOf(state: SessionState): Journal {
    const journal = this.#journals.get(state.id);
    if (!journal) throw new Error(`session ${state.id} is not owned`);
    return journal;
  }

  kitOf(state: SessionState): Promise<Kit> {
    const kit = this.#kits.get(state.id) ?? this.#makeKit(state).then((kit) => fitToModel(kit, this.setup.blueprint));
    this.#kits.set(state.id, kit);
    return kit;
  }

  /** Takes in a subagent whose birth its parent has journaled. */
  adopt(id: string, lineage: Lineage): SessionState {
    const state = emptyState(id, lineage);
    this.family.set(id, state);
    this.#journals.set(id, new Journal(this.setup.world, state, noRepeats()));
    return state;
  }

  async takeoverOf(state: SessionState): Promise<Takeover> {
    const { target } = await this.kitOf(state);
    refuseSecretsIn(this.settings, this.setup, this.root.runs.at(-1)?.takeover);
    const { deny, target: source } = this.setup.blueprint;
    return {
      marker: randomUUID(),
      settings: this.settings,
      target: target && { name: target.name, location: target.location },
      deny: deny.length > 0 ? deny : undefined,
      protect: source?.protect,
      launch: state.lineage ? undefined : this.setup.blueprint.launch,
    };
  }

  /** The root's lease guards the tree, so it goes last. */
  async close(): Promise<void> {
    for (const journal of [...this.#journals.values()].reverse()) await Promise.allSettled([journal.close()]);
  }

  async #isCurrent(): Promise<boolean> {
    const { id, seq } = this.root;
    return seq > 0 && (await this.setup.world.store.read(id, seq - 1)).entries.length === 1;
  }

  async #makeKit(state: SessionState): Promise<Kit> {
    const { blueprint } = this.setup;
    const parent = parentOf(this.family, state);
    if (!parent || !state.lineage) return rootKit(blueprint, await this.setup.equipment(), this.settings);
    const { lineage } = state;
    const inherited = await this.kitOf(parent);
    return childKit(blueprint, inherited, lineage, this.settings).catch((error: unknown) => {
      if (!(error instanceof ToolError)) throw error;
      // Its folder has gone. It is left with nothing to work on, rather than making the whole session unusable.
      return childKit(blueprint, { ...inherited, target: undefined, tools: new Map() }, lineage, this.settings);
    });
  }
}
