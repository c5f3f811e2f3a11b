// The outside agent port: a coding agent in another program, which takes the place of Belay's model and tools. Belay
// prompts it and watches the target. One of its turns is one step.

import type { JsonObject } from '../../util/json.ts';
import type { FailureCategory } from '../failure.ts';
import type { ProcessLog } from './process.ts';
import type { Target } from './target.ts';

/** `--agent COMMAND` is kept as the model `acp/COMMAND`, so that it is stored, inherited and overridden as a model is. */
export const OUTSIDE_PREFIX = 'acp/';

/** The command of the outside agent that a model's name stands for, if it stands for one. */
export function outsideCommandOf(model: string | undefined): string | undefined {
  return model?.startsWith(OUTSIDE_PREFIX) ? model.slice(OUTSIDE_PREFIX.length) : undefined;
}

export interface OutsideAgent {
  /** Starts the agent if need be, and opens the session `resume` or, if it can't, a new one. */
  open(request: OpenRequest): Promise<OutsideSession>;
  /** Ends the agent, with all that it started. It can be opened again. */
  close(): Promise<void>;
}

export interface OpenRequest {
  target: Target;
  processes: ProcessLog;
  /** The agent's own id of the session to go on with. */
  resume: string | undefined;
  /** How long the agent may be silent, if the user has said. */
  stallTimeoutMs: number | undefined;
  signal: AbortSignal;
}

export interface OutsideSession {
  readonly id: string;
  readonly seesImages: boolean;
  /** Whether a later process can open it again. If not, it lasts only until the agent is closed. */
  readonly isLasting: boolean;
  /** Rejects with an `OutsideFailure` or a `ProviderError`, or with the reason of the abort. */
  prompt(parts: readonly PromptPart[], turn: TurnListener): Promise<TurnEnd>;
}

export type PromptPart = { text: string } | { mediaType: string; bytes: Uint8Array };

/** One of the agent's own tool calls. It may be reported again, with fuller arguments. */
export interface OutsideCall {
  /** The agent's id for it. */
  key: string;
  tool: string;
  args: JsonObject;
  summary: string;
}

export interface TurnListener {
  /** Cuts the turn off at once. */
  readonly signal: AbortSignal;
  /** Asks the agent to end the turn as soon as none of its calls is running. */
  readonly yields: AbortSignal;
  onText(kind: 'text' | 'reasoning', piece: string): void;
  onCall(call: OutsideCall): void;
  onResult(key: string, result: { status: 'ok' | 'error'; text: string; diff?: string }): void;
  /** What the agent's session has cost in all. */
  onCost(usd: number): void;
  /** Whether the call may run. */
  approve(call: OutsideCall): Promise<boolean>;
}

/** `length`: it reached a limit of its own before it was done. `yielded`: it ended the turn because it was asked to. */
export type TurnEnd = 'stop' | 'length' | 'refusal' | 'yielded';

/** The agent itself failed, rather than the model behind it. */
export class OutsideFailure extends Error {
  override readonly name = 'OutsideFailure';
  readonly category: Extract<FailureCategory, 'agent_exited' | 'agent_protocol' | 'stall' | 'empty_reply' | 'auth'>;

  constructor(category: OutsideFailure['category'], message: string) {
    super(message);
    this.category = category;
  }
}
