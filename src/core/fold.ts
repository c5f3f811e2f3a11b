// The fold: applies one journal entry to a session's state. It only records facts; policy/ decides what to do next.

import { oneLine } from '../util/text.ts';
import { type Call, type CallSlot, callDigest, slotOf } from './calls.ts';
import { compactTurns } from './compaction.ts';
import { BelayError, messageOf } from './errors.ts';
import type { Entry, EntryOf, IncomingMessage } from './events.ts';
import type { Adaptations } from './failure.ts';
import { textOf } from './messages.ts';
import type { Change } from './ports/target.ts';
import type { Memos } from './ports/tool.ts';
import { toProgressEvent } from './run-events.ts';
import { returnToSavepoint, savepointOf, stopOpenRun } from './savepoints.ts';
import {
  type BatchState,
  freshRoute,
  type InputTurn,
  isInstruction,
  type ModelRoute,
  momentOf,
  newRun,
  openBatchOf,
  type RunState,
  runOf,
  type SessionState,
  type StepTurn,
} from './state.ts';
import { addUsage, type Usage } from './usage.ts';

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
  state.order = entry.order ?? entry.seq;
  if (state.savepoints.has(entry.seq)) state.savepoints.set(entry.seq, savepointOf(state));
}

function advance(state: SessionState, entry: Entry): void {
  if ('messageId' in entry && entry.messageId) state.delivered.add(entry.messageId);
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
    case 'turn_started':
    case 'turn_prompted':
    case 'call_reported':
      advanceOutsideTurn(state, entry);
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
      recordUsage(state, entry.usage);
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
    case 'tools_added':
      for (const tool of entry.tools) state.addedTools.add(tool);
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
      addChanges(state, entry, entry.changes);
      break;
    case 'answer_checked':
      answerChecked(state, entry);
      break;
    case 'agent_spawned':
      state.children.set(entry.session, entry.lineage);
      state.spawnSeqs.set(entry.session, entry.seq);
      state.sent.push({ id: entry.id, to: entry.session, at: entry.at, text: entry.prompt });
      break;
    case 'message_sent':
      state.sent.push({ id: entry.id, to: entry.to, at: entry.at, text: entry.text });
      break;
    case 'changes_undone':
      state.undos.push({ ...entry, ...momentOf(state, entry) });
      addToLedger(state, entry, entry.report.changes);
      break;
    case 'rewind_noted':
      state.rewinding = entry.pending;
      break;
    case 'rewound':
      rewound(state, entry);
      break;
    case 'forked':
      forked(state, entry);
      break;
    case 'hook_answered':
      hookAnswered(state, entry);
      break;
    case 'check_started':
      runOf(state).check = entry.baseline === undefined ? undefined : { baseline: entry.baseline };
      break;
    case 'check_ended':
      runOf(state).check = undefined;
      addChanges(state, entry, entry.changes);
      break;
    case 'checks_swapped':
    case 'checks_swapped_back':
    case 'checks_answered':
    case 'checks_reverted':
      advanceChangedChecks(state, entry);
      break;
    default:
      throw fromNewerBelay(state.id, entry satisfies never);
  }
}

/**
 * A session keeps its first format number, so an unknown type is the only sign that a newer Belay has written to it.
 */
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
    const { changes, hint, memos, watches = {} } = entry.report;
    batch.transaction = undefined;
    batch.turn.hint = hint;
    for (const { call, text } of entry.corrected ?? []) callOf(state, call).result = { status: 'error', text };
    const announced = toProgressEvent(entry);
    if (announced?.type === 'warning') run.warnings.add(announced.message);
    addChanges(state, entry, changes);
    recordMemos(state, memos);
    for (const [id, watch] of Object.entries(watches)) state.watches.set(id, watch);
  }
}

