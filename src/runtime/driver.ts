// The agent loop. Each step is decided from the journal alone, so a fresh run and a resumed one take the same path.
import { setImmediate } from 'node:timers/promises';
import { BelayError, Unavailable } from '../core/errors.ts';
import type { Pause } from '../core/outcome.ts';
import { CASCADE } from '../core/session-tree.ts';
import { decide } from '../policy/decide.ts';
import { deadlinePassed, OWN_LIMITS } from '../policy/limits.ts';
import { failurePause } from '../policy/pauses.ts';
import { StopSignal, Suspension } from './abort.ts';
import { runBatch } from './calls/batch.ts';
import { revertRejectedChecks } from './changed-checks.ts';
import type { RunContext } from './context.ts';
import { endProcesses, endRun, giveUp, suspendRun, warnOfLeftovers } from './end-run.ts';
import { callModel } from './model/step.ts';
import { recover, toFailure } from './recover.ts';
import { checkAnswer } from './stop-gate.ts';
import { recordCheck } from './verify.ts';

/**
 * Returns when the run ends, is suspended or waits for its subagents. Other failures are journaled, but a `BelayError`,
 * such as a failed write to the store, is thrown.
 */
export async function drive(ctx: RunContext): Promise<void> {
  try {
    while (await advance(ctx)) {
      // Yield to timers and signal handlers, even if the model and the tools never wait.
      await setImmediate();
    }
  } catch (error) {
    if (error instanceof BelayError) throw error;
    if (error instanceof Suspension) await suspendRun(ctx, error.pause);
    else if (ctx.signal.reason instanceof StopSignal) await handleStop(ctx, ctx.signal.reason);
    else if (error instanceof Unavailable) await suspendRun(ctx, failurePause('target_unavailable', error.message));
    else await giveUp(ctx, await recover(ctx, toFailure(ctx, error, { source: 'system' })));
  }
  await ctx.resources.outside?.close();
  await warnOfLeftovers(ctx);
}

/** Takes the next action. Returns false when the loop should stop. */
async function advance(ctx: RunContext): Promise<boolean> {
  if (ctx.scheduler.mayProceed && !(await ctx.scheduler.mayProceed(ctx))) return false;
  if (!ctx.run.end) ctx.signal.throwIfAborted();
  await recordCheck(ctx, ctx.signal);
  await revertRejectedChecks(ctx);
  const next = decide(ctx.sessions, ctx.state);
  switch (next.kind) {
    case 'call_model':
      await ctx.journal.cacheState();
      await ctx.refreshTools();
      if (ctx.resources.outside) await (await import('./outside/turn.ts')).takeTurn(ctx, ctx.resources.outside);
      else await callModel(ctx);
      return true;
    case 'run_tools':
      if (next.batch.outside) await (await import('./outside/turn.ts')).closeTurn(ctx, next.batch);
      else await runBatch(ctx, next.batch);
      return true;
    case 'verify':
      await checkAnswer(ctx, next.answer);
      return true;
    case 'give_up':
      await endRun(ctx, { outcome: 'failed', reason: 'gave_up', message: `The model gave up: ${next.reason}` });
      return true;
    case 'receive':
      await ctx.journal.record(next.messages.map((message) => ({ type: 'message_received', message })));
      return true;
    case 'hit_limit':
      await stopAtLimit(ctx, next.pause);
      return false;
    case 'await_children':
    case 'await_input':
    case 'replay':
      return false;
  }
}

function stopAtLimit(ctx: RunContext, pause: Pause): Promise<void> {
  if (!ctx.state.lineage || !OWN_LIMITS.includes(pause.reason)) return suspendRun(ctx, pause);
  return endRun(ctx, { outcome: 'failed', reason: pause.reason, message: pause.request.message });
}

async function handleStop(ctx: RunContext, { by, message }: StopSignal): Promise<void> {
  await endProcesses(ctx);
  if (by === 'handover') return;
  if (by === 'user') await suspendRun(ctx, undefined);
  else if (by === 'deadline') await suspendRun(ctx, deadlinePassed(ctx.settings.deadline ?? 0));
  else await endRun(ctx, { outcome: 'stopped', reason: by === 'cascade' ? CASCADE : 'agent_stop', message });
}
