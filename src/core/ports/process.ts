// A command to run, its result, and the record of the processes it starts.

export interface Command {
  /** For the platform's shell. */
  line: string;
  stdin?: string;
  timeoutMs: number;
  signal: AbortSignal;
  processes: ProcessLog;
}

export interface CommandResult {
  /** `unstartable`: `output` says why. */
  ended: 'exited' | 'timed_out' | 'aborted' | 'unstartable';
  /** 128 plus the signal's number where one ended it. Null unless it exited. */
  exitCode: number | null;
  /** Both streams as they came, without provider keys, and cut to head and tail where long. */
  output: string;
}

/** Names one process for good: an id alone is reused. */
export interface ProcessIdentity {
  pid: number;
  /** When it started, as the system tells it. */
  birth: string;
  /** It serves every agent of the tree, as a tool server does, so the stop of one agent doesn't end it. */
  shared?: true;
}

/** Lets whoever takes over a run find and end the processes that its dead owner started. */
export interface ProcessLog {
  /** Already in the journal. A child carries it in its environment, so it is found even if `started` never ran. */
  readonly marker: string;
  started(process: ProcessIdentity): Promise<void>;
}
