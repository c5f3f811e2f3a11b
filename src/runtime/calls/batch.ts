// Runs the tool calls of one reply, from the precheck to their results.

import type { Call } from '../../core/calls.ts';
import type { CallResult, Event, PlannedCall } from '../../core/events.ts';
import { LIMITS } from '../../core/limits.ts';
import type { SendBatched } from '../../core/ports/target.ts';
import type { BatchState } from '../../core/state.ts';
import { isThirdOccurrence, wasRefusedBefore } from '../../policy/repeated-calls.ts';
import { oneLine } from '../../util/text.ts';
import { GRACE_MS, untilAborted } from '../abort.ts';
import { withholdUndisclosed } from '../builtin/tool-search.ts';
import type { AgentContext, BatchContext, HookRunnerContext, RunContext } from '../context.ts';
import { runBeforeToolHooks, runHooks } from '../hooks.ts';
import { approveBatch } from './approvals.ts';
import { executeCall, idempotencyKeyOf } from './idempotency.ts';
import { haltsChanges, isReady, isWait, type PreparedCall, prepareBatch, type ReadyCall } from './plan.ts';
import { DENIED, finishCall, INTERRUPTED, SKIPPED, toCallResult } from './results.ts';
import { runInTransaction } from './transaction.ts';

// Runs the calls of one reply: reads side by side, changes in order, and all of it inside the target's transaction.

const READS_AT_ONCE = 16;

/** How a call runs: beside other reads, in one request to the target with its neighbours, or by itself. */
type Lane = 'read' | 'joint' | 'alone';

export async function runBatch(ctx: BatchContext, batch: BatchState): Promise<void> {
  if (batch.calls.length > LIMITS.callsInReply) return refuseAll(ctx, batch);
  await withholdUndisclosed(ctx, batch);
  const items = await prepareBatch(ctx.resources, batch, ctx.settings.loopGuard !== false, ctx.userContext);
  await approveBatch(ctx, items);
  const planned = batch.transaction?.calls ?? items.flatMap(plannedOf);
  await runInTransaction(ctx as RunContext, batch, planned, (send) => runCalls(ctx, items, send));
}

function refuseAll(ctx: AgentContext, { calls }: BatchState): Promise<void> {
  const text = `Error: a reply may hold ${LIMITS.callsInReply} calls at most, and this one has ${calls.length}. None was run.`;
  ctx.warn(text);
  return ctx.journal.record(
    calls.map(({ id }): Event => ({ type: 'call_finished', call: id, result: { status: 'invalid', text } })),
  );
}

function plannedOf(item: PreparedCall): PlannedCall[] {
  if (!isReady(item) || item.call.result || item.call.approval?.granted === false) return [];
  const { effect, summary, edits, sparesTarget } = item.assessment;
  return effect === 'read' || sparesTarget ? [] : [{ call: item.call.id, effect, summary: oneLine(summary), edits }];
}

async function runCalls(ctx: BatchContext, items: readonly PreparedCall[], send?: SendBatched): Promise<void> {
  // Neighbours of one lane are gathered, and then run together.
  let lane: Lane = 'alone';
  const gathered: ReadyCall[] = [];
  async function runGathered(): Promise<void> {
    const row = gathered.splice(0);
    if (row.length === 0) return;
    await (lane === 'joint' && send ? performJointly(ctx, row, send) : performSideBySide(ctx, row));
  }

  const calls = items.map(({ call }) => call);
  for (const [at, item] of items.entries()) {
    if (item.call.result) continue;
    const next = laneOf(item, lane, send !== undefined);
    if (next !== lane || (lane === 'read' && gathered.length === READS_AT_ONCE)) await runGathered();
    lane = next;
    ctx.signal.throwIfAborted();

    const alongside = gathered.map(({ call }) => call);
    const verdict = precheckCall(ctx, item, calls.slice(0, at), alongside);
    if (verdict) await finishCall(ctx, item, verdict);
    if (verdict || !isReady(item)) continue;
    if (lane === 'alone') await perform(ctx, item);
    else if (lane === 'read' || (await passesHooks(ctx, item))) gathered.push(item);
  }
  await runGathered();
}

/** A call that can't run doesn't break a row of joint calls. */
function laneOf(item: PreparedCall, current: Lane, canSendJointly: boolean): Lane {
  if (!isReady(item)) return current === 'joint' ? 'joint' : 'alone';
  if (canSendJointly && item.tool.batched) return 'joint';
  return item.assessment.effect === 'read' && !isWait(item) ? 'read' : 'alone';
}