function advanceOutsideTurn(
  state: SessionState,
  entry: EntryOf<'turn_started' | 'turn_prompted' | 'call_reported'>,
): void {
  const run = runOf(state);
  const { batch } = run;
  const { seq } = entry;
  if (entry.type === 'turn_started') {
    // Kept out of `state.turns`, or a later request would show Belay's own model calls to tools that it lacks.
    run.batch = { turn: { kind: 'step', seq, origin: '', parts: [], slots: [] }, calls: [], outside: 'started' };
    if (batch?.outside && batch.outside !== 'answered') run.batch.decided = standingDecisions(batch);
  } else if (!batch?.outside) throw new Error('no turn is open');
  else if (entry.type === 'turn_prompted') {
    const { agent, session } = entry;
    const { costUsd = 0, before: earlier } = state.outside?.session === session ? state.outside : {};
    const ofRun = earlier?.run === run.number ? earlier.ofRun : run.usage;
    const before = { run: run.number, ofRun, ofSession: earlier?.ofSession ?? state.usage };
    state.outside = { agent, session, promptedAt: seq, costUsd, before };
    state.usage = { ...state.usage, costUsd: null };
    run.usage = { ...run.usage, costUsd: null };
    batch.outside = 'prompted';
  } else {
    const { call: id, tool: name, json, summary } = entry;
    const slot = slotOf({ type: 'call', id, name, json }, false);
    const at = Number(id.split('.')[1]);
    batch.turn.slots[at] = slot;
    batch.calls[at] = Object.assign(slot.calls[0] as Call, { summary });
  }
}

/** The latest decision on each call, unless it is an approval that has been used. */
function standingDecisions({ decided = [], calls }: BatchState): Call[] {
  const latest = new Map([...decided, ...calls].map((call) => [call.approval?.digest, call]));
  return [...latest.values()].filter(({ approval, started }) => approval && !started);
}

/** Returns the turn that a reply answers, if it is an outside agent's. Its cost covers the turns that were cut off. */
function answerOutsideTurn(state: SessionState, usage: Usage): BatchState | undefined {
  const run = runOf(state);
  const { outside } = state;
  // After a reply of any other model, the agent's session no longer holds the whole conversation.
  state.outside = undefined;
  if (!outside?.before || run.batch?.outside !== 'prompted' || !run.batch.transaction) return undefined;
  state.outside = { ...outside, costUsd: outside.costUsd + (usage.costUsd ?? 0), before: undefined };
  state.usage = outside.before.ofSession;
  run.usage = outside.before.ofRun;
  run.batch.outside = 'answered';
  return run.batch;
}

function advanceChangedChecks(state: SessionState, entry: Extract<Entry, { type: `checks_${string}` }>): void {
  const run = runOf(state);
  run.swap = entry.type === 'checks_swapped' ? entry.swap : undefined;
  if (entry.type === 'checks_answered') {
    run.hasAnsweredApproval = true;
    run.checks = { ...run.checks, ...(entry.accepted ? { acceptedAt: entry.at } : { rejected: true }) };
  } else if (entry.type === 'checks_reverted') {
    run.checks = { ...run.checks, rejected: false };
    addChanges(state, entry, entry.changes);
  }
}

function addChanges(state: SessionState, entry: Entry, changes: Change[]): void {
  addToRun(state, entry, changes);
  addToLedger(state, entry, changes);
}

function addToRun(state: SessionState, entry: Entry, changes: Change[]): void {
  const run = runOf(state);
  // An outside agent's turn counts as a step only once it is answered, so one that was cut off belongs to the next.
  const isCutOff = entry.type === 'batch_checked' && run.batch?.outside === 'prompted';
  if (changes.length > 0) run.changes.push({ ...momentOf(state, entry), step: run.steps + Number(isCutOff), changes });
}

function addToLedger(state: SessionState, entry: Entry, changes: Change[]): void {
  if (changes.length > 0) state.ledger.push({ ...momentOf(state, entry), changes });
}

// Rewinds and forks.

function rewound(state: SessionState, entry: EntryOf<'rewound'>): void {
  returnToSavepoint(state, entry);
  // An outside agent can't forget the abandoned steps, so it gets a new session.
  state.outside = undefined;
  if (!entry.tree) return;
  const { from, report, left } = entry.tree;
  addToLedger(state, entry, report.changes);
  addToRun(state, entry, left);

  const latest = entry.redo ? state.rewinds.pop() : undefined;
  // A redo that met conflicts can be tried again. One that leaves new work behind can be returned from in its turn.
  if (latest && !latest.hasWork && report.conflicts.length > 0) state.rewinds.push(latest);
  else if (!latest || latest.hasWork) state.rewinds.push({ from, hasWork: latest?.hasWork });
}

