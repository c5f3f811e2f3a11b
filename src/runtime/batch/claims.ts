// Business keys: one effect for each key in the whole store, whichever session or process asks.
import { type Call, digestOf, slotOf } from '../../core/calls.ts';
import type { CallResult } from '../../core/events.ts';
import type { Claim, Store } from '../../core/ports/store.ts';
import type { Agent } from '../agent.ts';
import { settleDoubt } from './clearance.ts';
import { type AgentCall, readBack } from './invoke.ts';
import type { Ready } from './prepare.ts';
import { DENIED, resultOf } from './results.ts';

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

export async function claimKey(agent: Agent, item: Ready, context: AgentCall, key: string): Promise<Claimed> {
  const { store } = agent.world;
  const ours = claimOf(agent, item.call);
  const patientUntil = agent.world.now() + PATIENCE_MS;
  for (;;) {
    const standing = await store.claim(key, ours);
    if (standing.holder === ours.holder) return { mayHaveRun: false };
    const isOurEarlierAttempt = standing.holder.startsWith(callName(agent, item.call));
    if (standing.result !== undefined) {
      const { result: text } = standing;
      return { result: isOurEarlierAttempt ? { status: 'ok', text } : await repeated(agent, item, standing, text) };
    }

    if (isOurEarlierAttempt) {
      if (await store.updateClaim(key, standing.holder, ours)) return { mayHaveRun: true };
    } else if (agent.world.now() < patientUntil && (await isUnderWay(agent, standing))) {
      await agent.world.sleep(POLL_MS, agent.signal);
    } else if ((await hasSameArguments(agent, item.call, standing)) === false) {
      return { result: OTHER_ARGUMENTS };
    } else {
      const claimed = await inherit(agent, item, context, key, standing);
      if (claimed) return claimed;
    }
  }
}

/** Another call took the key and left no result. Undefined where someone else has settled it meanwhile. */
async function inherit(
  agent: Agent,
  item: Ready,
  context: AgentCall,
  key: string,
  standing: Claim,
): Promise<Claimed | undefined> {
  const { store } = agent.world;
  const found = item.assessment.effect === 'once' ? await readBack(agent, item, context) : false;
  if (found) {
    // It was read with this caller's context, so it is no result to keep for another's call.
    if (!maySee(agent, item, standing)) return { result: { status: 'ok', text: `${DONE} ${WITHHELD}` } };
    const { text } = await resultOf(agent, item.call, found);
    await store.updateClaim(key, standing.holder, { ...standing, inDoubt: undefined, result: text });
    return undefined;
  }
  if (found === undefined) {
    await settleDoubt(agent, item, [item], standing.holder);
    if (!item.call.approval?.granted) return { result: { status: 'denied', text: DENIED } };
  }
  return (await store.updateClaim(key, standing.holder, claimOf(agent, item.call))) ? { mayHaveRun: false } : undefined;
}

/** Stores the result for later requests, frees the key after a failure, or marks it as in doubt. */
export async function closeClaim(agent: Agent, call: Call, { status, text }: CallResult): Promise<void> {
  if (!call.started?.key) return;
  const ours = claimOf(agent, call);
  const closed = status === 'ok' ? { ...ours, result: text } : { ...ours, inDoubt: true as const };
  await agent.world.store.updateClaim(call.started.key, ours.holder, status === 'error' ? undefined : closed);
}

/** For a call that will get no further attempt. Gives its result, where that was stored before it was cut off. */
export async function abandonClaim(agent: Agent, call: Call): Promise<CallResult | undefined> {
  const key = call.started?.key;
  if (!key) return undefined;
  const { store } = agent.world;
  // A claim is read by asking for it. Where that takes the key, the call never had it, and it is given back.
  const probe: Claim = { session: agent.state.id, holder: `${callName(agent, call)}abandoned`, inDoubt: true };
  const standing = await store.claim(key, probe);
  if (!standing.holder.startsWith(callName(agent, call))) return undefined;
  if (standing.result !== undefined) return { status: 'ok', text: standing.result };
  const left = standing.holder === probe.holder ? undefined : { ...standing, inDoubt: true as const };
  await store.updateClaim(key, standing.holder, left);
  return undefined;
}

async function isUnderWay({ state, world }: Agent, { session, inDoubt }: Claim): Promise<boolean> {
  return !inDoubt && session !== state.id && (await world.store.owner(session)) !== undefined;
}

/** What a call gets whose key another call has used, with the result `text`. */
async function repeated(agent: Agent, item: Ready, standing: Claim, text: string): Promise<CallResult> {
  const isSame = await hasSameArguments(agent, item.call, standing);
  if (isSame === false) return OTHER_ARGUMENTS;
  const done = isSame ? DONE : `${DONE} Whether that was with the same arguments is no longer known.`;
  return {
    status: 'ok',
    text: maySee(agent, item, standing) ? `${done} The result was:\n${text}` : `${done} ${WITHHELD}`,
  };
}

/** Goes by the holder's nonce, since a session's id can be used again once it has been pruned. */
function maySee({ tree }: Agent, { assessment }: Ready, { holder }: Claim): boolean {
  return assessment.sharesResult || [...tree.family.values()].some(({ nonce }) => holder.startsWith(`${nonce}/`));
}

/** Undefined for a claim of format 1 whose session is gone, as only its journal has the arguments. */
async function hasSameArguments({ world }: Agent, call: Call, standing: Claim): Promise<boolean | undefined> {
  const digest = standing.digest ?? (await journaledDigest(world.store, standing));
  return digest === undefined ? undefined : digest === digestOf(call);
}

async function journaledDigest(store: Store, { session, holder }: Claim): Promise<string | undefined> {
  const [nonce, id = ''] = holder.split(/[/@]/);
  const [seq = 0, slot = 0] = id.split('.').map(Number);
  const [start] = (await store.read(session, 0, 1)).entries;
  if (start?.type !== 'session_started' || start.nonce !== nonce) return undefined;
  const [reply] = (await store.read(session, seq - 1, 1)).entries;
  const part = reply?.type === 'model_replied' && reply.parts.filter((each) => each.type === 'call')[slot];
  const call = part && slotOf({ ...part, id: `${seq}.${slot}` }, false).calls.find((each) => each.id === id);
  return call ? digestOf(call) : undefined;
}

function callName({ state }: Agent, call: Call): string {
  return `${state.nonce}/${call.id}@`;
}

/** The holder names the attempt too, so that a resume can tell a key it has just taken from one it held before. */
function claimOf(agent: Agent, call: Call): Claim {
  return { session: agent.state.id, holder: callName(agent, call) + agent.run.takeover.marker, digest: digestOf(call) };
}
