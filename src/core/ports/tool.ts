// The tool port: a tool, and a set of tools that opens and closes with a run.

import type { Json } from '../../util/json.ts';
import type { Knowledge } from './knowledge.ts';
import type { ToolSpec } from './model.ts';
import type { OutsideAgent } from './outside-agent.ts';
import type { ProcessLog } from './process.ts';
import type { TargetHost } from './target.ts';

/** `read` changes nothing, `idempotent` is safe to do again, and `once` must never happen twice. */
export type Effect = 'read' | 'idempotent' | 'once';

/** What a call would do. It is worked out without side effects, before any call of the batch has run. */
export interface Assessment {
  effect: Effect;
  /** One line for a person: the command, or the path. */
  summary: string;
  needsApproval?: boolean;
  /** The call is of no use in a sandbox, as it needs the user's credentials. So it needs approval even beside one. */
  needsOutside?: true;
  /** Set if the call runs in the target's sandbox. `unless_approved`: a person's approval lets it out. */
  inside?: 'always' | 'unless_approved';
  /** The call asks to run outside a sandbox that would otherwise hold it. */
  leavesSandbox?: true;
  /** The hosts that it needs approval to reach, as `--allow-host` takes them. */
  hosts?: readonly string[];
  /**
   * The strings that a rule `tool:pattern` must all match to allow the call. Without any, only the rule `tool` does.
   */
  subjects?: readonly string[];
  /** What a person should see before approving, where the summary doesn't say it all. */
  preview?: string;
  /** Set if the target can revert the call: every path that it changes. */
  edits?: { paths: readonly string[]; allowErrors: boolean };
  /** The call changes nothing until its first `note` has been stored, so that one write can sync its start too. */
  notesFirst?: boolean;
  /** The call is a command that is known only to read, so there is nothing to look for afterwards, or to sync. */
  changesNothing?: boolean;
  /** The call acts only on Belay itself, so the target has nothing to watch or revert. */
  sparesTarget?: boolean;
  /**
   * A business key, such as an order number. The effect happens once for each key, across all sessions of the store.
   */
  key?: string;
  /** The result stored for the key may be shown to sessions outside the tree that produced it. */
  sharesResult?: boolean;
  /** Set if the call waits, which exempts it from the loop guard: the most time that counts as waiting, or Infinity. */
  waitsMs?: number;
}

export interface ToolOutput {
  text: string;
  /** `interrupted`: it was stopped midway, and its effect is unknown. */
  status?: 'ok' | 'error' | 'interrupted';
  /** An `idempotent` call failed after it may have had its effect. */
  isCutOff?: true;
  images?: readonly { mediaType: string; bytes: Uint8Array }[];
  /** A unified diff, for people only. */
  diff?: string;
  memos?: Memos;
  /** The tool has put its whole output in `outputPath` itself. */
  spilled?: boolean;
}

/** Small facts that tools keep for the whole session, such as how a file looked when last read. Null deletes a key. */
export type Memos = [key: string, value: string | null][];

export interface CallContext {
  readonly session: string;
  /** The same for every attempt at this call. */
  readonly idempotencyKey: string;
  readonly signal: AbortSignal;
  /** The `context` option of the run. */
  readonly context: unknown;
  readonly memos: ReadonlyMap<string, string>;
  readonly processes: ProcessLog;
  /** The call must run in the target's sandbox. */
  readonly inside?: boolean;
  /** Where output too long for a result belongs. Its folder may not exist yet. */
  readonly outputPath: string;
  /** The tools of the agent that calls, by name. */
  readonly tools?: ReadonlyMap<string, ToolSpec>;
  /** The notes that an interrupted attempt at this call had saved. */
  readonly notes: readonly Json[];
  /** Shows the user the last lines of a call that is still running. Each replaces the one before. */
  showOutput?(lastLines: string): void;
  /** Whether a call of this tool with that assessment could run with nobody asked, neither a person nor a hook. */
  isAllowed?(assessment: Assessment): boolean;
  /**
   * Asks the user. Undefined if they decline, or nobody may be asked. With `onPause`, which is added to the question,
   * the run pauses if nobody is at a prompt: this then rejects, and the tool must throw that error. The call is
   * attempted again after the pause, and gets its earlier answers when it asks the same. `withdrawn` must abort by
   * the time that the call ends.
   */
  ask?(
    question: { text: string; choices?: string[]; onPause?: string },
    withdrawn: AbortSignal,
  ): Promise<string | undefined>;
  /** Saves a note durably, for the attempt that follows a crash. */
  note(value: Json): Promise<void>;
}