/** The original's background processes and rewinds are not the fork's. */
function forked(state: SessionState, entry: EntryOf<'forked'>): void {
  state.forkedFrom = entry;
  state.outside = undefined;
  state.watches.clear();
  state.rewinds = [];
  stopOpenRun(state, entry.seq);
}

// Runs, and the messages that they receive.

function runStarted(state: SessionState, entry: EntryOf<'run_started'>): void {
  state.runs.push(newRun(state, entry));
  state.lastCapture = Math.max(state.lastCapture, entry.capture.run);
  if (entry.input.from.kind === 'user') state.route = resetRoute(state.route, entry.seq);
  if (isInstruction(entry.input)) state.stepsSinceInstruction = 0;
  messageReceived(state, entry.seq, entry.input);
}

/**
 * Gives every model and key another chance. Adaptations that shape the history are kept, so that earlier messages are
 * sent exactly as before.
 */
function resetRoute({ adaptations }: ModelRoute, seq: number): ModelRoute {
  const route = freshRoute();
  for (const [model, { thinking, textTools, tailInResult, imagesFrom, droppedImages, reasoningFrom }] of adaptations) {
    const reasoning =
      thinking === 'padded' ? { thinking, reasoningFrom } : { reasoningFrom: thinking ? seq : reasoningFrom };
    route.adaptations.set(model, { textTools, tailInResult, imagesFrom, droppedImages, ...reasoning });
  }
  return route;
}

/** Resets the limit or budget that paused or failed the run. Resuming after a crash or a stop resets nothing. */
function runResumed(state: SessionState, entry: EntryOf<'run_resumed'>): void {
  const { retry, handover } = entry;
  const run = runOf(state);
  const pause = run.suspension?.pause;
  if (!run.suspension && !retry && !handover) {
    run.crashes.total++;
    run.crashes.withoutProgress++;
  }
  if (pause || retry) {
    run.streak = [];
    run.stuck = false;
    run.truncations = 0;
    run.crashes.withoutProgress = 0;
  }
  if (pause?.request.kind === 'credentials') state.route = withNextKeys(state.route, entry.seq);
  else if (retry || pause?.request.kind === 'retry_choice' || pause?.reason === 'model_not_found') {
    state.route = resetRoute(state.route, entry.seq);
  }
  if (retry) run.gaveUp = undefined;
  if (retry) run.blocks = { inRow: 0, total: 0 };
  if (pause?.reason === 'step_limit') state.stepsSinceInstruction = 0;
  if (pause?.reason === 'wait_budget') run.waitedMs = 0;
  run.cost.forgivenUsd = pause?.spentUsd ?? run.cost.forgivenUsd;
  if (!handover) run.cost.hasUnknown = false;
  run.ownership = entry;
  run.resumed ||= !handover;
  run.mayHaveAsked ||= !handover && !openBatchOf(run) && !run.answer;
  run.processes = [];
  run.suspension = undefined;
  run.end = undefined;
}

/**
 * The user may have fixed any key, so none stays rejected. Rotation continues from the next key, because a pool may
 * hold more keys than one recovery budget can try.
 */
function withNextKeys(before: ModelRoute, seq: number): ModelRoute {
  const route = resetRoute(before, seq);
  for (const [provider, { current }] of before.keys) {
    route.keys.set(provider, { current: current + 1, rejected: new Set() });
  }
  return route;
}

/** A subagent's report to its parent is derived from this same entry, so a crash can't leave one without the other. */
function runEnded(state: SessionState, entry: EntryOf<'run_ended'>): void {
  const run = runOf(state);
  if (run.number !== entry.run || run.end) throw new Error(`run ${entry.run} is not open`);
  run.end = entry;
  run.suspension = undefined;
  run.batch = undefined;
  if (!state.lineage) return;

  const { outcome, reason, message, at } = entry;
  const soFar = run.lastText ? `The last thing it said:\n${run.lastText}` : 'It had said nothing yet.';
  state.sent.push({
    id: `${state.id}#${run.number}`,
    to: state.lineage.parent,
    at,
    text: outcome === 'completed' ? run.lastText : `${message}\n${soFar}`,
    report: { run: run.number, outcome, reason, endedAt: at },
  });
}

