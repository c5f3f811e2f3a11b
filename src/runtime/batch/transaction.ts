// Hands a batch to the target, which owns the baseline, the check and the revert.
import type { Event, PlannedCall } from '../../core/events.ts';
import { runsOfTask, treeChanges } from '../../core/family.ts';
import { callOf } from '../../core/fold/steps.ts';
import type { SendBatched } from '../../core/ports/target.ts';
import type { BatchState } from '../../core/state.ts';
import { withGrace } from '../abort.ts';
import type { RunContext } from '../agent.ts';
import { watchesChecks } from '../liability.ts';

/** With `toTheEnd` a stop doesn't cut the target short, as there will be no next attempt. */
export async function runInTransaction(
  ctx: RunContext,
  batch: BatchState,
  calls: PlannedCall[],
  runCalls: (send?: SendBatched) => Promise<void>,
  toTheEnd = false,
): Promise<void> {
  const { journal, run } = ctx;
  const { target } = ctx.resources;
  if (calls.length === 0 || !target) return runCalls();
  if (!batch.transaction) await journal.record({ type: 'batch_started', calls });

  const report = await withGrace(toTheEnd ? undefined : ctx.signal, (signal) =>
    target.transact({
      calls,
      get earlier() {
        return treeChanges(runsOfTask(ctx.tree.sessions, run.task).flatMap((each) => each.changes));
      },
      signal,
      watchesChecks: watchesChecks(ctx),
      notes: [...(batch.transaction?.notes ?? [])],
      note: (note) => journal.commit({ type: 'batch_noted', note }),
      memo: (key) => ctx.state.memos.get(key),
      callNotes: () => calls.map((planned) => callOf(ctx.state, planned.call).notes),
      async run(send) {
        await runCalls(send);
        return calls.filter((planned) => callOf(ctx.state, planned.call).started);
      },
    }),
  );
  const event: Event = { type: 'batch_checked', report };
  await journal.commit(event);
  ctx.announce(event);
}
