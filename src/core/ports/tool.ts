// The tool port: a tool, and a set of tools that opens and closes with a run.

import type { Json } from '../../util/json.ts';
import type { Knowledge } from './knowledge.ts';
import type { ToolSpec } from './model.ts';
import type { ProcessLog } from './process.ts';
import type { TargetHost } from './target.ts';

/** `read` changes nothing, `idempotent` is safe to do again, and `once` must never happen twice. */
export type Effect = 'read' | 'idempotent' | 'once';

/** What a call would do. Found without doing any of it, and before the earlier calls of its batch have run. */
export interface Assessment {
  effect: Effect;
  /** One line for a person: the command, or the path. */
  summary: string;
  needsApproval?: boolean;
  /** What the rule `tool:pattern` must match, all of them. Without any, only the rule `tool` allows the call. */
  subjects?: readonly string[];
  /** What a person should see before approving, where the summary doesn't say it all. */
  preview?: string;
  /** Set where the target can revert the call: all that it changes. */
  edits?: { paths: readonly string[]; allowErrors: boolean };
  /** It acts on Belay itself, so the target has nothing to watch or revert. */
  sparesTarget?: boolean;
  /** The business key: the effect happens once for it in the whole store. */
  key?: string;
  /** The key's stored result may be shown to other trees of sessions than the one that made it. */
  sharesResult?: boolean;
  /** Set where the call waits, and so is no repeat: how much of its time, at most, is waiting. May be Infinity. */
  waitsMs?: number;
}

export interface ToolOutput {
  text: string;
  /** `interrupted`: it was stopped midway, and its effect is unknown. */
  status?: 'ok' | 'error' | 'interrupted';
  images?: readonly { mediaType: string; bytes: Uint8Array }[];
  /** A unified diff, for people only. */
  diff?: string;
  memos?: Memos;
  /** The tool has put its whole output in `outputPath` itself. */
  spilled?: boolean;
}

/** Small facts that tools keep for the whole session, such as how a file looked when last seen. Null forgets one. */
export type Memos = [key: string, value: string | null][];

export interface CallContext {
  readonly session: string;
  /** The same for every attempt at this call. */
  readonly idempotencyKey: string;
  readonly signal: AbortSignal;
  /** The value that the run was given. */
  readonly context: unknown;
  readonly memos: ReadonlyMap<string, string>;
  readonly processes: ProcessLog;
  /** Where output too long for a result belongs. Its folder may not exist yet. */
  readonly outputPath: string;
  /** The tools of the agent that calls, by name. */
  readonly tools?: ReadonlyMap<string, ToolSpec>;
  /** What an interrupted attempt at this call had noted. */
  readonly notes: readonly Json[];
  /** Puts a note on disk, for the attempt that follows a crash. */
  note(value: Json): Promise<void>;
}

export type ReadBack = { happened: true; output: ToolOutput } | { happened: false } | undefined;

/** Every method may throw a ToolError. */
export interface Tool<Input = unknown> extends ToolSpec {
  /** Says whether a call whose arguments can't be read would have changed something. */
  readonly readOnly: boolean;
  /** Keeps its schema out of requests until the model asks for it. */
  readonly deferred?: boolean;
  /** A program or an MCP server defined it. The definitions of Belay's own tools change with Belay, which is no drift. */
  readonly external?: boolean;
  /** Describes it to a small model, which is then shown the required arguments alone. */
  readonly brief?: string;
  /** The model can look at what an interrupted call did, so asking for it again needs no person's word. */
  readonly modelSettlesDoubt?: boolean;
  /** In a batch that changes something, its target takes it with its neighbours: see `Batch.run`. */
  readonly batched?: boolean;
  /** Set where its calls have `subjects`. Says why the rule `tool:pattern` could match none of them, if so. */
  checkPattern?(pattern: string): string | undefined;
  parse(args: Json): Promise<Input>;
  assess(input: Input, call?: Pick<CallContext, 'context'>): Assessment | Promise<Assessment>;
  run(input: Input, call: CallContext): Promise<ToolOutput>;
  /** Finds out whether an interrupted call took effect. Undefined where it can't tell. */
  readBack?(input: Input, call: CallContext): Promise<ReadBack>;
}

/** Tools and knowledge beside the target's, such as a tool server, a memory or skills. One serves a whole tree. */
export interface Toolset {
  readonly tools: readonly Tool[];
  /** How the names begin of the tools that it would have, had their servers started. */
  readonly leftOut?: readonly string[];
  /** Its part of the system prompt. Holds nothing that varies by itself. */
  readonly instructions?: string;
  /** What the model should have at hand for a user's task. It is journaled with the task, as background. */
  background?(task: string): Promise<Background[]>;
  /** What to tell the model after a compaction, where that took something of this toolset's that it may still need. */
  afterCompaction?(compacted: Compacted): string | undefined;
  /** Whether this real path is one of its own files, which the target's tools may then read. */
  lends?(path: string): boolean;
  /** Puts the processes that it started on opening on record, once there is a run to record them in. */
  recordProcesses?(log: ProcessLog): Promise<void>;
  close?(): Promise<void>;
}

export interface Compacted {
  /** The results and background that the model had whole before, and those that it still has. */
  before: ShownText[];
  after: ShownText[];
  memos: ReadonlyMap<string, string>;
}

/** `source` is a tool's name, or a kind of background. */
export interface ShownText {
  source: string;
  text: string;
}

export interface Background {
  /** Names the tag that it is sent in, as `memory` does `<belay-memory>`. Lower-case letters only. */
  kind: string;
  text: string;
}

/** A toolset that isn't open yet. `inspect` opens it too, so opening stores nothing. */
export interface ToolsetSource {
  /** `location` and `knowledge` are the target's, where there is one. What can't be had is left out with `host.warn`. */
  open(host: TargetHost, location: string | undefined, knowledge?: Knowledge): Promise<Toolset>;
}
