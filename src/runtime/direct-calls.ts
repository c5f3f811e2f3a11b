// Runs tool calls that an outside agent makes through `belay mcp`, with no model of Belay's involved. Each call is a
// run of one step, so the lease is free between calls. All belong to one task, so `diff` and `undo` cover them
// together.
import { messagesOf } from '../core/context.ts';
import { BelayError, messageOf, Unavailable } from '../core/errors.ts';
import type { ResultPart } from '../core/messages.ts';
import type { BatchState } from '../core/state.ts';
import { NO_USAGE } from '../core/usage.ts';
import type { Json } from '../util/json.ts';
import { onAbort, StopSignal, Suspension } from './abort.ts';
import { runBatch } from './calls/batch.ts';
import { finishCall } from './calls/results.ts';
import type { Invocation } from './config.ts';
import type { AgentContext, BatchContext } from './context.ts';
import { type Ending, endProcesses, endRun } from './end-run.ts';
import { closeOpenRuns, withLease } from './lifecycle.ts';
import { Supervisor } from './scheduler.ts';
import { openRun } from './start-run.ts';
import type { OpenTree } from './tree.ts';

const CALLER = 'another agent';

const REFUSALS: Record<string, string> = {
  approval:
    'This call was not run: it needs approval, and no rule gives it. Only the user can allow it, by starting this ' +
    'server with --allow or --yes.',
  in_doubt:
    'This call was not run: the same call was cut off before, and may have taken effect. Check whether it did, and ' +
    'tell the user.',
};

export interface DirectCall {
  tool: string;
  args: Json;
  signal: AbortSignal;
}

/** `failed`: some call didn't succeed, or the batch did damage. */
type DirectResult = Pick<ResultPart, 'text' | 'images'> & { failed: boolean };

/** Returns a function that runs one call. Calls must not overlap. */
export function directCaller(invocation: Invocation, session: string): (call: DirectCall) => Promise<DirectResult> {
  let last: OpenTree | undefined;
  return async (call) => {
    let didDamage = false;
    const emit: Invocation['emit'] = (event) => {
      didDamage ||= event.type === 'damage';
      invocation.emit(event);
    };
    const work = (tree: OpenTree): Promise<DirectResult> => {
      last = tree;
      return runCall(tree, call);
    };
    const result = await withLease({ ...invocation, emit }, session, 'run', work, last);
    return { ...result, failed: result.failed || didDamage };
  };
}

async function runCall(tree: OpenTree, call: DirectCall): Promise<DirectResult> {
  const supervisor = new Supervisor(tree);
  await closeOpenRuns(tree, supervisor);
  const kind = tree.root.runs.length === 0 ? 'user' : 'system';
  await openRun(tree, tree.root, { from: { kind }, text: `Calls from ${CALLER}, through belay mcp` });

  // Not `AbortSignal.any`, which would pass on the caller's reason: the runtime expects a `StopSignal`.
  const stop = new AbortController();
  const unlisten = onAbort(call.signal, () => stop.abort(new StopSignal('agent', 'The caller cancelled the call.')));
  const ctx = await supervisor.agentFor(tree.root, stop.signal);
  const batch = await recordCall(ctx, call);
  const problem = await runAndEnd(ctx, batch).finally(unlisten);

  const view = { origin: CALLER, imagesFrom: 0, reasoningFrom: Number.POSITIVE_INFINITY };
  const results = messagesOf(batch.turn, view).flatMap((message) => ('results' in message ? message.results : []));
  return {
    text: [problem ?? [], results.map(({ text }) => text)].flat().join('\n\n'),
    images: results.flatMap(({ images }) => images),
    failed: problem !== undefined || batch.calls.some(({ result }) => result?.status !== 'ok'),
  };
}

async function recordCall(ctx: AgentContext, { tool, args }: DirectCall): Promise<BatchState> {
  const { resources, state, journal } = ctx;
  // The caller has been shown every tool's schema, so no tool has to be searched for first.
  const tools = [...resources.tools.values()].flatMap(({ name, deferred }) => (deferred ? name : []));
  if (tools.length > state.disclosed.size) await journal.record({ type: 'tools_disclosed', tools });
  const parts = [{ type: 'call', name: tool, json: JSON.stringify(args) } as const];
  await journal.record({ type: 'model_replied', model: CALLER, origin: CALLER, parts, usage: NO_USAGE, estimate: 0 });
  return ctx.run.batch as BatchState;
}

/** Always ends the run, since nobody would resume it. Returns the error's message if the call was cut short. */
async function runAndEnd(ctx: BatchContext, batch: BatchState): Promise<string | undefined> {
  try {
    await runUnattended(ctx, batch);
  } catch (error) {
    if (error instanceof BelayError) throw error;
    const message = messageOf(error);
    await endProcesses(ctx);
    await endRun(ctx, { ...endingFor(error, ctx.signal), message });
    return message;
  }
  await endRun(ctx, { outcome: 'completed' });
  return undefined;
}

function endingFor(error: unknown, signal: AbortSignal): Ending {
  if (signal.aborted) return { outcome: 'stopped', reason: 'interrupt' };
  return { outcome: 'failed', reason: error instanceof Unavailable ? 'target_unavailable' : 'internal' };
}

/** Denies any call that would pause the run, since there is no user to ask. */
async function runUnattended(ctx: BatchContext, batch: BatchState): Promise<void> {
  try {
    await runBatch(ctx, batch);
  } catch (error) {
    if (!(error instanceof Suspension)) throw error;
    const { reason, request } = error.pause;
    const waiting = batch.calls.filter(({ id, result }) => !result && request.calls?.some((call) => call.id === id));
    if (waiting.length === 0) throw error;
    for (const call of waiting) {
      await finishCall(ctx, { call }, { status: 'denied', text: REFUSALS[reason] ?? request.message });
    }
    await runUnattended(ctx, batch);
  }
}
