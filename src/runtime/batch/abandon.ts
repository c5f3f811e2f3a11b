import { Unavailable } from '../../core/errors.ts';
import type { CallResult } from '../../core/events.ts';
import { openBatchOf } from '../../core/state.ts';
import type { RunContext } from '../agent.ts';
import { abandonClaim } from './claims.ts';
import { finishCall, INTERRUPTED } from './results.ts';
import { runInTransaction } from './transaction.ts';

const NOT_RUN: CallResult = { status: 'skipped', text: 'This call was not run: its run ended first.' };

/** Closes the batch of a run that won't go on. Nothing more runs, but what did is still checked and recorded. */
export async function abandonBatch(ctx: RunContext): Promise<void> {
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
    // There is no later attempt to pause for, and a target that stays away mustn't keep the run from ending.
    if (!(error instanceof Unavailable)) throw error;
    ctx.warn(`What the last step changed could not be checked or recorded. ${error.message}`);
    await giveResults();
  }
}
