// A run's events, told from its journal by a client that is far from the worker. A reply comes whole, as one delta.
import { toProgressEvent } from '../core/announce.ts';
import type { Entry } from '../core/events.ts';
import { callOf } from '../core/fold/steps.ts';
import type { ProgressEvent } from '../core/run-events.ts';
import { runOf, type SessionState } from '../core/state.ts';
import { oneLine } from '../core/text.ts';

/** `state` has `entry` applied. */
export function progressOf(state: SessionState, entry: Entry): ProgressEvent[] {
  const run = runOf(state);
  switch (entry.type) {
    case 'model_replied': {
      const { model, usage, parts } = entry;
      const deltas = parts.flatMap((part): ProgressEvent[] =>
        state.lineage || part.type === 'call' || !part.text ? [] : [{ type: `${part.type}_delta`, text: part.text }],
      );
      const step = run.steps;
      return [{ type: 'step_start', step, model }, ...deltas, { type: 'step_end', step, model, usage }];
    }
    case 'call_started':
      return [{ type: 'tool_start', ...describeCall(state, entry.call) }];
    case 'call_finished':
      return [
        { type: 'tool_end', ...describeCall(state, entry.call), status: entry.result.status, text: entry.result.text },
      ];
    case 'check_started':
      return [
        { type: 'check_start', command: run.ownership.settings.verify ?? '', withOldChecks: entry.withOldChecks },
      ];
    default: {
      const announcement = toProgressEvent(entry);
      // The root's end is told by its result.
      return announcement && (state.lineage || entry.type !== 'run_ended') ? [announcement] : [];
    }
  }
}

function describeCall(state: SessionState, id: string): { id: string; tool: string; summary: string } {
  const { tool, args } = callOf(state, id);
  const planned = runOf(state).batch?.transaction?.calls.find(({ call }) => call === id);
  return { id, tool, summary: planned?.summary ?? oneLine(JSON.stringify(args)) };
}
