// The target port: what an agent works on, and how a target plugs into the command line.

import type { Json } from '../../util/json.ts';
import type { Redactor } from '../redaction.ts';
import type { Knowledge } from './knowledge.ts';
import type { Command, CommandResult, InteractiveCommand, RunningProcess } from './process.ts';
import type { Blobs } from './store.ts';
import type { Assessment, Memos, Tool, ToolOutput } from './tool.ts';

/** What the agent works on and changes: a folder, or a TouchDesigner project. Lists of changes are oldest first. */
export interface Target {
  readonly name: string;
  /** Where it is: an absolute path, for a workspace. */
  readonly location: string;
  readonly tools: readonly Tool[];
  /** The patterns of what must not change, as the user gave them. */
  readonly protect?: readonly string[];
  /** Its part of the system prompt. Holds nothing that varies by itself, such as the time. */
  instructions(): Promise<string>;
  /** What goes on between calls, such as background processes. The model is told whenever this changes. */
  status?(memos: ReadonlyMap<string, string>): string | undefined;
  /** Further instructions for what a step touched, given the keys of its memos. The first line of each names it. */
  instructionsAt?(keys: readonly string[]): string[];
  /** Observes a batch, checks what it changed, and reverts it if it broke something. Not called for reads alone. */
  transact(batch: Batch): Promise<BatchReport>;
  /** Finds what work outside a batch changes, and reverts nothing. Absent if commands can't change the target. */
  readonly observe?: (work: Work) => Promise<Change[]>;
  /** The task has completed, so the snapshots of its watches need not be kept. */
  endWatches?(): Promise<void>;
  /** The critical errors that these changes introduced and that are still there. */
  regressions(changes: readonly Change[]): Promise<Damage[]>;
  /** The errors that remain in what was changed with `allow_errors`. They fail nothing, but the user should know. */
  allowedErrors?(changes: readonly Change[]): Promise<Damage[]>;
  /** Absent if the target holds no checks. */
  readonly checks?: CheckSwapper;
  /** A fingerprint of each path that `edits` named, to tell whether it changed during a pause. One of `earlier` that still holds is returned as it is. */
  fingerprints(paths: readonly string[], earlier?: Record<string, string>): Promise<Record<string, string>>;
  /** These changes as a unified diff. */
  diff(changes: readonly Change[]): Promise<string>;
  /**
   * Reverts those of the changes that are still in place. `confirm` picks among the paths that commands changed.
   * Whatever is not back afterwards is among the conflicts. An undo that a crash cut off is repeated with the same `id`.
   */
  undo(changes: readonly Change[], confirm: (paths: string[]) => Promise<string[]>, id?: string): Promise<UndoReport>;
  /** Makes an independent copy, for a fork. Absent if the target can't be copied. */
  copy?(request: CopyRequest): Promise<TargetCopy>;
  /** Runs a command of the user's, such as a check, in the target's folder. */
  runCommand(command: Command): Promise<CommandResult>;
  /** Runs the verify command, where that differs from `runCommand`. */
  runCheck?(command: Command): Promise<CommandResult>;
  /** Starts an outside agent in the target's folder: in the sandbox, if every command has to run there. */
  startAgent?(command: InteractiveCommand): Promise<RunningProcess>;
  /** Teaches the redactor the secrets that an outside agent's call may have written or printed. */
  learnSecrets?(command: string, output: string): void;
  /** Absent if it is switched off, or the target has none. */
  readonly sandbox?: TargetSandbox;
  /** The same target, narrowed to a folder inside it. Throws a ToolError for any other. */
  within(dir: string): Promise<Target>;
  /** Called once this process is done with it. */
  close?(): void;
}

/** Where a target runs the commands that nobody approved. */
export interface TargetSandbox {
  /** Throws a usage error if no run may start without it, and it doesn't work. */
  require(): Promise<void>;
  /** Its rules, for the model. Undefined where no command would run in it. */
  describe(): string | undefined;
  /** Whether a command line from the settings, such as the verify command, runs inside. */
  holds(line: string): Promise<boolean>;
  close(): Promise<void>;
}

/** A target that isn't open yet. */
export interface TargetSource {
  readonly knowledge?: Knowledge;
  /** The patterns of what must not change, if any were given. */
  readonly protect?: readonly string[];
  /** No run may start unless its sandbox works. */
  readonly needsSandbox?: boolean;
  /** The same target with these patterns instead. */
  protecting?(protect: string[]): TargetSource;
  /**
   * Called anew for each run, resume, diff or undo, so an open target serves one session and its subagents. Changes
   * nothing. Throws a usage error if the target isn't there.
   */
  open(host: TargetHost): Promise<Target>;
}