function messageReceived(state: SessionState, seq: number, message: IncomingMessage): void {
  const run = runOf(state);
  state.turns.push({ kind: 'input', seq, task: run.task, message, ...requestTiming(run) });
  if (message.delivers) state.delivered.add(message.delivers);
  if (run.end) return;
  run.answer = undefined;
  run.answerSoFar = '';
  run.blocks.inRow = 0;
}

function requestTiming({ steps, mayHaveAsked, suspension, end }: RunState): Pick<InputTurn, 'isBeforeRequest'> {
  return steps > 0 && !mayHaveAsked && !suspension && !end ? { isBeforeRequest: true } : {};
}

/**
 * Adds a notice from Belay itself. Unlike a message it isn't new input, so it doesn't reset the count of blocked
 * answers.
 */
function nudge(state: SessionState, seq: number, text: string): void {
  const run = runOf(state);
  state.turns.push({
    kind: 'input',
    seq,
    task: run.task,
    message: { from: { kind: 'system' }, text },
    ...requestTiming(run),
  });
  if (run.answer) run.answerSoFar = run.answer.truncated ? run.answer.text : '';
  run.answer = undefined;
}

function statusSent(state: SessionState, { seq, at, text, told }: EntryOf<'status_sent'>): void {
  const run = runOf(state);
  const message: IncomingMessage = { from: { kind: 'system' }, text };
  state.turns.push({ kind: 'input', seq, task: run.task, message, status: { ...told, at } });
  run.mayHaveAsked = true;
}

function answerChecked(state: SessionState, { seq, verdicts, sendBack }: EntryOf<'answer_checked'>): void {
  const run = runOf(state);
  run.verified = verdicts.findLast(({ by }) => by === 'verify' || by === 'checks')?.passed === true;
  run.crashes.withoutProgress = 0;
  if (sendBack === undefined) return;
  nudge(state, seq, sendBack);
  if (verdicts.at(-1)?.by === 'checks') run.checks = { ...run.checks, sentBack: true };
  run.blocks.inRow++;
  run.blocks.total++;
}

// Replies and the results of their calls.

function modelReplied(state: SessionState, entry: EntryOf<'model_replied'>): void {
  const { seq, origin, model, estimate, usage, truncated = false } = entry;
  const run = runOf(state);
  // One pass and no `flatMap`: `inspect` comes through here for every step of a session.
  const [slots, calls]: [CallSlot[], Call[]] = [[], []];
  const parts = entry.parts.map((part) => {
    if (part.type !== 'call') return part;
    const slot = slotOf({ id: `${seq}.${slots.length}`, ...part }, truncated && part === entry.parts.at(-1));
    slots.push(slot);
    for (const call of slot.calls) calls.push(call);
    return slot.part;
  });
  const turn: StepTurn = { kind: 'step', seq, origin, parts, slots };
  const text = run.answerSoFar + textOf(parts);

  state.turns.push(turn);
  state.measured = { model, estimate, inputTokens: usage.inputTokens };
  state.stepsSinceInstruction++;
  run.steps++;
  run.truncations = truncated ? run.truncations + 1 : 0;
  run.verified = false;
  run.stepTimes.push(entry.at);
  run.replies.push(momentOf(state, entry));
  const rewind = state.rewinds.at(-1);
  if (rewind) rewind.hasWork = true;
  run.lastStep = { at: entry.at, tools: calls.map((call) => call.tool) };
  run.lastText = text.trim() ? text : run.lastText;
  run.answerSoFar = '';
  run.streak = [];
  run.mayHaveAsked = false;
  const outsideTurn = answerOutsideTurn(state, usage);
  recordUsage(state, usage);
  if (calls.length === 0) {
    run.batch = outsideTurn;
    run.answer = { text, truncated };
  } else {
    run.batch = { turn, calls };
    run.blocks.inRow = 0;
  }
  // Asking again for the very call that a crash cut off is no progress: it may be what kills the process.
  const repeatsOnlyInterrupted =
    state.doubts.size > 0 && calls.length > 0 && calls.every((call) => state.doubts.has(callDigest(call)));
  if (!repeatsOnlyInterrupted) run.crashes.withoutProgress = 0;
}

