import { Unavailable } from '../../core/errors.ts';
import type { CallResult } from '../../core/events.ts';
import { openBatchOf } from '../../core/state.ts';
import type { Agent } from '../agent.ts';
import { abandonClaim } from './claims.ts';
import { finish, INTERRUPTED } from './results.ts';
import { transact } from './transaction.ts';

const NOT_RUN: CallResult = { status: 'skipped', text: 'This call was not run: its run ended first.' };

/** Closes the batch of a run that won't go on. Nothing more runs, but what did is still checked and recorded. */
export async function abandonBatch(agent: Agent): Promise<void> {
  const batch = openBatchOf(agent.run);
  if (!batch) return;
  const giveResults = async (): Promise<void> => {
    for (const call of batch.calls.filter(({ result }) => !result)) {
      const unknown: CallResult = call.started ? { status: 'interrupted', text: INTERRUPTED } : NOT_RUN;
      await finish(agent, { call }, (await abandonClaim(agent, call)) ?? unknown);
    }
  };
  const isSameTarget = agent.kit.target?.location === agent.run.takeover.target?.location;
  try {
    await transact(agent, batch, (isSameTarget && batch.transaction?.calls) || [], giveResults, true);
  } catch (error) {
    // There is no later attempt to pause for, and a target that stays away mustn't keep the run from ending.
    if (!(error instanceof Unavailable)) throw error;
    agent.warn(`What the last step changed could not be checked or recorded. ${error.message}`);
    await giveResults();
  }
}
