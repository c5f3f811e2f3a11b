// The reasons for which a call gets its result without running.
import type { Call } from '../../core/calls.ts';
import type { CallResult } from '../../core/events.ts';
import { isThirdOccurrence, wasRefusedBefore } from '../../policy/repeats.ts';
import type { RunContext } from '../agent.ts';
import { haltsChanges, isReady, isWait, type PreparedCall } from './prepare.ts';
import { DENIED, INTERRUPTED, SKIPPED } from './results.ts';

const REFUSED =
  'Refused as a repeat: this call has been made twice with nothing new in between, so it was not run again. Use the ' +
  'result that you have, try a different approach, or give your final answer and say what blocks you. If you are ' +
  'waiting for something to change, wait between looks.';

/** `alongside` are the calls that will run together with this one. */
export function precheckCall(
  ctx: RunContext,
  item: PreparedCall,
  earlier: readonly Call[],
  alongside: readonly Call[],
): CallResult | undefined {
  const { call } = item;
  if (call.approval?.granted === false) return { status: 'denied', text: call.approval.reason ?? DENIED };
  if (call.started) return isReady(item) ? undefined : { status: 'interrupted', text: INTERRUPTED };

  const { repeats } = ctx.journal;
  const isGuarded = ctx.tree.settings.loopGuard !== false;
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
