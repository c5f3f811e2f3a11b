// Describes one agent's status to another. The text never includes anything that the agent said.
import type { Sender } from '../core/events.ts';
import { openRunOf, type RunState, type SessionState } from '../core/state.ts';
import { formatDuration, oneLine } from '../util/text.ts';

type Status = 'running' | 'idle' | 'paused';

export function agentStatusOf(state: SessionState): Status {
  const run = openRunOf(state);
  if (!run) return 'idle';
  return run.suspension?.pause ? 'paused' : 'running';
}

export function describeRun(run: RunState, nowMs: number): string {
  const { number, end, input } = run;
  if (end)
    return `run ${number} ${end.outcome}${end.reason ? ` (${end.reason})` : ''} ${formatDuration(nowMs - end.at)} ago`;
  const crashed = run.crashes.total > 0 ? ', resumed after a crash' : '';
  return `run ${number}, woken by ${describeSender(input.from)}${crashed}, ${describeLastStep(run, nowMs)}`;
}

export function describeSender(from: Sender): string {
  return from.kind === 'agent' ? from.name : `the ${from.kind}`;
}

export function describeLastStep({ lastStep, steps }: RunState, nowMs: number): string {
  if (!lastStep) return 'no step yet';
  const did = oneLine([...new Set(lastStep.tools)].join(', '), 80) || 'an answer';
  return `last step ${steps} (${did}) ${formatDuration(nowMs - lastStep.at)} ago`;
}
