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
  return withAgent(sessions, state, project(state, entry, call).events ?? []);
}

/**
 * For a reader of journals: returns the function that gives all the events of an entry, once that is applied. It can
 * start anywhere in a journal, and reports `run_start` for each run that it meets and again for each resume.
 */
export function eventReplayer(
  sessions: SessionTree,
  modelOf: (state: SessionState) => Promise<string>,
): (state: SessionState, entry: Entry) => Promise<AgentEvent[]> {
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
    return withAgent(sessions, state, [...start, ...streamed, ...events]);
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
      const deltas = parts.flatMap((part): ProgressEvent[] =>
        isSubagent || part.type === 'call' || !part.text ? [] : [{ type: `${part.type}_delta`, text: part.text }],
      );
      return {
        streamed: [{ type: 'step_start', step, model }, ...deltas],
        events: [{ type: 'step_end', step, model, usage }],
      };
    }
    case 'call_started':
      // Streamed, because a read starts without an entry, and so does a call that is tried again after a crash.
      return { streamed: [{ type: 'tool_start', ...describeCall(state, entry.call) }] };
    case 'call_finished': {
      const { status, text, inside } = entry.result;
      const described = describeCall(state, entry.call, call?.summary);
      return {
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
  const { tool, args } = callOf(state, id);
  const summary = known ?? runOf(state).batch?.transaction?.calls.find(({ call }) => call === id)?.summary;
  return { id, tool, summary: summary ?? oneLine(JSON.stringify(args)) };
}

function withAgent(sessions: SessionTree, state: SessionState, events: ProgressEvent[]): AgentEvent[] {
  const agent = agentPathOf(sessions, state);
  return agent === undefined ? events : events.map((event) => ({ ...event, agent }));
}
