// Replies and the results of their calls.
import { type Call, type CallSlot, callDigest, slotOf } from '../calls.ts';
import type { EntryOf } from '../events.ts';
import { textOf } from '../messages.ts';
import type { Memos } from '../ports/tool.ts';
import { type RunState, runOf, type SessionState, type StepTurn } from '../state.ts';
import { addUsage, type Usage } from '../usage.ts';

export function modelReplied(state: SessionState, entry: EntryOf<'model_replied'>): void {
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
  state.stepsSinceOrder++;
  run.steps++;
  run.verified = false;
  run.stepTimes.push(entry.at);
  run.lastStep = { at: entry.at, tools: calls.map((call) => call.tool) };
  run.lastText = text.trim() ? text : run.lastText;
  run.answerSoFar = '';
  run.streak = [];
  run.mayHaveAsked = false;
  recordUsage(run, usage);
  if (calls.length === 0) {
    run.batch = undefined;
    run.answer = { text, truncated };
  } else {
    run.batch = { turn, calls };
    run.blocks.inRow = 0;
  }
  // Asking again for the very call that a crash cut off is no progress: it may be what kills the process.
  const onlyDoubts =
    state.doubts.size > 0 && calls.length > 0 && calls.every((call) => state.doubts.has(callDigest(call)));
  if (!onlyDoubts) run.crashes.withoutProgress = 0;
}

export function callFinished(state: SessionState, { call: id, result }: EntryOf<'call_finished'>): void {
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
  if (call.started?.effect !== 'once') return;
  if (result.status === 'interrupted') {
    state.doubts.set(callDigest(call), call.started.idempotencyKey);
    run.warnings.add(`Call ${id} (${call.tool}) was cut off, and its effect is unknown.`);
  } else if (result.status === 'ok' && state.doubts.size > 0) state.doubts.delete(callDigest(call));
}

/** What a hook objects to after a call joins that call's result. */
export function hookAnswered(state: SessionState, { hook, call: id, passed, reason }: EntryOf<'hook_answered'>): void {
  const call = callOf(state, id);
  if (hook !== 'after_tool' || passed || !call.result) return;
  call.result = { ...call.result, text: `${call.result.text}\n\nA hook objects: ${reason}` };
}

export function discloseTools(state: SessionState, tools: readonly string[]): void {
  const turn = runOf(state).batch?.turn;
  for (const tool of tools) {
    if (turn && !state.disclosed.has(tool)) turn.disclosed = [...(turn.disclosed ?? []), tool];
    state.disclosed.add(tool);
  }
}

export function callOf(state: SessionState, id: string): Call {
  const { batch } = runOf(state);
  // Most replies have one call, which is found without taking its id apart.
  if (batch?.calls[0]?.id === id) return batch.calls[0];
  const [, slot, member = 0] = id.split('.');
  const call = batch?.turn.slots[Number(slot)]?.calls[Number(member)];
  if (call?.id !== id) throw new Error(`the open batch has no call ${id}`);
  return call;
}

export function recordUsage(run: RunState, usage: Usage | undefined): void {
  if (!usage) return;
  run.usage = addUsage(run.usage, usage);
  run.cost.knownUsd += usage.costUsd ?? 0;
  if (usage.costUsd === null) run.cost.hasUnknown = true;
}

export function recordMemos(state: SessionState, memos: Memos = []): void {
  for (const [key, value] of memos) {
    if (value === null) state.memos.delete(key);
    else state.memos.set(key, value);
  }
}