/** What the runtime provides to a target. */
export interface TargetHost {
  /** Belay's own folder. No tool may write under it. */
  readonly home: string;
  /** What the library's caller gave the run, to say who it is for. */
  readonly context?: unknown;
  readonly blobs: Blobs;
  readonly redactor: Redactor;
  /** Has the redactor learn the secrets that other processes have saved in the home since, such as a renewed login. */
  refreshSecrets?(): void;
  /** Environment variables that hold provider keys. */
  readonly secretVariables: readonly string[];
  /** Whether tools may read this real path even outside the target: it holds a long result, or a toolset's file. */
  isReadable(path: string): boolean;
  /** Whether the run's allow rules cover a call with these subjects. */
  allows?(tool: string, subjects?: readonly string[]): boolean;
  /** Aborts when the run is stopped, in case opening takes long. */
  readonly signal?: AbortSignal;
  warn(message: string): void;
}

/** One thing in the target, before and after. Only the target understands the two states; null means absent. */
export interface Change {
  /** Absolute for a file. `shownPath` makes it relative to the target's location for people. */
  path: string;
  before: Json;
  after: Json;
  /** `command`: it changed while a command ran, so the user may have changed it. */
  by: 'edit' | 'command';
  allowErrors?: boolean;
  /** Another agent changed the same thing next, and may have reported that first. */
  overtaken?: boolean;
  /** It happened outside any batch, while a background process may have been running. */
  stray?: true;
  /** It happened while the verify command ran. */
  duringCheck?: true;
  /** It is no file or operator, but something that undo needs, such as git's HEAD. The target names the kind. */
  internal?: string;
}

/** A critical error: something doesn't parse, or is protected and was changed. */
export interface Damage {
  path: string;
  line?: number;
  message: string;
}

export interface UndoReport {
  /** The changes that the undo itself made. Undoing these brings the work back. */
  changes: Change[];
  /** What was left as it is, and why. */
  conflicts: { path: string; reason: string }[];
}

export interface CopyRequest {
  /** The session that will work on the copy. */
  name: string;
  /** Where it goes. Default: a place in Belay's home. */
  dir?: string;
  /** The changes to revert in the copy. */
  without: readonly Change[];
  /** The steps that were cut off, whose changes aren't recorded yet: a batch's notes, a check's baseline, swapped checks. */
  unfinished: readonly { notes: readonly Json[]; check?: Json; swap: readonly Change[] }[];
  /** The step to go back to: when it ended, the changes up to it, and the notes of the batches on either side. */
  step: { atMs: number; changes: readonly Change[]; notesBefore: readonly Json[]; notesAfter: readonly Json[] };
}

export interface TargetCopy extends Pick<UndoReport, 'conflicts'> {
  location: string;
  /** The folder that was copied, and its copy. They may lie above the two locations. */
  folders: [from: string, to: string];
  /** What the fork's journal keeps of an `internal` change, whose path has been rebased. Most are the original's alone. */
  adopt(change: Change): Change | undefined;
  discard(): Promise<void>;
}

// Batches

/** The tool calls of one reply. After a crash or a pause the target gets the same batch again, with its notes. */
export interface Batch {
  /** The calls that may change something, in order. */
  readonly calls: readonly Assessment[];
  /** The id of the root session. */
  readonly session: string;
  /** Whether hooks run around the calls. What they write belongs to the batch. */
  readonly hasHooks?: boolean;
  /** What this task has changed before, by any of its agents. */
  readonly earlier: readonly Change[];
  readonly signal: AbortSignal;
  /** Whether the task must pass its original checks, so that no change to one may go unseen. */
  readonly watchesChecks?: boolean;
  /** The watches that this session has journaled. */
  readonly watches: SessionGuardState['watches'];
  /** What earlier attempts journaled with `note`. Validate them with `parseStored`. */
  readonly notes: readonly Json[];
  /** Journals a note. Blobs that it names are kept as long as the session is. */
  note(value: Json): Promise<void>;
  /** The current value of one of the session's memos, after the calls that have a result. */
  memo(key: string): string | undefined;
  /** What each of `calls` has noted so far, in the same order. Finished calls keep their notes. */
  callNotes(): readonly (readonly Json[])[];
  /**
   * Runs the calls that have no result yet, and returns those of `calls` that have ever begun. If it throws, the run is
   * stopping: the target releases its locks and leaves the rest to the next attempt.
   *
   * Consecutive calls to `batched` tools go to `send` together instead of to their `run`, once their start is journaled.
   * After a crash those without a result are sent again, and the target must not apply them twice.
   */
  run(send?: SendBatched): Promise<readonly Assessment[]>;
}

