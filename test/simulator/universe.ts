// All that outlives a crash, apart from the store: time, chance, and what has really happened.
import type { ModelRequest } from '../../src/core/ports/model.ts';
import type { Store } from '../../src/core/ports/store.ts';
import { Clock } from './clock.ts';
import { Dice } from './dice.ts';
import type { Process } from './process.ts';
import { drawScenario, type Scenario } from './scenario.ts';

const CRASH_ODDS = [0, 0, 0, 0.02, 0.05, 0.1, 0.4];

export interface Options {
  /** Takes the place of what the seed would draw. */
  scenario?: Partial<Scenario>;
  /** Crashes once, at this point (counting from 1), and never by chance. */
  crashAt?: number;
  /** Stands between the runtime and its store, to show that the simulator notices. */
  sabotage?(store: Store): Store;
  /** Opens another store than the seed's. One that takes real time must have the clock `hold` for it. */
  openStore?(universe: Universe): Store;
  /** Is given each two requests of which the second must begin with the first. */
  onGrowth?(before: ModelRequest, after: ModelRequest): void;
  trace?(line: string): void;
}

export class Universe {
  readonly clock = new Clock();
  readonly dice: Dice;
  readonly scenario: Scenario;
  readonly options: Options;
  readonly home: string;
  readonly processes = new Set<Process>();
  /** The items whose `once` effect has happened. */
  readonly effects = new Set<string>();
  /** By item: the result of a changing call, from the moment that the runtime announced it. */
  readonly receipts = new Map<string, string>();
  /** The business keys whose result the store has held. */
  readonly settledKeys = new Set<string>();
  /** The target's content. */
  readonly files = new Map<string, string>();
  /** The files of a batch that the target was last asked about while it was away. Nobody can check those. */
  readonly unchecked = new Set<string>();
  /** What was reached, and how often, so that a simulator that has gone soft is noticed. */
  readonly tally = new Map<string, number>();
  /** Rejects with the first broken invariant. */
  readonly violation: Promise<never>;
  lives = 0;
  crashPoints = 0;
  crashes = 0;
  steps = 0;
  readonly #crashOdds = new Map<string, number>();
  #names = 0;
  #violate!: (error: Error) => void;

  constructor(seed: number, home: string, options: Options) {
    this.dice = new Dice(seed);
    this.scenario = { ...drawScenario(this.dice), ...options.scenario };
    this.options = options;
    this.home = home;
    this.violation = new Promise((_, reject) => {
      this.#violate = reject;
    });
  }

  get isStormy(): boolean {
    return this.lives <= this.scenario.stormyLives;
  }

  /** Whether a fault strikes now. */
  strikes(fault: keyof Scenario['odds']): boolean {
    return this.isStormy && this.dice.chance(this.scenario.odds[fault]);
  }

  /** Each kind of point has its own odds in a seed. With even odds, few processes would live to reach the rare ones. */
  crashesAt(point: string): boolean {
    const { crashAt } = this.options;
    this.crashPoints++;
    if (crashAt !== undefined) return this.crashPoints === crashAt;
    const odds = this.#crashOdds.get(point) ?? this.dice.pick(/lease|run_resumed/.test(point) ? [0, 0.05] : CRASH_ODDS);
    this.#crashOdds.set(point, odds);
    return this.isStormy && this.dice.chance(odds);
  }

  /** A name that nothing else has, as in `pay-17`. */
  name(kind: string): string {
    return `${kind}-${++this.#names}`;
  }

  count(what: string): void {
    this.tally.set(what, (this.tally.get(what) ?? 0) + 1);
  }

  /** It doesn't throw, as the runtime would take that for a failure of the tool or model that asked. */
  insist(holds: unknown, otherwise: string): void {
    if (!holds) this.#violate(new Error(otherwise));
  }
}