/** Waits for all of them, even where one throws. */
async function performSideBySide(ctx: BatchContext, reads: readonly ReadyCall[]): Promise<void> {
  const outcomes = await Promise.allSettled(reads.map((read) => perform(ctx, read)));
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}

async function performJointly(ctx: BatchContext, row: readonly ReadyCall[], send: SendBatched): Promise<void> {
  await executeBatched(ctx, row, send);
  for (const { call } of row) await consultAfter(ctx, call);
}

async function perform(ctx: BatchContext, item: ReadyCall): Promise<void> {
  if (!(await passesHooks(ctx, item))) return;
  await executeCall(ctx, item);
  await consultAfter(ctx, item.call);
}

/** A call that a hook blocks gets its result here. */
async function passesHooks(ctx: HookRunnerContext, item: ReadyCall): Promise<boolean> {
  const { id, tool, args, started } = item.call;
  const before = started ? undefined : await runBeforeToolHooks(ctx, tool, args);
  if (before) await ctx.journal.record({ type: 'hook_answered', hook: 'before_tool', call: id, ...before });
  if (before?.passed !== false) return true;
  await finishCall(ctx, item, { status: 'denied', text: `A hook denied this call: ${before.reason}` });
  return false;
}

/** The hook after a call comes once its result is safe. */
async function consultAfter(ctx: HookRunnerContext, { id, tool, args, result }: Call): Promise<void> {
  if (!result) return;
  const { status, text } = result;
  const after = await runHooks(ctx, ctx.hooks.afterTool, { tool, args, status, text });
  if (after) await ctx.journal.record({ type: 'hook_answered', hook: 'after_tool', call: id, ...after });
}

// The reasons for which a call gets its result without running.

const REFUSED =
  'Refused as a repeat: this call has been made twice with nothing new in between, so it was not run again. Use the ' +
  'result that you have, try a different approach, or give your final answer and say what blocks you. If you are ' +
  'waiting for something to change, wait between looks.';

/** `alongside` are the calls that will run together with this one. */
function precheckCall(
  ctx: AgentContext,
  item: PreparedCall,
  earlier: readonly Call[],
  alongside: readonly Call[],
): CallResult | undefined {
  const { call } = item;
  if (call.approval?.granted === false) return { status: 'denied', text: call.approval.reason ?? DENIED };
  if (call.started) return isReady(item) ? undefined : { status: 'interrupted', text: INTERRUPTED };

  const { repeats } = ctx.journal;
  const isGuarded = ctx.settings.loopGuard !== false;
  if (isGuarded && (item.inCycle || (!isWait(item) && isThirdOccurrence(repeats, call, alongside)))) {
    return { status: 'refused', text: REFUSED, stuck: wasRefusedBefore(repeats, ctx.run.steps) || undefined };
  }
  if (!isReady(item)) return { status: 'invalid', text: `Error: ${item.problem}` };
  const isHalted = earlier.some(
    (other) => haltsChanges(ctx.resources, other, other.result?.status) && !isApprovedDespite(call, other),
  );
  return isHalted && item.assessment.effect !== 'read' ? { status: 'skipped', text: SKIPPED } : undefined;
}

/** Whoever approves one call, having denied another, wants it to run without that one. */
function isApprovedDespite({ approval }: Call, { approval: other }: Call): boolean {
  return approval?.granted === true && other?.granted === false && approval.seq > other.seq;
}

// The ledger for calls that their target takes in one request: every intent, then the request, then every result.

/** Calls that a crash left open are simply sent again: the target knows by its notes which request they were in. */
async function executeBatched(ctx: AgentContext, items: readonly ReadyCall[], send: SendBatched): Promise<void> {
  const unstarted = items.filter(({ call, assessment }) => assessment.effect !== 'read' && !call.started);
  await ctx.journal.commit(
    unstarted.map((item) => ({
      type: 'call_started',
      call: item.call.id,
      effect: item.assessment.effect,
      idempotencyKey: idempotencyKeyOf(ctx, item, undefined),
    })),
  );
  for (const { call, assessment } of items) {
    ctx.emit({ type: 'tool_start', id: call.id, tool: call.tool, summary: assessment.summary });
  }

  const calls = items.map(({ call, input }) => ({ id: call.id, tool: call.tool, input }));
  const outputs = await untilAborted(send(calls), ctx.signal, GRACE_MS);
  for (const [at, item] of items.entries()) {
    const output = outputs[at];
    const result: CallResult = output
      ? await toCallResult(ctx, item.call, output)
      : { status: 'skipped', text: SKIPPED };
    await finishCall(ctx, item, result, output?.diff);
  }
}
