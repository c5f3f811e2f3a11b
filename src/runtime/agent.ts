import { setMaxListeners } from 'node:events';
import { announcementOf } from '../core/announce.ts';
import type { Event } from '../core/events.ts';
import { pathOf } from '../core/family.ts';
import type { ProcessLog } from '../core/ports/processes.ts';
import { sanitize } from '../core/redaction.ts';
import type { Progress } from '../core/run-events.ts';
import { type RunState, runOf, type SessionState } from '../core/state.ts';
import type { Stop } from './abort.ts';
import { type Capture, readCapture } from './capture.ts';
import type { Journal } from './journal.ts';
import type { Kit } from './kit.ts';
import type { Blueprint, World } from './setup.ts';
import type { Tree } from './tree.ts';
import { recordWarning } from './warnings.ts';

/** What one agent may ask of the supervisor about the others. */
export interface Crew {
  /** When the whole tree pauses, where it has a deadline. */
  readonly deadlineAt: number | undefined;
  /** Asked before each move by a crew whose agents are in many processes. False leaves the run as it is, for later. */
  mayMove?(agent: Agent): Promise<boolean>;
  /** Starts the agent if it has something to do. Resolves once its run is open. */
  stir(state: SessionState): Promise<void>;
  /** Ends the agent's open run and those below it. */
  stop(state: SessionState, stop: Stop): Promise<void>;
  /** Resolves when an agent next sends a message or comes to rest. */
  news(): Promise<void>;
  /** Puts one question at a time to the person. */
  inTurn<T>(ask: () => Promise<T>, signal: AbortSignal): Promise<T>;
}

/** One agent at work: all that a step needs, in one hand. */
export class Agent {
  readonly tree: Tree;
  readonly crew: Crew;
  readonly state: SessionState;
  readonly journal: Journal;
  readonly kit: Kit;
  readonly signal: AbortSignal;
  readonly blueprint: Blueprint;
  readonly world: World;
  /** Its path from the root. Undefined for the root. */
  readonly path: string | undefined;
  readonly #warned = new Set<string>();
  #capture: Capture | undefined;

  constructor(tree: Tree, crew: Crew, state: SessionState, kit: Kit, signal: AbortSignal) {
    this.tree = tree;
    this.crew = crew;
    this.state = state;
    this.journal = tree.journalOf(state);
    this.kit = kit;
    this.signal = signal;
    this.blueprint = tree.setup.blueprint;
    this.world = tree.setup.world;
    this.path = pathOf(tree.family, state);
    setMaxListeners(0, signal);
  }

  get run(): RunState {
    return runOf(this.state);
  }

  get processes(): ProcessLog {
    return {
      marker: this.run.takeover.marker,
      started: (process) => this.journal.record({ type: 'process_started', process }),
    };
  }

  /** Read when first needed: checking a saved answer doesn't need it. */
  async capture(): Promise<Capture> {
    this.#capture ??= await readCapture(this.world.store, this.state.id, this.run.capture);
    return this.#capture;
  }

  emit(progress: Progress): void {
    this.tree.setup.emit(sanitize({ ...progress, agent: this.path }, this.world.redactor));
  }

  /** Tells the caller of an event that has been journaled. */
  announce(event: Event): void {
    const announcement = announcementOf(event);
    if (announcement) this.emit(announcement);
  }

  /** Each warning is given once. */
  warn(message: string): void {
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    this.emit({ type: 'warning', message });
    recordWarning(this.journal, sanitize(message, this.world.redactor));
  }
}
