// Records each call before it runs, and claims its idempotency key so that it runs once.

import { type Call, callDigest, slotOf } from '../../core/calls.ts';
import type { CallResult } from '../../core/events.ts';
import type { Claim, Store } from '../../core/ports/store.ts';
import type { ToolOutput } from '../../core/ports/tool.ts';
import { sha256 } from '../../util/hash.ts';
import type { AgentContext, BatchContext } from '../context.ts';
import { resolveInDoubt } from './approvals.ts';
import { type AgentCall, createCallContext, invokeTool, readBack } from './execute.ts';
import type { ReadyCall } from './plan.ts';
import { DENIED, finishCall, toCallResult } from './results.ts';

// The tool ledger: the intent before a call, its result after, and what is safe to do with one found in between.

/** Brings one cleared call to its result. */
export async function executeCall(ctx: BatchContext, item: ReadyCall): Promise<void> {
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
async function resolve(ctx: BatchContext, item: ReadyCall, context: AgentCall): Promise<ToolOutput> {
  const found = await readBack(ctx, item, context);
  if (found === false) return invokeTool(ctx, item, context);
  return found ?? { status: 'interrupted', text: '' };
}

/** The same for the same business key, for the same call, and for a second request of a call in doubt. */
export function idempotencyKeyOf({ state }: AgentContext, { call }: ReadyCall, key: string | undefined): string {
  const inDoubt = !key && state.doubts.size > 0 ? state.doubts.get(callDigest(call)) : undefined;
  return inDoubt ?? sha256(key || `${state.nonce}/${call.id}`).slice(0, 32);
}

// Business keys: one effect for each key in the whole store, whichever session or process asks.

const POLL_MS = 100;
const PATIENCE_MS = 10 * 60_000;

const DONE = 'This was already done, so it was not done again.';
const WITHHELD = 'Its result belongs to another session, and is not shown.';
const OTHER_ARGUMENTS: CallResult = {
  status: 'error',
  text:
    'Error: this call was not run. The tool acts once for each key, and an earlier call with the same key had other ' +
    "arguments. Don't try to get round that: tell the user.",
};

/** Either the key is ours, or here is the result that stands in for running the call. */
type Claimed = { mayHaveRun: boolean } | { result: CallResult };

async function claimKey(ctx: BatchContext, item: ReadyCall, context: AgentCall, key: string): Promise<Claimed> {
  const { store } = ctx.services;
  const ours = claimOf(ctx, item.call);
  const patientUntil = ctx.services.now() + PATIENCE_MS;
  for (;;) {
    const standing = await store.claim(key, ours);
    if (standing.holder === ours.holder) return { mayHaveRun: false };
    const isOurEarlierAttempt = standing.holder.startsWith(callName(ctx, item.call));
    if (standing.result !== undefined) {
      const { result: text } = standing;
      return { result: isOurEarlierAttempt ? { status: 'ok', text } : await repeated(ctx, item, standing, text) };
    }

    if (isOurEarlierAttempt) {
      if (await store.updateClaim(key, standing.holder, ours)) return { mayHaveRun: true };
    } else if (ctx.services.now() < patientUntil && (await isUnderWay(ctx, standing))) {
      await ctx.services.sleep(POLL_MS, ctx.signal);
    } else if ((await hasSameArguments(ctx, item.call, standing)) === false) {
      return { result: OTHER_ARGUMENTS };
    } else {
      const claimed = await inherit(ctx, item, context, key, standing);
      if (claimed) return claimed;
    }
  }
}

/** Another call took the key and left no result. Undefined where someone else has settled it meanwhile. */
async function inherit(
  ctx: BatchContext,
  item: ReadyCall,
  context: AgentCall,
  key: string,
  standing: Claim,
): Promise<Claimed | undefined> {
  const { store } = ctx.services;
  const found = item.assessment.effect === 'once' ? await readBack(ctx, item, context) : false;
  if (found) {
    // It was read with this caller's context, so it is no result to keep for another's call.
    if (!maySee(ctx, item, standing)) return { result: { status: 'ok', text: `${DONE} ${WITHHELD}` } };
    const { text } = await toCallResult(ctx, item.call, found);
    await store.updateClaim(key, standing.holder, { ...standing, inDoubt: undefined, result: text });
    return undefined;
  }
  if (found === undefined) {
    await resolveInDoubt(ctx, item, [item], standing.holder);
    if (!item.call.approval?.granted) return { result: { status: 'denied', text: DENIED } };
  }
  return (await store.updateClaim(key, standing.holder, claimOf(ctx, item.call))) ? { mayHaveRun: false } : undefined;
}

/** Stores the result for later requests, frees the key after a failure, or marks it as in doubt. */
async function closeClaim(ctx: AgentContext, call: Call, { status, text }: CallResult): Promise<void> {
  if (!call.started?.key) return;
  const ours = claimOf(ctx, call);
  const closed = status === 'ok' ? { ...ours, result: text } : { ...ours, inDoubt: true as const };
  await ctx.services.store.updateClaim(call.started.key, ours.holder, status === 'error' ? undefined : closed);
}

/** For a call that will get no further attempt. Gives its result, where that was stored before it was cut off. */
export async function abandonClaim(ctx: AgentContext, call: Call): Promise<CallResult | undefined> {
  const key = call.started?.key;
  if (!key) return undefined;
  const { store } = ctx.services;
  // A claim is read by asking for it. Where that takes the key, the call never had it, and it is given back.
  const probe: Claim = { session: ctx.state.id, holder: `${callName(ctx, call)}abandoned`, inDoubt: true };
  const standing = await store.claim(key, probe);
  if (!standing.holder.startsWith(callName(ctx, call))) return undefined;
  if (standing.result !== undefined) return { status: 'ok', text: standing.result };
  const left = standing.holder === probe.holder ? undefined : { ...standing, inDoubt: true as const };
  await store.updateClaim(key, standing.holder, left);
  return undefined;
}

async function isUnderWay({ state, services }: AgentContext, { session, inDoubt }: Claim): Promise<boolean> {
  return !inDoubt && session !== state.id && (await services.store.owner(session)) !== undefined;
}

/** What a call gets whose key another call has used, with the result `text`. */
async function repeated(ctx: AgentContext, item: ReadyCall, standing: Claim, text: string): Promise<CallResult> {
  const isSame = await hasSameArguments(ctx, item.call, standing);
  if (isSame === false) return OTHER_ARGUMENTS;
  const done = isSame ? DONE : `${DONE} Whether that was with the same arguments is no longer known.`;
  return {
    status: 'ok',
    text: maySee(ctx, item, standing) ? `${done} The result was:\n${text}` : `${done} ${WITHHELD}`,
  };
}

/** Goes by the holder's nonce, since a session's id can be used again once it has been pruned. */
function maySee({ sessions }: AgentContext, { assessment }: ReadyCall, { holder }: Claim): boolean {
  return assessment.sharesResult || [...sessions.values()].some(({ nonce }) => holder.startsWith(`${nonce}/`));
}

/** Undefined for a claim of format 1 whose session is gone, as only its journal has the arguments. */
async function hasSameArguments({ services }: AgentContext, call: Call, standing: Claim): Promise<boolean | undefined> {
  const digest = standing.digest ?? (await journaledDigest(services.store, standing));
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

function callName({ state }: AgentContext, call: Call): string {
  return `${state.nonce}/${call.id}@`;
}

/** The holder names the attempt too, so that a resume can tell a key it has just taken from one it held before. */
function claimOf(ctx: AgentContext, call: Call): Claim {
  return { session: ctx.state.id, holder: callName(ctx, call) + ctx.run.ownership.marker, digest: callDigest(call) };
}
