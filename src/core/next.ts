import type { Pause } from './outcome.ts';
import { type BatchState, openBatchOf, type RunState } from './state.ts';

export type Action =
  | { kind: 'replay' }
  | { kind: 'await_input'; pause: Pause }
  | { kind: 'run_tools'; batch: BatchState }
  | { kind: 'verify'; answer: string }
  | { kind: 'give_up'; reason: string }
  | { kind: 'call_model' };

/** What follows from where a run stands. The driver does it; `inspect` prints it. */
export function nextAction(run: RunState): Action {
  if (run.end) return { kind: 'replay' };
  if (run.suspension?.pause) return { kind: 'await_input', pause: run.suspension.pause };
  const batch = openBatchOf(run);
  if (batch) return { kind: 'run_tools', batch };
  if (run.gaveUp !== undefined) return { kind: 'give_up', reason: run.gaveUp };
  if (run.answer && !run.answer.truncated) return { kind: 'verify', answer: run.answer.text };
  return { kind: 'call_model' };
}
