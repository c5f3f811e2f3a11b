// Pauses or ends a run.

import type { EntryOf, Event } from '../core/events.ts';
import type { Pause } from '../core/outcome.ts';
import { agentNameOf, childrenOf, hasBusyDescendant, runsOfTask, treeChanges } from '../core/session-tree.ts';
import { failurePause } from '../policy/pauses.ts';
import { giveUpReport } from '../policy/recovery/coordinator.ts';
import { oneLine } from '../util/text.ts';
import { StopSignal } from './abort.ts';
import { abandonBatch } from './calls/transaction.ts';
import type { AgentContext, EndRunContext } from './context.ts';
import type { Decided } from './recover.ts';
import { recordCheck } from './verify.ts';

export type Ending = Pick<EntryOf<'run_ended'>, 'outcome' | 'reason' | 'message'>;

/** Pauses the run, or stops it if `pause` is undefined. Either way it can be resumed. */
export async function suspendRun(ctx: AgentContext, pause: Pause | undefined): Promise<void> {
  await ctx.journal.commit(() => (ctx.run.end || ctx.run.suspension ? [] : [{ type: 'run_suspended', pause }]));
  // It isn't journaled, since it is no longer true once the run goes on.
  if (pause && ctx.path) ctx.emit({ type: 'warning', message: `Paused: ${pause.request.message}` });
}

/** Ends the run that is open at the time of the call. If it failed or was stopped, its subagents are stopped too. */
export async function endRun(ctx: EndRunContext, ending: Ending, alongWith: readonly Event[] = []): Promise<void> {
  const { run, state, scheduler, sessions } = ctx;
  if (ending.outcome === 'failed' || ending.outcome === 'stopped') {
    const stop = new StopSignal(
      'cascade',
      `It was stopped because the run of ${agentNameOf(state)} ended as ${ending.outcome}.`,
    );
    await Promise.all(childrenOf(sessions, state).map((child) => scheduler.stop(child, stop)));
  }
  await abandonBatch(ctx);
  await recordCheck(ctx);
  const event: Event = { type: 'run_ended', run: run.number, ...ending };
  await ctx.journal.commit(() => (run.end ? [] : [...alongWith, event]));
}

export async function endProcesses({ run, services }: AgentContext): Promise<void> {
  const own = run.processes.filter(({ shared }) => !shared);
  if (own.length > 0) await services.endOrphans(run.ownership.marker, own);
}

/** When a task is over, warns of processes that still run and of files that `allow_errors` left broken. */
export async function warnOfLeftovers(ctx: AgentContext): Promise<void> {
  const { state, run, sessions, services, resources } = ctx;
  if (state.lineage || !run.end || hasBusyDescendant(sessions, state)) return;
  const runs = runsOfTask(sessions, run.task);
  const pids = await services.findProcesses(runs.flatMap(({ markers }) => [...markers]));
  if (pids.length > 0) ctx.warn(`A command left processes running. Their ids: ${oneLine(pids.join(' '), 200)}`);

  const changes = treeChanges(runs.flatMap((each) => each.changes));
  const errors = changes.some(({ allowErrors }) => allowErrors) ? await resources.target?.allowedErrors?.(changes) : [];
  for (const { path, line, message } of errors ?? []) {
    ctx.warn(`${path}${line ? `:${line}` : ''} was changed with allow_errors, and doesn't parse: ${message}`);
  }
  // Waits for the warnings to be written, as the result is read from the journal next.
  await ctx.journal.record([]);
}

/** Pauses or fails the run, if that is what recovery decided. `advice` is appended to the message. */
export async function giveUp(ctx: EndRunContext, decided: Decided, advice?: string): Promise<void> {
  const { decision, failure } = decided;
  const message = [giveUpReport(ctx.run.streak.slice(0, -1), decided), advice].filter(Boolean).join('\n');
  if (decision.action === 'pause') await suspendRun(ctx, failurePause(decision.as, message));
  else if (decision.action === 'halt') await endRun(ctx, { outcome: 'failed', reason: failure.category, message });
}
