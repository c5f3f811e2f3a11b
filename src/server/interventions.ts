// Interventions: the moments at which Belay stepped in, such as a retry or a rollback, worded for the page's timeline.
// The browser bundle imports this file too.

import type { Entry, EntryOf } from '../core/events.ts';
import { isBookkeeping, toProgressEvent } from '../core/run-events.ts';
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

type Description = Omit<Intervention, 'seq' | 'at'>;

const RETRY_PLANNED = 'Planned a retry in';
const CRASH: Description = {
  kind: 'crash',
  title: 'Resumed after a crash',
  reason: 'Its process had died. The run went on from the journal, and repeated no finished step.',
};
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

/** The interventions of one journal. Some depend on what comes before or after their entry. */
export class InterventionLog {
  readonly all: Intervention[] = [];
  #isRunning = false;
  /** A retry that has been decided on, and has not been seen to happen. */
  #plannedRetry: Intervention | undefined;

  /** Returns the intervention that this entry adds, if any. */
  add(entry: Entry): Intervention | undefined {
    const { type, seq, at } = entry;
    const wasAttempted = type === 'model_replied' || type === 'recovery_decided';
    if (wasAttempted && this.#plannedRetry) {
      this.#plannedRetry.title = this.#plannedRetry.title.replace(RETRY_PLANNED, 'Retried after');
    }
    if (wasAttempted || type === 'run_started' || type === 'rewound') this.#plannedRetry = undefined;

    // A crash leaves no entry. It shows as a resume of a run that was never suspended.
    const followsCrash = entry.type === 'run_resumed' && !entry.handover && this.#isRunning;
    if (/^(run_|rewound|forked)/.test(type)) this.#isRunning = type === 'run_started' || type === 'run_resumed';
    const description = followsCrash ? CRASH : describeEntry(entry);
    if (!description) return undefined;
    const intervention = { seq, at, ...description, reason: oneLine(description.reason, 500) };
    if (intervention.kind === 'retry') this.#plannedRetry = intervention;
    this.all.push(intervention);
    return intervention;
  }
}

function describeEntry(entry: Entry): Description | undefined {
  if (isBookkeeping(entry)) return undefined;
  switch (entry.type) {
    case 'recovery_decided':
      // The run event lacks the model that a failover chose.
      return describeRecovery(entry);
    case 'context_compacted':
    case 'batch_checked':
    case 'answer_checked':
      return describeEvent(toProgressEvent(entry));
    case 'call_finished': {
      const { status, text } = entry.result;
      if (status === 'refused')
        return { kind: 'repeat', title: 'Refused a repeated call', reason: causeOfRefusal(text) };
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
    case 'run_started':
    case 'run_resumed':
    case 'run_ended':
    case 'message_received':
    case 'model_replied':
    case 'call_reported':
    case 'call_started':
    case 'batch_started':
    case 'strays_found':
    case 'check_started':
    case 'check_ended':
    case 'checks_reverted':
    case 'warned':
    case 'changes_undone':
    case 'rewound':
    case 'forked':
      return undefined;
    default:
      entry satisfies never;
      return undefined;
  }
}

function describeEvent(event: ReturnType<typeof toProgressEvent>): Description | undefined {
  switch (event?.type) {
    case 'compaction': {
      const [before, after] = [event.tokensBefore, event.tokensAfter].map((tokens) => tokens.toLocaleString('en'));
      return { kind: 'compaction', title: COMPACTIONS[event.stage], reason: `From ${before} to ${after} tokens.` };
    }
    case 'damage': {
      const { rollback, errors, hint } = event;
      const lines = errors.map(({ path, line, message }) => `${path}${line ? `:${line}` : ''}: ${message}`);
      const reason = lines.join('; ') || hint;
      return { kind: 'rollback', title: ROLLBACKS[rollback], reason, unresolved: rollback !== 'reverted' };
    }
    case 'stop_blocked':
      return { kind: 'blocked', title: `Stop blocked by ${CHECKS[event.by]}`, reason: event.reason };
    case 'recovery':
    case 'warning':
    case undefined:
      return undefined;
    default:
      return event satisfies never;
  }
}

function describeRecovery({ failure, decision }: EntryOf<'recovery_decided'>): Description {
  const category = failure.category.replaceAll('_', ' ');
  const reason = `${failure.message.replace(/(?<![.!?])$/, '.')} ${asSentence(decision.reason)}`;
  switch (decision.action) {
    case 'retry':
      return { kind: 'retry', title: `${RETRY_PLANNED} ${formatDuration(decision.waitMs)}: ${category}`, reason };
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

function asSentence(text: string): string {
  return text.replace(/^./, (first) => first.toUpperCase()).replace(/(?<![.!?])$/, '.');
}

/** A refusal is written for the model: a label, the cause, and then advice. A person needs only the cause. */
function causeOfRefusal(refusal: string): string {
  return asSentence(/^[^:]*: (.*?\.)(?: |$)/.exec(refusal)?.[1] ?? refusal);
}