/** Whether an interrupted call took effect. Undefined if the tool can't tell. */
export type ReadBack = { happened: true; output: ToolOutput } | { happened: false } | undefined;

/** Every method may throw a ToolError. */
export interface Tool<Input = unknown> extends ToolSpec {
  /** True if no call to it changes anything. This decides for a call whose arguments can't be read or assessed. */
  readonly readOnly: boolean;
  /** Keeps its schema out of requests until the model asks for it. */
  readonly deferred?: boolean;
  /**
   * Defined by a program or an MCP server, so a resume reports a change to its definition. Belay's own tools may be
   * reworded by an upgrade.
   */
  readonly external?: boolean;
  /** Describes it to a small model, which is then shown the required arguments alone. */
  readonly brief?: string;
  /** The model can check what an interrupted call did, so repeating one needs no decision from the user. */
  readonly modelSettlesDoubt?: boolean;
  /** In a batch that changes something, adjacent calls to such tools go to the target together: see `Batch.run`. */
  readonly batched?: boolean;
  /** For a tool whose calls have `subjects`: says why the rule `tool:pattern` could never match, if it couldn't. */
  checkPattern?(pattern: string): string | undefined;
  parse(args: Json): Promise<Input>;
  assess(input: Input, call?: Pick<CallContext, 'context'>): Assessment | Promise<Assessment>;
  run(input: Input, call: CallContext): Promise<ToolOutput>;
  /** Finds out whether an interrupted call took effect. */
  readBack?(input: Input, call: CallContext): Promise<ReadBack>;
}

/** Tools and knowledge in addition to the target's, such as a tool server, memory or skills. Subagents share them. */
export interface Toolset {
  readonly tools: readonly Tool[];
  /** An agent that takes the place of the model and of all other tools. `tools` are then the kinds of its own calls. */
  readonly outside?: OutsideAgent;
  /** The name prefixes of the tools that are missing because their servers didn't start. */
  readonly leftOut?: readonly string[];
  /** Changes only when the user sets it up differently, such as with other servers. Requests then list tools anew. */
  readonly configured?: string;
  /** Its part of the system prompt. It must not vary between runs by itself, or the prompt cache would be lost. */
  readonly instructions?: string;
  /** Text that is relevant to a user's task. It is journaled and sent along with the task. */
  background?(task: string): Promise<Background[]>;
  /** A reminder for the model, if a compaction removed text from this toolset that it may still need. */
  afterCompaction?(compacted: Compacted): string | undefined;
  /** Whether this real path is one of its own files, which the target's tools may then read. */
  lends?(path: string): boolean;
  /** Brings `tools` up to date, before a request to the model. Resolves to whether they changed. */
  refresh?(): Promise<boolean>;
  /** Journals the processes that it started when it opened, once there is a run to record them in. */
  recordProcesses?(log: ProcessLog): Promise<void>;
  close?(): Promise<void>;
}

/** What a compaction did, as a toolset is told of it. */
export interface Compacted {
  /** The results and background texts that the model could read in full before the compaction, and after it. */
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
  /**
   * `location` and `knowledge` are the target's, if any. Leave out what fails to open, and report it with `host.warn`.
   */
  open(host: TargetHost, location: string | undefined, knowledge?: Knowledge): Promise<Toolset>;
}
