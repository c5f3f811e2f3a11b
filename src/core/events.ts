// The journal's stored format. Each event states one fact; docs/durability.md describes them.

import type { Json, JsonObject } from '../util/json.ts';
import type { Adaptations, CompactionStage, Failure, RecoveryBudget, RecoveryDecision } from './failure.ts';
import type { ImagePart, ReplyPart } from './messages.ts';
import type { Outcome, Pause } from './outcome.ts';
import type { ProcessIdentity } from './ports/process.ts';
import type { BatchReport, Change, UndoReport } from './ports/target.ts';
import type { Assessment, Background, Effect, Memos } from './ports/tool.ts';
import type { RunSettings } from './settings.ts';
import type { Usage } from './usage.ts';

/** The version of the stored format, recorded when a session starts. */
export const FORMAT = 2;

/** Who sent a message. Only Belay sets this, so no message text can forge it. */
export type Sender =
  | { kind: 'user' }
  | { kind: 'system' }
  | { kind: 'agent'; session: string; name: string; relation: 'parent' | 'child' | 'sibling' };

export interface IncomingMessage {
  from: Sender;
  text: string;
  images?: ImagePart[];
  /** Text that toolsets attached to a user's task, such as recalled memories. */
  background?: Background[];
  /** The id of the `QueuedMessage` that this delivers, so that it is delivered only once. */
  delivers?: string;
  /** Set if the message reports the end of a subagent's run. */
  report?: { run: number; outcome: Outcome; reason?: string; endedAt: number };
}

export interface CallResult {
  /**
   * Only `ok`, `error` and `interrupted` calls can have run. `invalid` means an unknown tool or bad arguments, `denied`
   * is by the user or a hook, `refused` by the loop guard, and `skipped` follows an earlier failure in the batch.
   */
  status: 'ok' | 'error' | 'interrupted' | 'invalid' | 'denied' | 'refused' | 'skipped';
  text: string;
  images?: ImagePart[];
  /** The file with the full text, if the result is too long to send whole. */
  spill?: string;
  memos?: Memos;
  /** An `idempotent` call failed after it may have had its effect, so a repeat gets the same idempotency key. */
  isCutOff?: true;
  /** It ran in the sandbox. */
  inside?: true;
  /** How long the call waited, if it was one that waits. */
  waitedMs?: number;
  /** Set when the model repeats a call again after a refusal, which shows that it is stuck. */
  stuck?: true;
}

/** The outcome of one of the checks that a final answer must pass. */
export interface CheckVerdict {
  by: 'schema' | 'regression' | 'verify' | 'checks' | 'hook';
  passed: boolean;
  reason?: string;
}

/** A subagent's place in its tree. `root` and `parent` are session ids. */
export interface Ancestry {
  root: string;
  parent: string;
  name: string;
  type: string;
  depth: number;
  /** The folder that it works in, inside its parent's. */
  dir?: string;
}

/**
 * Points to a capture: the stored prompt, tools and settings that a run began with. `run` may be an earlier run, since
 * a run that another agent woke reuses the previous capture.
 */
export interface CaptureRef {
  run: number;
  sha256: string;
}

/** What a process records when it starts or resumes a run, and so becomes its owner. */
export interface RunOwnership {
  /** A random id that marks the child processes that this owner starts, so that they can be found after a crash. */
  marker: string;
  settings: RunSettings;
  target?: { name: string; location: string };
  /** The tools that are withheld, and the paths that must not change. Later runs in the session keep both. */
  deny?: readonly string[];
  protect?: readonly string[];
  /** Its pauses and its end are to be announced. */
  notifies?: true;
  /** The front end's own settings, from which it can rebuild the same agent for a resume. */
  launch?: JsonObject;
  /** The id of the chat message that was this run's task or answer, so that it counts only once. */
  messageId?: string;
}

/**
 * Turns before `drop.before` give way to a summary, and those before `trim.before` are shortened. Both bounds are a
 * `seq`. The current task is never dropped.
 */
export interface Compaction {
  drop?: { before: number; summary: string };
  trim?: { before: number; keepChars: number };
}

/**
 * What a status block (the status text at the end of a request) has told the model, so that it isn't repeated. The
 * strings are fingerprints of what was said.
 */
export interface ReportedStatus {
  run: number;
  /** How many steps the run had taken when the block was sent. */
  steps: number;
  subagents?: string;
  /** Set if it gave the target's status. */
  target?: string;
  /** Set if it said how the current instructions differ from the system prompt. */
  instructions?: string;
  /** Set if it stated the rules: approvals, protected paths and the check. */
  rules?: string;
}

/** A call that may change the target, as the target is told of it before the batch runs. */
export type PlannedCall = Pick<Assessment, 'effect' | 'summary' | 'edits'> & { call: string };

/** A point in a session tree's history: by session id, the `seq` of the last entry before it. */
export type Cut = Record<string, number>;

/** A rewind that is under way: all that another process needs to finish it. */
export interface PendingRewind {
  cut: Cut;
  /** Where the tree stood before, which is where a redo returns to. */
  from: Cut;
  run?: number;
  step?: number;
  redo?: true;
  /** The paths that changed during a command, and that the user chose to revert. */
  confirmed: string[];
  /** Set once the target is done. */
  report?: UndoReport;
}

