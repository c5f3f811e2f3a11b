// The tool ledger: the intent before a call, its result after, and what is safe to do with one found in between.
import { callDigest } from '../../core/calls.ts';
import type { CallResult } from '../../core/events.ts';
import { sha256 } from '../../core/hash.ts';
import type { ToolOutput } from '../../core/ports/tool.ts';
import type { RunContext } from '../agent.ts';
import { claimKey, closeClaim } from './claims.ts';
import { type AgentCall, createCallContext, invokeTool, readBack } from './invoke.ts';
import type { ReadyCall } from './prepare.ts';
import { finishCall, toCallResult } from './results.ts';

/** Brings one cleared call to its result. */
export async function executeCall(ctx: RunContext, item: ReadyCall): Promise<void> {
  const { call, assessment } = item;
  const { effect, summary, waitsMs } = assessment;
  const wasInterrupted = call.started !== undefined;
  const key = call.started ? call.started.key : assessment.key && `${call.tool}:${assessment.key}`;
  const idempotencyKey = call.started?.idempotencyKey ?? idempotencyKeyOf(ctx, item, key);
  if (effect !== 'read' && !wasInterrupted) {
    await ctx.journal.commit({ type: 'call_started', call: call.id, effect, idempotencyKey, key });
  }
  ctx.emit({ type: 'tool_start', id: call.id, tool: call.tool, summary });

  const context = createCallContext(ctx, item, idempotencyKey);
  const claim = call.started?.key ? await claimKey(ctx, item, context, call.started.key) : undefined;
  if (claim && 'result' in claim) return finishCall(ctx, item, claim.result);

  const beganAt = ctx.services.now();
  const mayHaveRun = claim ? claim.mayHaveRun : wasInterrupted;
  const output =
    mayHaveRun && call.started?.effect === 'once'
      ? await resolve(ctx, item, context)
      : await invokeTool(ctx, item, context);
  const waitedMs = waitsMs === undefined ? undefined : Math.min(waitsMs, Math.max(1, ctx.services.now() - beganAt));
  const result: CallResult = { ...(await toCallResult(ctx, call, output)), waitedMs };

  // A key is freed only once the failure is in the journal, or a crash in between would run the call again.
  if (result.status !== 'error') await closeClaim(ctx, call, result);
  await finishCall(ctx, item, result, output.diff);
  if (result.status === 'error') await closeClaim(ctx, call, result);
}

/** A `once` call that was cut off runs again only where its tool can show that it never happened. */
async function resolve(ctx: RunContext, item: ReadyCall, context: AgentCall): Promise<ToolOutput> {
  const found = await readBack(ctx, item, context);
  if (found === false) return invokeTool(ctx, item, context);
  return found ?? { status: 'interrupted', text: '' };
}

/** The same for the same business key, for the same call, and for a second request of a call in doubt. */
export function idempotencyKeyOf({ state }: RunContext, { call }: ReadyCall, key: string | undefined): string {
  const inDoubt = !key && state.doubts.size > 0 ? state.doubts.get(callDigest(call)) : undefined;
  return inDoubt ?? sha256(key || `${state.nonce}/${call.id}`).slice(0, 32);
}
