// What a run reports to its caller: events, a result and an inspection. These types are public, so fields may be added
// but never changed. session/projection.ts derives the events from journal entries.

import type { CallResult, CheckVerdict, Entry, EntryOf, Event } from './events.ts';
import type { CompactionStage, FailureCategory, RecoveryDecision } from './failure.ts';
import type { Outcome, PauseRequest, PendingCall } from './outcome.ts';
import type { Download } from './ports/model.ts';
import type { Damage } from './ports/target.ts';
import type { Usage } from './usage.ts';

export interface RunResult<Output = unknown> {
  type: 'result';
  session: string;
  outcome: Exclude<Outcome, 'lost'>;
  /** Why it didn't complete; null where it did. */
  reason: string | null;
  /** The final answer. Empty where there is none. */
  text: string;
  /** The answer as the `output` schema read it, in a run that completed. */
  output?: Output;
  /** For a person, where the run didn't complete: what happened and what was tried. */
  message?: string;
  /** What a paused run is waiting for. */
  request?: PauseRequest;
  /** Steps, usage and changes cover subagents too, and what came before a resume. */
  steps: number;
  usage: Usage;
  /** The paths that the run changed. */
  changed: string[];
  /** True only where `verify` ran, and passed. */
  verified: boolean;
  /** Every warning of the run, each once. */
  warnings: string[];
  /** The calls that didn't run because their approval was refused or came too late. */
  denied: DeniedCall[];
  /** Where the run worked. Null for an agent with no target. */
  dir: string | null;
  /** When the session's last entry was written, in milliseconds since 1970. */
  at: number;
}

export type DeniedCall = Pick<PendingCall, 'id' | 'tool' | 'args' | 'agent'>;

type DeepPartial<T> = T extends readonly (infer Item)[]
  ? DeepPartial<Item>[]
  : T extends object
    ? { [Key in keyof T]?: DeepPartial<T[Key]> }
    : T;

export type ProgressEvent<Output = unknown> =
  | { type: 'run_start'; session: string; run: number; model: string; resumed: boolean }
  /** The embedded model, or its engine, is being fetched. It may come before `run_start`. */
  | ({ type: 'download' } & Download)
  /** A model request is sent. Discard any deltas from an earlier, failed attempt at the same step. */
  | {
      type: 'step_start';
      step: number;
      model: string;
      /** The tokens that the model's window holds. Only the root has it, in the process that runs it. */
      contextWindow?: number;
    }
  | { type: 'text_delta'; text: string }
  | { type: 'reasoning_delta'; text: string }
  /** With an `output` schema: the answer so far, not yet validated. Each replaces the one before. */
  | { type: 'partial_output'; output: DeepPartial<Output> }
  /** The reply is complete. Its calls follow. */
  | { type: 'step_end'; step: number; model: string; usage: Usage }
  | { type: 'tool_start'; id: string; tool: string; args: unknown; summary: string }
  /** The last lines of a command that is still running. Each replaces the one before, and none is stored. */
  | { type: 'tool_output'; id: string; text: string }
  /** Every call has one, even a call that never started. */
  | {
      type: 'tool_end';
      id: string;
      tool: string;
      summary: string;
      status: CallResult['status'];
      text: string;
      diff?: string;
      /** It ran in the sandbox. */
      inside?: true;
    }
  | {
      type: 'recovery';
      category: FailureCategory;
      strategy: string;
      action: RecoveryDecision['action'];
      reason: string;
      /** The failure, in the provider's words. */
      message: string;
      waitMs?: number;
    }
  | { type: 'compaction'; stage: CompactionStage; tokensBefore: number; tokensAfter: number }
  /** `reverted` has the ids of the calls that were reported as done, and have been rolled back. */
  | {
      type: 'damage';
      rollback: 'reverted' | 'failed' | 'impossible';
      errors: Damage[];
      hint: string;
      reverted?: string[];
    }
  /** `verify` starts. `withOldChecks`: it has passed, and runs again with the checks as they were before the task. */
  | { type: 'check_start'; command: string; withOldChecks?: true; inside?: true }
  /** A check rejected the final answer, so the model has to go on. */
  | { type: 'stop_blocked'; by: CheckVerdict['by']; reason: string }
  /** A subagent's run has ended. */
  | { type: 'run_end'; run: number; outcome: Outcome; reason: string | null }
  | { type: 'warning'; message: string };

