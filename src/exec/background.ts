// Background processes: commands such as a dev server, which go on while the agent works.
//
// They belong to this Belay process and not to a run, so that a server outlasts one turn of a chat. None outlives the
// process: a normal exit ends them first, and a watchdog does after a crash.

import type { Redactor } from '../core/redaction.ts';
import { type CollectedOutput, collectOutput, type OutputCollector } from './output.ts';
import { endTree, endWithBelay, findProcesses, newCommandMark, ownerMark, processTable } from './processes.ts';
import type { ProgramResult } from './run.ts';

/** Time for a server to close its files and ports. */
const STOP_GRACE_MS = 1000;

/** By mark. */
const started = new Map<string, BackgroundProcess>();

/** By a run's marker. */
const endListeners = new Map<string, () => Promise<void>>();

/** Calls `listener` whenever one of that run's background processes has ended. Belay's exit waits for it. */
export function onBackgroundEnd(marker: string, listener: () => Promise<void>): void {
  if ([...started.keys()].some((mark) => mark.startsWith(ownerMark(marker)))) endListeners.set(marker, listener);
}

interface Launch {
  /** The marker of the run that starts it. */
  marker: string;
  redactor: Redactor;
  /** The file for the `n`th stretch of output, in case that is too long for a result. */
  spillPath(n: number): string;
  /** Runs the command to its end. */
  run(options: { mark: string; signal: AbortSignal; collector: OutputCollector }): Promise<ProgramResult>;
}

export class BackgroundProcess {
  /** Inherited by all that it starts, and unique, so it also serves as an id. */
  readonly mark: string;
  /** Resolves at its end. Rejects if its start couldn't be journaled, in which case it was ended. */
  readonly finished: Promise<void>;
  /** Undefined while it runs. */
  ending: Pick<ProgramResult, 'ended' | 'exitCode'> | undefined;
  /** When it last printed something, by `performance.now()`. */
  printedAt: number | undefined;
  readonly #launch: Launch;
  readonly #stopper = new AbortController();
  #unread: OutputCollector;
  #reads = 0;
  #wasStopped = false;

  constructor(launch: Launch) {
    this.mark = newCommandMark(launch.marker);
    this.#launch = launch;
    this.#unread = this.#newCollector();
    if (started.size === 0) process.once('beforeExit', endBackgroundProcesses);
    started.set(this.mark, this);
    endWithBelay(this.mark);

    // Redacted as one stream, since a read may fall in the middle of a secret.
    const redacting = launch.redactor.stream();
    const collector: OutputCollector = {
      add: (text) => {
        this.printedAt = performance.now();
        this.#unread.add(redacting.push(text));
      },
      lastLines: () => this.#unread.lastLines(),
      finish: () => {
        this.#unread.add(redacting.flush());
        return { output: '', spilled: false };
      },
    };
    this.finished = launch
      .run({ mark: this.mark, signal: this.#stopper.signal, collector })
      .then(({ ended, exitCode }) => {
        this.ending = this.#wasStopped ? { ended: 'aborted', exitCode: null } : { ended, exitCode };
      })
      .finally(() => {
        this.ending ??= { ended: 'unstartable', exitCode: null };
        return endListeners.get(launch.marker)?.();
      });
  }

  /** What it has printed since the last read. */
  read(): CollectedOutput {
    const collected = this.#unread.finish();
    this.#unread = this.#newCollector();
    return collected;
  }

  /** Ends it with all that it started, including what is still there after its shell has exited. */
  async stop(): Promise<void> {
    this.#wasStopped = true;
    await endTree(this.mark, [], STOP_GRACE_MS);
    // The executor also knows of processes whose mark can't be read from here.
    this.#stopper.abort();
    await this.finished.catch(() => {});
  }

  #newCollector(): OutputCollector {
    const { redactor, spillPath } = this.#launch;
    return collectOutput({ redactor, spillPath: spillPath(this.#reads++), collapsesProgress: true });
  }
}

/** Undefined if another Belay process started it, in which case it ended with that one. */
export function backgroundProcess(mark: string): BackgroundProcess | undefined {
  return started.get(mark);
}

/**
 * Whether a file must be written in place. Node 20's `--watch` loses sight of a module that is renamed over, and a dev
 * server would go on serving the old code.
 */
export function mayBeWatched(path: string): boolean {
  return /\.([cm]?[jt]s|json)$/.test(path) && [...started.values()].some(({ ending }) => !ending);
}

export async function endBackgroundProcesses(): Promise<void> {
  await Promise.all([...started.values()].map((each) => each.stop()));
}

/** The processes that these runs have left, apart from those that will end with Belay. */
export async function findLeftovers(markers: readonly string[]): Promise<number[]> {
  const pids = await findProcesses(markers);
  const tables = pids.length > 0 ? await Promise.all([...started.keys()].map(processTable)) : [];
  const managed = new Set(tables.flat().flatMap(({ pid, marked }) => (marked ? pid : [])));
  return pids.filter((pid) => !managed.has(pid));
}
