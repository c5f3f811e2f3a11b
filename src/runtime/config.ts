// What the runtime is given to work with.

import type { PendingCall } from '../core/outcome.ts';
import type { Hooks } from '../core/ports/hooks.ts';
import type { Model } from '../core/ports/model.ts';
import type { ProcessIdentity } from '../core/ports/process.ts';
import type { Store } from '../core/ports/store.ts';
import type { Target, TargetSource } from '../core/ports/target.ts';
import type { Tool, Toolset, ToolsetSource } from '../core/ports/tool.ts';
import type { Redactor } from '../core/redaction.ts';
import type { RunEvent } from '../core/run-events.ts';
import type { Schema } from '../core/schema.ts';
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
  /** Set where a subagent asks: its path from the root. */
  agent?: string;
}

/** An agent as its maker described it. Models are found on demand, as a replay or a check needs none. */
export interface AgentConfig {
  settings: RunSettings;
  launch?: JsonObject;
  /** What was wrong with the settings that it was built from. */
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
  /** Set where its maker didn't name `deny`, so that a session's holds. */
  keepsDeny?: boolean;
  /** Those of `allow` and `deny` that came from the session. */
  keptRules?: readonly string[];
  approve?(call: PendingCall & { inDoubt: boolean }, signal: AbortSignal): Promise<boolean | undefined>;
  ask?: boolean | ((question: Question, signal: AbortSignal) => Promise<string | undefined>);
  /** Whether the model is offered `give_up`. */
  mayGiveUp?: boolean;
  /** Undefined where the agent may start no subagents. */
  subagentTypes?: ReadonlyMap<string, SubagentType>;
  hooks: Hooks;
  rules: readonly FailureRule[];
  strategies: readonly Strategy[];
}

/** The machine, so that a simulation can stand in for it. */
export interface RuntimeServices {
  home: string;
  store: Store;
  redactor: Redactor;
  secretVariables: readonly string[];
  now(): number;
  random(): number;
  /** Rejects once `signal` aborts. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
  /** Says how many processes it ended. */
  endOrphans(marker: string, known: readonly ProcessIdentity[]): Promise<number>;
  /** The ids of the live processes that were started under these markers. */
  findProcesses(markers: readonly string[]): Promise<number[]>;
}

/** A blueprint's target and toolsets, opened. */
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
  emit(event: RunEvent): void;
  warnings: Warnings;
  /** Passes a tree whose runs are open to other processes, instead of driving it in this one. */
  handOff?(tree: OpenTree): Promise<void>;
  /** Opened once, when first needed: a replay needs none of it. */
  sharedResources(): Promise<SharedResources>;
}
