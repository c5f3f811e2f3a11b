// The runs of this process, and the little about them that no journal holds.
import type { Run } from '../api/options.ts';
import type { Download } from '../core/ports/model.ts';
import { type ProgressEvent, type RunEvent, warningText } from '../core/run-events.ts';
import { HttpError, toErrorResponse } from './errors.ts';
import type { StartedRun } from './protocol.ts';

const MOST_WARNINGS = 10;
const MOST_WARNED_SESSIONS = 200;

/** One attempt at a reply, as far as it has come. */
export interface PartialReply {
  run: number;
  step: number;
  text: string;
  reasoning: string;
}

interface Live {
  controller: AbortController;
  done?: Promise<void>;
  run: number;
  draft?: PartialReply;
  download?: Download;
}

/** `draft` says that no journal can have changed. */
export type Listener = (change: 'draft' | 'journal') => void;

export class ActiveRuns {
  readonly #live = new Map<string, Live>();
  readonly #warnings = new Map<string, string[]>();
  readonly #listeners = new Map<string, Set<Listener>>();
  #isClosing = false;

  /** Resolves once the run is in the journal, or has turned out to have nothing to do. */
  start(session: string, begin: (signal: AbortSignal) => Run): Promise<StartedRun> {
    if (this.#isClosing) throw new HttpError(503, 'The server is shutting down.');
    if (this.has(session)) throw new HttpError(409, `Session ${session} is running. Wait for it to end, or stop it.`);
    const live: Live = { controller: new AbortController(), run: 0 };
    const run = begin(live.controller.signal);
    this.#live.set(session, live);
    this.#warnings.delete(session);
    return new Promise((resolve, reject) => {
      live.done = this.#follow(run, live, resolve, reject);
    });
  }

  has(session: string): boolean {
    return this.#live.has(session);
  }

  draftOf(session: string): PartialReply | undefined {
    return this.#live.get(session)?.draft;
  }

  /** It belongs to no session: runs share the model, and a new one isn't stored until that is ready. */
  get download(): Download | undefined {
    return [...this.#live.values()].find(({ download }) => download)?.download;
  }

  warningsOf(session: string): string[] {
    return this.#warnings.get(session) ?? [];
  }

  async stop(session: string): Promise<void> {
    const live = this.#live.get(session);
    live?.controller.abort();
    await live?.done;
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    await Promise.all([...this.#live.keys()].map((session) => this.stop(session)));
  }

  /** Gives the function that ends it. */
  listen(session: string, listener: Listener): () => void {
    const listeners = this.#listeners.get(session) ?? new Set();
    this.#listeners.set(session, listeners.add(listener));
    return () => {
      listeners.delete(listener);
      if (listeners.size === 0) this.#listeners.delete(session);
    };
  }

  async #follow(
    run: Run,
    live: Live,
    begun: (started: StartedRun) => void,
    failed: (error: unknown) => void,
  ): Promise<void> {
    const { session } = run;
    let hasBegun = false;
    try {
      for await (const event of run) {
        hasBegun ||= event.type === 'run_start';
        if (event.type === 'run_start') begun({ session });
        if (event.type === 'result') begun({ session, request: event.request });
        this.#note(session, live, event);
        this.#tell(session, event.type.endsWith('_delta') ? 'draft' : 'journal');
      }
    } catch (error) {
      if (hasBegun) this.#warn(session, toErrorResponse(error).error);
      failed(error);
    }
    this.#live.delete(session);
    this.#tell(session, 'journal');
  }

  #note(session: string, live: Live, event: RunEvent): void {
    // The end of loading has no event: whatever comes next shows it.
    live.download =
      event.type === 'download' ? { name: event.name, bytes: event.bytes, totalBytes: event.totalBytes } : undefined;
    if (event.type === 'result') {
      // The one ending that can't be journaled.
      if (event.reason === 'storage') this.#warn(session, event.message ?? '');
    } else if (event.type === 'warning') this.#warn(session, warningText(event));
    else if (!event.agent) advanceDraft(live, event);
  }

  #warn(session: string, message: string): void {
    this.#warnings.set(session, [...new Set([...this.warningsOf(session), message])].slice(-MOST_WARNINGS));
    const [oldest = ''] = this.#warnings.keys();
    if (this.#warnings.size > MOST_WARNED_SESSIONS) this.#warnings.delete(oldest);
  }

  #tell(session: string, change: Parameters<Listener>[0]): void {
    for (const listener of this.#listeners.get(session) ?? []) listener(change);
  }
}

function advanceDraft(live: Live, event: ProgressEvent): void {
  if (event.type === 'run_start') live.run = event.run;
  else if (event.type === 'step_start') live.draft = { run: live.run, step: event.step, text: '', reasoning: '' };
  else if (event.type === 'recovery') live.draft = undefined;
  else if (event.type === 'text_delta' && live.draft) live.draft.text += event.text;
  else if (event.type === 'reasoning_delta' && live.draft) live.draft.reasoning += event.text;
}
