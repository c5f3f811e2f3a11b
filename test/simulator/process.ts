// One life of Belay. All that it does to the store or the world passes through here, so once dead it can do nothing.
import type { Entry } from '../../src/core/events.ts';
import { createRedactor } from '../../src/core/redaction.ts';
import type { RuntimeServices } from '../../src/runtime/config.ts';
import { notePowerCut } from './invariants/growth.ts';
import { type MortalStore, mortalStore } from './store.ts';
import type { Universe } from './universe.ts';

/** What a dead process gets for an answer. No `catch` or `finally` runs, as after a real kill. */
const silence = (): Promise<never> => new Promise(() => {});

export class Process {
  readonly universe: Universe;
  readonly services: RuntimeServices;
  /** Resolves once it has died and its leases are free. */
  readonly death: Promise<undefined>;
  /** What it has written, by append. */
  readonly appends: { session: string; entries: readonly Entry[] }[] = [];
  isDead = false;
  hasPrompted = false;
  readonly #id: number;
  readonly #store: MortalStore;
  #bury!: (closed: Promise<undefined>) => void;

  constructor(universe: Universe) {
    const { clock, dice, home, options } = universe;
    this.universe = universe;
    this.#id = ++universe.lives;
    this.#store = mortalStore(this);
    this.death = new Promise((resolve) => {
      this.#bury = resolve;
    });
    this.services = {
      home,
      store: options.sabotage?.(this.#store) ?? this.#store,
      redactor: createRedactor([]),
      secretVariables: [],
      now: () => clock.now(),
      random: () => dice.roll(),
      sleep: (ms, signal) => this.ifAlive(() => clock.sleep(ms, signal)),
      endOrphans: async () => 0,
      findProcesses: async () => [],
    };
    universe.processes.add(this);
  }

  trace(line: string): void {
    const time = new Date(this.universe.clock.now()).toISOString().slice(11, -1);
    this.universe.options.trace?.(`${time} process ${this.#id}: ${line}`);
  }

  async ifAlive<T>(action: () => T | Promise<T>): Promise<T> {
    return this.isDead ? silence() : action();
  }

  /** Does something that lasts. The process may die just before it, or just after. */
  async act<T>(what: string, action: () => T | Promise<T>): Promise<T> {
    if (this.#dies(`before ${what}`)) return silence();
    const result = await action();
    return this.#dies(`after ${what}`) ? silence() : result;
  }

  /** Spends a while on something, and may die in the middle of it. */
  async toil(what: string, signal: AbortSignal): Promise<void> {
    await this.services.sleep(this.universe.dice.pick([0, 1, 20, 300]), signal);
    if (this.#dies(`during ${what}`)) await silence();
  }

  /** Ends the process, if it hasn't ended yet. */
  end({ powerCut = false } = {}): Promise<undefined> {
    if (!this.isDead) {
      this.isDead = true;
      this.#bury(this.#store.collapse(powerCut).then(() => void this.universe.processes.delete(this)));
    }
    return this.death;
  }

  #dies(point: string): boolean {
    const { universe } = this;
    if (this.isDead) return true;
    if (!universe.crashesAt(point)) return false;
    const powerCut = universe.strikes('powerCut');
    universe.crashes++;
    if (powerCut) notePowerCut(universe);
    universe.count(`crash ${point}`);
    this.trace(`${powerCut ? 'POWER CUT' : 'CRASH'} ${point}`);
    for (const victim of powerCut ? universe.processes : [this]) void victim.end({ powerCut });
    return true;
  }
}
