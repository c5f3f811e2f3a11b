// The hooks with which a user's code checks tool calls and final answers.

import type { CallResult } from '../events.ts';
import type { Command, CommandResult } from './process.ts';

export interface HookContext<Context = unknown> {
  session: string;
  /** Set in a subagent: its path from the root. */
  agent?: string;
  /** Set in a subagent that has a folder of its own, where the relative paths of its calls start. */
  dir?: string;
  context: Context;
  /** Aborts when the hook's time is up, or the run stops. */
  signal: AbortSignal;
  /** Runs a command in the target's folder, without provider keys. It doesn't outlive the hook's time or a crash. */
  exec(line: Command['line'], stdin?: string): Promise<CommandResult>;
}

/** Return nothing to leave the decision to the other hooks. */
export type HookResult = { block: string } | { allow: true } | undefined;

type Hook<Input, Context> = (input: Input, hook: HookContext<Context>) => HookResult | Promise<HookResult>;

/**
 * The hooks of one kind run in order. Except for `beforeTool`, the last result wins and a hook that fails is ignored.
 */
export interface Hooks<Context = unknown> {
  /** The call is denied if any of them blocks, throws or times out. */
  beforeTool?: Hook<{ tool: string; args: unknown }, Context>[];
  /** A block's reason is added to the result. */
  afterTool?: Hook<{ tool: string; args: unknown; status: CallResult['status']; text: string }, Context>[];
  /** A block's reason sends the model back to work. `blocks` counts those in a row so far. */
  stop?: Hook<{ answer: string; blocks: number }, Context>[];
}
