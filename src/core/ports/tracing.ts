// The tracing port: an observer of the journal, which reports what it sees as OpenTelemetry spans.

import type { Entry } from '../events.ts';
import type { Redactor } from '../redaction.ts';
import type { SessionTree } from '../session-tree.ts';
import type { SessionState } from '../state.ts';

/** It is given each entry before that is applied to `state`. No method throws or waits. */
export interface Tracing {
  /** The W3C `traceparent` of the span that a new task in this session belongs under, if there is one. */
  parentOfTask(session: string): string | undefined;
  /** An entry that was already stored, perhaps by another process. */
  recall(state: SessionState, entry: Entry): void;
  /** An entry that this process has just stored. */
  record(sessions: SessionTree, state: SessionState, entry: Entry): void;
  /** Calls `work` so that spans which it starts are children of the call's. Returns and throws what `work` does. */
  duringCall<T>(sessions: SessionTree, state: SessionState, call: string, work: () => T): T;
}

export interface TracingHost {
  redactor: Redactor;
  /** Adds a warning to the run. */
  warn(message: string): void;
  /** A file for the ids of a session's spans that have been delivered. Its folder may not exist yet. */
  receiptsPath(session: string): string;
}

/** Loads the tracing code, and opens it for one invocation. */
export type TracingSource = (host: TracingHost) => Promise<Tracing>;
