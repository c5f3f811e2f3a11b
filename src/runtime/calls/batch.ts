// Runs the tool calls of one reply: reads in parallel, changes in order, all inside the target's transaction.

import type { Call } from '../../core/calls.ts';
import type { CallResult, Event } from '../../core/events.ts';
import { LIMITS } from '../../core/limits.ts';
import type { SendBatched } from '../../core/ports/target.ts';
import type { BatchState } from '../../core/state.ts';
import { isThirdOccurrence, wasRefusedBefore } from '../../policy/repeated-calls.ts';
import { oneLine } from '../../util/text.ts';
import { GRACE_MS, untilAborted } from '../abort.ts';
import { withholdUndisclosed } from '../builtin/tool-search.ts';
import type { AgentContext, BatchContext, HookRunnerContext } from '../context.ts';
import { runBeforeToolHooks, runHooks } from '../hooks.ts';
import { observeHooks } from '../verify.ts';
import { approveBatch, repeatsInterrupted } from './approvals.ts';
import { executeCall, idempotencyKeyOf } from './idempotency.ts';
import { haltsChanges, isReady, isWait, type PreparedCall, prepareBatch, type ReadyCall } from './plan.ts';
import { denyUnlessRead } from './plan-mode.ts';
import { DENIED, finishCall, INTERRUPTED, SKIPPED, toCallResult } from './results.ts';
import { runInTransaction, type TransactionCall } from './transaction.ts';

const MAX_PARALLEL_READS = 16;

/** How a call runs: in parallel with other reads, in one request to the target with adjacent calls, or alone. */
type Mode = 'read' | 'batched' | 'alone';

export async function runBatch(ctx: BatchContext, batch: BatchState): Promise<void> {
  if (batch.calls.length > LIMITS.callsInReply) return refuseAll(ctx, batch);
  await withholdUndisclosed(ctx, batch);
  const prepared = await prepareBatch(ctx.resources, batch, ctx.settings.loopGuard !== false, ctx.userContext);
  const items = ctx.settings.plan ? prepared.map(denyUnlessRead) : prepared;
  await approveBatch(ctx, items);
  const planned = batch.transaction?.calls ?? items.flatMap(plannedOf);
  await runInTransaction(ctx, batch, planned, (send) => runCalls(ctx, items, send));
}

function refuseAll(ctx: AgentContext, { calls }: BatchState): Promise<void> {
  const text = `Error: a reply may hold ${LIMITS.callsInReply} calls at most, and this one has ${calls.length}. None was run.`;
  ctx.warn(text);
  return ctx.journal.record(
    calls.map(({ id }): Event => ({ type: 'call_finished', call: id, result: { status: 'invalid', text } })),
  );
}

function plannedOf(item: PreparedCall): TransactionCall[] {
  if (!isReady(item) || item.call.result || item.call.approval?.granted === false) return [];
  const { effect, summary, edits, changesNothing, sparesTarget } = item.assessment;
  return effect === 'read' || sparesTarget
    ? []
    : [{ call: item.call.id, effect, summary: oneLine(summary), edits, changesNothing }];
}

async function runCalls(ctx: BatchContext, items: readonly PreparedCall[], send?: SendBatched): Promise<void> {
  // Adjacent calls with the same mode are gathered, and then run together.
  let mode: Mode = 'alone';
  const gathered: ReadyCall[] = [];
  async function runGathered(): Promise<void> {
    const group = gathered.splice(0);
    if (group.length === 0) return;
    if (mode === 'batched' && send) return runBatched(ctx, group, send);
    // A batch that only reads has no transaction, but its hooks may still write.
    const hasHooks = ctx.hooks.beforeTool?.length || ctx.hooks.afterTool?.length;
    const read = (): Promise<void> => runInParallel(ctx, group);
    await (hasHooks && !ctx.run.batch?.transaction ? observeHooks(ctx, read) : read());
  }

  const calls = items.map(({ call }) => call);
  for (const [at, item] of items.entries()) {
    if (item.call.result) continue;
    const next = modeOf(item, mode, send !== undefined);
    if (next !== mode || (mode === 'read' && gathered.length === MAX_PARALLEL_READS)) await runGathered();
    mode = next;
    ctx.signal.throwIfAborted();

    const alongside = gathered.map(({ call }) => call);
    const rejection = precheckCall(ctx, item, calls.slice(0, at), alongside);
    if (rejection) await finishCall(ctx, item, rejection);
    if (rejection || !isReady(item)) continue;
    if (mode === 'alone') await runCall(ctx, item);
    else if (mode === 'read' || (await passesHooks(ctx, item))) gathered.push(item);
  }
  await runGathered();
}

