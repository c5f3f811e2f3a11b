import type { Knowledge } from './knowledge.ts';
import type { ProcessLog } from './processes.ts';
import type { TargetHost } from './target.ts';
import type { Tool } from './tool.ts';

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
