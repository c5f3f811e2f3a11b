// The runs that this server is executing, and what no journal holds of them: drafts, downloads and warnings.
import type { Run } from '../api/options.ts';
import type { Download } from '../core/ports/model.ts';
import { type ProgressEvent, type RunEvent, warningText } from '../core/run-events.ts';
import { HttpError, stillRunning, toErrorResponse } from './errors.ts';
import type { LiveOutput, StartedRun } from './protocol.ts';

const MAX_WARNINGS = 10;
const MAX_IDLE_SESSIONS = 200;

/** The text that one attempt at a reply has streamed so far. */
export interface PartialReply {
  run: number;
  step: number;
  text: string;
  reasoning: string;
}

interface ActiveRun {
  controller: AbortController;
  done?: Promise<void>;
  run: number;
  draft?: PartialReply;
  output?: LiveOutput;
  download?: Download;
}

/** With `draft`, only the partial reply or a command's last lines have changed, so the journals needn't be read again. */
export type Listener = (change: 'draft' | 'journal') => void;

export class ActiveRuns {
  readonly #active = new Map<string, ActiveRun>();
  readonly #warnings = new Map<string, string[]>();
  /** How far the reply had got when the user stopped the run. No journal holds it. */
  readonly #stoppedDrafts = new Map<string, PartialReply>();
  readonly #listeners = new Map<string, Set<Listener>>();
  #isClosing = false;

  /** Resolves once the run is in the journal, or has turned out to have nothing to do. */
  start(session: string, begin: (signal: AbortSignal) => Run): Promise<StartedRun> {
    if (this.#isClosing) throw new HttpError(503, 'The server is shutting down.');
    if (this.has(session)) throw stillRunning(session);
    const active: ActiveRun = { controller: new AbortController(), run: 0 };
    const run = begin(active.controller.signal);
    this.#active.set(session, active);
    this.#warnings.delete(session);
    this.#stoppedDrafts.delete(session);
    return new Promise((resolve, reject) => {
      active.done = this.#follow(run, active, resolve, reject);
    });
  }

  has(session: string): boolean {
    return this.#active.has(session);
  }

  draftOf(session: string): PartialReply | undefined {
    return this.#active.get(session)?.draft ?? this.#stoppedDrafts.get(session);
  }

  outputOf(session: string): LiveOutput | undefined {
    return this.#active.get(session)?.output;
  }

  /**
   * The model download in progress. It has no session: runs share the model, and a new session is stored only after it.
   */
  get download(): Download | undefined {
    return [...this.#active.values()].find(({ download }) => download)?.download;
  }

  warningsOf(session: string): string[] {
    return this.#warnings.get(session) ?? [];
  }

  async stop(session: string): Promise<void> {
    const active = this.#active.get(session);
    active?.controller.abort();
    await active?.done;
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    await Promise.all([...this.#active.keys()].map((session) => this.stop(session)));
  }

  /** Returns a function that unsubscribes. */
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
    active: ActiveRun,
    onStarted: (started: StartedRun) => void,
    onError: (error: unknown) => void,
  ): Promise<void> {
    const { session } = run;
    let hasStarted = false;
    try {
      for await (const event of run) {
        hasStarted ||= event.type === 'run_start';
        if (event.type === 'run_start') onStarted({ session });
        if (event.type === 'result') onStarted({ session, request: event.request });
        this.#track(session, active, event);
        this.#notify(session, event.type.endsWith('_delta') || event.type === 'tool_output' ? 'draft' : 'journal');
      }
    } catch (error) {
      if (hasStarted) this.#warn(session, toErrorResponse(error).error);
      onError(error);
    }
    this.#active.delete(session);
    this.#notify(session, 'journal');
  }

  #track(session: string, active: ActiveRun, event: RunEvent): void {
    // No event marks the end of loading, so any other event clears the download.
    active.download =
      event.type === 'download' ? { name: event.name, bytes: event.bytes, totalBytes: event.totalBytes } : undefined;
    if (event.type === 'result') {
      // A run that ends because the store failed can't journal why, so the reason is kept here.
      if (event.reason === 'storage') this.#warn(session, event.message ?? '');
      const wasStopped = event.outcome === 'stopped' || active.controller.signal.aborted;
      if (wasStopped && active.draft) remember(this.#stoppedDrafts, session, active.draft);
    } else if (event.type === 'warning') this.#warn(session, warningText(event));
    else if (!event.agent) advanceDraft(active, event);
  }

  #warn(session: string, message: string): void {
    remember(this.#warnings, session, [...new Set([...this.warningsOf(session), message])].slice(-MAX_WARNINGS));
  }

  #notify(session: string, change: Parameters<Listener>[0]): void {
    for (const listener of this.#listeners.get(session) ?? []) listener(change);
  }
}

function remember<Value>(bySession: Map<string, Value>, session: string, value: Value): void {
  const [oldest = ''] = bySession.set(session, value).keys();
  if (bySession.size > MAX_IDLE_SESSIONS) bySession.delete(oldest);
}

function advanceDraft(active: ActiveRun, event: ProgressEvent): void {
  switch (event.type) {
    case 'run_start':
      active.run = event.run;
      break;
    case 'step_start':
      active.draft = { run: active.run, step: event.step, text: '', reasoning: '' };
      break;
    case 'text_delta':
      if (active.draft) active.draft.text += event.text;
      break;
    case 'reasoning_delta':
      if (active.draft) active.draft.reasoning += event.text;
      break;
    case 'recovery':
      active.draft = undefined;
      break;
    case 'tool_output':
      active.output = { id: event.id, text: event.text };
      break;
    case 'tool_end':
      active.output = undefined;
      break;
    case 'download':
    case 'partial_output':
    case 'step_end':
    case 'tool_start':
    case 'compaction':
    case 'damage':
    case 'check_start':
    case 'stop_blocked':
    case 'run_end':
    case 'warning':
      break;
    default:
      event satisfies never;
  }
}