/** An invalid call doesn't split a group of batched calls. */
function modeOf(item: PreparedCall, current: Mode, canBatch: boolean): Mode {
  if (!isReady(item)) return current === 'batched' ? 'batched' : 'alone';
  if (canBatch && item.tool.batched) return 'batched';
  return item.assessment.effect === 'read' && !isWait(item) ? 'read' : 'alone';
}

/** Waits for all of them, even where one throws. */
async function runInParallel(ctx: BatchContext, reads: readonly ReadyCall[]): Promise<void> {
  const outcomes = await Promise.allSettled(reads.map((read) => runCall(ctx, read)));
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}

async function runBatched(ctx: BatchContext, group: readonly ReadyCall[], send: SendBatched): Promise<void> {
  await executeBatched(ctx, group, send);
  for (const { call } of group) await runAfterToolHooks(ctx, call);
}

async function runCall(ctx: BatchContext, item: ReadyCall): Promise<void> {
  if (!(await passesHooks(ctx, item))) return;
  if (repeatsInterrupted(ctx, item)) {
    ctx.warn(
      `The model repeats a call that was cut off, and may have had its effect: ${oneLine(item.assessment.summary)}`,
    );
  }
  await executeCall(ctx, item);
  await runAfterToolHooks(ctx, item.call);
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

/** Runs the `afterTool` hooks, once the call's result is in the journal. */
async function runAfterToolHooks(ctx: HookRunnerContext, { id, tool, args, result }: Call): Promise<void> {
  if (!result) return;
  const { status, text } = result;
  const after = await runHooks(ctx, ctx.hooks.afterTool, { tool, args, status, text });
  if (after) await ctx.journal.record({ type: 'hook_answered', hook: 'after_tool', call: id, ...after });
}

// The precheck: reasons to give a call its result without running it.

const REFUSED =
  'Refused as a repeat: this call has been made twice with nothing new in between, so it was not run again. Use the ' +
  'result that you have, try a different approach, or give your final answer and say what blocks you. If you are ' +
  'waiting for something to change, wait between looks.';

/** Returns the result of a call that must not run. `alongside` are the calls that would run together with it. */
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
  if (!isReady(item) && item.isDenied) return { status: 'denied', text: item.problem };
  if (!isReady(item)) return { status: 'invalid', text: `Error: ${item.problem}` };
  const isHalted = earlier.some(
    (other) => haltsChanges(ctx.resources, other, other.result?.status) && !isApprovedDespite(call, other),
  );
  if (!isHalted || item.assessment.effect === 'read') return undefined;
  if (call.approval?.granted) {
    ctx.warn(
      `An approved call of ${call.tool} was skipped, as an earlier one failed: ${oneLine(item.assessment.summary)}`,
    );
  }
  return { status: 'skipped', text: SKIPPED };
}

/** A user who denies one call and approves another wants that one to run, in whatever order the answers arrive. */
function isApprovedDespite({ approval }: Call, { approval: other }: Call): boolean {
  return approval?.granted === true && other?.granted === false;
}

/**
 * Sends several calls to the target in one request, journaling every start before it and every result after. Calls that
 * a crash left open are sent again: the target can tell from its notes whether they ran.
 */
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
    ctx.emit({ type: 'tool_start', id: call.id, tool: call.tool, args: call.args, summary: assessment.summary });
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
