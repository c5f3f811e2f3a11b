// The stored format. An event states a fact; docs/durability.md describes each.

import type { Json, JsonObject } from '../util/json.ts';
import type { Adaptations, CompactionStage, Failure, RecoveryBudget, RecoveryDecision } from './failure.ts';
import type { ImagePart, ReplyPart } from './messages.ts';
import type { Outcome, Pause } from './outcome.ts';
import type { ProcessIdentity } from './ports/process.ts';
import type { BatchReport, Change, UndoReport } from './ports/target.ts';
import type { Assessment, Background, Effect, Memos } from './ports/tool.ts';
import type { RunSettings } from './settings.ts';
import type { Usage } from './usage.ts';

export const FORMAT = 2;

/** Set by Belay alone, so that no text can forge it. */
export type Sender =
  | { kind: 'user' }
  | { kind: 'system' }
  | { kind: 'agent'; session: string; name: string; relation: 'parent' | 'child' | 'sibling' };

export interface IncomingMessage {
  from: Sender;
  text: string;
  images?: ImagePart[];
  /** What was recalled or loaded for a user's task. */
  background?: Background[];
  /** Names the message or report of another agent that this delivers. */
  delivers?: string;
  /** Set where it reports the end of a child's run. */
  report?: { run: number; outcome: Outcome; reason?: string; endedAt: number };
}

export interface CallResult {
  /**
   * Only `ok`, `error` and `interrupted` calls can have run. `denied` is by a person or a hook, `refused` by the loop
   * guard, and `skipped` follows an earlier failure in the batch.
   */
  status: 'ok' | 'error' | 'interrupted' | 'invalid' | 'denied' | 'refused' | 'skipped';
  text: string;
  images?: ImagePart[];
  /** The file that holds the whole of a long result. */
  spill?: string;
  memos?: Memos;
  /** Set where the call was a wait. */
  waitedMs?: number;
  /** Set on the refusal that shows the model to be stuck. */
  stuck?: true;
}

export interface CheckVerdict {
  by: 'schema' | 'regression' | 'verify' | 'checks' | 'hook';
  passed: boolean;
  reason?: string;
}

export interface Ancestry {
  root: string;
  parent: string;
  name: string;
  type: string;
  depth: number;
  dir?: string;
}

/** A run's capture, and the run whose file it is: a run that another agent woke keeps the one before. */
export interface CaptureRef {
  run: number;
  sha256: string;
}

/** What a process brings to a run that it starts or resumes. */
export interface RunOwnership {
  /** The marker of the processes that it starts. */
  marker: string;
  settings: RunSettings;
  target?: { name: string; location: string };
  /** The tools that are withheld, and the patterns of what must not change. A further run keeps both. */
  deny?: readonly string[];
  protect?: readonly string[];
  /** The face's own settings, from which it can build the same agent again. */
  launch?: JsonObject;
}

/** Both bounds are a `seq`. The live task is never dropped. */
export interface Compaction {
  drop?: { before: number; summary: string };
  trim?: { before: number; keepChars: number };
}

/** What a status block has told the model, so that it isn't told again. The texts are fingerprints. */
export interface ReportedStatus {
  run: number;
  /** The steps taken before it. */
  steps: number;
  subagents?: string;
  /** Set where it said how the instructions differ from the system prompt. */
  instructions?: string;
  /** Set where it stated the rules. */
  rules?: string;
}

/** A changing call, as the target is told of it. */
export type PlannedCall = Pick<Assessment, 'effect' | 'summary' | 'edits'> & { call: string };

export type Event =
  | { type: 'session_started'; format: number; nonce: string; lineage?: Ancestry }
  | ({ type: 'run_started'; run: number; task: number; capture: CaptureRef; input: IncomingMessage } & RunOwnership)
  /** A `handover` is from a client or a worker that let go in good order. */
  | ({ type: 'run_resumed'; retry?: true; handover?: true } & RunOwnership)
  | { type: 'run_suspended'; pause?: Pause }
  | { type: 'run_ended'; run: number; outcome: Exclude<Outcome, 'paused'>; reason?: string; message?: string }
  | { type: 'message_received'; message: IncomingMessage }
  | { type: 'model_nudged'; text: string }
  | { type: 'status_sent'; text: string; told: ReportedStatus }
  | {
      type: 'model_replied';
      model: string;
      origin: string;
      parts: ReplyPart[];
      truncated?: true;
      usage: Usage;
      /** What we had estimated the request at, to set later estimates right. */
      estimate: number;
    }
  | { type: 'model_adapted'; model: string; adapt: Adaptations }
  | {
      type: 'recovery_decided';
      failure: Failure;
      strategy: string;
      decision: RecoveryDecision;
      budget: { before: RecoveryBudget; after: RecoveryBudget };
      /** What the failed attempt cost, where it was billed. */
      usage?: Usage;
    }
  | ({
      type: 'context_compacted';
      stage: CompactionStage;
      summaryBy?: 'model' | 'journal';
      usage?: Usage;
      tokens: { before: number; after: number };
    } & Compaction)
  | {
      type: 'approval_answered';
      call: string;
      digest: string;
      granted: boolean;
      inDoubt?: true;
      holder?: string;
      reason?: string;
    }
  | { type: 'call_started'; call: string; effect: Effect; idempotencyKey: string; key?: string }
  | { type: 'call_noted'; call: string; note: Json }
  | { type: 'call_finished'; call: string; result: CallResult }
  | { type: 'hook_answered'; hook: 'before_tool' | 'after_tool'; call: string; passed: boolean; reason?: string }
  | { type: 'tools_disclosed'; tools: string[] }
  | { type: 'process_started'; process: ProcessIdentity }
  | { type: 'batch_started'; calls: PlannedCall[] }
  | { type: 'batch_noted'; note: Json }
  | { type: 'batch_checked'; report: BatchReport }
  | { type: 'strays_found'; changes: Change[] }
  | { type: 'check_started'; baseline?: Json; withOldChecks?: true }
  | { type: 'check_ended'; changes: Change[] }
  | { type: 'checks_swapped'; swap: Change[] }
  | { type: 'checks_swapped_back' }
  | { type: 'checks_answered'; accepted: boolean }
  | { type: 'checks_reverted'; changes: Change[] }
  | { type: 'answer_checked'; verdicts: CheckVerdict[]; sendBack?: string }
  | { type: 'warned'; message: string }
  | { type: 'gave_up'; reason: string }
  | { type: 'agent_spawned'; id: string; session: string; lineage: Ancestry; prompt: string }
  | { type: 'message_sent'; id: string; to: string; text: string }
  | { type: 'changes_undone'; report: UndoReport; task: number; afterStep?: number; redo?: true };

/** An event in its place: `seq` counts from 1 without gaps, and `at` is in milliseconds since 1970. */
export type Entry = Event & { seq: number; at: number };

export type EntryOf<Type extends Event['type']> = Extract<Entry, { type: Type }>;
