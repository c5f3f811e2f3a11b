// The target port: what an agent works on, and how a target plugs into the command line.

import type { Json } from '../../util/json.ts';
import type { Redactor } from '../redaction.ts';
import type { Knowledge } from './knowledge.ts';
import type { Command, CommandResult } from './process.ts';
import type { Blobs } from './store.ts';
import type { Assessment, Memos, Tool, ToolOutput } from './tool.ts';

/** What the runtime lends a target. */
export interface TargetHost {
  /** Belay's own folder. No tool may write under it. */
  readonly home: string;
  readonly blobs: Blobs;
  readonly redactor: Redactor;
  /** Environment variables that hold provider keys. */
  readonly secretVariables: readonly string[];
  /** Whether tools may read this real path wherever it lies: it is a result that was cut, or a toolset lends it. */
  isReadable(path: string): boolean;
  /** Aborts when the run is stopped, for an opening that takes long. */
  readonly signal?: AbortSignal;
  warn(message: string): void;
}

/** One thing in the target, before and after. Only the target reads the two states; null means absent. */
export interface Change {
  path: string;
  before: Json;
  after: Json;
  /** `command`: it changed while a command ran, so a person may have changed it. */
  by: 'edit' | 'command';
  allowErrors?: boolean;
  /** Another agent changed the same thing next, and may have reported that first. */
  overtaken?: boolean;
  /** It happened outside any batch, while a command had left a process running. */
  stray?: true;
  /** It happened while `verify` ran. */
  duringCheck?: true;
}

/** A critical error: something doesn't parse, or is protected and was changed. */
export interface Damage {
  path: string;
  line?: number;
  message: string;
}

/** A call to a `joint` tool that has passed approval and its hooks. Its id is the same after a crash. */
export interface BatchedCall {
  id: string;
  tool: string;
  input: unknown;
}

/** Runs calls in order as one request. A change that was skipped, as an earlier one failed, has no output. */
export type SendBatched = (calls: readonly BatchedCall[]) => Promise<(ToolOutput | undefined)[]>;

/** The calls of one reply, as the target sees them. After a crash the same batch is offered again, with its notes. */
export interface Batch {
  /** Whether the task is held to its checks as they were, so that no change to one may go unseen. */
  readonly watchesChecks?: boolean;
  /** The calls that may change something, in order. */
  readonly calls: readonly Assessment[];
  /** What this task has changed before, by any of its agents. */
  readonly earlier: readonly Change[];
  readonly signal: AbortSignal;
  readonly notes: readonly Json[];
  /** Puts a note on disk. Blobs that it names are kept as long as the session is. */
  note(value: Json): Promise<void>;
  /** One of the session's memos as it stands now, after the calls that have a result. */
  memo(key: string): string | undefined;
  /** What each of `calls` has noted up to now, in the same order. Finished calls keep their notes. */
  callNotes(): readonly (readonly Json[])[];
  /**
   * Runs whichever calls have no result yet, and says which of `calls` have ever begun. Where it throws, the run is
   * stopping: the target lets go of its locks and leaves the rest to the next attempt.
   *
   * Each unbroken row of calls to `joint` tools goes to `send` instead of their `run`, once their intents are on disk.
   * After a crash those without a result come again, and the target must not apply them twice.
   */
  run(send?: SendBatched): Promise<readonly Assessment[]>;
}

export interface BatchReport {
  /** What stays changed. */
  changes: Change[];
  /** The critical errors that the batch added. */
  damage: Damage[];
  /** Set where there is damage. `reverted` only once a read-back has shown it. */
  rollback?: 'reverted' | 'failed' | 'impossible';
  /** For the model and the user: what broke, what was done about it, and warnings. */
  hint?: string;
  memos?: Memos;
}

export interface UndoReport {
  /** The changes that the undo itself made. Undoing these brings the work back. */
  changes: Change[];
  /** What was left as it is, and why. */
  conflicts: { path: string; reason: string }[];
}

/** What it takes to have a task's checks as they were. In each change, `before` is the old version. */
export interface OriginalChecks {
  /** The checks that were changed or deleted, and new settings that bear on them. */
  changed: Change[];
  diff: string;
  /** `changed`, and the new tests, which are set aside meanwhile. */
  swap: Change[];
}

/** A time for which the task was paused or stopped. */
export interface PauseInterval {
  fromMs: number;
  toMs: number;
  /** The markers whose processes had all been ended by then. */
  ended: readonly string[];
}

