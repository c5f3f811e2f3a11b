// Calls that another agent chooses, where Belay asks no model. Each is a short run of one step, and all of a session's
// serve one task: so the lease is free between them, and `diff` and `undo` cover them together.
import { messagesOf } from '../core/context.ts';
import { BelayError, messageOf, Unavailable } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { ResultPart } from '../core/messages.ts';
import type { BatchState } from '../core/state.ts';
import { NO_USAGE } from '../core/usage.ts';
import { onAbort, Stop, Suspension } from './abort.ts';
import type { Agent } from './agent.ts';
import { runBatch } from './batch/batch.ts';
import { finish } from './batch/results.ts';
import { type Ending, endProcesses, endRun } from './ending.ts';
import { closeOpenRuns, owning } from './lifecycle.ts';
import { openRun } from './opening.ts';
import type { Setup } from './setup.ts';
import { Supervisor } from './supervisor.ts';
import type { Tree } from './tree.ts';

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

/** Gives the way to make a call, one at a time. */
export function directCaller(setup: Setup, session: string): (call: DirectCall) => Promise<DirectResult> {
  let last: Tree | undefined;
  return async (call) => {
    let didDamage = false;
    const emit: Setup['emit'] = (event) => {
      didDamage ||= event.type === 'damage';
      setup.emit(event);
    };
    const work = (tree: Tree): Promise<DirectResult> => {
      last = tree;
      return runCall(tree, call);
    };
    const result = await owning({ ...setup, emit }, session, 'run', work, last);
    return { ...result, failed: result.failed || didDamage };
  };
}

async function runCall(tree: Tree, call: DirectCall): Promise<DirectResult> {
  const supervisor = new Supervisor(tree);
  await closeOpenRuns(tree, supervisor);
  const kind = tree.root.runs.length === 0 ? 'user' : 'system';
  await openRun(tree, tree.root, { from: { kind }, text: `Calls from ${CALLER}, through belay mcp` });

  const stop = new AbortController();
  const unlisten = onAbort(call.signal, () => stop.abort(new Stop('agent', 'The caller cancelled the call.')));
  const agent = await supervisor.agentFor(tree.root, stop.signal);
  const batch = await recordCall(agent, call);
  const trouble = await runToTheEnd(agent, batch).finally(unlisten);

  const view = { origin: CALLER, imagesFrom: 0, reasoningFrom: Number.POSITIVE_INFINITY };
  const results = messagesOf(batch.turn, view).flatMap((message) => ('results' in message ? message.results : []));
  return {
    text: [trouble ?? [], results.map(({ text }) => text)].flat().join('\n\n'),
    images: results.flatMap(({ images }) => images),
    failed: trouble !== undefined || batch.calls.some(({ result }) => result?.status !== 'ok'),
  };
}

async function recordCall(agent: Agent, { tool, args }: DirectCall): Promise<BatchState> {
  const { kit, state, journal } = agent;
  // The caller was shown every schema.
  const tools = [...kit.tools.values()].flatMap(({ name, deferred }) => (deferred ? name : []));
  if (tools.length > state.disclosed.size) await journal.record({ type: 'tools_disclosed', tools });
  const parts = [{ type: 'call', name: tool, json: JSON.stringify(args) } as const];
  await journal.record({ type: 'model_replied', model: CALLER, origin: CALLER, parts, usage: NO_USAGE, estimate: 0 });
  return agent.run.batch as BatchState;
}

/** Ends the run whatever happens, as nobody would resume it. Gives what cut it short, if anything did. */
async function runToTheEnd(agent: Agent, batch: BatchState): Promise<string | undefined> {
  try {
    await runUnattended(agent, batch);
  } catch (error) {
    if (error instanceof BelayError) throw error;
    const message = messageOf(error);
    await endProcesses(agent);
    await endRun(agent, { ...endingBy(error, agent.signal), message });
    return message;
  }
  await endRun(agent, { outcome: 'completed' });
  return undefined;
}

function endingBy(error: unknown, signal: AbortSignal): Ending {
  if (signal.aborted) return { outcome: 'stopped', reason: 'interrupt' };
  return { outcome: 'failed', reason: error instanceof Unavailable ? 'target_unavailable' : 'internal' };
}

/** What would pause a run for a person's word is denied. */
async function runUnattended(agent: Agent, batch: BatchState): Promise<void> {
  try {
    await runBatch(agent, batch);
  } catch (error) {
    if (!(error instanceof Suspension)) throw error;
    const { reason, request } = error.pause;
    const waiting = batch.calls.filter(({ id, result }) => !result && request.calls?.some((call) => call.id === id));
    if (waiting.length === 0) throw error;
    for (const call of waiting) {
      await finish(agent, { call }, { status: 'denied', text: REFUSALS[reason] ?? request.message });
    }
    await runUnattended(agent, batch);
  }
}
