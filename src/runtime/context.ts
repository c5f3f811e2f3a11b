// What each part of the runtime may use while it works for one agent. `RunContext` provides all of it, but only the
// driver and the schedulers see that class: every other part asks for the narrowest interface that serves it.
import { setMaxListeners } from 'node:events';
import type { Ancestry } from '../core/events.ts';
import type { Hooks } from '../core/ports/hooks.ts';
import type { ProcessLog } from '../core/ports/process.ts';
import type { Target } from '../core/ports/target.ts';
import { sanitize } from '../core/redaction.ts';
import type { ProgressEvent } from '../core/run-events.ts';
import { agentPathOf, type SessionTree } from '../core/session-tree.ts';
import type { RunSettings } from '../core/settings.ts';
import { type RunState, runOf, type SessionState } from '../core/state.ts';
import type { Journal } from '../session/journal.ts';
import { type StopSignal, untilAborted } from './abort.ts';
import { type Capture, readCapture } from './capture.ts';
import type { AgentConfig, RuntimeServices } from './config.ts';
import { type AgentResources, childResources } from './resources.ts';
import type { OpenTree } from './tree.ts';
import { recordWarning } from './warnings.ts';

/** What every part has: the agent's state and journal, what it works with, and a way to report progress. */
export interface AgentContext {
  /** Updated in place as the journal is written. */
  readonly state: SessionState;
  /** The agent's latest run. */
  readonly run: RunState;
  /** A subagent's path from the root, made of the agents' names. Undefined for the root. */
  readonly path: string | undefined;
  /** The states of the root agent and all its subagents, this one included. */
  readonly sessions: SessionTree;
  readonly settings: RunSettings;
  readonly resources: AgentResources;
  readonly services: RuntimeServices;
  readonly journal: Journal;
  /** Aborts with a `StopSignal` when the agent has to stop. */
  readonly signal: AbortSignal;
  /** Journals the processes that the run starts, so that they can be ended after a crash. */
  readonly processes: ProcessLog;
  /** Reports progress to the caller, with secrets redacted. */
  emit(progress: ProgressEvent): void;
  /** Reports and journals a warning, once for each text. */
  warn(message: string): void;
}

/** For classifying a failure and choosing how to recover from it. */
export interface FailureContext extends AgentContext {
  readonly recovery: Pick<AgentConfig, 'rules' | 'strategies' | 'detached'>;
  readonly deadlineAt: number | undefined;
}

/** For ending a run, which may stop its subagents. */
export interface EndRunContext extends AgentContext {
  readonly scheduler: Pick<Scheduler, 'stop'>;
}

/** For calling the user's hooks. */
export interface HookRunnerContext extends AgentContext {
  readonly hooks: Hooks;
  /** The `context` option of the run, which tools and hooks receive as it is. */
  readonly userContext: unknown;
  /** The root agent's target. A subagent's own may be a folder inside it. */
  rootTarget(): Promise<Target | undefined>;
}

/** For one request to the model. */
export interface ModelStepContext extends FailureContext, EndRunContext {
  readonly config: Pick<AgentConfig, 'allow' | 'deny' | 'neverAsks' | 'output'>;
  /** The prompt and tools that the run began with. */
  capture(): Promise<Capture>;
  /** Streams a piece of the reply. The caller redacts it, since a secret may span several pieces. */
  emitDelta(type: 'text_delta' | 'reasoning_delta', text: string): void;
}

/** For the built-in tools, which start, message, stop and wait for other agents. */
export interface BuiltinToolContext extends AgentContext {
  readonly scheduler: Pick<Scheduler, 'schedule' | 'stop' | 'nextUpdate'>;
  /** What a new subagent of this agent would work with. */
  childResources(lineage: Ancestry): Promise<AgentResources>;
  /** Adds a subagent to the tree, once its `agent_spawned` entry is in the journal. */
  addChild(session: string, lineage: Ancestry): SessionState;
}

/** For asking the user to approve a call or to answer a question. */
export interface ApprovalContext extends AgentContext {
  readonly config: Pick<AgentConfig, 'allow' | 'approve' | 'ask' | 'neverAsks' | 'launch'>;
  readonly scheduler: Pick<Scheduler, 'promptSerially'>;
  readonly userContext: unknown;
}

/** For running the tool calls of one reply. */
export type BatchContext = ApprovalContext & HookRunnerContext & FailureContext & BuiltinToolContext;

/** For checking a final answer. */
export interface StopGateContext extends HookRunnerContext, EndRunContext {
  readonly config: Pick<AgentConfig, 'output' | 'neverAsks'>;
}

