// Runs the calls of one reply: reads side by side, changes in order, and all of it inside the target's transaction.
import type { Call } from '../../core/calls.ts';
import type { Event, PlannedCall } from '../../core/events.ts';
import { LIMITS } from '../../core/limits.ts';
import type { SendBatched } from '../../core/ports/target.ts';
import type { BatchState } from '../../core/state.ts';
import { oneLine } from '../../core/text.ts';
import type { RunContext } from '../agent.ts';
import { withholdUndisclosed } from '../builtin/tool-search.ts';
import { runBeforeToolHooks, runHooks } from '../hooks.ts';
import { approveBatch } from './clearance.ts';
import { executeBatched } from './joint.ts';
import { executeCall } from './ledger.ts';
import { isReady, isWait, type PreparedCall, prepareBatch, type ReadyCall } from './prepare.ts';
import { finishCall } from './results.ts';
import { precheckCall } from './screen.ts';
import { runInTransaction } from './transaction.ts';

const READS_AT_ONCE = 16;

/** How a call runs: beside other reads, in one request to the target with its neighbours, or by itself. */
type Lane = 'read' | 'joint' | 'alone';

export async function runBatch(ctx: RunContext, batch: BatchState): Promise<void> {
  if (batch.calls.length > LIMITS.callsInReply) return refuseAll(ctx, batch);
  await withholdUndisclosed(ctx, batch);
  const { settings, invocation } = ctx.tree;
  const items = await prepareBatch(ctx.resources, batch, settings.loopGuard !== false, invocation.context);
  await approveBatch(ctx, items);
  const planned = batch.transaction?.calls ?? items.flatMap(plannedOf);
  await runInTransaction(ctx, batch, planned, (send) => runCalls(ctx, items, send));
}

function refuseAll(ctx: RunContext, { calls }: BatchState): Promise<void> {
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

async function runCalls(ctx: RunContext, items: readonly PreparedCall[], send?: SendBatched): Promise<void> {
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
async function performSideBySide(ctx: RunContext, reads: readonly ReadyCall[]): Promise<void> {
  const outcomes = await Promise.allSettled(reads.map((read) => perform(ctx, read)));
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}

async function performJointly(ctx: RunContext, row: readonly ReadyCall[], send: SendBatched): Promise<void> {
  await executeBatched(ctx, row, send);
  for (const { call } of row) await consultAfter(ctx, call);
}

async function perform(ctx: RunContext, item: ReadyCall): Promise<void> {
  if (!(await passesHooks(ctx, item))) return;
  await executeCall(ctx, item);
  await consultAfter(ctx, item.call);
}

/** A call that a hook blocks gets its result here. */
async function passesHooks(ctx: RunContext, item: ReadyCall): Promise<boolean> {
  const { id, tool, args, started } = item.call;
  const before = started ? undefined : await runBeforeToolHooks(ctx, tool, args);
  if (before) await ctx.journal.record({ type: 'hook_answered', hook: 'before_tool', call: id, ...before });
  if (before?.passed !== false) return true;
  await finishCall(ctx, item, { status: 'denied', text: `A hook denied this call: ${before.reason}` });
  return false;
}

/** The hook after a call comes once its result is safe. */
async function consultAfter(ctx: RunContext, { id, tool, args, result }: Call): Promise<void> {
  if (!result) return;
  const { status, text } = result;
  const after = await runHooks(ctx, ctx.config.hooks.afterTool, { tool, args, status, text });
  if (after) await ctx.journal.record({ type: 'hook_answered', hook: 'after_tool', call: id, ...after });
}
