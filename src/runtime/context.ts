import { setMaxListeners } from 'node:events';
import type { Event } from '../core/events.ts';
import type { ProcessLog } from '../core/ports/process.ts';
import { sanitize } from '../core/redaction.ts';
import { type ProgressEvent, toProgressEvent } from '../core/run-events.ts';
import { agentPathOf } from '../core/session-tree.ts';
import { type RunState, runOf, type SessionState } from '../core/state.ts';
import type { Journal } from '../session/journal.ts';
import type { StopSignal } from './abort.ts';
import { type Capture, readCapture } from './capture.ts';
import type { AgentConfig, RuntimeServices } from './config.ts';
import type { AgentResources } from './resources.ts';
import type { OpenTree } from './tree.ts';
import { recordWarning } from './warnings.ts';

/** What one agent may ask of the supervisor about the others. */
export interface Scheduler {
  /** When the whole tree pauses, where it has a deadline. */
  readonly deadlineAt: number | undefined;
  /** Asked before each move by a crew whose agents are in many processes. False leaves the run as it is, for later. */
  mayProceed?(ctx: RunContext): Promise<boolean>;
  /** Starts the agent if it has something to do. Resolves once its run is open. */
  schedule(state: SessionState): Promise<void>;
  /** Ends the agent's open run and those below it. */
  stop(state: SessionState, stop: StopSignal): Promise<void>;
  /** Resolves when an agent next sends a message or comes to rest. */
  nextUpdate(): Promise<void>;
  /** Puts one question at a time to the person. */
  promptSerially<T>(ask: () => Promise<T>, signal: AbortSignal): Promise<T>;
}

/** One agent at work: all that a step needs, in one hand. */
export class RunContext {
  readonly tree: OpenTree;
  readonly scheduler: Scheduler;
  readonly state: SessionState;
  readonly journal: Journal;
  readonly resources: AgentResources;
  readonly signal: AbortSignal;
  readonly config: AgentConfig;
  readonly services: RuntimeServices;
  /** Its path from the root. Undefined for the root. */
  readonly path: string | undefined;
  readonly #warned = new Set<string>();
  #capture: Capture | undefined;

  constructor(
    tree: OpenTree,
    scheduler: Scheduler,
    state: SessionState,
    resources: AgentResources,
    signal: AbortSignal,
  ) {
    this.tree = tree;
    this.scheduler = scheduler;
    this.state = state;
    this.journal = tree.journalOf(state);
    this.resources = resources;
    this.signal = signal;
    this.config = tree.invocation.config;
    this.services = tree.invocation.services;
    this.path = agentPathOf(tree.sessions, state);
    setMaxListeners(0, signal);
  }

  get run(): RunState {
    return runOf(this.state);
  }

  get processes(): ProcessLog {
    return {
      marker: this.run.ownership.marker,
      started: (process) => this.journal.record({ type: 'process_started', process }),
    };
  }

  /** Read when first needed: checking a saved answer doesn't need it. */
  async capture(): Promise<Capture> {
    this.#capture ??= await readCapture(this.services.store, this.state.id, this.run.capture);
    return this.#capture;
  }

  emit(progress: ProgressEvent): void {
    this.tree.invocation.emit(sanitize({ ...progress, agent: this.path }, this.services.redactor));
  }

  /** Tells the caller of an event that has been journaled. */
  announce(event: Event): void {
    const announcement = toProgressEvent(event);
    if (announcement) this.emit(announcement);
  }

  /** Each warning is given once. */
  warn(message: string): void {
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    this.emit({ type: 'warning', message });
    recordWarning(this.journal, sanitize(message, this.services.redactor));
  }
}
