// The ledger for calls that their target takes in one request: every intent, then the request, then every result.
import type { CallResult } from '../../core/events.ts';
import type { SendBatched } from '../../core/ports/target.ts';
import { GRACE_MS, untilAborted } from '../abort.ts';
import type { RunContext } from '../agent.ts';
import { idempotencyKeyOf } from './ledger.ts';
import type { ReadyCall } from './prepare.ts';
import { finishCall, SKIPPED, toCallResult } from './results.ts';

/** Calls that a crash left open are simply sent again: the target knows by its notes which request they were in. */
export async function executeBatched(ctx: RunContext, items: readonly ReadyCall[], send: SendBatched): Promise<void> {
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
