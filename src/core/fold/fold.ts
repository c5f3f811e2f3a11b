// Journal to state. The fold only keeps count of facts: what to do about them is decided elsewhere.
import { toProgressEvent } from '../announce.ts';
import { BelayError, messageOf } from '../errors.ts';
import type { Entry } from '../events.ts';
import type { Change } from '../ports/target.ts';
import { type RunState, runOf, type SessionState } from '../state.ts';
import { oneLine } from '../text.ts';
import { compactTurns } from './compaction.ts';
import { applyAdaptations, recoveryDecided } from './route.ts';
import { answerChecked, messageReceived, nudge, runEnded, runResumed, runStarted, statusSent } from './runs.ts';
import { callFinished, callOf, discloseTools, hookAnswered, modelReplied, recordMemos, recordUsage } from './steps.ts';

/** Advances `state` in place, so a step costs the same however long the session is. */
export function applyEntry(state: SessionState, entry: Entry): void {
  try {
    advance(state, entry);
  } catch (cause) {
    if (cause instanceof BelayError) throw cause;
    const where = `The journal of session ${state.id} is damaged at entry ${entry.seq}`;
    throw new BelayError('store', `${where}: ${messageOf(cause)}. Restore it from a backup.`, { cause });
  }
  state.seq = entry.seq;
  state.updatedAt = entry.at;
}

function advance(state: SessionState, entry: Entry): void {
  switch (entry.type) {
    case 'session_started':
      state.nonce = entry.nonce;
      state.lineage = entry.lineage;
      break;
    case 'run_started':
      runStarted(state, entry);
      break;
    case 'run_resumed':
      runResumed(state, entry);
      break;
    case 'run_suspended': {
      const run = runOf(state);
      run.suspension = { pause: entry.pause, seq: entry.seq };
      if (run.check) run.check.stoppedAt ??= entry.at;
      break;
    }
    case 'run_ended':
      runEnded(state, entry);
      break;
    case 'message_received':
      messageReceived(state, entry.seq, entry.message);
      break;
    case 'model_nudged':
      nudge(state, entry.seq, entry.text);
      break;
    case 'status_sent':
      statusSent(state, entry);
      break;
    case 'model_replied':
      modelReplied(state, entry);
      break;
    case 'model_adapted':
      applyAdaptations(state.route, entry.model, entry.adapt, entry.seq);
      break;
    case 'recovery_decided':
      recoveryDecided(state, entry);
      break;
    case 'context_compacted':
      state.turns = compactTurns(state.turns, entry, runOf(state).task);
      state.summary = entry.drop?.summary ?? state.summary;
      runOf(state).compacted = true;
      recordUsage(runOf(state), entry.usage);
      break;
    case 'approval_answered':
      callOf(state, entry.call).approval = entry;
      runOf(state).hasAnsweredApproval = true;
      break;
    case 'call_started':
      callOf(state, entry.call).started = entry;
      break;
    case 'call_noted':
      callOf(state, entry.call).notes.push(entry.note);
      break;
    case 'call_finished':
      callFinished(state, entry);
      break;
    case 'tools_disclosed':
      discloseTools(state, entry.tools);
      break;
    case 'process_started': {
      const run = runOf(state);
      run.processes.push(entry.process);
      if (!entry.process.shared) run.markers.add(run.ownership.marker);
      break;
    }
    case 'warned':
      runOf(state).warnings.add(entry.message);
      break;
    case 'gave_up':
      runOf(state).gaveUp = entry.reason;
      break;
    case 'batch_started':
    case 'batch_noted':
    case 'batch_checked':
      advanceTransaction(state, entry);
      break;
    case 'strays_found':
      addChanges(runOf(state), entry.at, entry.changes);
      break;
    case 'answer_checked':
      answerChecked(state, entry);
      break;
    case 'agent_spawned':
      state.children.set(entry.session, entry.lineage);
      state.sent.push({ id: entry.id, to: entry.session, at: entry.at, text: entry.prompt });
      break;
    case 'message_sent':
      state.sent.push({ id: entry.id, to: entry.to, at: entry.at, text: entry.text });
      break;
    case 'changes_undone':
      state.undos.push(entry);
      break;
    case 'hook_answered':
      hookAnswered(state, entry);
      break;
    case 'check_started':
      runOf(state).check = entry.baseline === undefined ? undefined : { baseline: entry.baseline };
      break;
    case 'check_ended':
      runOf(state).check = undefined;
      addChanges(runOf(state), entry.at, entry.changes);
      break;
    case 'checks_swapped':
    case 'checks_swapped_back':
    case 'checks_answered':
    case 'checks_reverted':
      advanceChangedChecks(runOf(state), entry);
      break;
    default:
      throw fromNewerBelay(state.id, entry satisfies never);
  }
}

/** A session keeps the format number that it began with, so a later version's entries can follow an older one's. */
function fromNewerBelay(session: string, { seq, type }: Entry): BelayError {
  const which = `Entry ${seq} of session ${session} (${JSON.stringify(oneLine(type, 64))})`;
  return new BelayError('store', `${which} is from a newer Belay. Nothing was changed. Upgrade Belay.`);
}

function advanceTransaction(state: SessionState, entry: Extract<Entry, { type: `batch_${string}` }>): void {
  const run = runOf(state);
  const { batch } = run;
  if (!batch) throw new Error('no batch is open');
  if (entry.type === 'batch_started') batch.transaction = { calls: entry.calls, notes: [] };
  else if (entry.type === 'batch_noted') batch.transaction?.notes.push(entry.note);
  else {
    const { changes, hint, memos } = entry.report;
    batch.transaction = undefined;
    batch.turn.hint = hint;
    const announced = toProgressEvent(entry);
    if (announced?.type === 'warning') run.warnings.add(announced.message);
    addChanges(run, entry.at, changes);
    recordMemos(state, memos);
  }
}

function advanceChangedChecks(run: RunState, entry: Extract<Entry, { type: `checks_${string}` }>): void {
  run.swap = entry.type === 'checks_swapped' ? entry.swap : undefined;
  if (entry.type === 'checks_answered') {
    run.hasAnsweredApproval = true;
    run.checks = { ...run.checks, ...(entry.accepted ? { acceptedAt: entry.at } : { rejected: true }) };
  } else if (entry.type === 'checks_reverted') {
    run.checks = { ...run.checks, rejected: false };
    addChanges(run, entry.at, entry.changes);
  }
}

function addChanges(run: RunState, at: number, changes: Change[]): void {
  if (changes.length > 0) run.changes.push({ step: run.steps, at, changes });
}
