// Runs the calls of one reply: reads side by side, changes in order, and all of it inside the target's transaction.
import type { Call } from '../../core/calls.ts';
import type { Event, Planned } from '../../core/events.ts';
import { LIMITS } from '../../core/limits.ts';
import type { SendJointly } from '../../core/ports/target.ts';
import type { BatchState } from '../../core/state.ts';
import { oneLine } from '../../core/text.ts';
import type { Agent } from '../agent.ts';
import { withholdUndisclosed } from '../builtin/tool-search.ts';
import { consult, consultBeforeTool } from '../hooks.ts';
import { clearBatch } from './clearance.ts';
import { settleJointly } from './joint.ts';
import { settle } from './ledger.ts';
import { isReady, isWait, type Prepared, prepareBatch, type Ready } from './prepare.ts';
import { finish } from './results.ts';
import { screen } from './screen.ts';
import { transact } from './transaction.ts';

const READS_AT_ONCE = 16;

/** How a call runs: beside other reads, in one request to the target with its neighbours, or by itself. */
type Lane = 'read' | 'joint' | 'alone';

export async function runBatch(agent: Agent, batch: BatchState): Promise<void> {
  if (batch.calls.length > LIMITS.callsInReply) return refuseAll(agent, batch);
  await withholdUndisclosed(agent, batch);
  const { settings, setup } = agent.tree;
  const items = await prepareBatch(agent.kit, batch, settings.loopGuard !== false, setup.context);
  await clearBatch(agent, items);
  const planned = batch.transaction?.calls ?? items.flatMap(plannedOf);
  await transact(agent, batch, planned, (send) => runCalls(agent, items, send));
}

function refuseAll(agent: Agent, { calls }: BatchState): Promise<void> {
  const text = `Error: a reply may hold ${LIMITS.callsInReply} calls at most, and this one has ${calls.length}. None was run.`;
  agent.warn(text);
  return agent.journal.record(
    calls.map(({ id }): Event => ({ type: 'call_finished', call: id, result: { status: 'invalid', text } })),
  );
}

function plannedOf(item: Prepared): Planned[] {
  if (!isReady(item) || item.call.result || item.call.approval?.granted === false) return [];
  const { effect, summary, edits, sparesTarget } = item.assessment;
  return effect === 'read' || sparesTarget ? [] : [{ call: item.call.id, effect, summary: oneLine(summary), edits }];
}

async function runCalls(agent: Agent, items: readonly Prepared[], send?: SendJointly): Promise<void> {
  // Neighbours of one lane are gathered, and then run together.
  let lane: Lane = 'alone';
  const gathered: Ready[] = [];
  async function runGathered(): Promise<void> {
    const row = gathered.splice(0);
    if (row.length === 0) return;
    await (lane === 'joint' && send ? performJointly(agent, row, send) : performSideBySide(agent, row));
  }

  const calls = items.map(({ call }) => call);
  for (const [at, item] of items.entries()) {
    if (item.call.result) continue;
    const next = laneOf(item, lane, send !== undefined);
    if (next !== lane || (lane === 'read' && gathered.length === READS_AT_ONCE)) await runGathered();
    lane = next;
    agent.signal.throwIfAborted();

    const alongside = gathered.map(({ call }) => call);
    const verdict = screen(agent, item, calls.slice(0, at), alongside);
    if (verdict) await finish(agent, item, verdict);
    if (verdict || !isReady(item)) continue;
    if (lane === 'alone') await perform(agent, item);
    else if (lane === 'read' || (await passesHooks(agent, item))) gathered.push(item);
  }
  await runGathered();
}

/** A call that can't run doesn't break a row of joint calls. */
function laneOf(item: Prepared, current: Lane, canSendJointly: boolean): Lane {
  if (!isReady(item)) return current === 'joint' ? 'joint' : 'alone';
  if (canSendJointly && item.tool.joint) return 'joint';
  return item.assessment.effect === 'read' && !isWait(item) ? 'read' : 'alone';
}

/** Waits for all of them, even where one throws. */
async function performSideBySide(agent: Agent, reads: readonly Ready[]): Promise<void> {
  const outcomes = await Promise.allSettled(reads.map((read) => perform(agent, read)));
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}

async function performJointly(agent: Agent, row: readonly Ready[], send: SendJointly): Promise<void> {
  await settleJointly(agent, row, send);
  for (const { call } of row) await consultAfter(agent, call);
}

async function perform(agent: Agent, item: Ready): Promise<void> {
  if (!(await passesHooks(agent, item))) return;
  await settle(agent, item);
  await consultAfter(agent, item.call);
}

/** A call that a hook blocks gets its result here. */
async function passesHooks(agent: Agent, item: Ready): Promise<boolean> {
  const { id, tool, args, started } = item.call;
  const before = started ? undefined : await consultBeforeTool(agent, tool, args);
  if (before) await agent.journal.record({ type: 'hook_answered', hook: 'before_tool', call: id, ...before });
  if (before?.passed !== false) return true;
  await finish(agent, item, { status: 'denied', text: `A hook denied this call: ${before.reason}` });
  return false;
}

/** The hook after a call comes once its result is safe. */
async function consultAfter(agent: Agent, { id, tool, args, result }: Call): Promise<void> {
  if (!result) return;
  const { status, text } = result;
  const after = await consult(agent, agent.blueprint.hooks.afterTool, { tool, args, status, text });
  if (after) await agent.journal.record({ type: 'hook_answered', hook: 'after_tool', call: id, ...after });
}
