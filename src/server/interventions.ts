// The moments at which Belay stepped in, read from journal entries. The page imports this too.
import type { Entry, EntryOf } from '../core/events.ts';
import { formatDuration, oneLine, pluralize } from '../util/text.ts';

export interface Intervention {
  seq: number;
  at: number;
  kind: 'retry' | 'failover' | 'repair' | 'compaction' | 'rollback' | 'repeat' | 'blocked' | 'crash' | 'person';
  title: string;
  reason: string;
  /** Set where Belay could not put the matter right. */
  unresolved?: boolean;
}

type Note = Omit<Intervention, 'seq' | 'at'>;

const ROLLBACKS = {
  reverted: 'Rolled back a breaking change',
  failed: 'The rollback failed',
  impossible: 'Something broke, and was not rolled back',
};
const COMPACTIONS = { trim: 'Trimmed old results', summarise: 'Summarised the context', cut: 'Cut the context' };
const CHECKS = {
  schema: 'the schema',
  regression: 'the regression check',
  verify: 'your check',
  checks: 'the old checks',
  hook: 'a hook',
};

export function toIntervention(entry: Entry): Intervention | undefined {
  const note = noteOf(entry);
  return note && { seq: entry.seq, at: entry.at, ...note, reason: oneLine(note.reason, 500) };
}

function noteOf(entry: Entry): Note | undefined {
  switch (entry.type) {
    case 'recovery_decided':
      return recovery(entry);
    case 'context_compacted': {
      const [before, after] = [entry.tokens.before, entry.tokens.after].map((tokens) => tokens.toLocaleString('en'));
      return { kind: 'compaction', title: COMPACTIONS[entry.stage], reason: `From ${before} to ${after} tokens.` };
    }
    case 'batch_checked': {
      const { rollback, damage, hint = '' } = entry.report;
      const errors = damage.map(({ path, line, message }) => `${path}${line ? `:${line}` : ''}: ${message}`);
      const reason = errors.join('; ') || hint;
      return rollback && { kind: 'rollback', title: ROLLBACKS[rollback], reason, unresolved: rollback !== 'reverted' };
    }
    case 'answer_checked': {
      const failed = entry.sendBack === undefined ? undefined : entry.verdicts.find(({ passed }) => !passed);
      return failed && { kind: 'blocked', title: `Stop blocked by ${CHECKS[failed.by]}`, reason: failed.reason ?? '' };
    }
    case 'call_finished': {
      const { status, text } = entry.result;
      if (status === 'refused') return { kind: 'repeat', title: 'Refused a repeated call', reason: why(text) };
      return status === 'interrupted' ? { kind: 'crash', title: 'A call was cut off', reason: text } : undefined;
    }
    case 'hook_answered':
      return entry.passed ? undefined : { kind: 'blocked', title: 'A hook objected', reason: entry.reason ?? '' };
    case 'run_suspended': {
      if (entry.pause?.request.diff !== undefined) {
        return { kind: 'person', title: 'Held changed checks for approval', reason: entry.pause.request.message };
      }
      const calls = entry.pause?.request.kind === 'approval' ? entry.pause.request.calls : undefined;
      const reason = calls?.map(({ summary }) => summary).join('; ') ?? '';
      return calls && { kind: 'person', title: `Held ${pluralize(calls.length, 'call')} for approval`, reason };
    }
    default:
      return undefined;
  }
}

function recovery({ failure, decision }: EntryOf<'recovery_decided'>): Note {
  const category = failure.category.replaceAll('_', ' ');
  const reason = `${failure.message.replace(/(?<![.!?])$/, '.')} ${sentence(decision.reason)}`;
  switch (decision.action) {
    case 'retry':
      return { kind: 'retry', title: `Retried after ${formatDuration(decision.waitMs)}: ${category}`, reason };
    case 'failover':
      return { kind: 'failover', title: `Failed over to ${decision.model}`, reason };
    case 'rotate':
      return { kind: 'failover', title: `Switched to another key: ${category}`, reason };
    case 'transform':
      return { kind: 'repair', title: `Repaired the request: ${category}`, reason };
    case 'pause':
      return { kind: 'person', title: `Paused: ${category}`, reason, unresolved: true };
    case 'halt':
      return { kind: 'person', title: `Gave up: ${category}`, reason, unresolved: true };
  }
}

function sentence(text: string): string {
  return text.replace(/^./, (first) => first.toUpperCase()).replace(/(?<![.!?])$/, '.');
}

/** A refusal is written for the model: a label, the cause, and then advice. A person needs only the cause. */
function why(refusal: string): string {
  return sentence(/^[^:]*: (.*?\.)(?: |$)/.exec(refusal)?.[1] ?? refusal);
}
