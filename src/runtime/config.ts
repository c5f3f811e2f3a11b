// What the runtime is given to work with.

import type { RunOwnership } from '../core/events.ts';
import type { PendingCall } from '../core/outcome.ts';
import type { Hooks } from '../core/ports/hooks.ts';
import type { Model } from '../core/ports/model.ts';
import type { Notifier } from '../core/ports/notifier.ts';
import type { ProcessIdentity } from '../core/ports/process.ts';
import type { Store } from '../core/ports/store.ts';
import type { Target, TargetSource } from '../core/ports/target.ts';
import type { Tool, Toolset, ToolsetSource } from '../core/ports/tool.ts';
import type { Tracing, TracingSource } from '../core/ports/tracing.ts';
import type { Redactor } from '../core/redaction.ts';
import type { AgentEvent, RunResult } from '../core/run-events.ts';
import type { Schema } from '../core/schema.ts';
import type { SessionTree } from '../core/session-tree.ts';
import type { RunSettings } from '../core/settings.ts';
import type { FailureRule } from '../policy/recovery/rules.ts';
import type { Models, Strategy } from '../policy/recovery/strategy.ts';
import type { JsonObject } from '../util/json.ts';
import type { OpenTree } from './tree.ts';
import type { Warnings } from './warnings.ts';

export interface SubagentType {
  description: string;
  instructions?: string;
  tools?: readonly string[] | 'read';
  model?(settings: RunSettings): Promise<Model>;
}

export interface Question {
  text: string;
  choices?: string[];
  /** The path of the subagent that asks. Undefined for the root agent. */
  agent?: string;
}

/** The run that asks for an approval or an answer. */
export interface Asker<Context = unknown> {
  /** The session to resume, even where one of its subagents asks. */
  session: string;
  context: Context;
}

/**
 * An agent's configuration. Models are resolved on demand, since replaying a result or checking an answer needs none.
 */
export interface AgentConfig {
  settings: RunSettings;
  launch?: JsonObject;
  /** Problems found in the settings that this was built from. */
  warnings?: readonly string[];
  models(settings: RunSettings): Promise<Models>;
  summaryModel?(settings: RunSettings): Promise<Model>;
  instructions?: string;
  tools: readonly Tool[];
  toolsets: readonly ToolsetSource[];
  target?: TargetSource;
  output?: Schema;
  allow: readonly string[];
  deny: readonly string[];
  /** Set if the caller gave no `deny`, in which case the session's saved rules apply. */
  keepsDeny?: boolean;
  /** Those of `allow` and `deny` that came from the session. */
  keptRules?: readonly string[];
  /** `tell` denies the call, and is what the model gets as its result. */
  approve?(
    call: PendingCall & { inDoubt: boolean },
    signal: AbortSignal,
    run: Asker,
  ): Promise<boolean | { tell: string } | undefined>;
  ask?: boolean | ((question: Question, signal: AbortSignal, run: Asker) => Promise<string | undefined>);
  /** Told how many approvals and questions wait for the user, counting the one that is being asked. */
  onPromptsWaiting?(count: number): void;
  /** Adds to `allow` what has been saved since the run began, as another process does for the answer "always". */
  reloadRules?(): void;
  /** Denies whatever would need a person, instead of asking or pausing. */
  neverAsks?: boolean;
  /** Set where the run has processes of its own, and no terminal. */
  detached?: {
    /** A resume continues only what a crash cut off. Nobody asked for it, so it lifts no pause and no stop. */
    onlyRecovers: boolean;
    /** Called once the run is in the journal. Nothing runs until it resolves, which it does early on `stopped`. */
    waitForTurn(stopped: AbortSignal): Promise<void>;
  };
  /** Whether the model is offered `give_up`. */
  mayGiveUp?: boolean;
  /** Undefined if the agent may not start subagents. */
  subagentTypes?: ReadonlyMap<string, SubagentType>;
  hooks: Hooks;
  tracing?: TracingSource;
  /** Who is told of each pause and end, and how to word the command that the user should type then. */
  notify?: { notifiers: readonly Notifier[]; nextCommand(result: RunResult, ownership: RunOwnership): string };
  rules: readonly FailureRule[];
  strategies: readonly Strategy[];
}

/** Storage, time, randomness and processes, behind one interface so that the simulator can replace them. */
export interface RuntimeServices {
  home: string;
  store: Store;
  redactor: Redactor;
  /** Has the redactor learn the secrets that other processes have saved in the home since. */
  refreshSecrets?: () => void;
  secretVariables: readonly string[];
  tracing?: Tracing;
  now(): number;
  random(): number;
  /** Rejects once `signal` aborts. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
  /** Ends the processes that an interrupted run left behind, and returns how many there were. */
  endOrphans(marker: string, known: readonly ProcessIdentity[]): Promise<number>;
  /** The ids of the live processes that were started under these markers. */
  findProcesses(markers: readonly string[]): Promise<number[]>;
}

/** The opened target and toolsets, which all agents of a tree share. */
export interface SharedResources {
  target: Target | undefined;
  toolsets: readonly Toolset[];
}

/** One call of `run`, `resume` or `inspect`. */
export interface Invocation {
  config: AgentConfig;
  services: RuntimeServices;
  context: unknown;
  signal?: AbortSignal;
  emit(event: AgentEvent): void;
  warnings: Warnings;
  /** For optimistic concurrency: the start or resume is refused unless the tree is still at `revision`. */
  cause?: { revision: number; messageId?: string };
  /** If set, other processes drive the tree once its runs are open, as in a fleet. */
  handOff?(tree: OpenTree): Promise<void>;
  /** Lets tools read the saved long results of these sessions. No others: they may belong to another user. */
  shareOutputsOf(sessions: SessionTree): void;
  /** Opens them on first use, since replaying a finished run doesn't need them. */
  sharedResources(): Promise<SharedResources>;
}
