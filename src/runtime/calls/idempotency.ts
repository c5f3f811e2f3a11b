// Keeps a call from taking effect twice. Its start is journaled before it runs and its result after, so a resume knows
// which calls were interrupted.

import { type Call, callDigest, slotOf } from '../../core/calls.ts';
import type { CallResult } from '../../core/events.ts';
import type { Claim, Store } from '../../core/ports/store.ts';
import type { ToolOutput } from '../../core/ports/tool.ts';
import { sha256 } from '../../util/hash.ts';
import type { AgentContext, BatchContext } from '../context.ts';
import { resolveInDoubt, runsInside } from './approvals.ts';
import { type AgentCall, createCallContext, invokeTool, readBack } from './execute.ts';
import type { ReadyCall } from './plan.ts';
import { DENIED, finishCall, toCallResult } from './results.ts';

/** Runs one approved call, or settles an interrupted one, and journals the result. */
export async function executeCall(ctx: BatchContext, item: ReadyCall): Promise<void> {
  const { call, assessment } = item;
  const { effect, summary, waitsMs } = assessment;
  const wasInterrupted = call.started !== undefined;
  const key = call.started ? call.started.key : assessment.key && `${call.tool}:${assessment.key}`;
  const idempotencyKey = call.started?.idempotencyKey ?? idempotencyKeyOf(ctx, item, key);
  const inside = runsInside(ctx, item) || undefined;
  if (effect !== 'read' && !wasInterrupted) {
    const started = { type: 'call_started', call: call.id, effect, idempotencyKey, key, inside } as const;
    const canWait = (assessment.notesFirst || assessment.changesNothing) && !key;
    await ctx.journal[canWait ? 'record' : 'commit'](started, { summary });
  } else ctx.emit({ type: 'tool_start', id: call.id, tool: call.tool, args: call.args, summary });

  const context = { ...createCallContext(ctx, item, idempotencyKey), inside };
  const claim = call.started?.key ? await claimKey(ctx, item, context, call.started.key) : undefined;
  if (claim && 'result' in claim) return finishCall(ctx, item, claim.result);

  const beganAt = ctx.services.now();
  const mayHaveRun = claim ? claim.mayHaveRun : wasInterrupted;
  const output =
    mayHaveRun && call.started?.effect === 'once'
      ? await resumeInterrupted(ctx, item, context)
      : await invokeTool(ctx, item, context);
  const waitedMs = waitsMs === undefined ? undefined : Math.min(waitsMs, Math.max(1, ctx.services.now() - beganAt));
  const result: CallResult = { ...(await toCallResult(ctx, call, output)), waitedMs, inside };

  // A key is freed only once the failure is in the journal, or a crash in between would run the call again.
  if (result.status !== 'error') await closeClaim(ctx, call, result);
  await finishCall(ctx, item, result, output.diff);
  if (result.status === 'error') await closeClaim(ctx, call, result);
}

/** An interrupted `once` call runs again only if its tool can show that it never took effect. */
async function resumeInterrupted(ctx: BatchContext, item: ReadyCall, context: AgentCall): Promise<ToolOutput> {
  const found = await readBack(ctx, item, context);
  if (found === false) return invokeTool(ctx, item, context);
  return found ?? { status: 'interrupted', text: '' };
}

/** Stays the same for a business key, for every attempt at a call, and when the model repeats an interrupted call. */
export function idempotencyKeyOf({ state }: AgentContext, { call }: ReadyCall, key: string | undefined): string {
  const inDoubt = !key && state.doubts.size > 0 ? state.doubts.get(callDigest(call)) : undefined;
  return inDoubt ?? sha256(key || `${state.nonce}/${call.id}`).slice(0, 32);
}

// A tool can give a call a business key, such as an order number. The call claims that key in the store, so it takes
// effect once, whichever session or process makes it.

const POLL_MS = 100;
const CLAIM_TIMEOUT_MS = 10 * 60_000;

const DONE = 'This was already done, so it was not done again.';
const WITHHELD = 'Its result belongs to another session, and is not shown.';
const OTHER_ARGUMENTS: CallResult = {
  status: 'error',
  text:
    'Error: this call was not run. The tool acts once for each key, and an earlier call with the same key had other ' +
    "arguments. Don't try to get round that: tell the user.",
};

/** Either we now hold the key, or `result` is used in place of running the call. */
type Claimed = { mayHaveRun: boolean } | { result: CallResult };

async function claimKey(ctx: BatchContext, item: ReadyCall, context: AgentCall, key: string): Promise<Claimed> {
  const { store } = ctx.services;
  const ours = claimOf(ctx, item.call);
  const waitUntil = ctx.services.now() + CLAIM_TIMEOUT_MS;
  for (;;) {
    const existing = await store.claim(key, ours);
    if (existing.holder === ours.holder) return { mayHaveRun: false };
    const isOurEarlierAttempt = existing.holder.startsWith(holderPrefix(ctx, item.call));
    if (existing.result !== undefined) {
      const { result: text } = existing;
      return {
        result: isOurEarlierAttempt ? { status: 'ok', text } : await duplicateResult(ctx, item, existing, text),
      };
    }

    if (isOurEarlierAttempt) {
      if (await store.updateClaim(key, existing.holder, ours)) return { mayHaveRun: true };
    } else if (ctx.services.now() < waitUntil && (await isHolderRunning(ctx, existing))) {
      await ctx.services.sleep(POLL_MS, ctx.signal);
    } else if ((await hasSameArguments(ctx, item.call, existing)) === false) {
      return { result: OTHER_ARGUMENTS };
    } else {
      const claimed = await takeOverClaim(ctx, item, context, key, existing);
      if (claimed) return claimed;
    }
  }
}