export type Event =
  | { type: 'session_started'; format: number; nonce: string; lineage?: Ancestry }
  /** `traceParent`: the W3C `traceparent` of the span that a traced task began under. */
  | ({
      type: 'run_started';
      run: number;
      task: number;
      capture: CaptureRef;
      input: IncomingMessage;
      traceParent?: string;
    } & RunOwnership)
  /** `handover`: a fleet client or worker passed the run on cleanly, so this resume doesn't count as a crash. */
  | ({ type: 'run_resumed'; retry?: true; handover?: true } & RunOwnership)
  | { type: 'run_suspended'; pause?: Pause }
  | { type: 'run_ended'; run: number; outcome: Exclude<Outcome, 'paused'>; reason?: string; message?: string }
  | { type: 'message_received'; message: IncomingMessage }
  /** A notice from Belay itself to the model, such as a request to continue a reply that was cut off. */
  | { type: 'model_nudged'; text: string }
  | { type: 'status_sent'; text: string; told: ReportedStatus }
  | {
      type: 'model_replied';
      model: string;
      origin: string;
      parts: ReplyPart[];
      truncated?: true;
      usage: Usage;
      /** Our estimate of the request's tokens. Compared with `usage`, it calibrates later estimates. */
      estimate: number;
    }
  /** An outside agent's turn begins. It is a batch, which its calls join. If it is answered, `model_replied` follows. */
  | { type: 'turn_started' }
  /** The prompt is about to go to `session`, which is the outside agent's own id. */
  | { type: 'turn_prompted'; agent: string; session: string }
  /** A call of an outside agent, and the `text` before it. It comes again if the agent then asks for permission. */
  | { type: 'call_reported'; call: string; tool: string; json: string; summary: string; text?: string }
  | { type: 'model_adapted'; model: string; adapt: Adaptations }
  | {
      type: 'recovery_decided';
      failure: Failure;
      strategy: string;
      decision: RecoveryDecision;
      budget: { before: RecoveryBudget; after: RecoveryBudget };
      /** What the failed attempt cost, if it was billed. */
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
  | { type: 'call_started'; call: string; effect: Effect; idempotencyKey: string; key?: string; inside?: true }
  | { type: 'call_noted'; call: string; note: Json }
  /** `summary` describes a call that has no earlier entry to do so, such as a read. */
  | { type: 'call_finished'; call: string; result: CallResult; summary?: string }
  | { type: 'hook_answered'; hook: 'before_tool' | 'after_tool'; call: string; passed: boolean; reason?: string }
  | { type: 'tools_disclosed'; tools: string[] }
  /** A toolset has gained these during a run, so no capture lists them. */
  | { type: 'tools_added'; tools: string[] }
  | { type: 'process_started'; process: ProcessIdentity }
  | { type: 'batch_started'; calls: PlannedCall[] }
  | { type: 'batch_noted'; note: Json }
  /** `corrected` replaces the results of calls whose changes were rolled back. */
  | { type: 'batch_checked'; report: BatchReport; corrected?: { call: string; text: string }[] }
  /** Changes made by a process that a command left running in the background. */
  | { type: 'strays_found'; changes: Change[] }
  | { type: 'check_started'; baseline?: Json; withOldChecks?: true; inside?: true }
  | { type: 'check_ended'; changes: Change[] }
  /** The task's changes to tests and their settings are about to be swapped out, to run the originals. */
  | { type: 'checks_swapped'; swap: Change[] }
  | { type: 'checks_swapped_back' }
  | { type: 'checks_answered'; accepted: boolean }
  | { type: 'checks_reverted'; changes: Change[] }
  | { type: 'answer_checked'; verdicts: CheckVerdict[]; sendBack?: string }
  | { type: 'warned'; message: string }
  | { type: 'gave_up'; reason: string }
  | { type: 'agent_spawned'; id: string; session: string; lineage: Ancestry; prompt: string }
  | { type: 'message_sent'; id: string; to: string; text: string }
  /** Without `pending`, no rewind is under way any more. */
  | { type: 'rewind_noted'; pending?: PendingRewind }
  /**
   * The session is again as it was after entry `to`. Only the root's entry has `tree`, whose `left` holds the changes
   * that couldn't be reverted.
   */
  | {
      type: 'rewound';
      to: number;
      redo?: true;
      tree?: Pick<PendingRewind, 'from' | 'run' | 'step'> & { report: UndoReport; left: Change[] };
    }
  /** The entries before this one are a copy of those of `session`, which worked on `location`. */
  | { type: 'forked'; session: string; run: number; step: number; location?: string }
  | { type: 'changes_undone'; report: UndoReport; task: number; afterStep?: number; redo?: true };

/**
 * An event as the journal holds it. `seq` counts from 1 without gaps, and `at` is in milliseconds since 1970. `order` is
 * a logical clock across the journals of a tree, and is left out where it equals a root's `seq`.
 */
export type Entry = Event & { seq: number; at: number; order?: number };

export type EntryOf<Type extends Event['type']> = Extract<Entry, { type: Type }>;
