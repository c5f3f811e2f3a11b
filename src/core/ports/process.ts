// Child processes: the Executor port that starts them, the commands that run on it, and the record that finds them
// again after a crash.

/**
 * A place where programs run, such as this machine. Shell commands, `--verify`, hooks, git, checker commands and
 * searches all start here, and each names its executor. A back end only starts and kills processes: time-outs,
 * aborts, shells and output handling are built on top of it, in `exec/`, and so are the same everywhere.
 */
export interface Executor {
  /** Starts a program with no terminal. Rejects if it can't, with a message that gives the cause. */
  start(request: ProcessRequest): Promise<RunningProcess>;
}

export interface ProcessRequest {
  /** The program's absolute path. No shell reads `args`. */
  file: string;
  args: readonly string[];
  cwd: string;
  env: Record<string, string | undefined>;
  /** All of the input. Without it, the program reads end-of-file at once. */
  stdin?: string;
  /** Instead of `stdin`: the input stays open, for `write`. */
  keepsInput?: true;
  /** Files of Belay's own that the program reads, such as a script. A sandbox copies them in, to the same paths. */
  files?: readonly string[];
  /** An id that the process and its descendants inherit, so that they can be found even once their parent is gone. */
  mark: string;
  /** Its output is read as usual, but neither the process nor its pipes keep Belay alive. */
  background?: true;
  onStdout(text: string): void;
  onStderr(text: string): void;
}

export interface RunningProcess {
  /** Undefined where the process is in a sandbox, which can't outlive Belay. */
  readonly identity: ProcessIdentity | undefined;
  /** The exit code, or 128 plus the number of the signal that killed it. Never rejects. */
  readonly exited: Promise<number | null>;
  /** Resolves at the end of the output. That can be long after `exited`, since descendants inherit the pipes. */
  readonly closed: Promise<void>;
  /** Adds to the input of a process that was started with `keepsInput`. Null ends the input. */
  write(text: string | null): void;
  /** Ends the process and all its descendants, by force after `graceMs`, and waits until they are gone. */
  kill(graceMs: number): Promise<void>;
  /** Stops reading the output. Whatever still runs is left running, and no longer keeps Belay alive. */
  release(): void;
}

/** A shell command that runs to its end. */
export interface Command {
  /** For the platform's shell: bash, or PowerShell on Windows. */
  line: string;
  stdin?: string;
  timeoutMs: number;
  signal: AbortSignal;
  processes: ProcessLog;
  /** Gets the last lines of the output, a few times a second. */
  onLastLines?(text: string): void;
}

/** A shell command that Belay talks to while it runs. */
export type InteractiveCommand = Pick<Command, 'line' | 'processes'> & Pick<ProcessRequest, 'onStdout' | 'onStderr'>;

export interface CommandResult {
  /** For `unstartable`, `output` says why. */
  ended: 'exited' | 'timed_out' | 'aborted' | 'unstartable';
  /** 128 plus the signal's number where one ended it. Null unless it exited. */
  exitCode: number | null;
  /** Both streams as they came, with secrets redacted, and cut to head and tail where long. */
  output: string;
}

/** Identifies one process for good. The system reuses a pid, but not with the same start time. */
export interface ProcessIdentity {
  pid: number;
  /** When it started, in the system's own format. */
  birth: string;
  /** It serves every agent of the tree, as an MCP server does, so stopping one agent doesn't end it. */
  shared?: true;
}

/** Records a run's processes, so that whoever resumes the run after a crash can find and end them. */
export interface ProcessLog {
  /** Already in the journal. A child carries it in its environment, so it is found even if `started` never ran. */
  readonly marker: string;
  started(process: ProcessIdentity): Promise<void>;
}