/** Runs calls in order as one request. A change that was skipped, because an earlier one failed, has no output. */
export type SendBatched = (calls: readonly BatchedCall[]) => Promise<(ToolOutput | undefined)[]>;

/** A call to a `batched` tool that has passed approval and its hooks. Its id is the same after a crash. */
export interface BatchedCall {
  id: string;
  tool: string;
  input: unknown;
}

export interface BatchReport {
  /** What stays changed. */
  changes: Change[];
  /** The critical errors that the batch added. */
  damage: Damage[];
  /** Set if there is damage. `reverted` only once the target has been read back and found restored. */
  rollback?: 'reverted' | 'failed' | 'impossible';
  /** For the model and the user: what broke, what was done about it, and warnings. */
  hint?: string;
  memos?: Memos;
  watches?: Watches;
}

// Work outside a batch

/** What `Target.observe` is asked about. */
export type Work = (CheckWork | InterruptedCheck | BackgroundWork) & Pick<Batch, 'session' | 'signal'>;

/** The verify command. `run` journals the baseline and then runs it. */
interface CheckWork {
  readonly kind: 'check';
  readonly earlier: readonly Change[];
  run(baseline: Json): Promise<void>;
}

/** A verify command that a crash or a stop cut off. What changed after `untilMs` is someone else's doing. */
interface InterruptedCheck {
  readonly kind: 'interrupted_check';
  readonly baseline: Json;
  readonly untilMs?: number;
}

/** The processes that the task left running. */
interface BackgroundWork {
  readonly kind: 'background';
  readonly task: TaskRecord;
}

/** A record that a command left processes running. Until they are gone, the target is watched between batches too. */
export type Watch = {
  /** The marker that the processes carry. */
  marker: string;
  /** How many changes the task had recorded before the command. */
  changesBefore: number;
  /** The target before the command. */
  snapshot: Json;
};

/** Watches that were opened, or with null ended, by id. An ended one is remembered, as another session may hold it too. */
export type Watches = Record<string, Watch | null>;

/** What a session's journal holds for the target from one batch to the next. It may date from earlier tasks. */
export interface SessionGuardState {
  readonly watches: ReadonlyMap<string, Watch | null>;
  readonly memos: ReadonlyMap<string, string>;
}

/** What the journals say of a task. */
export interface TaskRecord extends Pick<Batch, 'watchesChecks'> {
  readonly startedAt: number;
  readonly changes: readonly Change[];
  /** It has had no subagents. */
  readonly isAlone: boolean;
  /** One for each of its agents. */
  readonly sessions: readonly SessionGuardState[];
  pauseIntervals(): Promise<PauseInterval[]>;
}

/** A time for which the task was paused or stopped. */
export interface PauseInterval {
  fromMs: number;
  toMs: number;
  /** The markers whose processes had all been ended by then. */
  ended: readonly string[];
}

// Changed checks

/** Puts a task's checks (its tests, test settings and check scripts) back as they were, for a second run of verify. */
export interface CheckSwapper {
  /** Undefined if these changes leave every check of this command as it was. */
  findOriginals(changes: readonly Change[], command: string): Promise<OriginalChecks | undefined>;
  swapIn(swap: readonly Change[], signal: AbortSignal): Promise<UndoReport>;
  /** The paths at which a background process may have undone `swapIn`. */
  overwritten(swap: readonly Change[]): Promise<string[]>;
  /** Reverts `swapIn`, however far that got. A stop doesn't interrupt it. */
  swapBack(swap: readonly Change[], hasCrashed: boolean, signal: AbortSignal): Promise<void>;
}

/** In each change, `before` is the original version and `after` is the agent's. */
export interface OriginalChecks {
  /** The checks that were changed or deleted, and new settings that affect them. */
  changed: Change[];
  diff: string;
  /** `changed`, and the new tests, which are set aside for the second run. */
  swap: Change[];
}

// The command line

/** The settings that any target is given. One that can't honour a setting refuses it when it is opened. */
export interface TargetSettings {
  dir?: string;
  addDirs?: string[];
  protect?: string[];
  passEnv?: string[];
  rollback?: boolean;
}

/** Adds a target other than the workspace to the command line. It is loaded at every start, so it must import little. */
export interface TargetPlugin {
  source(settings: TargetSettings): TargetSource;
  /** The target's own command, and its subcommands. */
  command: { name: string; description: string; actions: readonly PluginAction[] };
}

export interface PluginAction {
  name: string;
  description: string;
  /** The help text of each option, by its usage, such as `--port <n>`. */
  options?: Record<string, string>;
  /** `output` goes to stdout, and `remarks` to stderr. */
  run(home: string, flags: Record<string, unknown>): Promise<{ output: string; remarks?: string; exitCode: number }>;
}
