// The projection: which run events each journal entry stands for. The process that writes a journal and any process
// that reads it both get their events from here, so they can't disagree.

import type { Entry } from '../core/events.ts';
import { callOf } from '../core/fold.ts';
import { type AgentEvent, isBookkeeping, type ProgressEvent, toProgressEvent } from '../core/run-events.ts';
import { agentPathOf, type SessionTree } from '../core/session-tree.ts';
import { type RunState, runOf, type SessionState } from '../core/state.ts';
import { oneLine } from '../util/text.ts';

/** What the process that ran a call knows of it beyond the journal. */
export interface CallDetails {
  summary?: string;
  diff?: string;
}

export type JournalEvent = AgentEvent & { at: number; seq: number };

interface Projection {
  /** Events that can't wait for the entry, such as a reply's deltas. The writer has already emitted its own. */
  streamed?: ProgressEvent[];
  /** Events that follow from the entry, for its writer and its readers alike. */
  events?: ProgressEvent[];
}

/** The events that the writer of `entry` emits once it is stored and applied to `state`. */
export function liveEvents(sessions: SessionTree, state: SessionState, entry: Entry, call?: CallDetails): AgentEvent[] {
  // A result written without details belongs to no call that this process handled. It is the answer that a resume
  // brings, ahead of `run_start`, or one of a reply that was refused whole, with one warning for all its calls.
  if (entry.type === 'call_finished' && !call) return [];
  return withStamps(sessions, state, entry, project(state, entry, call).events ?? []);
}

/**
 * For a reader of journals: returns the function that gives all the events of an entry, once that is applied. It can
 * start anywhere in a journal, and reports `run_start` for each run that it meets and again for each resume.
 */
export function eventReplayer(
  sessions: SessionTree,
  modelOf: (state: SessionState) => Promise<string>,
): (state: SessionState, entry: Entry) => Promise<JournalEvent[]> {
  const started = new WeakSet<RunState>();
  return async (state, entry) => {
    const run = state.runs.at(-1);
    if (!run) return [];
    const start: ProgressEvent[] = [];
    if (!started.has(run) || (entry.type === 'run_resumed' && !entry.handover)) {
      started.add(run);
      const model = await modelOf(state);
      start.push({ type: 'run_start', session: state.id, run: run.number, model, resumed: run.resumed });
    }
    const { streamed = [], events = [] } = project(state, entry);
    return withStamps(sessions, state, entry, [...start, ...streamed, ...events]);
  };
}

/** `state` has `entry` applied. There is no default case, so a new type of entry doesn't compile until it has one. */
function project(state: SessionState, entry: Entry, call?: CallDetails): Projection {
  if (isBookkeeping(entry)) return {};
  const isSubagent = state.lineage !== undefined;
  switch (entry.type) {
    case 'model_replied': {
      const { model, usage, parts } = entry;
      const step = runOf(state).steps;
      const deltas = (['reasoning', 'text'] as const).flatMap((kind): ProgressEvent[] => {
        const text = parts.map((part) => (part.type === kind ? part.text : '')).join('');
        return isSubagent || !text ? [] : [{ type: `${kind}_delta`, text }];
      });
      return {
        streamed: [{ type: 'step_start', step, model }, ...deltas],
        events: [{ type: 'step_end', step, model, usage }],
      };
    }
    case 'call_reported':
      return { streamed: entry.text ? [{ type: 'text_delta', text: entry.text }] : [] };
    case 'call_started': {
      // Without details, the writer emits its own, as it does for a read and for a call that is tried again after a crash.
      const started = [startOfCall(state, entry.call, call?.summary)];
      return call ? { events: started } : { streamed: started };
    }
    case 'call_finished': {
      const { status, text, inside } = entry.result;
      const described = describeCall(state, entry.call, call?.summary ?? entry.summary);
      const wasRead = !callOf(state, entry.call).started && (status === 'ok' || status === 'error');
      return {
        streamed: wasRead ? [startOfCall(state, entry.call, entry.summary)] : [],
        events: [
          { type: 'tool_end', ...described, status, text, ...(inside && { inside }), ...(call && { diff: call.diff }) },
        ],
      };
    }
    case 'check_started': {
      const command = runOf(state).ownership.settings.verify ?? '';
      return { events: [{ type: 'check_start', command, withOldChecks: entry.withOldChecks, inside: entry.inside }] };
    }
    case 'recovery_decided':
    case 'context_compacted':
    case 'batch_checked':
    case 'answer_checked': {
      const event = toProgressEvent(entry);
      return { events: event && [event] };
    }
    case 'warned':
      return { streamed: [{ type: 'warning', message: entry.message }] };
    case 'run_ended': {
      // The result reports the root's end.
      const { run, outcome, reason = null } = entry;
      return isSubagent ? { events: [{ type: 'run_end', run, outcome, reason }] } : {};
    }
    // `run_start` names the model, which these don't hold: the scheduler emits it, and so does `eventReplayer`.
    case 'run_started':
    case 'run_resumed':
      return {};
    case 'run_suspended':
    case 'message_received':
    case 'hook_answered':
    case 'batch_started':
    case 'strays_found':
    case 'check_ended':
    case 'checks_reverted':
    case 'changes_undone':
    case 'rewound':
    case 'forked':
      return {};
  }
}

function describeCall(state: SessionState, id: string, known?: string): { id: string; tool: string; summary: string } {
  const { tool, args, summary: reported } = callOf(state, id);
  const summary = known ?? reported ?? runOf(state).batch?.transaction?.calls.find(({ call }) => call === id)?.summary;
  return { id, tool, summary: summary ?? oneLine(JSON.stringify(args)) };
}

function startOfCall(state: SessionState, id: string, summary?: string): ProgressEvent {
  return { type: 'tool_start', ...describeCall(state, id, summary), args: callOf(state, id).args };
}

// One entry can stand for several events, and a client may lose its connection between them. So each has a `seq` of its
// own: the entry's place in the tree, then one digit for the event's place in the entry.

export const EVENTS_PER_ENTRY = 10;
const LEADING_EVENTS = ['run_start', 'step_start', 'reasoning_delta', 'text_delta', 'tool_start'];

function withStamps(sessions: SessionTree, state: SessionState, entry: Entry, events: ProgressEvent[]): JournalEvent[] {
  const agent = agentPathOf(sessions, state);
  const { at, seq, order = seq } = entry;
  return events.map((event) => {
    const place = LEADING_EVENTS.includes(event.type) ? LEADING_EVENTS.indexOf(event.type) : LEADING_EVENTS.length;
    return { ...event, ...(agent !== undefined && { agent }), at, seq: order * EVENTS_PER_ENTRY + place };
  });
}

export function isSameEntry(seq: number, other: number): boolean {
  return Math.floor(seq / EVENTS_PER_ENTRY) === Math.floor(other / EVENTS_PER_ENTRY);
}