/** Starts and stops the agents of a tree: all in this process, or across a fleet of workers. */
export interface Scheduler {
  /** When the whole tree pauses, if it has a deadline. */
  readonly deadlineAt: number | undefined;
  /** Asked before each of the driver's steps. False leaves the run open, for another worker to continue. */
  mayProceed?(ctx: AgentContext): Promise<boolean>;
  /** Starts the agent if it has something to do. Resolves once its run is open. */
  schedule(state: SessionState): Promise<void>;
  /** Ends the agent's open run and those of its descendants. */
  stop(state: SessionState, stop: StopSignal): Promise<void>;
  /** Resolves when any agent next sends a message or stops running. */
  nextUpdate(): Promise<void>;
  /** Queues a prompt, so that the user sees one at a time. The caller has `following` more to ask after it. */
  promptSerially<T>(ask: () => Promise<T>, signal: AbortSignal, following?: number): Promise<T>;
}

/** The one implementation of the interfaces above. A scheduler makes one each time it drives an agent. */
export class RunContext implements ModelStepContext, BatchContext, StopGateContext {
  readonly state: SessionState;
  readonly path: string | undefined;
  readonly sessions: SessionTree;
  readonly settings: RunSettings;
  resources: AgentResources;
  readonly services: RuntimeServices;
  readonly journal: Journal;
  readonly signal: AbortSignal;
  readonly scheduler: Scheduler;
  readonly config: AgentConfig;
  readonly recovery: FailureContext['recovery'];
  readonly hooks: Hooks;
  readonly userContext: unknown;
  readonly tree: OpenTree;
  readonly #warned = new Set<string>();
  /** The tree's resources as of the last `refreshTools`. */
  #toolsFrom: AgentResources;
  #capture: Capture | undefined;

  constructor(
    tree: OpenTree,
    scheduler: Scheduler,
    state: SessionState,
    resources: AgentResources,
    signal: AbortSignal,
  ) {
    const { config, services, context } = tree.invocation;
    this.state = state;
    this.path = agentPathOf(tree.sessions, state);
    this.sessions = tree.sessions;
    this.settings = tree.settings;
    this.resources = resources;
    this.#toolsFrom = resources;
    this.services = services;
    this.journal = tree.journalOf(state);
    this.signal = signal;
    this.scheduler = scheduler;
    this.config = config;
    this.recovery = { rules: config.rules, strategies: config.strategies, detached: config.detached };
    this.hooks = config.hooks;
    this.userContext = context;
    this.tree = tree;
    // Calls that run in parallel each listen to the signal, and Node warns from the eleventh listener on.
    setMaxListeners(0, signal);
  }

  get run(): RunState {
    return runOf(this.state);
  }

  get deadlineAt(): number | undefined {
    return this.scheduler.deadlineAt;
  }

  get processes(): ProcessLog {
    return {
      marker: this.run.ownership.marker,
      started: (process) => this.journal.record({ type: 'process_started', process }),
    };
  }

  // Read on demand, because checking a saved answer doesn't need it.
  async capture(): Promise<Capture> {
    this.#capture ??= await readCapture(this.services.store, this.state.id, this.run.capture);
    return this.#capture;
  }

  /** Takes up the changes that toolsets, such as MCP servers, have made to their tools. The rest stays as it is. */
  async refreshTools(): Promise<void> {
    const current = await untilAborted(this.tree.currentResourcesOf(this.state), this.signal);
    if (current === this.#toolsFrom) return;
    const { tools: before, target } = this.resources;
    const added = [...current.tools.keys()].filter((name) => !before.has(name) && !this.state.addedTools.has(name));
    if (added.length > 0) await this.journal.record({ type: 'tools_added', tools: added });
    const isTargetTool = (name: string): boolean => target?.tools.some((tool) => tool.name === name) ?? false;
    const tools = new Map(
      [...current.tools].map(([name, tool]) => [name, (isTargetTool(name) && before.get(name)) || tool]),
    );
    this.resources = { ...this.resources, tools };
    this.#toolsFrom = current;
  }

  async rootTarget(): Promise<Target | undefined> {
    return (await this.tree.invocation.sharedResources()).target;
  }

  childResources(lineage: Ancestry): Promise<AgentResources> {
    return childResources(this.config, this.resources, lineage, this.settings);
  }

  addChild(session: string, lineage: Ancestry): SessionState {
    return this.tree.adopt(session, lineage);
  }

  emit(progress: ProgressEvent): void {
    this.tree.invocation.emit(sanitize({ ...progress, agent: this.path }, this.services.redactor));
  }

  emitDelta(type: 'text_delta' | 'reasoning_delta', text: string): void {
    this.tree.invocation.emit({ type, text });
  }

  warn(message: string): void {
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    this.emit({ type: 'warning', message });
    recordWarning(this.journal, sanitize(message, this.services.redactor));
  }
}
