// The handle that `run` and `resume` return: a promise of the result, and a stream of events.

import { BelayError } from '../core/errors.ts';
import { type AgentEvent, type RunEvent, type RunResult, warningText } from '../core/run-events.ts';
import type { Run } from './options.ts';

/** Until someone iterates, only the latest events are kept, so memory stays bounded for a caller who just awaits. */
const KEPT_UNREAD = 5000;

/** Starts `work` at once, and gives its events to one reader. */
export function startedRun<Output>(
  session: string,
  work: (emit: (event: AgentEvent) => void) => Promise<RunResult>,
): Run<Output> {
  let unread: RunEvent[] = [];
  let reader: 'none' | 'reading' | 'gone' = 'none';
  let wake: (() => void) | undefined;
  let isOver = false;
  const warned = new Set<string>();
  let run: number | undefined;
  /** The warnings since the latest run began. A fleet also replays the events of a session's earlier runs. */
  let runWarnings: string[] = [];

  function emit(event: AgentEvent | RunResult): void {
    if (event.type === 'warning') {
      warned.add(warningText(event));
      runWarnings.push(warningText(event));
    } else if (event.type === 'run_start' && !event.agent) {
      if (run !== undefined && run !== event.run) runWarnings = [];
      run = event.run;
    }
    if (reader === 'gone') return;
    if (reader === 'none' && unread.length >= 2 * KEPT_UNREAD) unread = unread.slice(-KEPT_UNREAD);
    unread.push({ ...event, at: event.at ?? Date.now() });
    wake?.();
  }

  /**
   * Makes the events and the result carry the same warnings. Only the result has those from before a resume, and only
   * the events have those that were never written to the journal.
   */
  function withAllWarnings(ended: RunResult): RunResult {
    for (const message of ended.warnings) if (!warned.has(message)) emit({ type: 'warning', message });
    return { ...ended, warnings: [...new Set([...ended.warnings, ...runWarnings])] };
  }

  const result = work(emit).then(withAllWarnings);
  // This also keeps a rejection from going unhandled where only the iterator is used.
  void result
    .then(emit, () => undefined)
    .then(() => {
      isOver = true;
      wake?.();
    });

  async function* events(): AsyncGenerator<RunEvent> {
    if (reader !== 'none') throw new TypeError("A run's events can be read only once.");
    reader = 'reading';
    try {
      while (unread.length > 0 || !isOver) {
        if (unread.length === 0) {
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        }
        yield* unread.splice(0);
      }
      await result;
    } finally {
      reader = 'gone';
      unread = [];
    }
  }

  return { session, result, [Symbol.asyncIterator]: events } as Run<Output>;
}

/**
 * The handle for a run that something else drives. Nothing is read until the caller asks, and a loop that is left early
 * ends its reading, so a client that goes away costs nothing.
 */
export function followedRun<Output>(session: string, read: () => AsyncGenerator<RunEvent>): Run<Output> {
  let result: Promise<RunResult> | undefined;

  async function* events(): AsyncGenerator<RunEvent> {
    for await (const event of read()) {
      if (event.type === 'result') result ??= Promise.resolve(event);
      yield event;
    }
  }

  async function readResult(): Promise<RunResult> {
    for await (const event of read()) if (event.type === 'result') return event;
    throw new BelayError('refused', `The signal aborted before the run of ${session} had a result. The run goes on.`);
  }

  return {
    session,
    get result() {
      result ??= readResult();
      return result;
    },
    [Symbol.asyncIterator]: events,
  } as Run<Output>;
}

type StartingWork = (emit: (event: AgentEvent) => void, opened: () => void) => Promise<RunResult>;

/** The starts and resumes whose run isn't open yet. A stop or a message that is sent right after one waits for it. */
export class PendingStarts {
  readonly #pending = new Set<{ session: string; done: Promise<void> }>();

  /** The start is over at the run's first `run_start`, when `work` calls `opened`, or when it settles. */
  start<Output>(session: string, work: StartingWork): Run<Output> {
    let opened = (): void => {};
    const done = new Promise<void>((resolve) => {
      opened = resolve;
    });
    const start = { session, done };
    this.#pending.add(start);
    void done.then(() => this.#pending.delete(start));
    return startedRun(session, (emit) => {
      const observe: typeof emit = (event) => {
        if (event.type === 'run_start') opened();
        emit(event);
      };
      return work(observe, opened).finally(opened);
    });
  }

  async settled(session: string): Promise<void> {
    await Promise.all([...this.#pending].filter((start) => start.session === session).map(({ done }) => done));
  }
}
