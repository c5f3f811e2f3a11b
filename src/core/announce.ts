// The run events that say no more than one journal event does. A run tells them as it writes, a fleet's client as it reads.
import type { Event } from './events.ts';
import type { ProgressEvent } from './run-events.ts';

export function toProgressEvent(event: Event): ProgressEvent | undefined {
  switch (event.type) {
    case 'recovery_decided': {
      const { strategy, decision, failure } = event;
      const [{ action, reason }, { category, message }] = [decision, failure];
      const waitMs = decision.action === 'retry' ? decision.waitMs : undefined;
      return { type: 'recovery', category, strategy, action, reason, message, waitMs };
    }
    case 'context_compacted': {
      const { stage, tokens } = event;
      return { type: 'compaction', stage, tokensBefore: tokens.before, tokensAfter: tokens.after };
    }
    case 'batch_checked': {
      const { rollback, damage, hint = '' } = event.report;
      if (rollback) return { type: 'damage', rollback, errors: damage, hint };
      return hint ? { type: 'warning', message: hint.replace(/^Warning: /, '') } : undefined;
    }
    case 'answer_checked': {
      const failed = event.sendBack === undefined ? undefined : event.verdicts.at(-1);
      return failed && { type: 'stop_blocked', by: failed.by, reason: failed.reason ?? '' };
    }
    case 'warned':
      return { type: 'warning', message: event.message };
    case 'run_ended':
      return { type: 'run_end', run: event.run, outcome: event.outcome, reason: event.reason ?? null };
    default:
      return undefined;
  }
}

/** A warning as a result lists it. */
export function warningText({ message, agent }: { message: string; agent?: string }): string {
  return agent ? `Subagent ${agent}: ${message}` : message;
}