/** Takes over a key whose holder left no result. Returns undefined if the claim has changed and must be read again. */
async function takeOverClaim(
  ctx: BatchContext,
  item: ReadyCall,
  context: AgentCall,
  key: string,
  existing: Claim,
): Promise<Claimed | undefined> {
  const { store } = ctx.services;
  const found = item.assessment.effect === 'once' ? await readBack(ctx, item, context) : false;
  if (found) {
    // The read-back used this caller's context, so its output must not be stored as another session's result.
    if (!maySeeResult(ctx, item, existing)) return { result: { status: 'ok', text: `${DONE} ${WITHHELD}` } };
    const { text } = await toCallResult(ctx, item.call, found);
    await store.updateClaim(key, existing.holder, { ...existing, inDoubt: undefined, result: text });
    return undefined;
  }
  if (found === undefined) {
    await resolveInDoubt(ctx, item, [item], existing.holder);
    if (!item.call.approval?.granted) return { result: { status: 'denied', text: DENIED } };
  }
  return (await store.updateClaim(key, existing.holder, claimOf(ctx, item.call))) ? { mayHaveRun: false } : undefined;
}

/** Stores the result for later requests, frees the key after a failure, or marks it as in doubt. */
async function closeClaim(ctx: AgentContext, call: Call, { status, text }: CallResult): Promise<void> {
  if (!call.started?.key) return;
  const ours = claimOf(ctx, call);
  const closed = status === 'ok' ? { ...ours, result: text } : { ...ours, inDoubt: true as const };
  await ctx.services.store.updateClaim(call.started.key, ours.holder, status === 'error' ? undefined : closed);
}

/** Gives up the claim of a call that won't be tried again. Returns its result, if one was stored in time. */
export async function abandonClaim(ctx: AgentContext, call: Call): Promise<CallResult | undefined> {
  const key = call.started?.key;
  if (!key) return undefined;
  const { store } = ctx.services;
  // The only way to read a claim is to try to take it. If that succeeds, the key was free, and is released again.
  const probe: Claim = { session: ctx.state.id, holder: `${holderPrefix(ctx, call)}abandoned`, inDoubt: true };
  const existing = await store.claim(key, probe);
  if (!existing.holder.startsWith(holderPrefix(ctx, call))) return undefined;
  if (existing.result !== undefined) return { status: 'ok', text: existing.result };
  const left = existing.holder === probe.holder ? undefined : { ...existing, inDoubt: true as const };
  await store.updateClaim(key, existing.holder, left);
  return undefined;
}

async function isHolderRunning({ state, services }: AgentContext, { session, inDoubt }: Claim): Promise<boolean> {
  return !inDoubt && session !== state.id && (await services.store.owner(session)) !== undefined;
}

/** The result for a call whose key another call has already used. `text` is that call's result. */
async function duplicateResult(ctx: AgentContext, item: ReadyCall, existing: Claim, text: string): Promise<CallResult> {
  const isSame = await hasSameArguments(ctx, item.call, existing);
  if (isSame === false) return OTHER_ARGUMENTS;
  const done = isSame ? DONE : `${DONE} Whether that was with the same arguments is no longer known.`;
  return {
    status: 'ok',
    text: maySeeResult(ctx, item, existing) ? `${done} The result was:\n${text}` : `${done} ${WITHHELD}`,
  };
}

/** Whether this agent may see the holder's result. Compares nonces, since a pruned session's id can be reused. */
function maySeeResult({ sessions }: AgentContext, { assessment }: ReadyCall, { holder }: Claim): boolean {
  return assessment.sharesResult || [...sessions.values()].some(({ nonce }) => holder.startsWith(`${nonce}/`));
}

/** Undefined if unknown: a format 1 claim has no digest, so the arguments are lost once its session is deleted. */
async function hasSameArguments({ services }: AgentContext, call: Call, existing: Claim): Promise<boolean | undefined> {
  const digest = existing.digest ?? (await journaledDigest(services.store, existing));
  return digest === undefined ? undefined : digest === callDigest(call);
}

async function journaledDigest(store: Store, { session, holder }: Claim): Promise<string | undefined> {
  const [nonce, id = ''] = holder.split(/[/@]/);
  const [seq = 0, slot = 0] = id.split('.').map(Number);
  const [start] = (await store.read(session, 0, 1)).entries;
  if (start?.type !== 'session_started' || start.nonce !== nonce) return undefined;
  const [reply] = (await store.read(session, seq - 1, 1)).entries;
  const part = reply?.type === 'model_replied' && reply.parts.filter((each) => each.type === 'call')[slot];
  const call = part && slotOf({ ...part, id: `${seq}.${slot}` }, false).calls.find((each) => each.id === id);
  return call ? callDigest(call) : undefined;
}

function holderPrefix({ state }: AgentContext, call: Call): string {
  return `${state.nonce}/${call.id}@`;
}

/** The holder includes the attempt's marker, so a resume can tell a key it has just taken from one it held before. */
function claimOf(ctx: AgentContext, call: Call): Claim {
  return {
    session: ctx.state.id,
    holder: holderPrefix(ctx, call) + ctx.run.ownership.marker,
    digest: callDigest(call),
  };
}