/** What the journals say of a task. */
export interface TaskRecord {
  /** As in a batch. */
  readonly watchesChecks?: boolean;
  readonly startedAt: number;
  /** Oldest first. */
  readonly changes: readonly Change[];
  /** It has had no subagents. */
  readonly isAlone: boolean;
  /** Those of each of its agents. They may date from earlier tasks. */
  readonly memos: readonly ReadonlyMap<string, string>[];
  pauseIntervals(): Promise<PauseInterval[]>;
}

/** What the agent changes. */
export interface Target {
  readonly name: string;
  /** Where it is: an absolute path, for a workspace. */
  readonly location: string;
  readonly tools: readonly Tool[];
  /** The patterns of what must not change, as the user gave them. */
  readonly protect?: readonly string[];
  /** Its part of the system prompt. Holds nothing that varies by itself, such as the time. */
  instructions(): Promise<string>;
  /** Takes a baseline, runs the batch, checks it, and reverts it if it broke something. Not called for mere reads. */
  transact(batch: Batch): Promise<BatchReport>;
  /** The critical errors that these changes, oldest first, brought in and that are still there. */
  regressions(changes: readonly Change[]): Promise<Damage[]>;
  /** The errors that are still in what was changed with `allow_errors`. They fail nothing, but a person should know. */
  allowedErrors?(changes: readonly Change[]): Promise<Damage[]>;
  /** What processes that the task left running may have done to protected things, and its changes don't have yet. */
  backgroundChanges?(task: TaskRecord, signal: AbortSignal): Promise<Change[]>;
  /** The task has completed, so what `strays` compares with need not be kept. */
  endWatches?(): Promise<void>;
  /** Finds what `verify` changes, where a command can change the target. The baseline outlasts a crash. */
  readonly checks?: {
    changesDuring(
      earlier: readonly Change[],
      signal: AbortSignal,
      check: (baseline: Json) => Promise<void>,
    ): Promise<Change[]>;
    /** For a check that was cut off. What changed after `untilMs` is someone else's doing. */
    changesSince(baseline: Json, signal: AbortSignal, untilMs?: number): Promise<Change[]>;
    /** Undefined where these changes, oldest first, leave every check of this command as it was. */
    asTheyWere(changes: readonly Change[], command: string): Promise<OriginalChecks | undefined>;
    swapIn(swap: readonly Change[], signal: AbortSignal): Promise<UndoReport>;
    /** The paths at which a process that the task left running may have undone `swapIn`. */
    overwritten(swap: readonly Change[]): Promise<string[]>;
    /** Takes back `swapIn`, however far that got. A stop doesn't cut it short. */
    swapBack(swap: readonly Change[], hasCrashed: boolean, signal: AbortSignal): Promise<void>;
  };
  /** A fingerprint of each path that `edits` named, to tell whether it changed during a pause. */
  fingerprints(paths: readonly string[]): Promise<Record<string, string>>;
  /** These changes, oldest first, as a unified diff. */
  diff(changes: readonly Change[]): Promise<string>;
  /** Reverts these changes where they still stand. `confirm` picks which of the paths changed by commands to revert. */
  undo(changes: readonly Change[], confirm: (paths: string[]) => Promise<string[]>): Promise<UndoReport>;
  /** Runs a command of the user's, such as a check, in the target's folder. */
  runCommand(command: Command): Promise<CommandResult>;
  /** The same target, narrowed to a folder inside it. Throws a ToolError for any other. */
  within(dir: string): Promise<Target>;
}

/** A target that isn't open yet. */
export interface TargetSource {
  readonly knowledge?: Knowledge;
  /** The patterns of what must not change, where its maker named any. */
  readonly protect?: readonly string[];
  /** The same target with these patterns instead. */
  protecting?(protect: string[]): TargetSource;
  /** Changes nothing. Throws a usage error where the target isn't there. */
  open(host: TargetHost): Promise<Target>;
}

/** The settings that any target is given. One that can't honour a setting refuses it when it is opened. */
export interface TargetSettings {
  dir?: string;
  addDirs?: string[];
  protect?: string[];
  passEnv?: string[];
  rollback?: boolean;
}

/** How a target beside the workspace joins the command line. It is loaded at every start, so it loads little itself. */
export interface TargetPlugin {
  source(settings: TargetSettings): TargetSource;
  /** The target's own command, and what can follow it. */
  command: { name: string; description: string; actions: readonly PluginAction[] };
}

export interface PluginAction {
  name: string;
  description: string;
  /** From usage, such as `--port <n>`, to help. */
  options?: Record<string, string>;
  /** `output` goes to stdout, and `remarks` to stderr. */
  run(home: string, flags: Record<string, unknown>): Promise<{ output: string; remarks?: string; exitCode: number }>;
}