/** `agent` is set on the events of a subagent: its path from the root, as in `scout/reader`. Those have no deltas. */
export type AgentEvent<Output = unknown> = ProgressEvent<Output> & { agent?: string; at?: number; seq?: number };

/** `at` is in milliseconds since 1970. An event from the journal has a `seq`, which `events` can go on from. */
export type RunEvent<Output = unknown> =
  (AgentEvent<Output> & { at: number }) | (RunResult<Output> & { seq?: undefined });

export type NextAction = 'call_model' | 'run_tools' | 'verify' | 'await_input' | 'replay' | 'refuse';

export interface Inspection {
  session: string;
  state: 'running' | 'interrupted' | 'stopped' | 'paused' | 'failed' | 'completed';
  /** The process that drives a running session. */
  pid?: number;
  next: { action: NextAction; reason: string };
  capture: { path: string; sha256: string };
  run: number;
  /** The steps that the run has taken. */
  step: number;
  usage: Usage;
  /** Calls that began and never finished, and what resuming does with each. */
  inDoubt: { id: string; tool: string; args: unknown; agent?: string; onResume: 'rerun' | 'read_back' | 'report' }[];
  request?: PauseRequest;
  /** Subagents whose run is open. */
  agents: { agent: string; session: string; run: number; state: Inspection['state'] }[];
  /** What has changed or been damaged, but doesn't prevent a resume. */
  warnings: string[];
}

const BOOKKEEPING = [
  'session_started',
  'model_nudged',
  'status_sent',
  'model_adapted',
  'turn_started',
  'turn_prompted',
  'approval_answered',
  'call_noted',
  'tools_disclosed',
  'tools_added',
  'process_started',
  'batch_noted',
  'checks_swapped',
  'checks_swapped_back',
  'checks_answered',
  'gave_up',
  'agent_spawned',
  'message_sent',
  'rewind_noted',
] as const;

/**
 * Whether the entry only matters to the state, so that no view but `belay log` shows it. Each view switches over all
 * the other types, so a new type of entry has to be listed above or handled in every view before it compiles.
 */
export function isBookkeeping(entry: Entry): entry is EntryOf<(typeof BOOKKEEPING)[number]> {
  return (BOOKKEEPING as readonly string[]).includes(entry.type);
}

/** The part of the projection that needs no state, which lets the fold and the browser use it too. */
export function toProgressEvent(
  entry: Event,
): Extract<ProgressEvent, { type: 'recovery' | 'compaction' | 'damage' | 'warning' | 'stop_blocked' }> | undefined {
  switch (entry.type) {
    case 'recovery_decided': {
      const { strategy, decision, failure } = entry;
      const [{ action, reason }, { category, message }] = [decision, failure];
      const waitMs = decision.action === 'retry' ? decision.waitMs : undefined;
      return { type: 'recovery', category, strategy, action, reason, message, waitMs };
    }
    case 'context_compacted': {
      const { stage, tokens } = entry;
      return { type: 'compaction', stage, tokensBefore: tokens.before, tokensAfter: tokens.after };
    }
    case 'batch_checked': {
      const { rollback, damage, hint = '' } = entry.report;
      const reverted = entry.corrected?.map(({ call }) => call);
      if (rollback) return { type: 'damage', rollback, errors: damage, hint, ...(reverted && { reverted }) };
      return hint ? { type: 'warning', message: hint.replace(/^Warning: /, '') } : undefined;
    }
    case 'answer_checked': {
      const failed = entry.sendBack === undefined ? undefined : entry.verdicts.at(-1);
      return failed && { type: 'stop_blocked', by: failed.by, reason: failed.reason ?? '' };
    }
    default:
      return undefined;
  }
}

/** A warning as a result lists it. */
export function warningText({ message, agent }: { message: string; agent?: string }): string {
  return agent ? `Subagent ${agent}: ${message}` : message;
}
