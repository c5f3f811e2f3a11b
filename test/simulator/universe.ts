// Everything outside the store that outlives a crash: time, randomness, and the record of what really happened.

import type { ModelRequest } from '../../src/core/ports/model.ts';
import type { Notification } from '../../src/core/ports/notifier.ts';
import type { Store } from '../../src/core/ports/store.ts';
import { Clock } from './clock.ts';
import type { Process } from './process.ts';
import { Random } from './random.ts';
import { drawScenario, type Scenario } from './scenario.ts';

const CRASH_ODDS = [0, 0, 0, 0.02, 0.05, 0.1, 0.4];

export interface Options {
  /** Takes the place of what the seed would draw. */
  scenario?: Partial<Scenario>;
  /** Crashes once, at this point (counting from 1), and never by chance. */
  crashAt?: number;
  /** Wraps the store, so that a test can inject a bug and show that the simulator catches it. */
  wrapStore?(store: Store): Store;
  /** Opens a different store from the seed's. One that takes real time must wrap its calls in `clock.hold`. */
  openStore?(universe: Universe): Store;
  /** Called with each pair of requests of which the second must extend the first. */
  onGrowth?(before: ModelRequest, after: ModelRequest): void;
  trace?(line: string): void;
}

export class Universe {
  readonly clock = new Clock();
  readonly random: Random;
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
  /** By text: what each message's sender was told. `unknown` if the sender crashed first. */
  readonly sent = new Map<string, 'accepted' | 'refused' | 'unknown'>();
  /** Each notification that arrived, repeats included. */
  readonly notified: { notifier: string; notification: Notification }[] = [];
  /** Each pause and end that the user came back to, by the entries that made it. */
  readonly outcomesSeen = new Map<string, { session: string; name: string }>();
  /** Each is called once, when a notice is next posted. */
  readonly inboxWatchers: (() => void)[] = [];
  /** The target's content. */
  readonly files = new Map<string, string>();
  /** The files of a batch that was abandoned while the target was unavailable, and so could not be checked. */
  readonly unchecked = new Set<string>();
  /** Coverage: what was reached and how often, which shows if the simulator stops exercising something. */
  readonly tally = new Map<string, number>();
  /** Rejects with the first broken invariant. */
  readonly violation: Promise<never>;
  processCount = 0;
  crashPoints = 0;
  crashes = 0;
  steps = 0;
  visitsBegun = 0;
  visitsEnded = 0;
  readonly #crashOdds = new Map<string, number>();
  #names = 0;
  #violate!: (error: Error) => void;

  constructor(seed: number, home: string, options: Options) {
    this.random = new Random(seed);
    this.scenario = { ...drawScenario(this.random), ...options.scenario };
    this.options = options;
    this.home = home;
    this.violation = new Promise((_, reject) => {
      this.#violate = reject;
    });
  }

  get injectsFaults(): boolean {
    return this.processCount <= this.scenario.faultyProcesses;
  }

  /** Whether to inject this fault now. */
  injects(fault: keyof Scenario['odds']): boolean {
    return this.injectsFaults && this.random.chance(this.scenario.odds[fault]);
  }

  /** Each kind of point has its own odds in a seed. With even odds, few processes would live to reach the rare ones. */
  crashesAt(point: string): boolean {
    const { crashAt } = this.options;
    this.crashPoints++;
    if (crashAt !== undefined) return this.crashPoints === crashAt;
    const odds =
      this.#crashOdds.get(point) ?? this.random.pick(/lease|run_resumed/.test(point) ? [0, 0.05] : CRASH_ODDS);
    this.#crashOdds.set(point, odds);
    return this.injectsFaults && this.random.chance(odds);
  }

  /** A name that nothing else has, as in `pay-17`. */
  name(kind: string): string {
    return `${kind}-${++this.#names}`;
  }

  count(what: string): void {
    this.tally.set(what, (this.tally.get(what) ?? 0) + 1);
  }

  /**
   * Reports a broken invariant. It doesn't throw, since the runtime would take that for a failure of the tool or model.
   */
  check(holds: unknown, otherwise: string): void {
    if (!holds) this.#violate(new Error(otherwise));
  }
}