function callFinished(state: SessionState, { call: id, result }: EntryOf<'call_finished'>): void {
  const run = runOf(state);
  const call = callOf(state, id);
  call.result = result;
  run.waitedMs += result.waitedMs ?? 0;
  run.stuck ||= result.stuck === true;
  if (result.status === 'denied' && call.approval?.granted === false) {
    run.denied.push({ id, tool: call.tool, args: call.args });
  }
  recordMemos(state, result.memos);
  if (result.status !== 'interrupted') run.crashes.withoutProgress = 0;
  if (!call.started) return;
  if (result.isCutOff) state.doubts.set(callDigest(call), call.started.idempotencyKey);
  else if (result.status === 'interrupted' && call.started.effect === 'once') {
    state.doubts.set(callDigest(call), call.started.idempotencyKey);
    const summary = call.summary ?? run.batch?.transaction?.calls.find((each) => each.call === id)?.summary;
    run.warnings.add(`A call of ${call.tool} was cut off, and its effect is unknown${summary ? `: ${summary}` : '.'}`);
  } else if (result.status === 'ok' && state.doubts.size > 0) state.doubts.delete(callDigest(call));
}

/** An `afterTool` hook's objection is appended to the call's result. */
function hookAnswered(state: SessionState, { hook, call: id, passed, reason }: EntryOf<'hook_answered'>): void {
  const call = callOf(state, id);
  if (hook !== 'after_tool' || passed || !call.result) return;
  call.result = { ...call.result, text: `${call.result.text}\n\nA hook objects: ${reason}` };
}

function discloseTools(state: SessionState, tools: readonly string[]): void {
  const turn = runOf(state).batch?.turn;
  for (const tool of tools) {
    if (turn && !state.disclosed.has(tool)) turn.disclosed = [...(turn.disclosed ?? []), tool];
    state.disclosed.add(tool);
  }
}

/** Finds a call of the current batch by its id. */
export function callOf(state: SessionState, id: string): Call {
  const { batch } = runOf(state);
  // A fast path: most replies have one call, which is found without parsing the id.
  if (batch?.calls[0]?.id === id) return batch.calls[0];
  const [, slot, member = 0] = id.split('.');
  const call = batch?.turn.slots[Number(slot)]?.calls[Number(member)];
  if (call?.id !== id) throw new Error(`the open batch has no call ${id}`);
  return call;
}

function recordUsage(state: SessionState, usage: Usage | undefined): void {
  if (!usage) return;
  const run = runOf(state);
  state.usage = addUsage(state.usage, usage);
  run.usage = addUsage(run.usage, usage);
  run.cost.knownUsd += usage.costUsd ?? 0;
  if (usage.costUsd === null) run.cost.hasUnknown = true;
}

function recordMemos(state: SessionState, memos: Memos = []): void {
  for (const [key, value] of memos) {
    if (value === null) state.memos.delete(key);
    else state.memos.set(key, value);
  }
}

// Recovery decisions.

function recoveryDecided(state: SessionState, entry: EntryOf<'recovery_decided'>): void {
  const { route } = state;
  const { decision, failure, seq, at } = entry;
  const { model = '', provider = '' } = failure;
  const run = runOf(state);
  run.streak.push(entry);
  run.compacted = false;
  run.mayHaveAsked ||= failure.source === 'model';
  recordUsage(state, entry.usage);

  if ('adapt' in decision && decision.adapt) applyAdaptations(route, model, decision.adapt, seq);
  if (decision.action === 'transform') {
    discloseTools(state, decision.disclose ?? []);
    if (decision.nudge) nudge(state, seq, decision.nudge);
  } else if (decision.action === 'failover') {
    route.coolingUntil.set(model, at + decision.cooldownMs);
    route.fallback = decision.model;
  } else if (decision.action === 'rotate') {
    const { current, rejected } = route.keys.get(provider) ?? { current: 0, rejected: new Set<number>() };
    if (failure.recoverability === 'needs_person') rejected.add(current);
    route.keys.set(provider, { current: decision.key, rejected });
  }
}

/** Only the images that were sent are dropped: a later one may well be accepted. */
function applyAdaptations(route: ModelRoute, model: string, adaptations: Adaptations, seq: number): void {
  const images = adaptations.dropImages ? { imagesFrom: seq } : {};
  route.adaptations.set(model, { ...route.adaptations.get(model), ...adaptations, ...images });
}
