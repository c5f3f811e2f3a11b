// Joins the spans of a task into one trace. Every id is a hash of a place in the journal, so any process that has the
// journal arrives at the same ones: after a crash, a pause, or on another worker.

import { messageOf } from '../core/errors.ts';
import type { Entry } from '../core/events.ts';
import type { Tracing, TracingHost } from '../core/ports/tracing.ts';
import { byJournalOrder, parentOf, type SessionTree } from '../core/session-tree.ts';
import { openRunOf, type RunState, runOf, type SessionState } from '../core/state.ts';
import { sha256 } from '../util/hash.ts';
import { addReceipt, readReceipts } from './receipts.ts';
import { type JournalSpan, SessionSpans, type SpanData } from './spans.ts';

export interface SpanIds {
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  /** What the caller's trace decided. Undefined if the task has no parent. */
  isSampled?: boolean;
}

export type Span = SpanData & SpanIds;

/** Where spans go. */
interface Destination extends Pick<Tracing, 'parentOfTask'> {
  withContent: boolean;
  /** Must not wait. Calls `onDelivered` once the span would survive the death of this process. */
  send(span: Span, onDelivered: () => void): void;
  /** Calls `work` with this span as the active one. */
  within?<T>(span: SpanIds, work: () => T): T;
}

export const TRACE_PARENT = /^00-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})$/;

/** How long a span may have waited to be sent when its process died. The SDK's batches wait five seconds. */
export const UNSENT_MS = 6000;

interface Observed {
  spans: SessionSpans;
  /** The last spans of an earlier process that never let go of the run, and so may have crashed. */
  maybeUnsent: JournalSpan[];
}

export function traceJournal(destination: Destination, { redactor, warn, receiptsPath }: TracingHost): Tracing {
  const sessionsSeen = new WeakMap<SessionState, Observed>();
  const redact = destination.withContent ? (text: string) => redactor.redact(text) : undefined;
  let hasWarned = false;
  /** Whether any agent was paused or stopped when this process took over. */
  let wasSuspended: boolean | undefined;

  function observed(state: SessionState): Observed {
    const found = sessionsSeen.get(state) ?? { spans: new SessionSpans(state, redact), maybeUnsent: [] };
    sessionsSeen.set(state, found);
    return found;
  }

  /** A tracer is the user's code, and nothing that it does may fail a run. */
  function guarded<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      if (!hasWarned) warn(`Tracing failed, so spans are missing: ${messageOf(error)}`);
      hasWarned = true;
      return undefined;
    }
  }

  function send(
    sessions: SessionTree,
    state: SessionState,
    spans: readonly JournalSpan[],
    delivered?: Set<string>,
  ): void {
    for (const { run, place, parentSeq, ...data } of spans) {
      const ids = idsOf(sessions, state, { run, place, parentSeq });
      if (delivered?.has(ids.spanId)) continue;
      const attributes = { ...data.attributes, 'error.type': data.error?.type };
      destination.send({ ...data, ...ids, attributes }, () => {
        // Only a resume after a crash reads receipts, so a run that has since paused or ended needs none.
        if (openRunOf(state) === run && !run.suspension) addReceipt(receiptsPath(state.id), ids.spanId);
      });
    }
  }

  return {
    duringCall(sessions, state, call, work) {
      if (!destination.within) return work();
      const place = observed(state).spans.placeOfCall(call);
      return destination.within(idsOf(sessions, state, { run: runOf(state), place }), work);
    },
    parentOfTask: (session) => guarded(() => destination.parentOfTask(session)),
    recall: (state, entry) =>
      guarded(() => {
        const session = observed(state);
        const span = session.spans.add(entry);
        if (span) session.maybeUnsent.push(span);
        const since = changesOwner(entry) ? Number.POSITIVE_INFINITY : entry.at - UNSENT_MS;
        const firstKept = session.maybeUnsent.findIndex(({ end }) => end >= since);
        session.maybeUnsent.splice(0, firstKept < 0 ? session.maybeUnsent.length : firstKept);
      }),
    record: (sessions, state, entry) =>
      guarded(() => {
        const { spans, maybeUnsent } = observed(state);
        const earlier = maybeUnsent.splice(0);
        const isHandover = entry.type === 'run_resumed' && entry.handover;
        wasSuspended ??= [...sessions.values()].some(({ runs }) => runs.at(-1)?.suspension);
        // An agent whose answer waits for a paused subagent has no entry to show that its process ended cleanly.
        const wasWaiting = wasSuspended && state.runs.at(-1)?.answer !== undefined;
        const ended = spans.add(entry);
        if (earlier.length > 0 && !isHandover && !wasWaiting) {
          send(sessions, state, earlier, readReceipts(receiptsPath(state.id)));
        }
        if (ended) send(sessions, state, [ended]);
      }),
  };
}

function changesOwner(entry: Entry): boolean {
  if (entry.type === 'run_resumed') return entry.handover === true;
  return ['run_suspended', 'run_ended', 'rewound', 'forked'].includes(entry.type);
}

type Place = JournalSpan['place'];

function idsOf(
  sessions: SessionTree,
  state: SessionState,
  { run, place, parentSeq }: Omit<JournalSpan, keyof SpanData>,
): SpanIds {
  const root = sessions.get(state.lineage?.root ?? state.id) ?? state;
  const task = root.runs[run.task - 1] ?? run;
  const [, traceId, callerId, flags] = TRACE_PARENT.exec(task.traceParent ?? '') ?? [];
  const parent = parentSeq === undefined ? parentOfRun(sessions, state, run, task) : spanIdOf(state, parentSeq);
  return {
    traceId: traceId ?? hashOf('trace', root, task.start.seq).slice(0, 32),
    spanId: spanIdOf(state, place),
    parentSpanId: parent ?? callerId,
    isSampled: flags === undefined ? undefined : (Number.parseInt(flags, 16) & 1) === 1,
  };
}

/** A subagent's run belongs to its parent's run of the time. A run that a report woke belongs to the task's first. */
function parentOfRun(sessions: SessionTree, state: SessionState, run: RunState, task: RunState): string | undefined {
  const parent = parentOf(sessions, state);
  if (!parent) return run === task ? undefined : spanIdOf(state, task.start.seq);
  const above = parent.runs.findLast((other) => other.task === run.task && byJournalOrder(other.start, run.start) <= 0);
  return above ? spanIdOf(parent, above.start.seq) : parentOfRun(sessions, parent, run, task);
}

function spanIdOf(state: SessionState, place: Place): string {
  return hashOf('span', state, place).slice(0, 16);
}

function hashOf(kind: string, { id, nonce }: SessionState, place: Place): string {
  return sha256(`${kind}/${id}/${nonce}/${place}`);
}
