// Runs a batch inside the target's transaction, and closes one that was interrupted.

import { Unavailable } from '../../core/errors.ts';
import type { CallResult, PlannedCall } from '../../core/events.ts';
import { callOf } from '../../core/fold.ts';
import type { SendBatched } from '../../core/ports/target.ts';
import type { Assessment } from '../../core/ports/tool.ts';
import { runsOfTask, treeChanges } from '../../core/session-tree.ts';
import { type BatchState, openBatchOf } from '../../core/state.ts';
import { withGrace } from '../abort.ts';
import type { AgentContext, HookRunnerContext } from '../context.ts';
import { rootSessionOf, watchesChecks } from '../task-changes.ts';
import { abandonClaim } from './idempotency.ts';
import { finishCall, INTERRUPTED } from './results.ts';
import { correctResults } from './rolled-back.ts';

/** The target may use more of an assessment than is stored for a resume. */
export type TransactionCall = PlannedCall & Pick<Assessment, 'changesNothing'>;

/**
 * Hands a batch to the target, which takes the baseline, checks the result and reverts it if need be. With `toTheEnd` a
 * stop doesn't interrupt the target, for when there will be no next attempt.
 */
export async function runInTransaction(
  ctx: AgentContext & Partial<Pick<HookRunnerContext, 'hooks'>>,
  batch: BatchState,
  calls: TransactionCall[],
  runCalls: (send?: SendBatched) => Promise<void>,
  toTheEnd = false,
): Promise<void> {
  const { journal, run, hooks } = ctx;
  const { target } = ctx.resources;
  if (calls.length === 0 || !target) return runCalls();
  const stored = calls.map(({ call, effect, summary, edits }) => ({ call, effect, summary, edits }));
  if (!batch.transaction) await journal.record({ type: 'batch_started', calls: stored });

  const hasHooks = Boolean(hooks?.beforeTool?.length || hooks?.afterTool?.length);
  // Without hooks nothing changes before a call's start is synced, and that syncs the notes before it too.
  const mayHaveChanged = (): boolean => hasHooks || batch.calls.some(({ started }) => started);

  const report = await withGrace(toTheEnd ? undefined : ctx.signal, (signal) =>
    target.transact({
      calls,
      session: rootSessionOf(ctx),
      hasHooks,
      get earlier() {
        return treeChanges(runsOfTask(ctx.sessions, run.task).flatMap((each) => each.changes));
      },
      signal,
      watchesChecks: watchesChecks(ctx),
      notes: [...(batch.transaction?.notes ?? [])],
      note: (note) => journal[mayHaveChanged() ? 'commit' : 'record']({ type: 'batch_noted', note }),
      memo: (key) => ctx.state.memos.get(key),
      watches: ctx.state.watches,
      callNotes: () => calls.map((planned) => (batch.outside ? [] : callOf(ctx.state, planned.call).notes)),
      async run(send) {
        await runCalls(send);
        if (batch.outside)
          return [
            ...calls,
            ...batch.calls.flatMap(({ started, summary }) =>
              started && summary ? { effect: started.effect, summary } : [],
            ),
          ];
        return calls.filter((planned) => callOf(ctx.state, planned.call).started);
      },
    }),
  );
  // With no note, there is no baseline that a later attempt could hold the user's changes against.
  const canWait = calls.every(({ changesNothing }) => changesNothing) && batch.transaction?.notes.length === 0;
  const corrected = correctResults(ctx, calls, report);
  await journal[canWait ? 'record' : 'commit']({ type: 'batch_checked', report, corrected });
}

const NOT_RUN: CallResult = { status: 'skipped', text: 'This call was not run: its run ended first.' };

/** Closes the batch of a run that won't go on. Nothing more runs, but what did is still checked and recorded. */
export async function abandonBatch(ctx: AgentContext): Promise<void> {
  const batch = openBatchOf(ctx.run);
  if (!batch) return;
  const giveResults = async (): Promise<void> => {
    for (const call of batch.calls.filter(({ result }) => !result)) {
      const unknown: CallResult = call.started ? { status: 'interrupted', text: INTERRUPTED } : NOT_RUN;
      await finishCall(ctx, { call }, (await abandonClaim(ctx, call)) ?? unknown);
    }
  };
  const isSameTarget = ctx.resources.target?.location === ctx.run.ownership.target?.location;
  try {
    await runInTransaction(ctx, batch, (isSameTarget && batch.transaction?.calls) || [], giveResults, true);
  } catch (error) {
    // There is no later attempt to pause for, and an unreachable target mustn't keep the run from ending.
    if (!(error instanceof Unavailable)) throw error;
    ctx.warn(`What the last step changed could not be checked or recorded. ${error.message}`);
    await giveResults();
  }
}
