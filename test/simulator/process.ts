// One simulated Belay process. All its effects pass through here, so once it has crashed it can have no more.

import type { Entry } from '../../src/core/events.ts';
import { createRedactor } from '../../src/core/redaction.ts';
import type { RuntimeServices } from '../../src/runtime/config.ts';
import { notePowerCut } from './invariants/growth.ts';
import { type CrashableStore, crashableStore } from './store.ts';
import type { Universe } from './universe.ts';

/** Every call of a crashed process hangs on this, so no `catch` or `finally` runs, as after a real kill. */
const neverSettle = (): Promise<never> => new Promise(() => {});

export class Process {
  readonly universe: Universe;
  readonly services: RuntimeServices;
  /** Resolves once it has died and its leases are free. */
  readonly death: Promise<undefined>;
  /** What it has written, by append. */
  readonly appends: { session: string; entries: readonly Entry[] }[] = [];
  isDead = false;
  hasPrompted = false;
  /** A notifier or the disk has failed it, so a notification may be left for the next process. */
  hasMetFault = false;
  readonly #id: number;
  readonly #store: CrashableStore;
  #resolveDeath!: (closed: Promise<undefined>) => void;

  constructor(universe: Universe) {
    const { clock, random, home, options } = universe;
    this.universe = universe;
    this.#id = ++universe.processCount;
    this.#store = crashableStore(this);
    this.death = new Promise((resolve) => {
      this.#resolveDeath = resolve;
    });
    this.services = {
      home,
      store: options.wrapStore?.(this.#store) ?? this.#store,
      redactor: createRedactor([]),
      secretVariables: [],
      now: () => clock.now(),
      random: () => random.roll(),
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
    return this.isDead ? neverSettle() : action();
  }

  /** Performs a lasting effect. The process may crash just before it, or just after. */
  async act<T>(what: string, action: () => T | Promise<T>): Promise<T> {
    if (this.#dies(`before ${what}`)) return neverSettle();
    const result = await action();
    return this.#dies(`after ${what}`) ? neverSettle() : result;
  }

  /** Lets simulated time pass. The process may crash in the middle. */
  async spendTime(what: string, signal: AbortSignal): Promise<void> {
    await this.services.sleep(this.universe.random.pick([0, 1, 20, 300]), signal);
    if (this.#dies(`during ${what}`)) await neverSettle();
  }

  /** Ends the process, if it hasn't ended yet. */
  end({ powerCut = false } = {}): Promise<undefined> {
    if (!this.isDead) {
      this.isDead = true;
      this.#resolveDeath(this.#store.crash(powerCut).then(() => void this.universe.processes.delete(this)));
    }
    return this.death;
  }

  #dies(point: string): boolean {
    const { universe } = this;
    if (this.isDead) return true;
    if (!universe.crashesAt(point)) return false;
    const powerCut = universe.injects('powerCut');
    universe.crashes++;
    if (powerCut) notePowerCut(universe);
    universe.count(`crash ${point}`);
    this.trace(`${powerCut ? 'POWER CUT' : 'CRASH'} ${point}`);
    for (const victim of powerCut ? universe.processes : [this]) void victim.end({ powerCut });
    return true;
  }
}
